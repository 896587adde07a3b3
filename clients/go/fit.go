package lossd

import (
	"context"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "lossd/gen/lossd/v1"
)

// FitRequest is data and an estimator. Give a Formula and a Table, or Features and a Target.
type FitRequest struct {
	// Formula is in R's notation, such as "y ~ site * log(x)".
	Formula          string
	Table            Table
	Features, Target Array
	// Each has an entry a row, if it is set. Weight is a count or a sampling weight, and Precision is an inverse variance.
	Weight, Precision, Offset, Trials, Cluster Array
	// Estimator is a message such as &pb.QuantileEstimator{Tau: new(0.9)}. The default is MM.
	Estimator proto.Message
	// SkipMissing drops rows with a missing value, which are otherwise refused.
	SkipMissing bool
	// Diagnostics asks for the fields of [Fit] that have an entry a row.
	Diagnostics bool
	// Options holds any other setting, such as Level or OutlierThreshold.
	Options *pb.FitRequest
}

// Fit is a fitted model. Rows are counted from 0.
type Fit struct {
	Model        *pb.Model
	Intercept    float64
	Coefficients []float64
	// StandardErrors has the intercept's first, if there is one.
	StandardErrors        []float64
	Scale                 float64
	Outliers, SkippedRows []int
	Summary               []*pb.Coefficient
	// Warnings say what to know before acting on the fit.
	Warnings []*pb.Warning
	// Under Diagnostics these have an entry for each row of the request, NaN where it was skipped.
	Fitted, Residuals, RobustWeights, OutlierScores []float64
	// Response is the server's whole reply.
	Response *pb.FitResponse
}

// Fit fits one model, to any number of rows that the server's memory holds.
func (c *Client) Fit(ctx context.Context, request FitRequest) (*Fit, error) {
	message, err := request.message()
	if err != nil {
		return nil, err
	}
	return c.fit(ctx, message)
}

// FitBatch fits a model to each item. The fields and columns of common stand wherever an item lacks them.
func (c *Client) FitBatch(ctx context.Context, common FitRequest, items []FitRequest) ([]Result[*Fit], error) {
	together := func(ctx context.Context, common *pb.FitRequest, items []*pb.FitRequest) ([]Result[*Fit], error) {
		reply, err := c.Fits.FitBatch(ctx, &pb.FitBatchRequest{Common: common, Requests: items})
		return mapped(reply.GetResults(), func(own *pb.FitResult) Result[*Fit] {
			return resultOf(own.GetError(), own.GetResponse(), fitOf)
		}), err
	}
	return batch[FitRequest, *pb.FitRequest, *Fit]{FitRequest.message, together, c.fit}.run(ctx, c, common, items)
}

func (r FitRequest) message() (*pb.FitRequest, error) {
	e := &encoder{}
	message := &pb.FitRequest{
		Formula:     r.Formula,
		Table:       e.table(r.Table),
		Features:    e.tensor("features", r.Features),
		Target:      e.tensor("target", r.Target),
		Weight:      e.tensor("weight", r.Weight),
		Precision:   e.tensor("precision", r.Precision),
		Offset:      e.tensor("offset", r.Offset),
		Trials:      e.tensor("trials", r.Trials),
		Cluster:     e.tensor("cluster", r.Cluster),
		SkipMissing: r.SkipMissing,
		Diagnostics: r.Diagnostics,
	}
	if r.Estimator != nil && !choose(message, "estimator", r.Estimator) {
		e.refuse("Estimator", "is a %T, which is not an estimator", r.Estimator)
	}
	message = withOptions(e, message, r.Options)
	return message, e.err
}

func (c *Client) fit(ctx context.Context, request *pb.FitRequest) (*Fit, error) {
	var reply *pb.FitResponse
	var err error
	if settings, data := separate(request); data.size() <= chunkBytes {
		reply, err = c.Fits.Fit(ctx, request)
	} else if count, mismatch := data.count(); mismatch != nil {
		err = mismatch
	} else {
		err = c.retrying(ctx, func(ctx context.Context) (err error) {
			reply, err = c.upload(ctx, &pb.FitHeader{Rows: uint32(count), Request: settings}, data)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	return fitOf(reply), nil
}

func (c *Client) upload(ctx context.Context, header *pb.FitHeader, data rows) (*pb.FitResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Fits.FitStream(ctx)
	if err != nil {
		return nil, err
	}
	// When the server ends the call, a send gives only EOF, and it is the next receive that says why.
	sent := stream.Send(&pb.FitStreamRequest{Part: &pb.FitStreamRequest_Header{Header: header}})
	for _, chunk := range chunks(data, int(header.Rows), func() *pb.FitChunk { return &pb.FitChunk{} }) {
		if sent != nil {
			break
		}
		sent = stream.Send(&pb.FitStreamRequest{Part: &pb.FitStreamRequest_Chunk{Chunk: chunk}})
	}
	if sent != nil && sent != io.EOF {
		return nil, sent
	}
	_ = stream.CloseSend()
	for {
		if event, err := stream.Recv(); err != nil || event.GetResult() != nil {
			return event.GetResult(), err
		}
	}
}

func fitOf(reply *pb.FitResponse) *Fit {
	byRow := func(tensor *pb.Tensor) []float64 {
		kept := decoded(tensor).Float64
		if tensor == nil || len(reply.SkippedRows) == 0 {
			return kept
		}
		all := make([]float64, 0, len(kept)+len(reply.SkippedRows))
		for _, row := range reply.SkippedRows {
			before := int(row) - len(all)
			all, kept = append(append(all, kept[:before]...), missing), kept[before:]
		}
		return append(all, kept...)
	}
	return &Fit{
		Model:          reply.Model,
		Intercept:      reply.Model.GetIntercept(),
		Coefficients:   slices.Clone(reply.Model.GetCoefficients()),
		StandardErrors: reply.StandardErrors,
		Scale:          reply.Scale,
		Outliers:       ints(reply.Outliers),
		SkippedRows:    ints(reply.SkippedRows),
		Summary:        reply.Summary,
		Warnings:       reply.Warnings,
		Fitted:         byRow(reply.Fitted),
		Residuals:      byRow(reply.Residuals),
		RobustWeights:  byRow(reply.RobustWeights),
		OutlierScores:  byRow(reply.OutlierScores),
		Response:       reply,
	}
}
