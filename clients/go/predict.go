package lossd

import (
	"context"
	"errors"

	pb "lossd/gen/lossd/v1"
)

// predict makes a call for each run of rows that fits a message.
func (c *Client) predict(ctx context.Context, request *pb.PredictRequest) (*pb.PredictResponse, error) {
	settings, data := separate(request)
	if data.size() <= chunkBytes {
		return c.Fits.Predict(ctx, request)
	}
	count, err := data.count()
	if err != nil {
		return nil, err
	}
	var replies []*pb.PredictResponse
	for first, run := range chunks(data, count, settings) {
		reply, err := c.Fits.Predict(ctx, run)
		if failure, is := errors.AsType[*Error](err); is {
			failure.renumber(func(_ string, index int) []int { return []int{first + index} })
			return nil, failure
		}
		replies = append(replies, reply)
	}
	return joined(replies), nil
}
