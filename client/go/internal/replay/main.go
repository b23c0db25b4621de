// Replay makes the calls of a script, for tests/clients/across_languages.py, which has its format.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"meshplan.invalid/meshplan"
	"meshplan.invalid/meshplan/meshplanv1"
)

type script struct {
	Address, Token, CA, Cert, Key string
	Timeout                       float64
	AllowPlaintextToken           bool    `json:"allow_plaintext_token"`
	NomadToken                    *string `json:"nomad_token"`
	MaxSend                       int     `json:"max_send"`
	MaxReceive                    int     `json:"max_receive"`
	Compress                      bool
	Calls                         []call
}

type call struct {
	Method     string
	Requests   [][]byte
	Path       string
	Options    meshplan.JobOptions
	NomadToken *string `json:"nomad_token"`
}

type outcome struct {
	Replies [][]byte `json:"replies"`
	Code    int      `json:"code"`
	Message string   `json:"message"`
	Invalid []byte   `json:"invalid,omitempty"`
	Refused bool     `json:"refused,omitempty"`
}

func main() {
	var s script
	check(json.NewDecoder(os.Stdin).Decode(&s))
	options := []meshplan.Option{meshplan.WithToken(s.Token), meshplan.WithTimeout(time.Duration(s.Timeout * float64(time.Second)))}
	if s.CA != "" {
		config := &tls.Config{RootCAs: x509.NewCertPool()}
		config.RootCAs.AppendCertsFromPEM(must(os.ReadFile(s.CA)))
		if s.Cert != "" {
			config.Certificates = []tls.Certificate{must(tls.LoadX509KeyPair(s.Cert, s.Key))}
		}
		options = append(options, meshplan.WithTLS(config))
	}
	if s.AllowPlaintextToken {
		options = append(options, meshplan.WithPlaintextTokenAllowed())
	}
	if s.NomadToken != nil {
		options = append(options, meshplan.WithNomadToken(*s.NomadToken))
	}
	if s.MaxSend > 0 {
		options = append(options, withCallOption(grpc.MaxCallSendMsgSize(s.MaxSend)))
	}
	if s.MaxReceive > 0 {
		options = append(options, withCallOption(grpc.MaxCallRecvMsgSize(s.MaxReceive)))
	}
	if s.Compress {
		options = append(options, withCallOption(grpc.UseCompressor(gzip.Name)))
	}
	client, err := meshplan.NewClient(s.Address, options...)
	exitIfTokenRefused(err)
	check(err)
	for _, one := range s.Calls {
		replies, err := perform(client, one)
		exitIfTokenRefused(err)
		result := outcome{Replies: [][]byte{}}
		for _, reply := range replies {
			result.Replies = append(result.Replies, must(proto.Marshal(reply)))
		}
		if result.Refused = errors.Is(err, os.ErrPermission); !result.Refused {
			result.Code, result.Message = int(status.Code(err)), status.Convert(err).Message()
		}
		if invalid := (*meshplan.InvalidInputError)(nil); errors.As(err, &invalid) {
			result.Invalid = must(proto.Marshal(&meshplanv1.InvalidInput{Diagnostics: invalid.Diagnostics, Omitted: uint32(invalid.Omitted)}))
		}
		check(json.NewEncoder(os.Stdout).Encode(result))
	}
}

func withCallOption(option grpc.CallOption) meshplan.Option {
	return meshplan.WithDialOptions(grpc.WithDefaultCallOptions(option))
}

func exitIfTokenRefused(err error) {
	if errors.Is(err, meshplan.ErrPlaintextToken) || errors.Is(err, meshplan.ErrMalformedNomadToken) {
		log.Print(err)
		os.Exit(3)
	}
}

func (c call) context() context.Context {
	if c.NomadToken == nil {
		return context.Background()
	}
	return meshplan.ContextWithNomadToken(context.Background(), *c.NomadToken)
}

func perform(client *meshplan.Client, one call) ([]proto.Message, error) {
	switch one.Method {
	case "ParseJob":
		return unary(client.ParseJob, &meshplanv1.ParseJobRequest{}, one)
	case "PlanUpdate":
		return unary(client.PlanUpdate, &meshplanv1.PlanUpdateRequest{}, one)
	case "PlanNodes":
		return unary(client.PlanNodes, &meshplanv1.PlanNodesRequest{}, one)
	case "ExplainFinding":
		return unary(client.ExplainFinding, &meshplanv1.ExplainFindingRequest{}, one)
	case "GetVersion":
		return unary(client.GetVersion, &meshplanv1.GetVersionRequest{}, one)
	case "ListRegistrations":
		return unary(client.ListRegistrations, &meshplanv1.ListRegistrationsRequest{}, one)
	case "DiffRegistrations":
		return unary(client.DiffRegistrations, &meshplanv1.DiffRegistrationsRequest{}, one)
	case "AuditRegistrations":
		return unary(client.AuditRegistrations, &meshplanv1.AuditRegistrationsRequest{}, one)
	case "PlanFleet":
		return fleet(client, one)
	case "LoadJob":
		return single(client.LoadJob(one.context(), one.Path, one.Options))
	}
	return nil, fmt.Errorf("no method %s", one.Method)
}

func unary[Request, Reply proto.Message](method func(context.Context, Request) (Reply, error), request Request, one call) ([]proto.Message, error) {
	check(proto.Unmarshal(one.Requests[0], request))
	return single(method(one.context(), request))
}

func single(reply proto.Message, err error) ([]proto.Message, error) {
	if err != nil {
		return nil, err
	}
	return []proto.Message{reply}, nil
}

func fleet(client *meshplan.Client, one call) (replies []proto.Message, _ error) {
	var files []*meshplanv1.FleetFile
	var options *meshplanv1.FleetOptions
	var notes []*meshplanv1.FleetNotes
	for _, data := range one.Requests {
		request := &meshplanv1.PlanFleetRequest{}
		check(proto.Unmarshal(data, request))
		if request.GetFile() != nil {
			files = append(files, request.GetFile())
		} else if request.GetNotes() != nil {
			notes = append(notes, request.GetNotes())
		} else {
			options = request.GetOptions()
		}
	}
	for reply, err := range client.PlanFleet(one.context(), files, options, notes...) {
		if err != nil {
			return replies, err
		}
		replies = append(replies, reply)
	}
	return replies, nil
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
