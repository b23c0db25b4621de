package meshplan

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"meshplan.invalid/meshplan/meshplanv1"
)

// InvalidInputError means that the request cannot be answered.
type InvalidInputError struct {
	// Diagnostics say where and why: errors, then warnings.
	Diagnostics []*meshplanv1.Diagnostic
	// Omitted is how many more there are than fit in a gRPC status.
	Omitted int

	status *status.Status
}

// Error gives the place and cause of the first problem.
func (e *InvalidInputError) Error() string { return e.status.Message() }

// GRPCStatus lets [status.Code] see InvalidArgument.
func (e *InvalidInputError) GRPCStatus() *status.Status { return e.status }

func decoded(err error) error {
	failure := status.Convert(err)
	for _, detail := range failure.Details() {
		if invalid, is := detail.(*meshplanv1.InvalidInput); is {
			return &InvalidInputError{invalid.GetDiagnostics(), int(invalid.GetOmitted()), failure}
		}
	}
	switch {
	case failure.Code() == codes.Unauthenticated && lacksTLS(err):
		return ErrPlaintextToken
	case failure.Code() == codes.ResourceExhausted:
		return status.Error(failure.Code(), withSetting(failure.Message()))
	}
	return err
}

var refusedByServer = regexp.MustCompile(`SERVER: Received message larger than max \((\d+) vs`)

// withSetting rewords gRPC's own refusals of a message that is too large, which name no setting.
func withSetting(message string) string {
	const raiseServers = "the request is too large: raise the server's --max-message-mib"
	switch parts := refusedByServer.FindStringSubmatch(message); {
	case parts != nil:
		size, _ := strconv.ParseFloat(parts[1], 64) // the pattern allows only digits
		return fmt.Sprintf("%s to %.0f or more", raiseServers, math.Ceil(size/(1<<20)))
	case strings.Contains(message, "Decompressed message larger than max"):
		return raiseServers
	case strings.Contains(message, "grpc: received message larger than max"):
		return message + ": raise the grpc.MaxCallRecvMsgSize in WithDialOptions"
	case strings.Contains(message, "trying to send message larger than max"):
		return message + ": raise the grpc.MaxCallSendMsgSize in WithDialOptions"
	}
	return message
}
