package lossd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "lossd/gen/lossd/v1"
)

// evaluate makes a call for each run of samples that fits a message, and gives what one call would.
func (c *Client) evaluate(ctx context.Context, request *pb.EvaluateRequest) (*pb.EvaluateResponse, error) {
	settings, data := separate(request)
	if len(request.Prediction.GetData()) == 0 || max(data.size(), blockBytes(request, false)) <= chunkBytes {
		return c.Losses.Evaluate(ctx, request)
	}
	catalogue, err := c.Losses.ListLosses(ctx, &pb.ListLossesRequest{})
	if err != nil {
		return nil, err
	}
	loss := traitsOf(request.Loss, catalogue)
	whole, err := samplesOf(request, loss)
	if err != nil {
		return nil, err
	}
	reducer := reducerFor(request)
	settings.Reduction, settings.GroupTensors = reducer.ofParts, false
	// A loss's own lists go in every message. Where they fill one, the runs stay in proportion.
	room := max(chunkBytes-proto.Size(settings), proto.Size(settings)/4)
	most := max(1, whole.count*room/max(whole.arranged.size(), blockBytes(request, loss.isPointwise)))
	isIndivisible := loss.classWeights > product(request.Prediction.Shape[1:])
	if isIndivisible {
		most = whole.count
	}

	replies, err := inOrder(ctx, (whole.count+most-1)/most, func(ctx context.Context, part int) (*pb.EvaluateResponse, error) {
		first := part * most
		length := min(most, whole.count-first)
		run := whole.run(first, length)
		reply, err := c.Losses.Evaluate(ctx, withRows(settings, run))
		if failure, is := errors.AsType[*Error](err); is {
			failure.renumber(func(field string, index int) []int { return whole.place(field, first, index) })
			if failure.Reason == "LIMIT_EXCEEDED" && failure.Field == "" && (length == 1 || isIndivisible) {
				failure.Field, failure.Message = "prediction", fmt.Sprintf(
					"prediction cannot be split into parts of less than %d bytes, as %s needs that much at once. The server says: %s",
					run.size(), loss.name, failure.Message)
			} else if failure.Reason == "SHAPE_MISMATCH" && length < whole.count {
				failure.Message += fmt.Sprintf(" (the request was split, and this part has %d of its %d rows)", length, whole.count)
			}
		}
		return reply, err
	})
	if err != nil {
		return nil, err
	}
	if loss.takesLabels && len(replies) > 1 {
		if err := refuseMixedLabels(request, loss); err != nil {
			return nil, err
		}
	}
	reply, err := reducer.combine(replies)
	if err != nil {
		return nil, err
	}
	whole.reshape(reply)
	if request.GroupTensors && request.Group != nil {
		packGroups(reply)
	}
	return reply, nil
}

// blockBytes is about the size of the hessian's blocks, the one result that can dwarf its request.
func blockBytes(request *pb.EvaluateRequest, isPointwise bool) int {
	if request.Hessian != pb.Hessian_HESSIAN_BLOCK || isPointwise {
		return 0
	}
	return len(request.Prediction.Data) * product(request.Prediction.Shape[1:])
}

// traits are what splitting needs to know of a loss, or of all the terms of a sum.
type traits struct {
	name                     string
	isPointwise, takesLabels bool
	// classWeights is the length of any class_positive_weight, which follows the prediction's last axes.
	classWeights int
}

func traitsOf(loss *pb.Loss, catalogue *pb.ListLossesResponse) traits {
	terms := mapped(loss.GetWeightedSum().GetTerms(), (*pb.Term).GetLoss)
	if len(terms) == 0 {
		terms = []*pb.Loss{loss}
	}
	own := traits{isPointwise: true}
	var names []string
	for _, term := range terms {
		var description *pb.LossDescription
		if place := slices.IndexFunc(catalogue.Losses, func(known *pb.LossDescription) bool {
			field := fieldOf(term.ProtoReflect(), protoreflect.Name(known.Name))
			return field != nil && term.ProtoReflect().Has(field)
		}); place >= 0 {
			description = catalogue.Losses[place]
		}
		argument := description.GetArgument()
		if written := term.GetExpression(); written != nil && len(written.Predictions)+len(written.Targets) == 0 {
			argument = pb.Argument_ARGUMENT_ELEMENTS
		}
		own.isPointwise = own.isPointwise && argument != pb.Argument_ARGUMENT_ROWS && argument != pb.Argument_ARGUMENT_UNSPECIFIED
		own.takesLabels = own.takesLabels || description.GetBinaryLabels()
		own.classWeights = max(own.classWeights, len(term.GetBinaryCrossEntropy().GetClassPositiveWeight()))
		names = append(names, description.GetName())
	}
	own.name = strings.Join(names, " + ")
	return own
}
