package lossd

import (
	"context"

	pb "lossd/gen/lossd/v1"
)

// EvaluateRequest is a loss, samples, and what to compute. It must fit the server's limit on messages.
type EvaluateRequest struct {
	// Loss comes from [Loss].
	Loss                       *pb.Loss
	Prediction, Target, Weight Array
	// Vector is what the hessian is multiplied by, under HESSIAN_VECTOR_PRODUCT.
	Vector Array
	// Group has an id for each sample. Each group is also reduced alone.
	Group       Array
	Reduction   pb.Reduction
	Gradient    bool
	Hessian     pb.Hessian
	SkipMissing bool
}

// Evaluation is a loss and its derivatives. Its tensors are float32 if the prediction was, and otherwise float64.
type Evaluation struct {
	Loss, TotalWeight         float64
	Losses, Gradient, Hessian Tensor
	Skipped                   int
	Groups                    []*pb.GroupLoss
}

// Evaluate computes one loss.
func (c *Client) Evaluate(ctx context.Context, request EvaluateRequest) (*Evaluation, error) {
	message, err := request.message()
	if err != nil {
		return nil, err
	}
	return c.evaluate(ctx, message)
}

// EvaluateBatch computes any number of independent losses.
func (c *Client) EvaluateBatch(ctx context.Context, items []EvaluateRequest) ([]Result[*Evaluation], error) {
	together := func(ctx context.Context, _ *pb.EvaluateRequest, items []*pb.EvaluateRequest) ([]Result[*Evaluation], error) {
		reply, err := c.Losses.EvaluateBatch(ctx, &pb.EvaluateBatchRequest{Requests: items})
		return mapped(reply.GetResults(), func(own *pb.EvaluateResult) Result[*Evaluation] {
			return resultOf(own.GetError(), own.GetResponse(), evaluationOf)
		}), err
	}
	kind := batch[EvaluateRequest, *pb.EvaluateRequest, *Evaluation]{EvaluateRequest.message, together, c.evaluate}
	return kind.run(ctx, c, EvaluateRequest{}, items)
}

func (r EvaluateRequest) message() (*pb.EvaluateRequest, error) {
	e := &encoder{}
	message := &pb.EvaluateRequest{
		Loss:        r.Loss,
		Prediction:  e.tensor("prediction", r.Prediction),
		Target:      e.tensor("target", r.Target),
		Weight:      e.tensor("weight", r.Weight),
		Vector:      e.tensor("vector", r.Vector),
		Group:       e.tensor("group", r.Group),
		Reduction:   r.Reduction,
		Gradient:    r.Gradient,
		Hessian:     r.Hessian,
		SkipMissing: r.SkipMissing,
	}
	return message, e.err
}

func (c *Client) evaluate(ctx context.Context, request *pb.EvaluateRequest) (*Evaluation, error) {
	reply, err := c.Losses.Evaluate(ctx, request)
	if err != nil {
		return nil, err
	}
	return evaluationOf(reply), nil
}

func evaluationOf(reply *pb.EvaluateResponse) *Evaluation {
	return &Evaluation{
		Loss:        reply.Loss,
		TotalWeight: reply.TotalWeight,
		Losses:      decoded(reply.Losses),
		Gradient:    decoded(reply.Gradient),
		Hessian:     decoded(reply.Hessian),
		Skipped:     int(reply.Skipped),
		Groups:      reply.Groups,
	}
}
