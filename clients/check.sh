#!/usr/bin/env bash
# Lints and tests the Go, Java and Node SDKs, and checks what their examples print.
# LOSSD_BINARY names the server by its full path; by default it is built. It needs prometheus and promtool.
set -euo pipefail
cd "$(dirname "$0")"

gofmt -l go | diff /dev/null -
go -C go vet ./...
go -C go tool staticcheck ./...
# The example that watches Prometheus is a module of its own, so that the SDK does not need Prometheus's client.
watch=go/example/watch
go -C "$watch" vet .
(staticcheck=$(go -C go tool -n staticcheck) && cd "$watch" && "$staticcheck" .)
npm --prefix node ci --silent
npm --prefix node run --silent lint

# The committed methods must be the ones that proto/ gives.
fresh=$(mktemp -d)
node/node_modules/.bin/buf generate ../proto --output "$fresh" --template \
  '{"version": "v2", "plugins": [{"local": ["go", "-C", "go", "tool", "protoc-gen-lossd"], "out": ".", "strategy": "all"}]}'
diff "$fresh/go/calls.gen.go" go/calls.gen.go
diff --recursive "$fresh/java/generated" java/generated
rm -r "$fresh"

maven() { mvn --quiet --batch-mode --file java "$@"; }
maven fmt:check checkstyle:check

[ -n "${LOSSD_BINARY:-}" ] || cargo build --quiet
go -C go test -count=1 .
go -C "$watch" test -count=1 .
maven test
npm --prefix node test --silent

log=$(mktemp)
"${LOSSD_BINARY:-../target/debug/lossd}" serve --listen 127.0.0.1:0 --metrics-listen 127.0.0.1:0 2>"$log" &
server=$!
trap 'kill "$server"; rm "$log"' EXIT
until address=$(grep -o 'grpc=[^ ]*' "$log"); do
  kill -0 "$server"
  sleep 0.1
done
address=${address#grpc=}

check() {
  # Maven writes a colour reset even in batch mode.
  "$@" | sed 's/\x1b\[0m//g' | diff - <(echo 'series 7: anomaly at 2024-01-03T12:00')
}

check go -C go run ./example "$address"
check maven exec:java -Dexec.args="$address"
check npm --prefix node start --silent "$address"
