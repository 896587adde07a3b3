package lossd

import (
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/encoding/protojson"

	pb "lossd/gen/lossd/v1"
)

// SaveModel writes a model as JSON, which lossd's other clients and its command line read too.
func SaveModel(path string, model *pb.Model) error {
	if model == nil {
		return invalid("model", "is nil")
	}
	text, err := protojson.MarshalOptions{Indent: "  "}.Marshal(model)
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

// LoadModel reads one model that any of lossd's clients saved.
func LoadModel(path string) (*pb.Model, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	// An editor on Windows may have added a byte order mark.
	model := &pb.Model{}
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err == nil {
		err = protojson.Unmarshal(text, model)
	}
	if err != nil {
		return nil, invalid("path", "is not one saved model: %v", err)
	}
	return model, nil
}
