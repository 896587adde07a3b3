package lossd

import (
	"slices"
)

// Array is one of these. NaN is missing.
//   - a slice of float64, float32, int, int32, int64, uint8, uint32, uint64, bool, [time.Time] or [time.Duration]
//   - the rows of a matrix of float64, float32, int, int32 or int64
//   - a [Tensor]
//
// Times become days since 1970 and durations days, as in lossd's other clients. The zero time is missing.
type Array = any

// Table holds named columns. Each is an [Array], or a []string of labels in which "" is missing.
// A formula's dot takes them in order of name.
type Table map[string]any

// Tensor is a row-major array of any shape. One of its slices holds the elements.
// A reply's tensor is empty if the server did not send it.
type Tensor struct {
	Shape   []int
	Float64 []float64
	Float32 []float32
	Int64   []int64
}

// Rows returns a float64 copy of the elements, with a slice for each index of the first axis.
func (t Tensor) Rows() [][]float64 {
	values := slices.Clone(t.doubles())
	count := len(values)
	if len(t.Shape) > 0 {
		count = t.Shape[0]
	}
	rows := make([][]float64, count)
	for row := range rows {
		width := len(values) / count
		rows[row] = slices.Clip(values[row*width:][:width])
	}
	return rows
}

func (t Tensor) doubles() []float64 {
	switch {
	case t.Float32 != nil:
		return converted[float64](t.Float32)
	case t.Int64 != nil:
		return converted[float64](t.Int64)
	}
	return t.Float64
}

type number interface {
	float32 | float64 | int | int32 | int64 | uint8 | uint32 | uint64
}

func converted[To, From number](values []From) []To {
	return mapped(values, func(value From) To { return To(value) })
}

func ints(values []uint32) []int {
	return converted[int](values)
}

func product[T int | uint32](shape []T) int {
	size := 1
	for _, axis := range shape {
		size *= int(axis)
	}
	return size
}

func mapped[T, U any](values []T, change func(T) U) []U {
	changed := make([]U, len(values))
	for place, value := range values {
		changed[place] = change(value)
	}
	return changed
}
