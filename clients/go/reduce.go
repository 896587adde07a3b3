package lossd

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "lossd/gen/lossd/v1"
)

// reducer makes one evaluation from those of its parts.
//
// For a mean, each part's mean is weighed by its fraction of the total weight, since that cannot
// overflow where the whole does not. Only under class weights can a part have a loss and no
// weight, so then the parts are sums.
type reducer struct {
	isMean  bool
	ofParts pb.Reduction
}

func reducerFor(request *pb.EvaluateRequest) reducer {
	own := reducer{cmp.Or(request.Reduction, pb.Reduction_REDUCTION_MEAN) == pb.Reduction_REDUCTION_MEAN, request.Reduction}
	if own.isMean && len(request.Loss.GetCrossEntropy().GetClassWeight()) > 0 {
		own.ofParts = pb.Reduction_REDUCTION_SUM
	}
	return own
}

// factor is what the results of a part with this weight are multiplied by.
func (r reducer) factor(weight, total float64) float64 {
	switch {
	case !r.isMean:
		return 1
	case total == 0:
		return 0
	case r.ofParts == pb.Reduction_REDUCTION_SUM:
		return 1 / total
	}
	return weight / total
}

func (r reducer) combine(parts []*pb.EvaluateResponse) (_ *pb.EvaluateResponse, err error) {
	var loss, total float64
	var skipped uint64
	for _, part := range parts {
		total, skipped = total+part.TotalWeight, skipped+part.Skipped
	}
	for _, part := range parts {
		factor := r.factor(part.TotalWeight, total)
		loss += factor * part.Loss
		if _, results := separate(part); factor != 1 {
			for _, result := range results {
				scale(decoder{&err}, result.(*pb.Tensor), factor)
			}
		}
	}
	if math.IsInf(loss, 0) || math.IsInf(total, 0) {
		overflow := errorOf(status.New(codes.OutOfRange, "prediction gives losses or weights whose sum overflows float64"))
		overflow.Reason, overflow.Field = "OVERFLOW", "prediction"
		return nil, overflow
	}
	groups, whole := r.groups(parts), joined(parts)
	whole.Loss, whole.TotalWeight, whole.Skipped, whole.Groups = loss, total, skipped, groups
	return whole, err
}

func (r reducer) groups(parts []*pb.EvaluateResponse) []*pb.GroupLoss {
	every, byID := slices.Concat(mapped(parts, (*pb.EvaluateResponse).GetGroups)...), map[uint64]*pb.GroupLoss{}
	for _, part := range every {
		if byID[part.Id] == nil {
			byID[part.Id] = &pb.GroupLoss{Id: part.Id}
		}
		byID[part.Id].TotalWeight += part.TotalWeight
	}
	for _, part := range every {
		byID[part.Id].Loss += part.Loss * r.factor(part.TotalWeight, byID[part.Id].TotalWeight)
	}
	return slices.SortedFunc(maps.Values(byID), func(a, b *pb.GroupLoss) int { return cmp.Compare(a.Id, b.Id) })
}

// packGroups gives the groups the form that group_tensors asks for.
func packGroups(reply *pb.EvaluateResponse) {
	reply.GroupIds = raw(pb.Dtype_DTYPE_INT64, mapped(reply.Groups, (*pb.GroupLoss).GetId))
	reply.GroupLosses = raw(pb.Dtype_DTYPE_FLOAT64, mapped(reply.Groups, (*pb.GroupLoss).GetLoss))
	reply.GroupWeights = raw(pb.Dtype_DTYPE_FLOAT64, mapped(reply.Groups, (*pb.GroupLoss).GetTotalWeight))
	reply.Groups = nil
}

func scale(d decoder, tensor *pb.Tensor, factor float64) {
	values := d.vector(tensor)
	for place := range values {
		values[place] *= factor
	}
	if tensor.Dtype == pb.Dtype_DTYPE_FLOAT32 {
		tensor.Data = raw(tensor.Dtype, converted[float32](values)).Data
	} else {
		tensor.Data = raw(tensor.Dtype, values).Data
	}
}
