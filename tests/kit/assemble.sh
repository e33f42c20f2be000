#!/usr/bin/env bash
# assemble.sh FOLDER CHECK PLEAT LIBRARY: puts the two programs and their library in the folder,
# with all that they need.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
source "$root/tests/kit/libraries.sh"
rm -rf "$1"
mkdir -p "$1/lib" "$1/bench"
kit=$(cd "$1" && pwd -P)
strip -o "$kit/check" "$2"
strip -o "$kit/pleat" "$3"
strip -o "$kit/lib/${4##*/}" "$4"
copy_libraries "$4" "$kit"
for file in check pleat "lib/${4##*/}"; do
    LD_LIBRARY_PATH=$kit/lib/spare check_libraries "$kit/$file" "$kit"
done

cp "$root"/bench/{cudnn.py,harness.py,torch_gpu.py,torch_models.py,layers.csv} "$kit/bench"
(cd "$kit" && ./check --write-data)
glibc=$(grep -aoh 'GLIBC_2\.[0-9]*' "$kit"/{check,pleat,lib/*.so*} | sort -uV | tail -1)
echo "$kit has $(du -sh --si "$kit" | cut -f1)B, and needs glibc ${glibc#GLIBC_} or newer."
echo "Copy it to the machine with the GPU, and run its 'check'."
