#!/usr/bin/env bash
# Builds the image, runs it locked down, and calls it.
# ENGINE is the command (docker by default); BUILD_FLAGS and RUN_FLAGS are added to its arguments.
set -euo pipefail
cd "$(dirname "$0")/.."
read -ra engine <<<"${ENGINE:-docker}"
read -ra build_flags <<<"${BUILD_FLAGS:-}"
read -ra run_flags <<<"${RUN_FLAGS:-}"

expect() {
  grep -q -- "$2" <<<"$3" || { echo "FAILED: $1; got: $3" >&2; exit 1; }
  echo "ok: $1"
}

"${engine[@]}" build "${build_flags[@]}" --tag lossd .
run=("${engine[@]}" run "${run_flags[@]}" --read-only --cap-drop=ALL --security-opt=no-new-privileges)
expect "it asks for a token" LOSSD_TOKEN "$("${run[@]}" --rm --network=none lossd 2>&1 || true)"

container=$("${run[@]}" --detach --network=none --cpus=1 --memory=1000m --env LOSSD_TOKEN=check lossd)
trap '"${engine[@]}" rm --force "$container" >/dev/null' EXIT
inspect() { "${engine[@]}" inspect --format "$1" "$container"; }
inside() { "${engine[@]}" exec --interactive "$container" /usr/local/bin/lossd "$@"; }
for _ in {1..50}; do inside health </dev/null >/dev/null 2>&1 && break || sleep 0.2; done

expect "it is healthy" ^SERVING "$(inside health --server 127.0.0.1:50052 </dev/null)"
expect "it is not root" ^65532 "$(inspect '{{.Config.User}}')"
expect "it fits the stars" 2.25316 \
  "$(inside fit - --target log.light --server 127.0.0.1:50051 <examples/stars.csv)"
expect "it follows its limits" "threads=1 budget_mib=600" "$("${engine[@]}" logs "$container" 2>&1)"
"${engine[@]}" stop "$container" >/dev/null
expect "SIGTERM ends it cleanly" '^0$' "$(inspect '{{.State.ExitCode}}')"
