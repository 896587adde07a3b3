package lossd

import (
	"context"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	pb "lossd/gen/lossd/v1"
)

// call is the body of each generated method that is not a batch.
func call[Q, R any, M, N proto.Message](ctx context.Context, c *Client, path string, request Q,
	encode func(encoder, Q) M, decode func(decoder, N) R) (*R, error) {
	message, err := encoded(request, nil, encode)
	if err != nil {
		return nil, err
	}
	reply, err := c.send(ctx, path, message)
	if err != nil {
		return nil, err
	}
	return decoded(reply.(N), decode)
}

// send answers one request, in several messages if it is large and its method allows that.
func (c *Client) send(ctx context.Context, path string, request proto.Message) (proto.Message, error) {
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	switch path {
	case pb.LossService_Evaluate_FullMethodName:
		return c.evaluate(ctx, request.(*pb.EvaluateRequest))
	case pb.FitService_Fit_FullMethodName:
		return c.fit(ctx, request.(*pb.FitRequest))
	case pb.FitService_Predict_FullMethodName:
		return c.predict(ctx, request.(*pb.PredictRequest))
	}
	reply := blank(methodAt(path).Output()).Interface()
	return reply, c.connection.Invoke(ctx, path, request, reply)
}

// methodAt takes a path from the generated stubs, which register every method and message.
func methodAt(path string) protoreflect.MethodDescriptor {
	method, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(path[1:], "/", ".")))
	return method.(protoreflect.MethodDescriptor)
}

func blank(descriptor protoreflect.MessageDescriptor) protoreflect.Message {
	kind, _ := protoregistry.GlobalTypes.FindMessageByName(descriptor.FullName())
	return kind.New()
}
