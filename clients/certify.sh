#!/usr/bin/env bash
# Writes a certificate for loopback, its key and a token into a folder, for the SDKs' tests.
set -euo pipefail
cd "$1"
openssl req -x509 -newkey rsa:2048 -nodes -days 1 -keyout key.pem -out cert.pem -subj /CN=localhost \
  -addext subjectAltName=DNS:localhost,IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE 2>/dev/null
echo sesame >token
