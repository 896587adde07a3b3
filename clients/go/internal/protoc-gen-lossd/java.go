package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
	"text/template"

	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// javaScalar is a type, and its class where a generic type needs one.
type javaScalar struct{ plain, boxed string }

var javaScalars = map[protoreflect.Kind]javaScalar{
	protoreflect.BoolKind:   {"boolean", "Boolean"},
	protoreflect.BytesKind:  {"com.google.protobuf.ByteString", "com.google.protobuf.ByteString"},
	protoreflect.StringKind: {"String", "String"},
	protoreflect.DoubleKind: {"double", "Double"},
	protoreflect.FloatKind:  {"float", "Float"},
	protoreflect.Int32Kind:  {"int", "Integer"},
	protoreflect.Uint32Kind: {"int", "Integer"},
	protoreflect.Int64Kind:  {"long", "Long"},
	protoreflect.Uint64Kind: {"long", "Long"},
}

// javaStreamed are the primitives that have their own streams and Optional classes.
var javaStreamed = map[string]string{"double": "Double", "int": "Int", "long": "Long"}

// javaReserved are the keywords that a field or a method might be named for.
var javaReserved = strings.Fields("break case catch continue default final import long native new package return short static switch transient")

// javaInner are the replies that java_extras.tmpl declares within another.
var javaInner = map[string]string{"Interval": "Prediction.Interval"}

func writeJava(plugin *protogen.Plugin, service *api) error {
	all := templates("java*.tmpl", template.FuncMap{
		"comment":   javaComment,
		"member":    javaMember,
		"class":     func(m *protogen.Message) string { return javaClass(m.Desc) },
		"spec":      javaSpec,
		"reply":     javaReply,
		"element":   func(f *field) string { return javaElement(f.Field).plain },
		"replyType": javaReplyType,
		"decoded":   javaDecoded,
	})
	write := func(class, form string, data any) error {
		return all.ExecuteTemplate(plugin.NewGeneratedFile("java/generated/io/lossd/"+class+".java", ""), form, data)
	}
	for _, m := range service.Messages {
		if m.IsSent {
			if err := write(javaSpec(m), "spec", m); err != nil {
				return err
			}
		}
		if m.IsReceived && javaInner[m.Name()] == "" {
			if err := write(javaReply(m), "reply", m); err != nil {
				return err
			}
		}
	}
	return write("Calls", "calls", service)
}

func javaComment(indent int, comment protogen.Comments) string {
	// With "/" escaped, no text can end the comment.
	text := strings.NewReplacer("*/", "*&#47;", "@", "&#64;", "&#39;", "'", "&#34;", `"`).Replace(html.EscapeString(string(comment)))
	return strings.Join(lines(protogen.Comments(text)), "\n"+strings.Repeat(" ", indent)+" * ")
}

func javaMember(goName string) string {
	name := strings.ToLower(goName[:1]) + goName[1:]
	if slices.Contains(javaReserved, name) {
		return name + "_"
	}
	return name
}

func javaClass(d protoreflect.Descriptor) string {
	file := d.ParentFile()
	return file.Options().(*descriptorpb.FileOptions).GetJavaPackage() + strings.TrimPrefix(string(d.FullName()), string(file.Package()))
}

// The endings Spec and Reply keep these names apart from the messages', for wildcard imports.
func javaSpec(m *message) string {
	return strings.TrimSuffix(m.Name(), "Request") + "Spec"
}

func javaReply(m *message) string {
	for _, names := range []map[string]string{javaInner, replyNames} {
		if name, has := names[m.Name()]; has {
			return name
		}
	}
	return strings.TrimSuffix(m.Name(), "Response") + "Reply"
}

// javaElement is the type in the message of one value of the field.
func javaElement(f *protogen.Field) javaScalar {
	var class string
	switch {
	case f.Desc.IsMap():
		class = fmt.Sprintf("java.util.Map<%s, %s>", javaElement(f.Message.Fields[0]).boxed, javaElement(f.Message.Fields[1]).boxed)
	case f.Message != nil:
		class = javaClass(f.Message.Desc)
	case f.Enum != nil:
		class = javaClass(f.Enum.Desc)
	default:
		// writeGo has refused any other kind.
		return javaScalars[f.Desc.Kind()]
	}
	return javaScalar{class, class}
}

// javaNative is the class in a reply of one value of a field that is not plain.
func javaNative(f *field) string {
	if f.Kind == tensor {
		return "Array"
	}
	return javaReply(f.Nested)
}

func javaReplyType(f *field) string {
	element := javaElement(f.Field)
	switch f.Kind {
	case vector, byRow:
		return "double[]"
	case tensor, nested:
		element = javaScalar{javaNative(f), javaNative(f)}
	}
	streamed := javaStreamed[element.plain]
	switch {
	case f.Desc.IsList() && streamed != "":
		return element.plain + "[]"
	case f.Desc.IsList():
		return "java.util.List<" + element.boxed + ">"
	case f.IsOptional() && streamed != "":
		return "java.util.Optional" + streamed
	case f.IsOptional():
		return "java.util.Optional<" + element.boxed + ">"
	}
	return element.plain
}

// javaDecoded is the field's value in the SDK, given the message named reply.
func javaDecoded(f *field) string {
	getter := "reply.get" + f.GoName
	switch f.Kind {
	case vector:
		return "new Array(" + getter + "()).toDoubles()"
	case byRow:
		return "Fitting.byRow(new Array(" + getter + "()), reply.getSkippedRowsList())"
	case tensor, nested:
		if f.Desc.IsList() {
			return getter + "List().stream().map(" + javaNative(f) + "::new).toList()"
		}
		return "new " + javaNative(f) + "(" + getter + "())"
	}
	streamed := javaStreamed[javaElement(f.Field).plain]
	switch {
	case f.Desc.IsMap():
		return getter + "Map()"
	case f.Desc.IsList() && streamed != "":
		return getter + "List().stream().mapTo" + streamed + "(value -> value).toArray()"
	case f.Desc.IsList():
		return getter + "List()"
	case f.IsOptional():
		return fmt.Sprintf("reply.has%[1]s() ? java.util.Optional%[2]s.of(%[3]s()) : java.util.Optional%[2]s.empty()", f.GoName, streamed, getter)
	}
	return getter + "()"
}
