#!/usr/bin/env bash
# Compares lossd with its peers, and writes the tables and the chart of docs/performance.md.
# Arguments name the sections to run; see --help. Set PYTHON to use an existing
# environment, which must have the engine.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ -z "${PYTHON:-}" ]; then
  python3 -m venv target/bench-venv
  PYTHON=$PWD/target/bench-venv/bin/python
  "$PYTHON" -m pip install --quiet -r benches/requirements.txt ./bindings/python
fi
PYTHONPATH=benches:clients/python/src exec "$PYTHON" -m compare "$@"
