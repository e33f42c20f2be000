#!/usr/bin/env bash
# Makes the wheel in BUILD/dist: wheel.sh BUILD. It holds the libraries that libpleat needs, and is
# named for the oldest systems on which it runs.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$1/wheel-tools

if [ ! -x "$tools/bin/wheel" ]; then
    python3 -m venv --clear "$tools"
    "$tools/bin/pip" install --quiet auditwheel patchelf wheel
fi
PATH=$(realpath "$tools")/bin:$PATH
plain=$(mktemp -d)
trap 'rm -rf "$plain"' EXIT
pip wheel --no-deps --wheel-dir "$plain" .
rm -f "$1"/dist/libpleat-*.whl
packaging/wheel/bundle.sh "$plain"/*.whl "$1/dist"
