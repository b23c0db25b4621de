package meshplan

import (
	"context"
	"errors"
	"net/netip"
	"regexp"
	"strings"
)

// ErrPlaintextToken is what [NewClient] returns if a token would leave this machine without TLS.
var ErrPlaintextToken = errors.New("a token is not sent to another machine without TLS: " +
	"use WithTLS, or WithPlaintextTokenAllowed if something else encrypts the connection")

var hostAndPort = regexp.MustCompile(`^(?:\[([0-9a-fA-F:.]+)\]|([\w.]+))(?::[0-9]+)?$`)

// bearer gives gRPC the token. gRPC knows whether the connection has TLS, also if that was set up
// through [WithDialOptions], and so it is the one to refuse.
type bearer struct {
	token    string
	needsTLS bool
}

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + b.token}, nil
}

func (b bearer) RequireTransportSecurity() bool { return b.needsTLS }

// lacksTLS recognizes gRPC's refusal, for which it exports no error value.
func lacksTLS(err error) bool {
	return err != nil && strings.Contains(err.Error(), "require transport level security")
}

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
