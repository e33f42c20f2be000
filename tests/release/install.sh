#!/usr/bin/env bash
# Installs pleat, moves the tree, and uses it in every way that docs/library.md describes.
# shellcheck source=tests/support/script_support.sh
source "$(dirname "$0")/../support/script_support.sh"

quietly "$CMAKE" --install "$build" --prefix "$scratch/first"
mv first prefix
prefix=$scratch/prefix
pleat=$prefix/bin/pleat
lib=$(dirname "$(find "$prefix" -name libpleat.so)")
examples=$prefix/share/doc/pleat/examples
# Paths that start at a variable are left out: a part of one may look like the checkout's.
find "$lib/cmake" "$lib/pkgconfig" -type f -exec sed 's/\${[^}]*}[^ ";)]*//g' {} + >settings
if grep -F -e "$source_folder" -e "$build" -e "$scratch" settings; then
    fail "these installed lines name a folder that a user does not have"
fi

version=$("$pleat" --version | cut -d ' ' -f 2)
says "libpleat.so.${version%%.*}" objdump -p "$lib/libpleat.so.$version"
says "$prefix/bin/../" env LD_LIBRARY_PATH="$build" ldd "$pleat"
write_csv data.csv
says '"steps": 2' "$pleat" train lenet5 --data data.csv --steps 2 --tune-seconds 0 --json
write_cases cases
segments "$pleat"

echo "headers, each alone, as C99 and as C++"
for header in "$prefix"/include/pleat/*.h; do
    [[ $header == */mpi.h ]] && continue
    quietly "$CC" -std=c99 -pedantic -Wall -Wextra -Werror -fsyntax-only -I"$prefix/include" "$header"
done
if command -v c++ >/dev/null; then
    quietly c++ -x c++ -pedantic -Wall -Wextra -Werror -I"$prefix/include" - -L"$lib" -lpleat \
        <<<'#include <pleat/pleat.h>
            int main() { return !pleat_version(); }'
else
    echo "skipped C++: there is no compiler for it"
fi

echo "pkg-config"
export PKG_CONFIG_PATH=$lib/pkgconfig
says "$version" pkg-config --modversion pleat
# build_both COMPILER SOURCE PACKAGE
build_both() {
    local -a shared static
    read -ra shared < <(pkg-config --cflags --libs "$3")
    read -ra static < <(pkg-config --cflags --libs --static "$3" | sed -E 's/-l(pleat[a-z-]*)/-l:lib\1.a/g')
    quietly "$1" "$examples/$2" "${shared[@]}" -Wl,-rpath,"$lib" -o "$3"
    quietly "$1" "$examples/$2" "${static[@]}" -o "$3-static"
}
build_both "$CC" convolve.c pleat-conv
build_both "$CC" train_from_memory.c pleat
[ ! -e "$lib/libpleat-mpi.so" ] || build_both "${MPICC:-mpicc}" train_on_ranks.c pleat-mpi
says "row: 0 0 4 4 0 0" ./pleat-conv
says "row: 0 0 4 4 0 0" ./pleat-conv-static

echo "find_package"
quietly "$CMAKE" -S "$source_folder/tests/consumer" -B consumer -DCMAKE_PREFIX_PATH="$prefix"
quietly "$CMAKE" --build consumer
says "row: 0 0 4 4 0 0" consumer/convolve
says "row: 0 0 4 4 0 0" consumer/convolve-static
if [ -e "$lib/libpleat-mpi.so" ]; then
    says "data=2: accuracy" "$source_folder/tests/support/mpirun.sh" 2 consumer/ranks data.csv
else
    says "held-out accuracy" consumer/train
fi
if objdump -p ./*-static consumer/*-static | grep 'NEEDED.*pleat'; then
    fail "a static program needs a shared pleat"
fi

echo "the man page and completion"
# shellcheck source=packaging/completion.bash
source "$prefix/share/bash-completion/completions/pleat"
completions() {
    local COMP_WORDS=("$pleat" "$@") COMP_CWORD=$# COMPREPLY=()
    set +eu
    _pleat
    echo "${COMPREPLY[*]}"
}
completes() {
    [ "$(completions "${@:2}")" = "$1" ] || fail "'${*:2}' completes to '$(completions "${@:2}")', not to '$1'"
}
sed 's/\\f[BIR]//g; s/\\-/-/g' "$prefix/share/man/man1/pleat.1" >page
for command in $(commands_of "$pleat"); do
    completes "$command" "$command"
    completes "$(flags_of "$pleat" "$command" | xargs) --help" "$command" --
    sed -n "/^.SS pleat $command /,/^.EE/p; /^.SH OPTIONS/,/^.SH/p" page | sed -n '/^.TP/{n;s/ .*//;p}' | sort >listed
    flags_of "$pleat" "$command" | sort | diff - listed || fail "the man page has other flags for $command"
done
says "what lies beyond the image" grep -A1 -e '^--boundary' page
completes "lenet5 lenet5-tanh" train len
completes "sgd adamw" train lenet5 --optimizer ''
completes "fp32 bf16" train lenet5 --precision ''
completes "fp32 bf16" train lenet5 --gradients ''
completes "fp32 bf16 fp16" export lenet5 --dtype ''
completes "segment" train unet --task s
completes "cpu cuda" train lenet5 --device = c
completes "grad-input grad-weight" conv g
completes "" train lenet5 --data ''
grep -rhoE '(getenv|variable)\("PLEAT_[A-Z_]+' "$source_folder"/{src,cli} | cut -d '"' -f 2 | while read -r variable; do
    grep -qw "$variable" page || fail "the man page lacks $variable"
done
