#!/usr/bin/env bash
# assemble.sh FOLDER CHECK PLEAT: puts the two programs in the folder, with all that they need.
set -euo pipefail
kit=$1
root=$(cd "$(dirname "$0")/../.." && pwd)
rm -rf "$kit"
mkdir -p "$kit/lib" "$kit/bench"
strip -o "$kit/check" "$2"
strip -o "$kit/pleat" "$3"

# A GPU's driver shares the C and C++ libraries with pleat, and may need newer ones than these.
{ ldd "$2" && ldd "$3"; } | sed -n 's/^.* => \(.*\) (0x.*$/\1/p' | sort -u |
    grep -Ev '/lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so[^/]*$' |
    while read -r library; do strip -o "$kit/lib/${library##*/}" "$library"; done

cp "$root"/bench/{cudnn.py,harness.py,torch_gpu.py,torch_models.py,layers.csv} "$kit/bench"
(cd "$kit" && ./check --write-data)
echo "$kit has $(du -sm "$kit" | cut -f1) MB. Copy it to the machine with the GPU, and run its 'check'."
