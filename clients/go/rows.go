package lossd

import (
	"iter"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "lossd/gen/lossd/v1"
)

// chunkBytes leaves room for a request's settings within a mebibyte, the least limit that a server can have.
const chunkBytes = 768 << 10

// rows holds the tensors, the sparse matrix and the tables of a request, by the names of their fields.
type rows map[protoreflect.Name]proto.Message

// separate returns a request's settings, and its rows.
func separate[M proto.Message](request M) (M, rows) {
	settings, data := request.ProtoReflect().New(), rows{}
	request.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch own := messageIn(field, value).(type) {
		case *pb.Tensor, *pb.SparseMatrix, *pb.Table:
			data[field.Name()] = own
		default:
			settings.Set(field, value)
		}
		return true
	})
	return settings.Interface().(M), data
}

// withRows undoes [separate].
func withRows[M proto.Message](settings M, data rows) M {
	request := proto.CloneOf(settings)
	for name, part := range data {
		request.ProtoReflect().Set(fieldOf(request.ProtoReflect(), name), protoreflect.ValueOfMessage(part.ProtoReflect()))
	}
	return request
}

// count returns how many rows there are, which every part must agree on.
func (r rows) count() (int, error) {
	lengths := map[string]int{}
	for name, part := range r {
		switch part := part.(type) {
		case *pb.Tensor:
			lengths[string(name)] = lengthOf(part)
		case *pb.SparseMatrix:
			count, err := sparseCount(part)
			if err != nil {
				return 0, err
			}
			lengths[string(name)] = count
		case *pb.Table:
			for _, column := range part.GetColumns() {
				path := string(name) + "." + column.Name
				lengths[path] = len(column.GetLabels().GetValues())
				if numbers := column.GetNumbers(); numbers != nil {
					lengths[path] = lengthOf(numbers)
				}
			}
		}
	}
	count, first := 0, ""
	for _, name := range slices.Sorted(maps.Keys(lengths)) {
		if first == "" {
			count, first = lengths[name], name
		} else if lengths[name] != count {
			return 0, mismatch(name, "has %d rows, but %s has %d", lengths[name], first, count)
		}
	}
	return count, nil
}

// chunks yields each run of the count rows that fits in limit bytes, after the number of its first row.
// Each is put into a copy of settings.
func chunks[M proto.Message](r rows, count, limit int, settings M) iter.Seq2[int, M] {
	return func(yield func(int, M) bool) {
		// No row takes less than a byte.
		for first, length := 0, limit; first < count; {
			length = min(length, count-first)
			run := r.run(first, length)
			for run.size() > limit && length > 1 {
				length = max(1, length*limit/run.size())
				run = r.run(first, length)
			}
			if !yield(first, withRows(settings, run)) {
				return
			}
			// The next rows may be shorter than those that shrank a run.
			first, length = first+length, max(length, length*limit/run.size())
		}
	}
}

func (r rows) size() (bytes int) {
	for _, part := range r {
		bytes += proto.Size(part)
	}
	return bytes
}

func (r rows) run(first, length int) rows {
	ofColumn := func(column *pb.Column) *pb.Column {
		if numbers := column.GetNumbers(); numbers != nil {
			return &pb.Column{Name: column.Name, Contents: &pb.Column_Numbers{Numbers: slice(numbers, first, length)}}
		}
		labels := &pb.Labels{Values: column.GetLabels().GetValues()[first:][:length]}
		return &pb.Column{Name: column.Name, Contents: &pb.Column_Labels{Labels: labels}}
	}
	run := rows{}
	for name, part := range r {
		switch part := part.(type) {
		case *pb.Tensor:
			run[name] = slice(part, first, length)
		case *pb.SparseMatrix:
			run[name] = sparseRun(part, first, length)
		case *pb.Table:
			run[name] = &pb.Table{Columns: mapped(part.Columns, ofColumn)}
		}
	}
	return run
}

// lengthOf returns the length of a tensor's first axis, or 0 if it is unset.
func lengthOf(tensor *pb.Tensor) int {
	if tensor == nil {
		return 0
	}
	return int(tensor.Shape[0])
}

func slice(tensor *pb.Tensor, first, length int) *pb.Tensor {
	if lengthOf(tensor) == 0 {
		return tensor
	}
	stride, shape := len(tensor.Data)/int(tensor.Shape[0]), slices.Clone(tensor.Shape)
	shape[0] = uint32(length)
	return &pb.Tensor{Shape: shape, Dtype: tensor.Dtype, Data: tensor.Data[first*stride:][:length*stride]}
}

// joined returns the first of the replies to runs of rows, with the others' rows added to each of its tensors.
func joined[M proto.Message](replies []M) M {
	if whole, is := any(replies[0]).(*pb.Tensor); is {
		parts := mapped(replies, func(part M) *pb.Tensor { return any(part).(*pb.Tensor) })
		whole.Data = slices.Concat(mapped(parts, (*pb.Tensor).GetData)...)
		whole.Values = slices.Concat(mapped(parts, (*pb.Tensor).GetValues)...)
		for _, part := range parts[1:] {
			whole.Shape[0] += part.Shape[0]
		}
		return replies[0]
	}
	replies[0].ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if messageIn(field, value) != nil {
			joined(mapped(replies, func(reply M) proto.Message { return messageIn(field, reply.ProtoReflect().Get(field)) }))
		}
		return true
	})
	return replies[0]
}
