package main

import (
	"cmp"
	"fmt"
	"strings"
	"text/template"

	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protoreflect"
)

var goScalars = map[protoreflect.Kind]string{
	protoreflect.BoolKind:   "bool",
	protoreflect.BytesKind:  "[]byte",
	protoreflect.StringKind: "string",
	protoreflect.DoubleKind: "float64",
	protoreflect.FloatKind:  "float32",
	protoreflect.Int32Kind:  "int32",
	protoreflect.Uint32Kind: "uint32",
	protoreflect.Int64Kind:  "int64",
	protoreflect.Uint64Kind: "uint64",
}

// goFile spells out types and conversions, and adds the imports that they need.
type goFile struct {
	*protogen.GeneratedFile
}

func writeGo(plugin *protogen.Plugin, service *api) error {
	file := goFile{plugin.NewGeneratedFile("go/calls.gen.go", "lossd")}
	return templates("go*.tmpl", template.FuncMap{
		"comment": goComment,
		"name":    goName,
		"type":    file.fieldType,
		"encoded": goEncoded,
		"decoded": goDecoded,
	}).ExecuteTemplate(file, "go.tmpl", service)
}

func goComment(comment protogen.Comments) string {
	return "// " + strings.Join(lines(comment), "\n// ")
}

func goName(m *message) string {
	return cmp.Or(replyNames[m.Name()], m.Name())
}

func (g goFile) ident(ident protogen.GoIdent) string {
	if ident.GoImportPath == "lossd/gen/lossd/v1" {
		return "pb." + ident.GoName
	}
	return g.QualifiedGoIdent(ident)
}

// element is the type in the message of one value of the field.
func (g goFile) element(f *protogen.Field) string {
	switch {
	case f.Desc.IsMap():
		return fmt.Sprintf("map[%s]%s", g.element(f.Message.Fields[0]), g.element(f.Message.Fields[1]))
	case f.Message != nil:
		return "*" + g.ident(f.Message.GoIdent)
	case f.Enum != nil:
		return g.ident(f.Enum.GoIdent)
	}
	name, is := goScalars[f.Desc.Kind()]
	if !is {
		panic(fmt.Sprintf("%s: add %s to goScalars", f.Desc.FullName(), f.Desc.Kind()))
	}
	return name
}

// isInt is whether the field is a count or a place in a reply, which Go code wants as an int.
func isInt(f *field) bool {
	return f.Kind == count || f.Desc.Kind() == protoreflect.Uint32Kind && !f.Owner.IsSent && !f.IsOptional()
}

// isPointer is whether the SDK's type for the field needs a pointer to tell that it is unset.
func isPointer(f *field) bool {
	return f.IsOptional() || f.Kind == nested && f.Owner.IsSent && !f.Desc.IsList()
}

func (g goFile) fieldType(f *field) string {
	var name string
	switch {
	case f.Kind == vector || f.Kind == byRow:
		name = "[]float64"
	case f.Kind == tensor && f.Owner.IsReceived:
		name = "Tensor"
	case f.Kind == tensor:
		name = "Array"
	case f.Kind == table:
		name = "Table"
	case f.Kind == nested:
		name = goName(f.Nested)
	case isInt(f):
		name = "int"
	default:
		name = g.element(f.Field)
	}
	if f.Desc.IsList() {
		return "[]" + name
	} else if isPointer(f) {
		return "*" + name
	}
	return name
}

// goEncoded is the field's value in the message, given the encoder e and the request r.
func goEncoded(f *field) string {
	value := "r." + f.GoName
	switch {
	case f.Kind == plain && f.IsOptional() && f.InOneof():
		return "*" + value
	case f.Kind == plain:
		return value
	}
	convert := "encoder." + string(f.Kind)
	if f.Kind == nested {
		convert = "encode" + f.Nested.Name()
	} else if f.Kind == tensor && f.Owner.IsReceived {
		convert = "encoder.tensorIfSet"
	}
	switch {
	case f.Desc.IsList() && f.Kind == nested:
		return fmt.Sprintf("encodeEach(e, %q, %s, asField(%s))", f.Desc.Name(), value, convert)
	case f.Desc.IsList():
		return fmt.Sprintf("encodeEach(e, %q, %s, %s)", f.Desc.Name(), value, convert)
	case f.Kind == nested:
		return fmt.Sprintf("encodeIfSet(e, %q, %s, %s)", f.Desc.Name(), value, convert)
	}
	return fmt.Sprintf("e.%s(%q, %s)", strings.TrimPrefix(convert, "encoder."), f.Desc.Name(), value)
}

// goDecoded is the field's value in the SDK, given the decoder d and the message m.
func goDecoded(f *field) string {
	value := "m.Get" + f.GoName + "()"
	switch {
	case isInt(f) && f.Desc.IsList():
		return "ints(" + value + ")"
	case isInt(f):
		return "int(" + value + ")"
	case f.IsOptional():
		return fmt.Sprintf("ifSet(m, %q, %s)", f.Desc.Name(), value)
	case f.Kind == plain:
		return value
	case f.Kind == byRow:
		return "byRow(d.tensor(" + value + "), m.GetSkippedRows())"
	}
	convert := "d." + string(f.Kind)
	if f.Kind == nested {
		convert = "d.decode" + f.Nested.Name()
	}
	switch {
	case f.Desc.IsList():
		return fmt.Sprintf("mapped(%s, %s)", value, convert)
	case isPointer(f):
		return fmt.Sprintf("ifSet(m, %q, %s(%s))", f.Desc.Name(), convert, value)
	}
	return convert + "(" + value + ")"
}
