// protoc-gen-lossd writes the Go and Java SDKs' methods, with requests and replies that hold native
// arrays. clients/generate.sh runs it. Node's SDK reads the descriptors at run time instead.
package main

import (
	"embed"
	"strings"
	"text/template"

	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/types/pluginpb"
)

//go:embed *.tmpl
var templateFiles embed.FS

func main() {
	protogen.Options{}.Run(func(plugin *protogen.Plugin) error {
		plugin.SupportedFeatures = uint64(pluginpb.CodeGeneratorResponse_FEATURE_PROTO3_OPTIONAL)
		service, err := survey(plugin.Files)
		if err != nil {
			return err
		}
		if err := writeGo(plugin, service); err != nil {
			return err
		}
		return writeJava(plugin, service)
	})
}

// templates parses one language's files. In them, {{extra NAME}} runs the template NAME if there is one.
func templates(pattern string, functions template.FuncMap) *template.Template {
	root := template.New("")
	functions["extra"] = func(name string) (string, error) {
		if root.Lookup(name) == nil {
			return "", nil
		}
		var text strings.Builder
		err := root.ExecuteTemplate(&text, name, nil)
		return text.String(), err
	}
	return template.Must(root.Funcs(functions).ParseFS(templateFiles, pattern))
}

func lines(comment protogen.Comments) []string {
	var own []string
	for line := range strings.Lines(string(comment)) {
		own = append(own, strings.TrimSpace(line))
	}
	return own
}
