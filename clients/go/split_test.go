package lossd_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"lossd"
	pb "lossd/gen/lossd/v1"
)

// A float64 array of this size is over a message, and its rows hold 12 elements.
const size, rows = 144_000, 12_000

func tabulate[T any](length int, value func(int) T) []T {
	values := make([]T, length)
	for place := range values {
		values[place] = value(place)
	}
	return values
}

func wave(shape ...int) lossd.Tensor {
	return lossd.Tensor{Shape: shape, Float64: tabulate(size, func(i int) float64 { return 2 * math.Sin(float64(i)) })}
}

func labels(shape ...int) lossd.Tensor {
	return lossd.Tensor{Shape: shape, Float64: tabulate(size, func(i int) float64 { return float64(i % 5 % 2) })}
}

func TestASplitEvaluationGivesWhatOneCallDoes(t *testing.T) {
	_, client := start(t)
	_, roomy := start(t, "--max-message-mib=64")
	gaps := wave(rows, 12)
	gaps.Float64[5], gaps.Float64[size-1] = math.NaN(), math.NaN()
	ids := func(length int) []int64 {
		return tabulate(length, func(i int) int64 { return 1<<60 + int64((length-i)/9000) })
	}
	// The first parts have no weight.
	late := func(length int) []float64 {
		return tabulate(length, func(i int) float64 { return float64(2 * i / length * (i % 3)) })
	}
	huber := lossd.Loss(&pb.Huber{})
	for name, request := range map[string]lossd.EvaluateRequest{
		"one float32 row": {
			Loss: huber, Target: labels(1, size), Hessian: pb.Hessian_HESSIAN_DIAGONAL,
			Prediction: lossd.Tensor{Shape: []int{1, size}, Float32: tabulate(size, func(i int) float32 { return float32(i%7) / 3 })},
		},
		"weights by row, groups and gaps":          {Loss: huber, Prediction: gaps, Target: labels(rows, 12), Weight: late(rows), Group: ids(size), SkipMissing: true},
		"a scaled gradient, and groups as tensors": {Loss: huber, Prediction: wave(rows, 12), Target: labels(rows, 12), Group: ids(size), GroupTensors: true, GradientScale: new(1e3)},
		"a written loss": {
			Loss:       lossd.Loss(&pb.Expression{Text: "softplus(k * r)", Parameters: map[string]float64{"k": 2}}),
			Prediction: wave(1, size), Target: labels(1, size), Hessian: pb.Hessian_HESSIAN_DIAGONAL,
		},
		"each loss and block": {
			Loss: lossd.Loss(&pb.SquaredHinge{}), Prediction: wave(rows, 12), Target: labels(rows, 12),
			Reduction: pb.Reduction_REDUCTION_NONE, Hessian: pb.Hessian_HESSIAN_BLOCK,
		},
		"pixels with a loss and no class weight": {
			Loss:       lossd.Loss(&pb.CrossEntropy{ClassWeight: []float64{0, 1, 2}, LabelSmoothing: new(0.1)}),
			Prediction: wave(rows, 3, 4), Group: ids(4 * rows), Hessian: pb.Hessian_HESSIAN_BLOCK,
			Target: lossd.Tensor{Shape: []int{rows, 4}, Float64: late(4 * rows)},
		},
		"a weight for each column": {
			Loss:       lossd.Loss(&pb.BinaryCrossEntropy{ClassPositiveWeight: late(12)}),
			Prediction: wave(rows, 12), Target: labels(rows, 12), Vector: wave(rows, 12),
			Reduction: pb.Reduction_REDUCTION_SUM, Hessian: pb.Hessian_HESSIAN_VECTOR_PRODUCT,
		},
	} {
		t.Run(name, func(t *testing.T) {
			request.Gradient = true
			got, want := must(client.Evaluate(t.Context(), request)), must(roomy.EvaluateWhole(t.Context(), request))
			// A sum of n terms can be off by n roundings, and float32 results by a few of their own.
			tolerance := size * 0x1p-53
			if want.Gradient.Float32 != nil {
				tolerance = 4 * 0x1p-24
			}
			same := func(a, b float64) bool { return math.Abs(a-b) <= tolerance*math.Abs(b) }
			sameGroup := func(a, b *pb.GroupLoss) bool {
				return a.Id == b.Id && same(a.Loss, b.Loss) && same(a.TotalWeight, b.TotalWeight)
			}
			if !same(got.Loss, want.Loss) || !same(got.TotalWeight, want.TotalWeight) || got.Skipped != want.Skipped || !slices.EqualFunc(got.Groups, want.Groups, sameGroup) {
				t.Errorf("got %v and %v, want %v and %v", got.Loss, got.Groups, want.Loss, want.Groups)
			}
			for place, pair := range [][2]lossd.Tensor{
				{got.Losses, want.Losses}, {got.Gradient, want.Gradient}, {got.Hessian, want.Hessian},
				{got.GroupIds, want.GroupIds}, {got.GroupLosses, want.GroupLosses}, {got.GroupWeights, want.GroupWeights},
			} {
				if !slices.Equal(pair[0].Shape, pair[1].Shape) || len(pair[0].Float32) != len(pair[1].Float32) || !slices.Equal(pair[0].Int64, pair[1].Int64) ||
					!slices.EqualFunc(slices.Concat(pair[0].Rows()...), slices.Concat(pair[1].Rows()...), same) {
					t.Errorf("tensor %d differs", place)
				}
			}
		})
	}
}

func TestASplitEvaluationIsRefusedInTheCallersTerms(t *testing.T) {
	_, client := start(t)
	evaluate := func(request lossd.EvaluateRequest) error {
		_, err := client.Evaluate(t.Context(), request)
		return err
	}
	target, weight := labels(rows, 12), slices.Repeat([]float64{1}, rows)
	request := lossd.EvaluateRequest{Loss: lossd.Loss(&pb.Hinge{}), Prediction: wave(rows, 12), Target: target, Weight: weight}
	weight[11_000] = -1
	refused(t, evaluate(request), "INVALID_VALUE", "weight[11000]")
	weight[11_000], target.Float64[size-2] = 1, 7
	refused(t, evaluate(request), "INVALID_VALUE", "target[11999][10]")
	request.Loss = lossd.Loss(&pb.LovaszHinge{})
	refused(t, evaluate(request), "INVALID_VALUE", "target[11999][10]")

	// No part has both 0 and -1.
	clear(target.Float64)
	copy(target.Float64[12:], slices.Repeat([]float64{1}, size))
	target.Float64[size-2], request.Loss = -1, lossd.Loss(&pb.Hinge{})
	refused(t, evaluate(request), "INVALID_VALUE", "target[11999][10]")
	if weight[0] = 0; evaluate(request) != nil {
		t.Error("a label of weight 0 was counted")
	}
	request.Target = labels(12, rows)
	refused(t, evaluate(request), "SHAPE_MISMATCH", "target")

	err := evaluate(lossd.EvaluateRequest{Loss: lossd.Loss(&pb.ListwiseSoftmax{}), Prediction: wave(1, size), Target: labels(1, size)})
	refused(t, err, "LIMIT_EXCEEDED", "prediction")
	if failure, _ := errors.AsType[*lossd.Error](err); !strings.Contains(failure.Message, "listwise_softmax needs") {
		t.Error(failure)
	}
}
