package lossd

import (
	"bytes"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	pb "lossd/gen/lossd/v1"
)

// samples holds an evaluation's tensors so that they can be cut along their first axes: between
// the prediction's rows or, if they are flat, between any two of its elements.
type samples struct {
	count           int
	isFlat          bool
	given, arranged rows
}

// samplesOf checks the shapes of the wholes, which the server will not see.
func samplesOf(request *pb.EvaluateRequest, loss traits) (*samples, error) {
	_, given := separate(request)
	shape := request.Prediction.Shape
	own := &samples{count: int(shape[0]), isFlat: loss.isPointwise && loss.classWeights == 0, given: given, arranged: maps.Clone(given)}
	if own.isFlat {
		own.count = product(shape)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		tensor, flat := given[name].(*pb.Tensor), []uint32{uint32(own.count)}
		// These two may list the samples along one axis, even where a row holds several.
		isList := name == "weight" || name == "group"
		switch length := int(tensor.Shape[0]); {
		case !own.isFlat:
			if length != own.count && (!isList || length == 0 || length%own.count != 0) {
				return nil, mismatch(string(name), "has %d rows, but prediction has %d", length, own.count)
			}
		case sameShape(tensor.Shape, shape) || isList && sameShape(tensor.Shape, flat):
			own.arranged[name] = &pb.Tensor{Shape: flat, Dtype: tensor.Dtype, Data: tensor.Data}
		case name == "weight" && sameShape(tensor.Shape, shape[:1]):
			data := make([]byte, 0, len(tensor.Data)*(own.count/length))
			for weight := range slices.Chunk(tensor.Data, len(tensor.Data)/length) {
				data = append(data, bytes.Repeat(weight, own.count/length)...)
			}
			own.arranged[name] = &pb.Tensor{Shape: flat, Dtype: tensor.Dtype, Data: data}
		default:
			return nil, mismatch(string(name), "has shape %v, but prediction has %v", tensor.Shape, shape)
		}
	}
	return own, nil
}

// sameShape lets [n] match [n, 1], as the server does.
func sameShape(a, b []uint32) bool {
	return slices.Equal(a, b) || len(a)+len(b) == 3 && a[0] == b[0] && product(a) == product(b)
}

func (s *samples) run(first, length int) rows {
	run := rows{}
	for name, part := range s.arranged {
		each := int(part.(*pb.Tensor).Shape[0]) / s.count
		run[name] = slice(part.(*pb.Tensor), first*each, length*each)
	}
	return run
}

// place is where the caller has the entry at index of the run that began at first.
func (s *samples) place(field string, first, index int) []int {
	given, is := s.given[protoreflect.Name(field)].(*pb.Tensor)
	switch {
	case !is:
		return []int{index}
	case s.isFlat:
		return unravel((first+index)/(s.count/product(given.Shape)), given.Shape)
	}
	return []int{first*(int(given.Shape[0])/s.count) + index}
}

// reshape gives the prediction's shape to the results that came back flat.
func (s *samples) reshape(reply *pb.EvaluateResponse) {
	_, results := separate(reply)
	for _, result := range results {
		if tensor := result.(*pb.Tensor); s.isFlat && len(tensor.Shape) == 1 {
			tensor.Shape = s.given["prediction"].(*pb.Tensor).Shape
		}
	}
}

func unravel(place int, shape []uint32) []int {
	index := make([]int, len(shape))
	for axis, length := range slices.Backward(shape) {
		index[axis], place = place%int(length), place/int(length)
	}
	return index
}

// refuseMixedLabels refuses -1 beside 0 among the kept samples. The server cannot see that across runs.
func refuseMixedLabels(request *pb.EvaluateRequest, loss traits) (err error) {
	d := decoder{&err}
	target := d.vector(request.Target)
	if !slices.Contains(target, -1) {
		return err
	}
	prediction, weight := d.vector(request.Prediction), d.vector(request.Weight)
	count := int(request.Prediction.Shape[0])
	if loss.isPointwise {
		count = len(prediction)
	}
	hasNaN := func(values []float64, sample int) bool {
		width := len(values) / count
		return slices.ContainsFunc(values[sample*width:][:width], math.IsNaN)
	}
	earlier, width := 1.0, len(target)/count
	for sample := range count {
		if weight != nil && weight[sample/(count/len(weight))] == 0 ||
			request.SkipMissing && (hasNaN(prediction, sample) || hasNaN(target, sample)) {
			continue
		}
		for offset, label := range target[sample*width:][:width] {
			if label < 1 && earlier < 1 && (label == -1) != (earlier == -1) {
				return invalid("target"+subscripts(unravel(sample*width+offset, request.Target.Shape)...),
					"is %v; an earlier one is %v, and %s takes labels 0/1 or -1/+1, not a mix", label, earlier, loss.name)
			} else if label < 1 {
				earlier = label
			}
		}
	}
	return err
}
