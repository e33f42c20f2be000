#!/usr/bin/env bash
# The layer check finds each kind of fault that it is there for.
set -euo pipefail
check=$(cd "$(dirname "$0")/../../scripts" && pwd)/check_layers.py
command -v python3 >/dev/null || { echo "skipped: the layer check needs Python" && exit 77; }
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
mkdir -p "$root"/src/{base,backend,ops,compile} "$root/cli"
echo 'const op op_conv = {.run = {[BACKEND_GPU] = &on_gpu}};' >"$root/src/ops/conv.c"
echo '#include "base/b.h"' >"$root/src/base/a.c"
echo 'void f(void) { if (d->gpu) g(); }' >"$root/src/backend/row.c"
"$check" "$root"

# finds WORDS FILE LINE
finds() {
    echo "$3" >"$root/$2"
    if found=$("$check" "$root") || [[ $found != *"$1"* ]]; then
        echo "'$3' in $2 should have been reported with '$1'"
        exit 1
    fi
    rm "$root/$2"
}

finds "not in a folder above it" src/base/c.c '#include "ops/list.h"'
finds "in a circle" src/base/b.c '#include "base/a.h"'
finds "only the public headers" cli/main.c '#include "base/a.h"'
for question in 'n->op == &op_conv' 'f(&op_conv)' 'n.op != op_named(name)' '!strcmp(n->op->name, "conv")'; do
    finds "which op" src/compile/pass.c "bool b = $question;"
done
for question in 'context->gpu' 'd.kind == BACKEND_GPU' 'l->device.kind'; do
    finds "whether this is a GPU" src/compile/pass.c "bool b = $question;"
done
for question in 'l->device.gpu' '!l->device.gpu' 'x && l->device.gpu'; do
    finds "whether this is a GPU" src/ops/pool.c "void f(void) { if ($question) g(); }"
done
