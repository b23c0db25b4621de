// Package meshplan calls a meshplan server, which says what Nomad will do with a job update.
//
// The messages are in package meshplanv1. A bad job gives an [*InvalidInputError]; any other
// failed call gives an error that [status.Code] understands.
package meshplan

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"iter"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"meshplan.invalid/meshplan/meshplanv1"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 2 * time.Second
)

// A Client is safe for concurrent use.
type Client struct {
	conn    *grpc.ClientConn
	stub    meshplanv1.PlanServiceClient
	timeout time.Duration
	retries int
	dial    []grpc.DialOption

	token         string
	nomadToken    *string // nil if none was given, since an empty one is an error
	tokensNeedTLS bool
}

// An Option sets up a [Client].
type Option func(*Client)

// WithTimeout sets the deadline, retries included, of a call whose context has none. The default
// is one minute.
func WithTimeout(timeout time.Duration) Option {
	return func(c *Client) { c.timeout = timeout }
}

// WithRetries sets how often a call is tried again while the server is away. The default is 4.
func WithRetries(retries int) Option {
	return func(c *Client) { c.retries = retries }
}

// WithToken sends a bearer token with every call. Without TLS it is sent only to loopback or a Unix
// socket, and for any other address [NewClient] returns [ErrPlaintextToken].
func WithToken(token string) Option {
	return func(c *Client) { c.token = strings.TrimSpace(token) }
}

// WithNomadToken has a live server read Nomad with this token, instead of its own. It needs TLS as
// [WithToken] does. If it is empty, [NewClient] returns [ErrMalformedNomadToken].
func WithNomadToken(token string) Option {
	return func(c *Client) { c.nomadToken = &token }
}

// WithPlaintextTokenAllowed sends tokens to any address without TLS. Use it only if something
// else encrypts the connection.
func WithPlaintextTokenAllowed() Option {
	return func(c *Client) { c.tokensNeedTLS = false }
}

// WithTLS uses TLS. A nil config trusts the system's authorities.
func WithTLS(config *tls.Config) Option {
	return WithDialOptions(grpc.WithTransportCredentials(credentials.NewTLS(config)))
}

// WithDialOptions passes options to gRPC, after the client's own.
func WithDialOptions(options ...grpc.DialOption) Option {
	return func(c *Client) { c.dial = append(c.dial, options...) }
}

// NewClient connects on the first call. The address is HOST:PORT or any gRPC target.
func NewClient(address string, options ...Option) (*Client, error) {
	// gRPC's own second between connection attempts would outlast most of the retries.
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = firstPause, 5*time.Second
	c := &Client{timeout: time.Minute, retries: 4, dial: []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 20 * time.Second}),
		// A frozen server keeps its connections open. Only a ping tells it from a slow one.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second, PermitWithoutStream: true}),
	}}
	if isLocal(address) {
		// A proxy from the environment would carry the call, and its token, somewhere else.
		c.dial = append(c.dial, grpc.WithNoProxy())
	} else {
		c.tokensNeedTLS = true
	}
	for _, option := range options {
		option(c)
	}
	headers, err := c.tokenHeaders(context.Background())
	if err != nil {
		return nil, err
	}
	if len(headers.values) > 0 {
		// Each call brings its own headers. These hold none, and only have gRPC check for TLS now.
		c.dial = append(c.dial, grpc.WithPerRPCCredentials(tokenHeaders{needTLS: headers.needTLS}))
	}
	if c.conn, err = grpc.NewClient(address, c.dial...); lacksTLS(err) {
		return nil, ErrPlaintextToken
	} else if err != nil {
		return nil, err
	}
	c.stub = meshplanv1.NewPlanServiceClient(c.conn)
	return c, nil
}

// Close ends the connection and the calls on it.
func (c *Client) Close() error { return c.conn.Close() }

// ParseJob reads and validates a job. A bad job is no error: see the reply's diagnostics.
func (c *Client) ParseJob(ctx context.Context, request *meshplanv1.ParseJobRequest) (*meshplanv1.ParseJobResponse, error) {
	return unary(ctx, c, c.stub.ParseJob, request)
}

// PlanUpdate says what Nomad will do when one version of a job is submitted over another.
// With no Desired it plans a stop, and with Revert and Live a revert to a stored version.
func (c *Client) PlanUpdate(ctx context.Context, request *meshplanv1.PlanUpdateRequest) (*meshplanv1.PlanUpdateResponse, error) {
	return unary(ctx, c, c.stub.PlanUpdate, request)
}

// PlanNodes says what becomes of the allocations on nodes that are drained or lost.
func (c *Client) PlanNodes(ctx context.Context, request *meshplanv1.PlanNodesRequest) (*meshplanv1.PlanNodesResponse, error) {
	return unary(ctx, c, c.stub.PlanNodes, request)
}

// ListRegistrations lists what stands registered for a running job.
func (c *Client) ListRegistrations(ctx context.Context, request *meshplanv1.ListRegistrationsRequest) (*meshplanv1.ListRegistrationsResponse, error) {
	return unary(ctx, c, c.stub.ListRegistrations, request)
}

// DiffRegistrations says which registrations an update changes.
func (c *Client) DiffRegistrations(ctx context.Context, request *meshplanv1.DiffRegistrationsRequest) (*meshplanv1.DiffRegistrationsResponse, error) {
	return unary(ctx, c, c.stub.DiffRegistrations, request)
}

// AuditRegistrations finds what Consul holds and should not, lacks, or holds with old values.
func (c *Client) AuditRegistrations(ctx context.Context, request *meshplanv1.AuditRegistrationsRequest) (*meshplanv1.AuditRegistrationsResponse, error) {
	return unary(ctx, c, c.stub.AuditRegistrations, request)
}

// ExplainFinding says what a finding's code means. With no code, it explains every one.
func (c *Client) ExplainFinding(ctx context.Context, request *meshplanv1.ExplainFindingRequest) (*meshplanv1.ExplainFindingResponse, error) {
	return unary(ctx, c, c.stub.ExplainFinding, request)
}

// GetVersion says which meshplan answers, and which releases of Nomad it knows.
func (c *Client) GetVersion(ctx context.Context, request *meshplanv1.GetVersionRequest) (*meshplanv1.GetVersionResponse, error) {
	return unary(ctx, c, c.stub.GetVersion, request)
}

// PlanFleet plans many jobs; options may be nil. The last reply has the summary and the conclusion,
// and a bad job is a reply, not an error. An error ends the sequence. Leaving the loop cancels the
// call. Notes tell the server what the caller could not send.
func (c *Client) PlanFleet(ctx context.Context, files []*meshplanv1.FleetFile, options *meshplanv1.FleetOptions, notes ...*meshplanv1.FleetNotes) iter.Seq2[*meshplanv1.PlanFleetResponse, error] {
	var requests []*meshplanv1.PlanFleetRequest
	if options != nil {
		requests = append(requests, &meshplanv1.PlanFleetRequest{Part: &meshplanv1.PlanFleetRequest_Options{Options: options}})
	}
	for _, file := range files {
		requests = append(requests, &meshplanv1.PlanFleetRequest{Part: &meshplanv1.PlanFleetRequest_File{File: file}})
	}
	for _, note := range notes {
		requests = append(requests, &meshplanv1.PlanFleetRequest{Part: &meshplanv1.PlanFleetRequest_Notes{Notes: note}})
	}
	return func(yield func(*meshplanv1.PlanFleetResponse, error) bool) {
		err := c.attempt(ctx, func(ctx context.Context, tokens grpc.CallOption) (repeatable bool, err error) {
			repeatable = true
			err = c.exchange(ctx, tokens, requests, func(reply *meshplanv1.PlanFleetResponse) bool {
				repeatable = false // the caller would see this reply twice
				return yield(reply, nil)
			})
			return repeatable, err
		})
		if err != nil {
			yield(nil, err)
		}
	}
}

// exchange reads while it writes, because the server answers before it has read everything.
func (c *Client) exchange(ctx context.Context, tokens grpc.CallOption, requests []*meshplanv1.PlanFleetRequest, receive func(*meshplanv1.PlanFleetResponse) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.stub.PlanFleet(ctx, tokens)
	if err != nil {
		return err
	}
	sent := make(chan struct{})
	defer func() { cancel(); <-sent }() // so that the caller may change its messages afterwards
	go func() {
		defer close(sent)
		for _, request := range requests {
			if stream.Send(request) != nil {
				return // Recv reports the cause
			}
		}
		_ = stream.CloseSend()
	}()
	for {
		reply, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil || !receive(reply) {
			return err
		}
	}
}

func unary[Request, Reply any](ctx context.Context, c *Client, method func(context.Context, *Request, ...grpc.CallOption) (*Reply, error), request *Request) (reply *Reply, err error) {
	err = c.attempt(ctx, func(ctx context.Context, tokens grpc.CallOption) (bool, error) {
		reply, err = method(ctx, request, tokens)
		return true, err
	})
	return reply, err
}

// mayPass allows for a server that stops, which cancels the calls that it has not yet begun.
func (c *Client) mayPass(ctx context.Context, err error) bool {
	if status.Code(err) == codes.Canceled {
		return ctx.Err() == nil && c.conn.GetState() != connectivity.Shutdown
	}
	return status.Code(err) == codes.Unavailable
}

// attempt makes a call with the client's tokens, deadline and retries.
func (c *Client) attempt(ctx context.Context, call func(ctx context.Context, tokens grpc.CallOption) (repeatable bool, err error)) error {
	headers, err := c.tokenHeaders(ctx)
	if err != nil {
		return err
	}
	if _, has := ctx.Deadline(); !has {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.timeout)
		defer cancel()
	}
	deadline, _ := ctx.Deadline()
	for retries, pause := 0, firstPause; ; retries, pause = retries+1, min(2*pause, longestPause) {
		repeatable, err := call(ctx, grpc.PerRPCCredentials(headers))
		wait := pause*4/5 + rand.N(pause*2/5)
		if !c.mayPass(ctx, err) || !repeatable || retries >= c.retries || wait >= time.Until(deadline) {
			return decoded(err)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
}
