#!/usr/bin/env bash
# Builds every artifact of a release into a new folder, by default dist/. It publishes nothing.
# Needs Rust, Python with pip, Java with Maven, and Node.
set -euo pipefail
out=$(realpath --canonicalize-missing "${1:-dist}")
cd "$(dirname "$0")"
mkdir "$out"

# The packages are built from a copy of the last commit, so that each can be given the licence.
source=$(mktemp --directory)
trap 'rm -rf "$source"' EXIT
git archive HEAD | tar --extract --directory "$source"
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
cd "$source"
mkdir -p clients/java/src/main/resources/META-INF
for folder in clients/{go,node,python} bindings/python clients/java/src/main/resources/META-INF; do
  cp LICENSE "$folder"
done
version=$(cargo pkgid | sed 's/.*[@#]//')

cargo build --locked --release
tar --create --gzip --file "$out/lossd-$version-$(rustc --print host-tuple).tar.gz" \
  LICENSE README.md --directory "$CARGO_TARGET_DIR/release" lossd
cargo package --locked --no-verify
cp "$CARGO_TARGET_DIR/package/lossd-$version.crate" "$out"

python3 -m pip wheel --quiet --no-deps --wheel-dir "$out" ./clients/python ./bindings/python

tar --create --gzip --file "$out/lossd-go-$version.tar.gz" --transform 's/^go/lossd-go/' --directory clients go

mvn --quiet --batch-mode --file clients/java package -DskipTests
cp "clients/java/target/lossd-$version.jar" "$out"
cp clients/java/pom.xml "$out/lossd-$version.pom"

(cd clients/node && npm ci --silent && npm pack --silent --pack-destination "$out")

cd "$out"
sha256sum -- * >SHA256SUMS
ls
