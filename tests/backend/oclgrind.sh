#!/usr/bin/env bash
# oclgrind.sh FOLDER_OF_TESTS: small shapes on the simulator, which must find no race, no access out
# of bounds, no barrier that only some threads reach, and no misuse of the API.
set -euo pipefail
cd "$1"
driver=$(find /usr/lib/oclgrind /usr/local/lib -name liboclgrind-rt-icd.so 2>/dev/null | head -1 || true)
if [ -z "$driver" ]; then
    echo "skipped: Oclgrind is not installed"
    exit 77
fi
log=$(mktemp)
trap 'rm -f "$log"' EXIT
export OCL_ICD_VENDORS=$driver PLEAT_TEST_DEVICE=opencl
export OCLGRIND_LOG=$log OCLGRIND_DATA_RACES=1 OCLGRIND_CHECK_API=1 OCLGRIND_BUILD_OPTIONS=-O2

./test_gpu_conv race | grep Oclgrind
grep -q 'data race' "$log" || { echo "Oclgrind missed the planted race"; exit 1; }

clean() {
    "$@"
    if [ -s "$log" ]; then
        head -40 "$log"
        exit 1
    fi
}
clean ./test_gpu_conv direct
clean ./test_gpu_train small
clean ./test_filter small
# A transform has up to 1536 products, so only the first and last group of each launch are run.
clean env OCLGRIND_QUICK=1 ./test_gpu_conv transforms
