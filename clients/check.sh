#!/usr/bin/env bash
# Runs the Go, Java and Node examples against a real server, and checks what they print.
# LOSSD_BINARY names the server by its full path; by default it is built.
set -euo pipefail
cd "$(dirname "$0")"

[ -n "${LOSSD_BINARY:-}" ] || cargo build --quiet
log=$(mktemp)
"${LOSSD_BINARY:-../target/debug/lossd}" serve --listen 127.0.0.1:0 --metrics-listen 127.0.0.1:0 2>"$log" &
server=$!
trap 'kill "$server"; rm "$log"' EXIT
until address=$(grep -o 'grpc=[^ ]*' "$log"); do
  kill -0 "$server"
  sleep 0.1
done
address=${address#grpc=}

# A million times huber(0.5) + huber(3), and the line 1 + 2x with its fourth point moved.
check() {
  echo "$1"
  # Maven writes a colour reset even in batch mode.
  (cd "$1" && "${@:2}") | sed 's/\x1b\[0m//g' | diff - <(
    echo 'loss 2625000.0, gradient 0.5 1.0 ... (2000000)'
    echo 'intercept 1.000, slope 2.000, outliers [3]'
    echo 'refused target[1]: target[1] is NaN; huber takes finite numbers (set skip_missing to drop such samples)'
  )
}

check go go run ./example "$address"
check java mvn --quiet --batch-mode compile exec:java -Dexec.args="$address"
npm --prefix node ci --silent
check node npm start --silent "$address"
