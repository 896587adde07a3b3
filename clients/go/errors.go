package lossd

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "lossd/gen/lossd/v1"
)

// Error is a refusal, or a failure to reach the server. Get it with [errors.As].
type Error struct {
	Code codes.Code
	// Reason is a stable name for the cause, such as SHAPE_MISMATCH. It is empty if the server was not reached.
	Reason string
	// Field is the path of the field at fault, such as target[17], if one is.
	Field   string
	Message string
	// RetryAfter is how long an overloaded server asked to be left alone.
	RetryAfter time.Duration

	status *status.Status
	fault  *pb.Fault
}

func (e *Error) Error() string {
	return "lossd: " + e.Message
}

// Is lets [errors.Is] recognise a call that its context ended.
func (e *Error) Is(target error) bool {
	return target == context.Canceled && e.Code == codes.Canceled ||
		target == context.DeadlineExceeded && e.Code == codes.DeadlineExceeded
}

// GRPCStatus lets gRPC's own status functions read the error.
func (e *Error) GRPCStatus() *status.Status {
	return e.status
}

func errorOf(own *status.Status) *Error {
	e := &Error{Code: own.Code(), Message: own.Message(), status: own}
	for _, detail := range own.Details() {
		switch detail := detail.(type) {
		case *errdetails.ErrorInfo:
			e.Reason = detail.Reason
		case *errdetails.RetryInfo:
			e.RetryAfter = detail.RetryDelay.AsDuration()
		case *errdetails.BadRequest:
			for _, violation := range detail.FieldViolations {
				e.Field = violation.Field
			}
		case *pb.Fault:
			e.fault = detail
		}
	}
	return e
}

// invalid is a refusal that needed no server.
func invalid(field, problem string, arguments ...any) *Error {
	e := errorOf(status.New(codes.InvalidArgument, field+" "+fmt.Sprintf(problem, arguments...)))
	e.Reason, e.Field = "INVALID_VALUE", field
	return e
}

func mismatch(field, problem string, arguments ...any) *Error {
	e := invalid(field, problem, arguments...)
	e.Reason = "SHAPE_MISMATCH"
	return e
}

// renumber names the element at fault by the caller's own index, after a request was split.
// place takes the field, and the element's index along the first axis of the part.
func (e *Error) renumber(place func(field string, index int) []int) {
	if index := e.fault.GetIndex(); len(index) > 0 && !strings.HasPrefix(e.Field, "model") {
		local, whole := subscripts(int(index[0])), subscripts(place(e.fault.Field, int(index[0]))...)
		e.Field, e.Message = strings.Replace(e.Field, local, whole, 1), strings.Replace(e.Message, local, whole, 1)
	}
}

func subscripts(index ...int) string {
	return strings.Join(mapped(index, func(place int) string { return fmt.Sprintf("[%d]", place) }), "")
}
