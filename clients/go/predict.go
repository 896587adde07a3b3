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

// runBytes is the size of a prediction's runs. Each goes with the model, and with sparse features
// or groups that may be far larger than a usual run.
func runBytes(request *pb.PredictRequest) int {
	if request.SparseFeatures == nil && len(request.Model.GetGroups()) == 0 {
		return chunkBytes
	}
	model := proto.Size(request.Model)
	return max(chunkBytes, min(model, mostRequestBytes-model))
}

// predict makes a call for each run of rows that fits a message. A comparison needs all rows at once.
func (c *Client) predict(ctx context.Context, request *pb.PredictRequest) (*pb.PredictResponse, error) {
	settings, data := separate(request)
	limit := runBytes(request)
	if data.size() <= limit || request.Compare != "" {
		return c.Fits.Predict(ctx, request)
	}
	// A baseline of one row goes with every run.
	if count, _ := (rows{"baseline": request.Baseline}).count(); count == 1 && len(data) > 1 {
		settings.Baseline = request.Baseline
		delete(data, "baseline")
	}
	count, err := data.count()
	if err != nil {
		return nil, err
	}
	var replies []*pb.PredictResponse
	var warnings []*pb.Warning
	for first, run := range chunks(data, count, limit, settings) {
		reply, err := c.Fits.Predict(ctx, run)
		if failure, is := errors.AsType[*Error](err); is {
			failure.renumber(func(field string, index int) []int {
				if field == "baseline" && settings.Baseline != nil {
					return []int{index}
				}
				return []int{placeInWhole(request.SparseFeatures, first, field, index)}
			})
			return nil, failure
		}
		replies, warnings = append(replies, reply), withWarnings(warnings, reply.Warnings, first)
	}
	whole := joined(replies)
	whole.Warnings = warnings
	return whole, nil
}

// withWarnings adds the warnings of the run that starts at the row first. One that is known only gains rows.
func withWarnings(known, added []*pb.Warning, first int) []*pb.Warning {
	for _, warning := range added {
		warning.Rows = mapped(warning.Rows, func(row uint32) uint32 { return row + uint32(first) })
		isSame := func(other *pb.Warning) bool {
			return other.Reason == warning.Reason && other.Message == warning.Message
		}
		if place := slices.IndexFunc(known, isSame); place >= 0 {
			known[place].Rows = append(known[place].Rows, warning.Rows...)
		} else {
			known = append(known, warning)
		}
	}
	return known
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
