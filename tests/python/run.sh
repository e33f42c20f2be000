#!/usr/bin/env bash
# Tests the NumPy API against a build folder: run.sh BUILD [pytest's options].
set -euo pipefail
PLEAT_LIBRARY=$(realpath "$1")/libpleat.so
export PLEAT_LIBRARY
cd "$(dirname "$0")"

for python in ${PYTHON:-} python3 /usr/bin/python3; do
    if "$python" -c 'import sys, numpy, pytest; assert sys.version_info >= (3, 10)' 2>/dev/null; then
        exec "$python" -B -m pytest -q -p no:cacheprovider --ignore torch "${@:2}"
    fi
done
echo "skipped: there is no Python 3.10 with NumPy and pytest"
exit 1
