package meshplan

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"regexp"
	"strings"
)

// ErrPlaintextToken means that a token would leave this machine without TLS. [NewClient] returns it,
// and so does a call whose context has a Nomad token.
var ErrPlaintextToken = errors.New("a token is not sent to another machine without TLS: " +
	"use WithTLS, or WithPlaintextTokenAllowed if something else encrypts the connection")

// ErrMalformedNomadToken means that a Nomad token is empty, or cannot be sent in a header. An empty
// one is not taken for none, since the server would then read with its own.
var ErrMalformedNomadToken = errors.New("a Nomad token is one word of ASCII")

var (
	hostAndPort = regexp.MustCompile(`^(?:\[([0-9a-fA-F:.]+)\]|([\w.]+))(?::[0-9]+)?$`)
	asciiWord   = regexp.MustCompile(`^[!-~]+$`)
)

type nomadTokenKey struct{}

// ContextWithNomadToken gives a context whose calls bring this Nomad token, in place of the client's.
// It is for a service that passes on its own callers' tokens. The rules of [WithNomadToken] hold, and
// the call returns the error.
func ContextWithNomadToken(ctx context.Context, token string) context.Context {
	// A pointer, because printing a context prints the strings that it holds.
	return context.WithValue(ctx, nomadTokenKey{}, &token)
}

// tokenHeaders gives gRPC the tokens. gRPC knows whether the connection has TLS, also if that was set
// up through [WithDialOptions], and so it is the one to refuse.
type tokenHeaders struct {
	values  map[string]string
	needTLS bool
}

func (h tokenHeaders) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return h.values, nil
}

func (h tokenHeaders) RequireTransportSecurity() bool { return h.needTLS }

func (c *Client) tokenHeaders(ctx context.Context) (tokenHeaders, error) {
	values := map[string]string{}
	if c.token != "" {
		values["authorization"] = "Bearer " + c.token
	}
	ofCall, _ := ctx.Value(nomadTokenKey{}).(*string)
	if token := cmp.Or(ofCall, c.nomadToken); token != nil {
		word := strings.TrimSpace(*token)
		if !asciiWord.MatchString(word) {
			return tokenHeaders{}, ErrMalformedNomadToken
		}
		values["x-nomad-token"] = word
	}
	return tokenHeaders{values, c.tokensNeedTLS && len(values) > 0}, nil
}

// gRPC exports no error value for its refusals. The first is for a client, the second for a call.
var tlsRefusal = regexp.MustCompile(`require transport level security|cannot send secure credentials`)

func lacksTLS(err error) bool { return err != nil && tlsRefusal.MatchString(err.Error()) }

// isLocal says whether a gRPC target is a Unix socket or a loopback address. No name is looked up,
// and a target that names its own DNS server, as dns://SERVER/localhost does, is not local.
func isLocal(target string) bool {
	switch scheme, rest, _ := strings.Cut(target, ":"); scheme {
	case "unix", "unix-abstract":
		return true
	case "dns", "passthrough":
		target = strings.TrimPrefix(rest, "///")
	}
	parts := hostAndPort.FindStringSubmatch(target)
	if parts == nil {
		return false
	}
	host := parts[1] + parts[2] // one of the two is empty
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback()
	}
	return strings.EqualFold(host, "localhost")
}
