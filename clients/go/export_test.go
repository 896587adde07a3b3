package lossd

import (
	"context"

	pb "lossd/gen/lossd/v1"
)

// EvaluateWhole sends one message, whatever its size.
func (c *Client) EvaluateWhole(ctx context.Context, request EvaluateRequest) (*Evaluation, error) {
	message, err := encoded(request, nil, encodeEvaluateRequest)
	if err != nil {
		return nil, err
	}
	reply, err := c.Losses.Evaluate(ctx, message)
	if err != nil {
		return nil, err
	}
	return Decode(reply)
}

func Decode(reply *pb.EvaluateResponse) (*Evaluation, error) {
	return decoded(reply, decoder.decodeEvaluateResponse)
}
