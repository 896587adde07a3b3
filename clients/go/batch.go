package lossd

import (
	"context"
	"strings"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	// batchItems keeps a call short, so that little is lost when it must be sent again.
	batchItems = 500
	// The common rows count for each item in the server's work and in its reply, if only by this fraction.
	commonShare = 16
)

// Result is the outcome of one item of a batch. If Err is not nil, it is an [*Error].
type Result[T any] struct {
	Value T
	Err   error
}

// callBatch is the body of each generated method that is a batch. It answers the items in order.
// A refusal of one is its result, and any other failure ends the batch.
func callBatch[Q, R any, M, N proto.Message](ctx context.Context, c *Client, path string, common Q, items []Q,
	encode func(encoder, Q) M, decode func(decoder, N) R) ([]Result[*R], error) {
	shared, err := encoded(common, common, encode)
	if err != nil {
		return nil, err
	}
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	results, sharedBytes := make([]Result[*R], len(items)), proto.Size(shared)
	record := func(place int, reply proto.Message, err error) {
		if err == nil {
			results[place].Value, err = decoded(reply.(N), decode)
		}
		results[place].Err = err
	}
	var places []int
	var pending []proto.Message
	bytes := sharedBytes
	flush := func() error {
		if len(pending) == 0 {
			return nil
		}
		answered, err := c.together(ctx, path, shared, pending)
		for index, result := range answered {
			record(places[index], result.Value, result.Err)
		}
		places, pending, bytes = nil, nil, sharedBytes
		return err
	}
	for place, item := range items {
		request, err := encoded(item, common, encode)
		size := proto.Size(request)
		if err != nil || sharedBytes+size > chunkBytes {
			var reply proto.Message
			if err == nil {
				reply, err = c.send(ctx, strings.TrimSuffix(path, "Batch"), withCommon(request, shared))
			}
			if record(place, reply, err); !isOwnFault(err) {
				return nil, err
			}
			continue
		}
		if len(pending) == batchItems || bytes+size > chunkBytes {
			if err := flush(); err != nil {
				return nil, err
			}
		}
		places, pending, bytes = append(places, place), append(pending, request), bytes+size+sharedBytes/commonShare
	}
	if err := flush(); err != nil {
		return nil, err
	}
	return results, nil
}

// together answers items that fit one message.
func (c *Client) together(ctx context.Context, path string, common proto.Message, items []proto.Message) ([]Result[proto.Message], error) {
	request := blank(methodAt(path).Input())
	if field := fieldOf(request, "common"); field != nil {
		request.Set(field, protoreflect.ValueOfMessage(common.ProtoReflect()))
	}
	requests := request.Mutable(fieldOf(request, "requests")).List()
	for _, item := range items {
		requests.Append(protoreflect.ValueOfMessage(item.ProtoReflect()))
	}
	reply, err := c.send(ctx, path, request.Interface())
	if err != nil {
		return nil, err
	}
	outcomes := reply.ProtoReflect().Get(fieldOf(reply.ProtoReflect(), "results")).List()
	results := make([]Result[proto.Message], outcomes.Len())
	for place := range results {
		outcome := outcomes.Get(place).Message()
		results[place].Value = outcome.Get(fieldOf(outcome, "response")).Message().Interface()
		if field := fieldOf(outcome, "error"); outcome.Has(field) {
			results[place].Err = errorOf(status.FromProto(outcome.Get(field).Message().Interface().(*statuspb.Status)))
		}
	}
	return results, nil
}

// isOwnFault reports whether err, if any, says nothing about the other items.
func isOwnFault(err error) bool {
	switch own := errorOf(status.Convert(err)); own.Code {
	case codes.OK, codes.InvalidArgument, codes.OutOfRange, codes.FailedPrecondition:
		return true
	default:
		return own.Reason == "LIMIT_EXCEEDED"
	}
}
