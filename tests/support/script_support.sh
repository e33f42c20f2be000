# What the tests in shell share. Each takes the build folder, and runs in an empty one of its own.
set -euo pipefail
export LC_ALL=C PLEAT_CACHE_DIR='' CC=${CC:-cc} CMAKE=${CMAKE:-cmake}
source_folder=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
build=$(cd "$1" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
    echo "$*" >&2
    exit 1
}

# Shows a command's output only if it fails.
quietly() {
    "$@" >output 2>&1 || fail "$(cat output; echo "failed: $*")"
}

# says TEXT COMMAND...
says() {
    quietly "${@:2}"
    grep -qF -- "$1" output || fail "$(cat output; echo "'$1' is not in the output of: ${*:2}")"
}

# fails_with TEXT COMMAND...
fails_with() {
    ! "${@:2}" >output 2>&1 || fail "$(cat output; echo "it should have failed: ${*:2}")"
    grep -qF -- "$1" output || fail "$(cat output; echo "'$1' is not in the output of: ${*:2}")"
}

commands_of() {
    "$1" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]*\).*/\1/p'
}

# flags_of CLI COMMAND
flags_of() {
    "$1" "$2" --help | sed -n 's/^  \(--[^ ]*\).*/\1/p'
}

# commands_in PAGE: the lines of its sh blocks, and those of other blocks that call pleat; without
# comments, and with continued lines joined.
commands_in() {
    awk '/^ *```/ { inside = !inside; is_shell = $1 == "```sh"; next }
         !inside { next }
         sub(/\\$/, "") { start = start $0; next }
         { $0 = start $0; start = ""; sub(/^ +/, ""); sub(/(^| +)#.*/, "") }
         NF && (is_shell || /^(mpirun .* )?pleat [a-z]+ .*--[a-z]/)' "$1"
}

# write_cases FOLDER: 4 images of 16x16 bytes with their masks, as .npy files.
write_cases() {
    mkdir -p "$1/images" "$1/masks"
    local case role
    for case in 0 1 2 3; do
        for role in images masks; do
            printf '\x93NUMPY\1\0v\0%-117s\n' "{'descr': '|u1', 'fortran_order': False, 'shape': (16, 16), }" >"$1/$role/$case.npy"
            awk -v at=$((64 + 16 * case)) 'BEGIN { for (i = 0; i < 256; i++) printf "%d", (i < at) }' |
                tr 01 '\0\377' >>"$1/$role/$case.npy"
        done
    done
}

# Segments such cases with a CLI, into each format that needs a library.
segments() {
    quietly "$1" train unet --data cases --width 4 --steps 2 --out unet.safetensors --overwrite
    for ending in nii.gz tif png; do
        quietly "$1" predict unet.safetensors cases/images/0.npy --out "mask.$ending" --overlay look.png
        says "16x16" "$1" predict unet.safetensors "mask.$ending" --out again.npy
    done
}

# A data set of 40 images of 28x28, in 4 classes.
write_csv() {
    awk 'BEGIN {
        for (i = 0; i < 40; i++) {
            printf "%d", i % 4
            for (j = 0; j < 784; j++)
                printf ",%d", (i * 7 + j * 13) % 100 + (int(j / 196) == i % 4) * 150
            print ""
        }
    }' >"$1"
}
