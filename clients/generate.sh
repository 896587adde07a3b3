#!/usr/bin/env bash
# Writes the committed Python and Go stubs, and the Go and Java SDKs' methods, from proto/.
# Needs Go, and Python 3.12 or earlier.
set -euo pipefail
cd "$(dirname "$0")/.."

tools=$PWD/target/stub-tools
python3 -m venv "$tools"
# An old generator, as its output loads under every protobuf runtime since.
"$tools/bin/pip" install --quiet grpcio-tools==1.62.3 'setuptools<80'
GOBIN=$tools/bin go -C clients/go install tool

rm -rf clients/go/gen clients/java/generated clients/python/src/lossd/v1/*_pb2.py*
PATH=$tools/bin:$PATH python -m grpc_tools.protoc -Iproto proto/lossd/v1/*.proto \
  --python_out=clients/python/src --pyi_out=clients/python/src \
  --go_out=module=lossd:clients/go --go-grpc_out=module=lossd:clients/go \
  --lossd_out=clients
