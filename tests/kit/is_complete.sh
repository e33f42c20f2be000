#!/usr/bin/env bash
# is_complete.sh TEST_PROGRAM [MOST_BYTES]: checks what can be known of the GPU kit without building
# it. A test program stands for the kit's library: it has all of pleat, and needs the same libraries.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/libraries.sh"

on_device=$(sed -n 's/^add_test(.* COMMAND \([a-z_]*\) .*device)$/\1/p' "$here/../gpu.cmake")
for test in $on_device $(basename -s .c "$here"/../*/test_gpu_*.c); do
    grep -q "${test}_main" "$here/check.c" || { echo "the kit does not run $test"; exit 1; }
done

kit=$(mktemp -d)
trap 'rm -rf "$kit"' EXIT
strip -o "$kit/program" "$1"
copy_libraries "$1" "$kit"
if check_libraries "$kit/program" "$kit" 2>/dev/null; then
    echo "the machine's own libraries pass for the kit's"
    exit 1
fi
LD_LIBRARY_PATH=$kit/lib:$kit/lib/spare check_libraries "$kit/program" "$kit"

# The other tests, the command and the data take under 2.5 MB.
bytes=$(($(du -sb "$kit" | cut -f1) + 2500000))
echo "the kit would have about $bytes bytes${2:+, and must stay under $2}"
[ -z "${2:-}" ] || [ "$bytes" -lt "$2" ]
