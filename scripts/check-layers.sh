#!/usr/bin/env bash
# A folder of src/ includes only itself and the folders before it in this list. The CLI and the
# examples include only the public headers.
set -euo pipefail
cd "${1:-$(dirname "$0")/..}"
layers=(base tensor kernels comm formats backend conv graph ops compile runtime model data task infer
    train planner open filter api)

status=0
for folder in src/*/; do
    if [[ " ${layers[*]} " != *" $(basename "$folder") "* ]]; then
        echo "$folder is not among the layers in $0"
        status=1
    fi
done

allowed=
for layer in "${layers[@]}"; do
    allowed+=${allowed:+|}$layer
    if grep -rn '^#include "' "src/$layer" | grep -Ev "#include \"($allowed)/"; then
        echo "src/$layer may include only $allowed"
        status=1
    fi
done

if grep -rnE '^#include ".*/' cli examples; then
    echo "the CLI and the examples may use only the public headers"
    status=1
fi
exit $status
