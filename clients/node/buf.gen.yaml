version: v2
clean: true
inputs:
  - directory: ../../proto
plugins:
  - local: protoc-gen-es
    out: generated
    opt: [target=ts, import_extension=js, json_types=true]
