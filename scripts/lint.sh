#!/usr/bin/env bash
# Every check that needs no run: lint.sh BUILD_FOLDER. Python tools go in that folder.
set -euo pipefail
cd "$(dirname "$0")/.."
build=$1

echo "layering"
scripts/check_layers.py

echo "clang-format"
find include src cli examples tests fuzz bench \( -name '*.[ch]' -o -name '*.cl' \) -print0 | xargs -0 clang-format-14 --dry-run --Werror

echo "ruff and mypy"
tools=$build/lint-tools
if ! cmp -s scripts/lint-requirements.txt "$tools/requirements.txt"; then
    python3 -m venv --clear "$tools"
    "$tools/bin/pip" install --quiet -r scripts/lint-requirements.txt
    cp scripts/lint-requirements.txt "$tools/requirements.txt"
fi
"$tools/bin/ruff" check --quiet
"$tools/bin/ruff" format --quiet --diff
"$tools/bin/mypy"

# Generated files, and those of a target that is not configured, because its peer is not installed, are left out.
# The analyzer follows fewer paths than by default, which would take twice as long.
echo "clang-tidy"
cmake --build "$build" --target pleat_onnx_schema >/dev/null
sed -n 's/^ *"file": "\(.*\)",\{0,1\}$/\1/p' "$build/compile_commands.json" | grep -v '\.pb-c\.c$\|/kernel_sources\.c$' | sort -u |
    xargs -d '\n' -n 4 -P "$(nproc)" clang-tidy-14 -p "$build" --quiet --extra-arg=-Wno-unknown-warning-option \
        --extra-arg={-Xclang,-analyzer-config,-Xclang,max-nodes=50000} 2> >(grep -v 'warnings generated' >&2)
