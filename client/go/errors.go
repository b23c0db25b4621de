package meshplan

import (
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
	return err
}
