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

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"meshplan.invalid/meshplan"
	"meshplan.invalid/meshplan/meshplanv1"
)

type script struct {
	Address, Token, CA, Cert, Key string
	Timeout                       float64
	AllowPlaintextToken           bool `json:"allow_plaintext_token"`
	Calls                         []call
}

type call struct {
	Method   string
	Requests [][]byte
	Path     string
	Options  meshplan.JobOptions
}

type outcome struct {
	Replies [][]byte `json:"replies"`
	Code    int      `json:"code"`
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
	client, err := meshplan.NewClient(s.Address, options...)
	if errors.Is(err, meshplan.ErrPlaintextToken) {
		log.Print(err)
		os.Exit(3)
	}
	check(err)
	for _, one := range s.Calls {
		replies, err := perform(client, one)
		result := outcome{Replies: [][]byte{}}
		for _, reply := range replies {
			result.Replies = append(result.Replies, must(proto.Marshal(reply)))
		}
		if result.Refused = errors.Is(err, os.ErrPermission); !result.Refused {
			result.Code = int(status.Code(err))
		}
		if invalid := (*meshplan.InvalidInputError)(nil); errors.As(err, &invalid) {
			result.Invalid = must(proto.Marshal(&meshplanv1.InvalidInput{Diagnostics: invalid.Diagnostics, Omitted: uint32(invalid.Omitted)}))
		}
		check(json.NewEncoder(os.Stdout).Encode(result))
	}
}

func perform(client *meshplan.Client, one call) ([]proto.Message, error) {
	switch one.Method {
	case "ParseJob":
		return unary(client.ParseJob, &meshplanv1.ParseJobRequest{}, one)
	case "PlanUpdate":
		return unary(client.PlanUpdate, &meshplanv1.PlanUpdateRequest{}, one)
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
		return single(client.LoadJob(context.Background(), one.Path, one.Options))
	}
	return nil, fmt.Errorf("no method %s", one.Method)
}

func unary[Request, Reply proto.Message](method func(context.Context, Request) (Reply, error), request Request, one call) ([]proto.Message, error) {
	check(proto.Unmarshal(one.Requests[0], request))
	return single(method(context.Background(), request))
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
	for reply, err := range client.PlanFleet(context.Background(), files, options, notes...) {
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
