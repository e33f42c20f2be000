#!/usr/bin/env bash
# The libraries define only pleat_ names, and libpleat-conv needs only libc, libm and OpenMP.
set -euo pipefail
cd "$1"

names=$(nm -D --defined-only libpleat*.so; nm -g --defined-only libpleat*.a)
grep -q ' pleat_conv_forward$' <<<"$names"
if awk 'NF == 3 && $3 !~ /^(pleat_|__odr_asan|__bss_start|_edata|_end)/' <<<"$names" | grep .; then
    echo "these names are exported, but are not pleat's"
    exit 1
fi

if objdump -p libpleat-conv.so | awk '$1 == "NEEDED"' | grep -Ev 'lib(c|m|pthread|dl|g?omp|asan|ubsan)\.so|ld-linux'; then
    echo "libpleat-conv must not need these libraries"
    exit 1
fi
