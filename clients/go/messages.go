package lossd

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "lossd/gen/lossd/v1"
)

// Loss returns the loss with these parameters, as in Loss(&pb.Huber{Delta: new(1.5)}).
// For a message that is no loss it returns an empty one, which the server refuses.
func Loss(parameters proto.Message) *pb.Loss {
	loss := &pb.Loss{}
	choose(loss, "kind", parameters)
	return loss
}

// choose puts member into the field of a oneof that has its type, and reports whether there is one.
func choose(owner proto.Message, oneof protoreflect.Name, member proto.Message) bool {
	fields := owner.ProtoReflect().Descriptor().Oneofs().ByName(oneof).Fields()
	for place := range fields.Len() {
		if field := fields.Get(place); member != nil && field.Message() == member.ProtoReflect().Descriptor() {
			owner.ProtoReflect().Set(field, protoreflect.ValueOfMessage(member.ProtoReflect()))
			return true
		}
	}
	return false
}

// withCommon returns item with the fields and columns of common wherever it lacks them, as the
// server does for the items of a batch. It copies no data.
func withCommon[M proto.Message](item, common M) M {
	merged := item.ProtoReflect().New()
	for _, source := range []M{common, item} {
		source.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
			if table, is := messageIn(field, value).(*pb.Table); is {
				shared := slices.Clone(merged.Get(field).Message().Interface().(*pb.Table).GetColumns())
				shared = slices.DeleteFunc(shared, func(column *pb.Column) bool {
					return slices.ContainsFunc(table.Columns, func(own *pb.Column) bool { return own.Name == column.Name })
				})
				value = protoreflect.ValueOfMessage((&pb.Table{Columns: slices.Concat(table.Columns, shared)}).ProtoReflect())
			}
			merged.Set(field, value)
			return true
		})
	}
	return merged.Interface().(M)
}

// withOptions returns request with the other settings in options, which may hold no data.
func withOptions[M proto.Message](e encoder, request, options M) M {
	if _, data := separate(options); len(data) > 0 {
		e.refuse("Options", "holds data; put that in the request's own fields")
	}
	return withCommon(request, options)
}

func fieldOf(message protoreflect.Message, name protoreflect.Name) protoreflect.FieldDescriptor {
	return message.Descriptor().Fields().ByName(name)
}

func messageIn(field protoreflect.FieldDescriptor, value protoreflect.Value) proto.Message {
	if field.Message() == nil || field.IsList() || field.IsMap() {
		return nil
	}
	return value.Message().Interface()
}
