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
