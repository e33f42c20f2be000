#!/usr/bin/env bash
# Adds to a wheel the libraries that it needs, and their licences: bundle.sh WHEEL OUTPUT_FOLDER.
# It takes auditwheel, patchelf and wheel from the PATH, and the licences from Debian's packages.
set -euo pipefail
shopt -s inherit_errexit
here=$(dirname "$0")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
    echo "bundle.sh: $*" >&2
    exit 1
}

# Of the package that a library of the system came from, which may know it without /usr.
notice_of() {
    local path owner
    path=$(realpath "$1")
    owner=$(dpkg-query -S "$path" 2>/dev/null || dpkg-query -S "${path#/usr}") ||
        fail "$1 is from no Debian package, so its licence cannot be found; use 'pip wheel .'"
    echo "/usr/share/doc/${owner%%:*}/copyright"
}

# add_licence NAME FOLDER
add_licence() {
    local row texts origin notice
    row=$(grep "^$1 " "$here/libraries.txt") ||
        fail "$1 is not in $here/libraries.txt; add it there if its licence allows that"
    IFS=: read -r row texts <<<"$row"
    origin=$(awk -v start="$1." 'index($1, start) == 1 { print $3; exit }' "$work/needed")
    notice=$(notice_of "$origin")
    cp "$notice" "$2/$1.txt"
    for text in $texts; do
        cp "/usr/share/common-licenses/$text" "$2/$text.txt"
    done
    echo "${row% }" >>"$2/README.txt"
}

wheel unpack --dest "$work/plain" "$1"
ldd "$work"/plain/*/pleat/_native/* >"$work/needed"
auditwheel repair --exclude 'libjbig.so*' --exclude 'libcurl*' --wheel-dir "$work" "$1"
wheel unpack --dest "$work/whole" "$work"/*.whl
root=$(echo "$work"/whole/*)
libraries=$root/libpleat.libs
licences=$(echo "$root"/*.dist-info)/licenses/bundled

mkdir -p "$licences"
cat >"$licences/README.txt" <<'END'
The libraries in libpleat.libs/ are Debian's or Ubuntu's builds, whose sources are in those systems'
archives. Each is passed on under the licence below. Its notice, in NAME.txt, covers its whole source
package, and so may also name licences of files that are not here.

This software is based in part on the work of the Independent JPEG Group.
libpleat-no-jbig and libpleat-no-curl, if they are there, are part of pleat.
libpleat has stb_image compiled in, whose authors have put it in the public domain.

END
for library in "$libraries"/*; do
    name=${library##*/}
    add_licence "${name%-*}" "$licences" # auditwheel names it NAME-HASH.so.VERSION
done

# stand_in NAME: no_NAME.c takes the place of libNAME, with the version that its symbols are asked in.
stand_in() {
    local library needed version
    for library in "$libraries"/*; do
        needed=$(patchelf --print-needed "$library" | grep "^lib$1") || continue
        version=$(nm -D --undefined-only "$library" | sed -n "s/.* $1_.*@//p" | sort -u)
        echo "$version { global: *; };" >"$work/versions"
        "${CC:-cc}" -O2 -shared -fPIC -Wl,--version-script="$work/versions" \
            -Wl,-soname,"libpleat-no-$1.so" -o "$libraries/libpleat-no-$1.so" "$here/no_$1.c"
        patchelf --replace-needed "$needed" "libpleat-no-$1.so" "$library"
        patchelf --set-rpath "\$ORIGIN" "$library"
    done
}
stand_in jbig
stand_in curl

mkdir -p "$2"
wheel pack --dest-dir "$2" "$root"
