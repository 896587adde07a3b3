package lossd

import (
	"context"

	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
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

func resultOf[R, T any](refusal *statuspb.Status, reply R, convert func(R) T) Result[T] {
	if refusal != nil {
		return Result[T]{Err: errorOf(status.FromProto(refusal))}
	}
	return Result[T]{Value: convert(reply)}
}

// batch is a kind of request that can be sent many at a time.
type batch[I any, M proto.Message, T any] struct {
	encode func(I) (M, error)
	// together answers items that fit one message, and alone one that does not.
	together func(ctx context.Context, common M, items []M) ([]Result[T], error)
	alone    func(context.Context, M) (T, error)
}

// run answers the items in order. A refusal of one is its result, and any other failure ends the batch.
func (b batch[I, M, T]) run(ctx context.Context, c *Client, common I, items []I) ([]Result[T], error) {
	shared, err := b.encode(common)
	if err != nil {
		return nil, err
	}
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	results, sharedBytes := make([]Result[T], len(items)), proto.Size(shared)
	var places []int
	var pending []M
	bytes := sharedBytes
	flush := func() error {
		if len(pending) == 0 {
			return nil
		}
		answered, err := b.together(ctx, shared, pending)
		for place, result := range answered {
			results[places[place]] = result
		}
		places, pending, bytes = nil, nil, sharedBytes
		return err
	}
	for place, item := range items {
		request, err := b.encode(item)
		size := proto.Size(request)
		if err != nil || sharedBytes+size > chunkBytes {
			if err == nil {
				results[place].Value, err = b.alone(ctx, withCommon(request, shared))
			}
			if results[place].Err = err; !isOwnFault(err) {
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

// isOwnFault reports whether err, if any, says nothing about the other items.
func isOwnFault(err error) bool {
	switch own := errorOf(status.Convert(err)); own.Code {
	case codes.OK, codes.InvalidArgument, codes.OutOfRange, codes.FailedPrecondition:
		return true
	default:
		return own.Reason == "LIMIT_EXCEEDED"
	}
}
