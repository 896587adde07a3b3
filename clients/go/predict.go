package lossd

import (
	"context"
	"errors"

	pb "lossd/gen/lossd/v1"
)

// PredictRequest is a model, and a Table or Features to apply it to.
type PredictRequest struct {
	Model                       *pb.Model
	Table                       Table
	Features, Offset, Precision Array
	// Inverse, in place of rows, holds responses of a named curve. The prediction is the x that gives each.
	Inverse Array
	// Options holds any other setting, such as Level.
	Options *pb.PredictRequest
}

// Prediction has an entry a row in each slice. For a model of k quantiles, each row has k in turn.
type Prediction struct {
	// Response is the mean or the probability where the model has a link, and otherwise the Score.
	Score, Response []float64
	// Confidence is where the model's own value lies, and Prediction where a new observation does.
	// Each is empty if the model has none.
	Confidence, Prediction Interval
}

// Interval holds the two ends for each row.
type Interval struct {
	Lower, Upper []float64
}

// Predict applies a model to any number of rows.
func (c *Client) Predict(ctx context.Context, request PredictRequest) (*Prediction, error) {
	message, err := request.message()
	if err != nil {
		return nil, err
	}
	return c.predict(ctx, message)
}

// PredictBatch answers each item. The fields and columns of common stand wherever an item lacks them.
func (c *Client) PredictBatch(ctx context.Context, common PredictRequest, items []PredictRequest) ([]Result[*Prediction], error) {
	together := func(ctx context.Context, common *pb.PredictRequest, items []*pb.PredictRequest) ([]Result[*Prediction], error) {
		reply, err := c.Fits.PredictBatch(ctx, &pb.PredictBatchRequest{Common: common, Requests: items})
		return mapped(reply.GetResults(), func(own *pb.PredictResult) Result[*Prediction] {
			return resultOf(own.GetError(), own.GetResponse(), new(Prediction).extend)
		}), err
	}
	return batch[PredictRequest, *pb.PredictRequest, *Prediction]{PredictRequest.message, together, c.predict}.run(ctx, c, common, items)
}

func (r PredictRequest) message() (*pb.PredictRequest, error) {
	e := &encoder{}
	message := withOptions(e, &pb.PredictRequest{
		Model:     r.Model,
		Table:     e.table(r.Table),
		Features:  e.tensor("features", r.Features),
		Offset:    e.tensor("offset", r.Offset),
		Precision: e.tensor("precision", r.Precision),
		Inverse:   e.tensor("inverse", r.Inverse),
	}, r.Options)
	return message, e.err
}

func (c *Client) predict(ctx context.Context, request *pb.PredictRequest) (*Prediction, error) {
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	settings, data := separate(request)
	runs := func(yield func(int, *pb.PredictRequest) bool) { yield(0, request) }
	if data.size() > chunkBytes {
		count, err := data.count()
		if err != nil {
			return nil, err
		}
		runs = chunks(data, count, func() *pb.PredictRequest { return withCommon(settings, nil) })
	}
	whole := &Prediction{}
	for first, run := range runs {
		reply, err := c.Fits.Predict(ctx, run)
		if failure, is := errors.AsType[*Error](err); is {
			failure.countFrom(first)
			return nil, failure
		}
		whole.extend(reply)
	}
	return whole, nil
}

func (p *Prediction) extend(reply *pb.PredictResponse) *Prediction {
	for values, tensor := range map[*[]float64]*pb.Tensor{
		&p.Score:            reply.Score,
		&p.Response:         reply.Response,
		&p.Confidence.Lower: reply.Confidence.GetLower(),
		&p.Confidence.Upper: reply.Confidence.GetUpper(),
		&p.Prediction.Lower: reply.Prediction.GetLower(),
		&p.Prediction.Upper: reply.Prediction.GetUpper(),
	} {
		*values = append(*values, decoded(tensor).Float64...)
	}
	return p
}
