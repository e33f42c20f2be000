#!/usr/bin/env bash
# Compares the library's symbols, types and values, and the CLI's flags and JSON keys, with the record
# of all that releases have promised. `interface.sh BUILD --record` adds what is new to the record.
# shellcheck source=tests/support/script_support.sh
source "$(dirname "$0")/../support/script_support.sh"
record=$source_folder/tests/fixtures/interface-v1.txt
pleat=$build/pleat

declarations() {
    # MPI's own header is not needed to read pleat's.
    mkdir stand-ins && touch stand-ins/mpi.h
    "$CC" -E -dD -Istand-ins -I"$source_folder/include" "$source_folder/include/pleat/mpi.h" |
        awk -f "$source_folder/tests/release/interface.awk" >declarations.c
    "$CC" -I"$source_folder/include" declarations.c -o declarations
    ./declarations
}

symbols() {
    local library
    for library in "$build"/libpleat*.so; do
        nm -D --defined-only "$library" | awk -v library="${library##*/}" '$3 ~ /^pleat_/ { print "symbol", library, $3 }'
    done
    # A build without MPI breaks no promise.
    [ -e "$build/libpleat-mpi.so" ] || grep '^symbol libpleat-mpi' "$record"
}

flags() {
    local command
    for command in $(commands_of "$pleat"); do
        "$pleat" "$command" --help | awk -v command="$command" '/^  --/ {
            print "flag", command, $1
            count = /^  [^ ]+ [^ ]*[|]/ ? split($2, choices, "|") : 0
            for (i = 1; i <= count; i++)
                print "flag", command, $1, choices[i]
        }'
    done
}

# keys TITLE ARGUMENT...: the path of each key in a command's JSON, as "mistakes.index".
keys() {
    "$pleat" "${@:2}" --json --tune-seconds 0 2>output >result || fail "$(cat output)"
    grep -oE '"([^"\\]|\\.)*":?|[{}]' result | awk -v title="$1" '
        $0 == "{" { depth++ }
        $0 == "}" { depth-- }
        /:$/ {
            path[depth] = (depth > 1 ? path[depth - 1] "." : "") substr($0, 2, length($0) - 3)
            print "key", title, path[depth]
        }'
}

results() {
    local problem=n=2,c=1,h=28,w=28,k=2,r=3,s=3 images=$source_folder/tests/fixtures/model-v1-images.npy
    write_csv data.csv
    keys train train lenet5 --data data.csv --steps 1 --lr 1e-9 --out model.safetensors --log log.csv
    head -1 log.csv | tr , '\n' | awk '{ print "column", "log", NR, $0 }'
    keys eval eval model.safetensors --data data.csv --split train
    keys predict predict model.safetensors "$images" --top 2
    keys export export model.safetensors --out model.onnx
    keys data data data.csv --dump dump
    keys conv conv grad-weight n=40,c=1,h=28,w=28,k=1,r=1,s=1 --x dump/train-images.npy \
        --dy dump/train-images.npy --out dw.npy
    keys filter filter "$images" sobel --out filtered.npy --verify
    keys bench-problem bench $problem --seconds 0
    keys bench-model bench lenet5 --batch 2 --seconds 0
    keys tune-problem tune $problem
    keys tune-model tune lenet5 --batch 2
    keys plan-problem plan $problem --fast-memory 1M
    keys plan-model plan lenet5 --ranks 2
    keys info info --seconds 0
}

[ -e "$record" ] || touch "$record"
{
    declarations
    symbols
    flags
    results
} >found
sort -u found >present
sort -u "$record" >promised
if comm -13 present promised | grep .; then
    fail "these were promised, but are gone or have changed"
fi
if [ "${2:-}" = --record ]; then
    cp present "$record"
elif comm -23 present promised | grep .; then
    fail "these are new; if they are to stay for good, run tests/release/interface.sh BUILD --record"
fi
