package lossd

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"time"

	pb "lossd/gen/lossd/v1"
)

const secondsADay = 24 * 60 * 60

var missing = math.NaN()

// Array is a slice of float64, float32, int, int32, int64, bool, [time.Time] or [time.Duration];
// a [][]float64 or [][]float32 of rows; or a [Tensor]. NaN is missing.
//
// Times become days since 1970 and durations days, as in lossd's other clients. The zero time is missing.
type Array = any

// Table holds named columns. Each is an [Array], or a []string of labels in which "" is missing.
// A formula's dot takes them in order of name.
type Table map[string]any

// Tensor is a row-major array of any shape. One of its two slices holds the elements.
type Tensor struct {
	Shape   []int
	Float64 []float64
	Float32 []float32
}

// encoder turns arrays into messages, and keeps the first fault that it meets.
type encoder struct {
	err error
}

func (e *encoder) refuse(field, problem string, arguments ...any) {
	if e.err == nil {
		e.err = invalid(field, problem, arguments...)
	}
}

func (e *encoder) tensor(field string, array Array) *pb.Tensor {
	switch values := array.(type) {
	case nil:
		return nil
	case []float64:
		return raw(pb.Dtype_DTYPE_FLOAT64, values)
	case []float32:
		return raw(pb.Dtype_DTYPE_FLOAT32, values)
	case []int32:
		return raw(pb.Dtype_DTYPE_INT32, values)
	case []int64:
		return raw(pb.Dtype_DTYPE_INT64, values)
	case []bool:
		return raw(pb.Dtype_DTYPE_UINT8, values)
	case []int:
		return e.tensor(field, mapped(values, func(value int) int64 { return int64(value) }))
	case []time.Duration:
		return e.tensor(field, mapped(values, func(span time.Duration) float64 { return span.Seconds() / secondsADay }))
	case []time.Time:
		return e.tensor(field, mapped(values, days))
	case [][]float64:
		return matrix(e, field, values)
	case [][]float32:
		return matrix(e, field, values)
	case Tensor:
		size := 1
		for _, axis := range values.Shape {
			size *= axis
		}
		if count := len(values.Float64) + len(values.Float32); len(values.Shape) > 0 && count != size {
			e.refuse(field, "has %d elements, but its shape holds %d", count, size)
		} else if values.Float32 == nil {
			return shaped(e.tensor(field, values.Float64), values.Shape...)
		} else if values.Float64 == nil {
			return shaped(e.tensor(field, values.Float32), values.Shape...)
		}
		e.refuse(field, "has both Float64 and Float32; fill one")
	default:
		e.refuse(field, "is a %T, which is not an Array", array)
	}
	return nil
}

func (e *encoder) table(table Table) *pb.Table {
	if table == nil {
		return nil
	}
	return &pb.Table{Columns: mapped(slices.Sorted(maps.Keys(table)), func(name string) *pb.Column {
		if labels, are := table[name].([]string); are {
			return &pb.Column{Name: name, Contents: &pb.Column_Labels{Labels: &pb.Labels{Values: labels}}}
		}
		return &pb.Column{Name: name, Contents: &pb.Column_Numbers{Numbers: e.tensor("table."+name, table[name])}}
	})}
}

func raw[T any](dtype pb.Dtype, values []T) *pb.Tensor {
	// It fails only for types of no fixed size.
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return shaped(&pb.Tensor{Dtype: dtype, Data: data}, len(values))
}

func shaped(tensor *pb.Tensor, shape ...int) *pb.Tensor {
	if len(shape) > 0 {
		tensor.Shape = mapped(shape, func(axis int) uint32 { return uint32(axis) })
	}
	return tensor
}

func matrix[T any](e *encoder, field string, rows [][]T) *pb.Tensor {
	width := 0
	if len(rows) > 0 {
		width = len(rows[0])
	}
	if row := slices.IndexFunc(rows, func(row []T) bool { return len(row) != width }); row >= 0 {
		e.refuse(field, "has %d entries in row %d, but %d in row 0", len(rows[row]), row, width)
	}
	return shaped(e.tensor(field, slices.Concat(rows...)), len(rows), width)
}

func days(moment time.Time) float64 {
	if moment.IsZero() {
		return missing
	}
	return (float64(moment.Unix()) + float64(moment.Nanosecond())/1e9) / secondsADay
}

func decoded(tensor *pb.Tensor) Tensor {
	own := Tensor{Shape: ints(tensor.GetShape()), Float64: tensor.GetValues()}
	switch tensor.GetDtype() {
	case pb.Dtype_DTYPE_FLOAT64:
		own.Float64 = elements[float64](tensor.Data)
	case pb.Dtype_DTYPE_FLOAT32:
		own.Float32 = elements[float32](tensor.Data)
	}
	return own
}

func elements[T float32 | float64](data []byte) []T {
	values := make([]T, len(data)/binary.Size(T(0)))
	// It fails only if the data is too short.
	_, _ = binary.Decode(data, binary.LittleEndian, values)
	return values
}

func ints(values []uint32) []int {
	return mapped(values, func(value uint32) int { return int(value) })
}

func mapped[T, U any](values []T, change func(T) U) []U {
	changed := make([]U, len(values))
	for place, value := range values {
		changed[place] = change(value)
	}
	return changed
}
