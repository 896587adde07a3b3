package lossd

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "lossd/gen/lossd/v1"
)

const secondsADay = 24 * 60 * 60

// encoder turns arrays into messages, and keeps the first fault that it meets.
type encoder struct {
	err *error
	// path leads to the message that is being filled.
	path string
	// common is the request that the items of a batch share.
	common any
}

func encoded[Q, M any](request Q, common any, encode func(encoder, Q) M) (M, error) {
	var err error
	message := encode(encoder{err: &err, common: common}, request)
	return message, err
}

func (e encoder) refuse(field, problem string, arguments ...any) {
	if *e.err == nil {
		*e.err = invalid(e.path+field, problem, arguments...)
	}
}

func (e encoder) within(field string) encoder {
	e.path += field + "."
	return e
}

func encodeIfSet[Q, M any](e encoder, field string, value *Q, encode func(encoder, Q) *M) *M {
	if value == nil {
		return nil
	}
	return encode(e.within(field), *value)
}

func encodeEach[Q, M any](e encoder, field string, values []Q, encode func(encoder, string, Q) *M) []*M {
	messages := make([]*M, len(values))
	for place, value := range values {
		item := fmt.Sprintf("%s[%d]", field, place)
		if messages[place] = encode(e, item, value); messages[place] == nil {
			e.refuse(item, "is not set")
		}
	}
	return messages
}

// asField lets [encodeEach] take a message's encoder.
//
//lint:ignore U1000 The generator uses it for kinds of field that proto/ may have.
func asField[Q, M any](encode func(encoder, Q) *M) func(encoder, string, Q) *M {
	return func(e encoder, field string, value Q) *M { return encode(e.within(field), value) }
}

//lint:ignore U1000 The generator uses it for kinds of field that proto/ may have.
func isSet[T any](value T) bool {
	return !reflect.ValueOf(&value).Elem().IsZero()
}

//lint:ignore U1000 The generator uses it for kinds of field that proto/ may have.
func (e encoder) requireUnset(field string, owner proto.Message, oneof protoreflect.Name) {
	message := owner.ProtoReflect()
	if other := message.WhichOneof(message.Descriptor().Oneofs().ByName(oneof)); other != nil {
		e.refuse(field, "is set together with %s; give one or the other", other.Name())
	}
}

func (e encoder) choose(owner proto.Message, oneof protoreflect.Name, member any) {
	if message, is := member.(proto.Message); !is || !choose(owner, oneof, message) {
		e.refuse(string(oneof), "cannot be a %T", member)
	}
}

func (e encoder) tensor(field string, array Array) *pb.Tensor {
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
	case []uint8:
		return raw(pb.Dtype_DTYPE_UINT8, values)
	case []bool:
		return raw(pb.Dtype_DTYPE_UINT8, values)
	case []int:
		return e.tensor(field, converted[int64](values))
	case []uint32:
		return e.tensor(field, converted[int64](values))
	case []uint64:
		if place := slices.IndexFunc(values, func(value uint64) bool { return value > math.MaxInt64 }); place >= 0 {
			e.refuse(fmt.Sprintf("%s[%d]", field, place), "is %d, which an int64 cannot hold", values[place])
		}
		return e.tensor(field, converted[int64](values))
	case []time.Duration:
		return e.tensor(field, mapped(values, func(span time.Duration) float64 { return span.Seconds() / secondsADay }))
	case []time.Time:
		return e.tensor(field, mapped(values, days))
	case [][]float64:
		return matrix(e, field, values)
	case [][]float32:
		return matrix(e, field, values)
	case [][]int:
		return matrix(e, field, values)
	case [][]int32:
		return matrix(e, field, values)
	case [][]int64:
		return matrix(e, field, values)
	case Tensor:
		return e.shapedTensor(field, values)
	}
	e.refuse(field, "is a %T, which is not an Array", array)
	return nil
}

func (e encoder) shapedTensor(field string, tensor Tensor) *pb.Tensor {
	var elements Array = tensor.Float64
	count := len(tensor.Float64)
	if tensor.Float32 != nil {
		elements, count = tensor.Float32, len(tensor.Float32)
	} else if tensor.Int64 != nil {
		elements, count = tensor.Int64, len(tensor.Int64)
	}
	if count != len(tensor.Float64)+len(tensor.Float32)+len(tensor.Int64) {
		e.refuse(field, "has more than one of Float64, Float32 and Int64; fill one")
	} else if len(tensor.Shape) > 0 && (count != product(tensor.Shape) || slices.Min(tensor.Shape) < 0) {
		e.refuse(field, "has %d elements, but the shape %v", count, tensor.Shape)
	}
	return shaped(e.tensor(field, elements), tensor.Shape...)
}

// tensorIfSet is for a message that replies hold too, where an empty Tensor stands for none.
//
//lint:ignore U1000 The generator uses it for kinds of field that proto/ may have.
func (e encoder) tensorIfSet(field string, tensor Tensor) *pb.Tensor {
	if !isSet(tensor) {
		return nil
	}
	return e.shapedTensor(field, tensor)
}

func (e encoder) table(field string, table Table) *pb.Table {
	if table == nil {
		return nil
	}
	return &pb.Table{Columns: mapped(slices.Sorted(maps.Keys(table)), func(name string) *pb.Column {
		if labels, are := table[name].([]string); are {
			return &pb.Column{Name: name, Contents: &pb.Column_Labels{Labels: &pb.Labels{Values: labels}}}
		}
		if table[name] == nil {
			e.within(field).refuse(name, "is nil")
		}
		return &pb.Column{Name: name, Contents: &pb.Column_Numbers{Numbers: e.within(field).tensor(name, table[name])}}
	})}
}

func raw[T any](dtype pb.Dtype, values []T) *pb.Tensor {
	// It fails only for types of no fixed size.
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return shaped(&pb.Tensor{Dtype: dtype, Data: data}, len(values))
}

func shaped(tensor *pb.Tensor, shape ...int) *pb.Tensor {
	if len(shape) > 0 {
		tensor.Shape = converted[uint32](shape)
	}
	return tensor
}

func matrix[T any](e encoder, field string, rows [][]T) *pb.Tensor {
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
		return math.NaN()
	}
	return (float64(moment.Unix()) + float64(moment.Nanosecond())/1e9) / secondsADay
}
