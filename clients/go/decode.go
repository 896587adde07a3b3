package lossd

import (
	"encoding/binary"
	"math"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "lossd/gen/lossd/v1"
)

// decoder turns messages into arrays, and keeps a fault that it meets.
type decoder struct {
	err *error
}

func decoded[M, R any](message M, decode func(decoder, M) R) (*R, error) {
	var err error
	if reply := decode(decoder{&err}, message); err == nil {
		return &reply, nil
	}
	return nil, err
}

func (d decoder) tensor(tensor *pb.Tensor) Tensor {
	if tensor == nil {
		return Tensor{}
	}
	if tensor.ColumnMajor {
		*d.err = errorOf(status.New(codes.Unimplemented, "a tensor is column-major, which this client cannot read"))
	}
	own := Tensor{Shape: ints(tensor.Shape)}
	switch tensor.Dtype {
	case pb.Dtype_DTYPE_UNSPECIFIED:
		own.Float64 = tensor.Values
	case pb.Dtype_DTYPE_FLOAT64:
		own.Float64 = elements[float64](tensor.Data)
	case pb.Dtype_DTYPE_FLOAT32:
		own.Float32 = elements[float32](tensor.Data)
	case pb.Dtype_DTYPE_INT64:
		own.Int64 = elements[int64](tensor.Data)
	case pb.Dtype_DTYPE_INT32:
		own.Int64 = converted[int64](elements[int32](tensor.Data))
	case pb.Dtype_DTYPE_UINT8:
		own.Int64 = converted[int64](tensor.Data)
	default:
		*d.err = errorOf(status.Newf(codes.Unimplemented, "a tensor has the dtype %v, which this client cannot read", tensor.Dtype))
	}
	return own
}

func (d decoder) vector(tensor *pb.Tensor) []float64 {
	return d.tensor(tensor).doubles()
}

// byRow puts rows of NaN at the skipped places, among the rows that were kept.
func byRow(tensor Tensor, skipped []uint32) []float64 {
	kept := tensor.doubles()
	if len(kept) == 0 || len(skipped) == 0 {
		return kept
	}
	gap := slices.Repeat([]float64{math.NaN()}, product(tensor.Shape[1:]))
	all := make([]float64, 0, len(kept)+len(skipped)*len(gap))
	for _, row := range skipped {
		before := int(row)*len(gap) - len(all)
		all, kept = append(append(all, kept[:before]...), gap...), kept[before:]
	}
	return append(all, kept...)
}

// ifSet returns a pointer to value if the owner has the field, and otherwise nil.
func ifSet[T any](owner proto.Message, field protoreflect.Name, value T) *T {
	if message := owner.ProtoReflect(); !message.Has(fieldOf(message, field)) {
		return nil
	}
	return &value
}

func elements[T number](data []byte) []T {
	values := make([]T, len(data)/binary.Size(T(0)))
	// It fails only if the data is too short.
	_, _ = binary.Decode(data, binary.LittleEndian, values)
	return values
}
