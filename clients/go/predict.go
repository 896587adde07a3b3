package lossd

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "lossd/gen/lossd/v1"
)

// mostRequestBytes keeps a model and its run of rows under a server's usual limit of 64 MiB.
const mostRequestBytes = 48 << 20

// runBytes is the size of a prediction's runs. Each goes with the model, and for sparse features
// that may be far larger than a usual run.
func runBytes(request *pb.PredictRequest) int {
	if request.SparseFeatures == nil {
		return chunkBytes
	}
	model := proto.Size(request.Model)
	return max(chunkBytes, min(model, mostRequestBytes-model))
}

// predict makes a call for each run of rows that fits a message.
func (c *Client) predict(ctx context.Context, request *pb.PredictRequest) (*pb.PredictResponse, error) {
	settings, data := separate(request)
	limit := runBytes(request)
	if data.size() <= limit {
		return c.Fits.Predict(ctx, request)
	}
	count, err := data.count()
	if err != nil {
		return nil, err
	}
	var replies []*pb.PredictResponse
	for first, run := range chunks(data, count, limit, settings) {
		reply, err := c.Fits.Predict(ctx, run)
		if failure, is := errors.AsType[*Error](err); is {
			failure.renumber(func(field string, index int) []int {
				return []int{placeInWhole(request.SparseFeatures, first, field, index)}
			})
			return nil, failure
		}
		replies = append(replies, reply)
	}
	return joined(replies), nil
}

// PredictedClasses returns each row's class, as a place in the Classes of the model that gave this prediction.
func (p *Prediction) PredictedClasses(model *pb.Model) ([]int, error) {
	count, shape := len(model.GetClasses()), p.Reply.GetScore().GetShape()
	if count == 0 || len(shape) != 2 || int(shape[1]) != count {
		return nil, mismatch("model", "has %d classes, but the scores have the shape %v", count, shape)
	}
	classes := make([]int, 0, shape[0])
	for scores := range slices.Chunk(p.Score, count) {
		classes = append(classes, slices.Index(scores, slices.Max(scores)))
	}
	return classes, nil
}
