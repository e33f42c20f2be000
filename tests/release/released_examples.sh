#!/usr/bin/env bash
# The examples of release 1.0.0 compile and run, unchanged, with this build.
# shellcheck source=tests/support/script_support.sh
source "$(dirname "$0")/../support/script_support.sh"

# compile COMPILER NAME LIBRARY...
compile() {
    quietly "$1" -std=c99 -Wall -Werror -I"$source_folder/include" \
        "$source_folder/tests/fixtures/examples-v1/$2.c" -L"$build" -Wl,-rpath,"$build" "${@:3}" -o "$2"
}

compile "$CC" convolve -lpleat-conv
says "row: 0 0 4 4 0 0" ./convolve

compile "$CC" train_from_memory -lpleat
quietly ./train_from_memory
grep -qE 'accuracy: (100|9[5-9])%' output || fail "$(cat output; echo "the model did not learn")"

if [ -e "$build/libpleat-mpi.so" ]; then
    compile "${MPICC:-mpicc}" train_on_ranks -lpleat-mpi -lpleat
    write_csv data.csv
    says "data=2: accuracy" "$source_folder/tests/support/mpirun.sh" 2 ./train_on_ranks data.csv
else
    echo "skipped train_on_ranks.c: this build has no MPI"
fi
