#!/usr/bin/env bash
# Installs the wheel in BUILD/dist, and then the last commit from a git URL, each in a fresh
# environment outside the checkout. With ccache, the second compiles nothing anew.

# ccache tells compilers and locales apart, so pip gets those that the wheel was built with.
as_given=(env -u CC -u LC_ALL ${CC:+"CC=$CC"} ${LC_ALL:+"LC_ALL=$LC_ALL"})
# shellcheck source=tests/support/script_support.sh
source "$(dirname "$0")/../support/script_support.sh"
unset PLEAT_LIBRARY PYTHONPATH LD_LIBRARY_PATH

wheel=$(echo "$build"/dist/libpleat-*-py3-none-manylinux*.whl)
says "is consistent with" "$build/wheel-tools/bin/auditwheel" show "$wheel"
bytes=$(stat -c %s "$wheel")
((bytes < 10000000)) || fail "the wheel has $bytes bytes, which is not under 10 MB"
echo "${wheel##*/}: $bytes bytes"

write_csv data.csv
write_cases cases
cat >use.py <<'END'
import numpy as np
import pleat

assert pleat.conv([[1, 2, 3]], [[[1, 10]]]).tolist() == [[21, 32]]
assert pleat.filter(np.ones((5, 5)), np.ones((3, 3)))[0].tolist() == [4, 6, 6, 6, 4]
np.save("ones.npy", np.ones((5, 5)))
pleat.filter_file("ones.npy", "sobel", "edges.tif")
assert pleat.filter("edges.tif", np.ones((1, 1))).shape[-2:] == (5, 5)
assert pleat.train("lenet5", data="data.csv", steps=2).predict("data.csv").shape == (40,)
assert pleat.train("unet", data="cases", width=4, steps=2).predict(np.eye(20)).shape == (20, 20)
END

# try_install FOLDER REQUIREMENT
try_install() {
    echo "pip install $2"
    quietly python3 -m venv "$1"
    quietly "${as_given[@]}" "$1/bin/pip" install "$2"
    quietly "$1/bin/pip" freeze
    [ "$(sed 's/[ =].*//' output | xargs)" = "libpleat numpy" ] || fail "it needs more: $(cat output)"
    quietly "$1/bin/python" use.py
    says '"steps": 2' "$1/bin/pleat" train lenet5 --data data.csv --steps 2 --json
    segments "$1/bin/pleat"
}

# check_licences SITE_PACKAGES
check_licences() {
    local licences library name licence
    licences=$(echo "$1"/libpleat-*.dist-info/licenses/bundled)
    for library in "$1"/libpleat.libs/*; do
        # JBIG-KIT, under any name, and also if it is linked into another.
        ! grep -qaE 'JBIG-KIT|arith_decode_init' "$library" || fail "$library holds JBIG-KIT"
        name=${library##*/}
        [[ $name != libpleat-no-*.so ]] || continue
        name=${name%-*}
        grep -qi copyright "$licences/$name.txt" || fail "the wheel has no notice for $name"
        licence=$(grep "^$name " "$licences/README.txt") || fail "$name has no stated licence"
        [[ $licence != *GPL* || $licence == *"WITH GCC-exception"* ]] || fail "it holds $licence"
    done
    says "GCC RUNTIME LIBRARY EXCEPTION" cat "$licences/libgomp.txt"
    says "GNU GENERAL PUBLIC LICENSE" cat "$licences/GPL-3.txt"
    if grep -q ' Apache-2.0' "$licences/README.txt"; then
        says "Apache License" cat "$licences/Apache-2.0.txt"
    fi
}

try_install from-wheel "$wheel"
check_licences from-wheel/lib/python*/site-packages
quietly ldd from-wheel/lib/python*/site-packages/pleat/_native/*
if grep '=>' output | grep -Ev "=> $scratch/|lib(c|m|z|dl|pthread|gcc_s|stdc\+\+)\.so"; then
    fail "the wheel takes these libraries from the system"
fi
try_install from-git "git+file://$source_folder"
