package main

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// kind is how a field appears in an SDK.
type kind string

const (
	plain  kind = "plain"  // as in the message
	tensor kind = "tensor" // an array with its shape
	table  kind = "table"
	nested kind = "nested" // a message that holds arrays, as the SDK's own type
	// These are only for the fields in [replyKinds].
	vector kind = "vector" // float64, without a shape
	byRow  kind = "byRow"  // a vector with NaN put back at the reply's skipped rows
	count  kind = "count"  // a 64-bit field that an int holds
)

// The descriptors cannot say what these three tables do. A new method needs no entry in any of them.
var (
	replyNames = map[string]string{
		"EvaluateResponse": "Evaluation",
		"FitResponse":      "Fit",
		"PredictResponse":  "Prediction",
		"SmoothResponse":   "Smoothed",
		"WatchResponse":    "Watched",
	}
	replyKinds = map[protoreflect.FullName]kind{
		"lossd.v1.EvaluateResponse.skipped":      count,
		"lossd.v1.FitResponse.fitted":            byRow,
		"lossd.v1.FitResponse.residuals":         byRow,
		"lossd.v1.FitResponse.robust_weights":    byRow,
		"lossd.v1.FitResponse.outlier_scores":    byRow,
		"lossd.v1.PredictResponse.score":         vector,
		"lossd.v1.PredictResponse.response":      vector,
		"lossd.v1.Interval.lower":                vector,
		"lossd.v1.Interval.upper":                vector,
		"lossd.v1.SmoothResponse.fitted":         vector,
		"lossd.v1.SmoothResponse.trend":          vector,
		"lossd.v1.SmoothResponse.seasonal":       vector,
		"lossd.v1.SmoothResponse.outlier_scores": vector,
		"lossd.v1.SmoothResponse.forecast":       vector,
		"lossd.v1.SmoothResponse.transient":      vector,
		"lossd.v1.WatchResponse.expected":        vector,
	}
	// Callers save these and pass them on, so they stay messages whatever they hold.
	opaque = []protoreflect.FullName{"lossd.v1.Model", "lossd.v1.Loss"}
)

// api is the unary methods, and the messages that get a type of the SDK's own.
type api struct {
	Methods  []*method
	Messages []*message
}

type method struct {
	*protogen.Method
	// In a batch, these three are one item's.
	Item               *protogen.Method
	Request, Reply     *message
	IsBatch, HasCommon bool
}

type message struct {
	*protogen.Message
	Fields []*field
	// Choices are the oneofs in which a member's type tells which member it is.
	Choices            []*choice
	IsSent, IsReceived bool
	// IsReply is whether a method returns it.
	IsReply bool
}

type field struct {
	*protogen.Field
	Kind     kind
	Owner    *message
	Nested   *message
	InChoice bool
}

type choice struct {
	*protogen.Oneof
	Members []*field
}

func survey(files []*protogen.File) (*api, error) {
	own := &api{}
	for _, file := range files {
		for _, service := range file.Services {
			for _, rpc := range service.Methods {
				if !rpc.Desc.IsStreamingClient() && !rpc.Desc.IsStreamingServer() {
					own.addMethod(rpc)
				}
			}
		}
	}
	// Compilers differ in the order of their files.
	slices.SortFunc(own.Methods, func(a, b *method) int { return strings.Compare(a.GoName, b.GoName) })
	slices.SortFunc(own.Messages, func(a, b *message) int { return strings.Compare(a.Name(), b.Name()) })
	for _, m := range own.Messages {
		if m.IsReceived && slices.ContainsFunc(m.Fields, func(f *field) bool { return f.Kind == table }) {
			return nil, fmt.Errorf("%s holds a Table, which the SDKs can send but not read", m.Name())
		}
	}
	return own, nil
}

func (a *api) addMethod(rpc *protogen.Method) {
	own := &method{Method: rpc, Item: rpc}
	if single := batched(rpc); single != nil {
		own.Item, own.IsBatch, own.HasCommon = single, true, rpc.Input.Desc.Fields().ByName("common") != nil
	}
	own.Request, own.Reply = a.message(own.Item.Input), a.message(own.Item.Output)
	own.Request.mark(func(m *message) *bool { return &m.IsSent })
	own.Reply.mark(func(m *message) *bool { return &m.IsReceived })
	own.Reply.IsReply = true
	a.Methods = append(a.Methods, own)
}

// batched returns the method X if rpc is XBatch, with only `requests` and perhaps `common`, and only `results`.
func batched(rpc *protogen.Method) *protogen.Method {
	for _, single := range rpc.Parent.Methods {
		isForeign := func(f *protogen.Field) bool {
			return f.Message != single.Input || f.Desc.Name() != "requests" && f.Desc.Name() != "common"
		}
		if single.GoName+"Batch" == rpc.GoName && !slices.ContainsFunc(rpc.Input.Fields, isForeign) &&
			len(rpc.Output.Fields) == 1 && rpc.Output.Fields[0].Desc.Name() == "results" {
			return single
		}
	}
	return nil
}

func (a *api) message(source *protogen.Message) *message {
	if place := slices.IndexFunc(a.Messages, func(m *message) bool { return m.Message == source }); place >= 0 {
		return a.Messages[place]
	}
	own := &message{Message: source}
	a.Messages = append(a.Messages, own)
	for _, member := range source.Fields {
		f := &field{Field: member, Kind: kindOf(member, nil), Owner: own}
		if f.Kind == nested {
			f.Nested = a.message(member.Message)
		}
		if special, is := replyKinds[member.Desc.FullName()]; is {
			f.Kind = special
		}
		own.Fields = append(own.Fields, f)
	}
	for _, oneof := range source.Oneofs {
		own.addChoice(oneof)
	}
	return own
}

func (m *message) addChoice(oneof *protogen.Oneof) {
	own, types := &choice{Oneof: oneof}, map[*protogen.Message]bool{}
	for _, f := range m.Fields {
		if f.Oneof == oneof && f.Message != nil && (f.Kind == plain || f.Kind == nested) {
			own.Members, types[f.Message] = append(own.Members, f), true
		}
	}
	if !oneof.Desc.IsSynthetic() && len(types) == len(oneof.Fields) {
		m.Choices = append(m.Choices, own)
		for _, f := range own.Members {
			f.InChoice = true
		}
	}
}

// mark sets a flag of the message and of those that it holds.
func (m *message) mark(flag func(*message) *bool) {
	if *flag(m) {
		return
	}
	*flag(m) = true
	for _, f := range m.Fields {
		if f.Nested != nil {
			f.Nested.mark(flag)
		}
	}
}

// kindOf takes the messages that f was reached through, since a message may hold itself.
func kindOf(f *protogen.Field, within []*protogen.Message) kind {
	switch {
	case f.Message == nil || f.Desc.IsMap() || slices.Contains(within, f.Message) || slices.Contains(opaque, f.Message.Desc.FullName()):
		return plain
	case f.Message.Desc.FullName() == "lossd.v1.Tensor":
		return tensor
	case f.Message.Desc.FullName() == "lossd.v1.Table":
		return table
	}
	for _, inner := range f.Message.Fields {
		if kindOf(inner, append(within, f.Message)) != plain {
			return nested
		}
	}
	return plain
}

func (m *message) Name() string {
	return m.GoIdent.GoName
}

// InOneof is whether the field is a member of a oneof that the proto file spells out.
func (f *field) InOneof() bool {
	return f.Oneof != nil && !f.Oneof.Desc.IsSynthetic()
}

// IsOptional is whether the field is a scalar that can be unset. Bytes are then simply empty.
func (f *field) IsOptional() bool {
	return f.Message == nil && f.Desc.HasPresence() && f.Desc.Kind() != protoreflect.BytesKind
}

func (f *field) IsLoss() bool {
	return f.Message != nil && f.Message.Desc.FullName() == "lossd.v1.Loss" && !f.Desc.IsList()
}

// IsState is whether the field is a state, of which a series has none at first.
func (f *field) IsState() bool {
	return f.Message != nil && f.Message.Desc.FullName() == "lossd.v1.WatchState"
}
