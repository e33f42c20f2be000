#!/usr/bin/env bash
# Fuzzes parsers: run.sh BUILD_FOLDER CPU_SECONDS JOBS [PARSER...]. Logs, findings and the corpora
# that the next run goes on from are kept in the build folder.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
build=$(realpath "$1")
seconds=$2
jobs=$3
shift 3

if [ $# -ne 1 ]; then
    [ $# -gt 0 ] || { cd "$here/inputs" && set -- *; }
    printf '%s\n' "$@" | xargs -n 1 -P "$jobs" "$here/run.sh" "$build" "$seconds" 1
    exit
fi

parser=$1
log=$build/$parser.log
mkdir -p "$build/corpus/$parser" "$build/findings"
scratch=$(mktemp -d -p /dev/shm 2>/dev/null || mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# A small input that takes 256 MB is a finding. An ONNX file may rightly generate large weights, so
# there large allocations fail instead.
flags=(-malloc_limit_mb=256 -timeout="${FUZZ_TIMEOUT:-20}" -report_slow_units=5 -print_final_stats=1)
export ASAN_OPTIONS=quarantine_size_mb=32:malloc_context_size=8
case $parser in
onnx) ASAN_OPTIONS+=:allocator_may_return_null=1:max_allocation_size_mb=24 ;;
cifar) flags+=(-max_len=12000) ;;
esac

# libFuzzer counts time on the wall, so it runs in spells until it has had its time on a processor.
TIMEFORMAT='%3U %3S'
used=0
milliseconds=0
shortest=$((seconds < 30 ? seconds : 30))
: >"$log"
while [ "$used" -lt "$seconds" ]; do
    if ! spell=$({ time "$build/fuzz" --parser="$parser" "${flags[@]}" -dict="$here/words.dict" \
        -max_total_time=$((seconds - used > shortest ? seconds - used : shortest)) \
        -artifact_prefix="$build/findings/$parser-" \
        "$build/corpus/$parser" "$here/inputs/$parser" >>"$log" 2>&1; } 2>&1); then
        grep -E 'ERROR|SUMMARY|runtime error|broken rule|written to' "$log" | tail -n 5 || true
        echo "$parser: FAILED; see $log"
        exit 1
    fi
    spell=${spell//[.,]/}
    milliseconds=$((milliseconds + 10#${spell% *} + 10#${spell#* }))
    used=$((milliseconds / 1000))
done
awk -v name="$parser" -v used="$used" '/DONE +cov:/ { runs += substr($1, 2); edges = $4 }
    END { printf "%s: no finding in %d s of CPU time, %d runs, %d edges\n", name, used, runs, edges }' "$log"
