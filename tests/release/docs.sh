#!/usr/bin/env bash
# Runs the commands in the sh blocks of README.md and docs/, and the example of each --help, with an
# installed pleat. The data are tiny, and the functions `pleat` and `mpirun` below bound the cost.
# shellcheck source=tests/support/script_support.sh
source "$(dirname "$0")/../support/script_support.sh"

quietly "$CMAKE" --install "$build" --prefix "$scratch/prefix"
cli=$scratch/prefix/bin/pleat
PKG_CONFIG_PATH=$(find "$scratch/prefix" -name pkgconfig)
export PKG_CONFIG_PATH

# Prints why a command cannot run in a test, or nothing.
obstacle() {
    case $1 in
    make\ *) echo "it installs packages and builds pleat, as was done for this test" ;;
    pip\ * | python\ *) echo "it needs the Python package, which has tests of its own" ;;
    curl\ *) echo "it needs the network; generated files stand in" ;;
    *SLURM_* | 'wait $!') echo "it needs Slurm" ;;
    mpirun\ *) [ -e "$build/libpleat-mpi.so" ] || echo "this build has no MPI" ;;
    esac
}

launcher=()
# A later flag overrules an earlier one.
pleat() {
    local words=("${@/#\/usr\/share\/datasets\//}") bounds=(--tune-seconds 0)
    # Merely filling VGG-16's weights on each rank would take most of the test's time.
    words=("${words[@]/#vgg16/resnet18}")
    case "$*" in
    bench\ n=* | tune\ n=*) words[1]=n=1,${2#*,} ;;&
    bench\ *) bounds+=(--seconds 0) ;;&
    train\ * | bench\ [!n]* | tune\ [!n]*) bounds+=(--batch 4) ;;&
    train\ *) bounds+=(--steps 1 --lr 1e-9) ;;&
    train\ resnet50* | *--parallel*) [[ $* == *unet* ]] || bounds+=(--size 64) ;;&
    *--calibrate*) bounds+=(--size 64 --batch 64) ;;&
    *--device*) bounds+=(--device cpu) ;;
    esac
    "${launcher[@]}" "$cli" "${words[@]}" "${bounds[@]}"
}

# On two ranks, unless the command names a split for more.
mpirun() {
    local launcher=("$source_folder/tests/support/mpirun.sh" 2)
    [[ $* != *--parallel* ]] || launcher[1]=$2
    while [ "$1" != pleat ]; do shift; done
    "$@"
}

# Without comments, and with continued lines joined.
commands_in() {
    awk '/^```/ { inside = /^```sh/; if (inside && $0 != "```sh") print "false: a damaged block"; next }
         !inside { next }
         sub(/\\$/, "") { start = start $0; next }
         { $0 = start $0; start = ""; sub(/(^| +)#.*/, "") }
         NF' "$1"
}

write_inputs() {
    "$build/tests/write_docs_data"
    ln -s pets photos && ln -s pets images && ln -s x.npy images.npy
    ln -s "$source_folder/examples" examples
    quietly "$cli" filter sky.npy box:1 --out cells.tif
    quietly "$cli" export resnet18 --out model.safetensors
    quietly "$cli" export resnet20 --out resnet.onnx
    quietly pleat train lenet5 --data fashion-mnist --out fashion.safetensors
    ln -s Task04_Hippocampus hippocampus && ln -s hippocampus/imagesTs/hippocampus_002.nii.gz scan.nii.gz
    ln -s nuclei/val/images/c3.png slide.png
    quietly pleat train unet --data hippocampus --width 4 --out unet.safetensors
    quietly "$cli" export unet.safetensors --out unet.onnx
    rm output
}

# run_page TITLE <COMMANDS: in order, in a folder of their own that links to the inputs.
ran=0
run_page() {
    local line reason
    rm -rf "$scratch/page" && mkdir "$scratch/page" && cd "$scratch/page"
    ln -s "$scratch"/inputs/* .
    while IFS= read -r line; do
        reason=$(obstacle "$line")
        if [ -n "$reason" ]; then
            echo "$1: skipped, as $reason: $line"
            continue
        fi
        [[ $line != *--device* ]] || echo "$1: run on the CPU, as there may be no such GPU: $line"
        # What one page takes as given, another makes.
        [[ $line =~ --out\ ([^ ]+) && -L ${BASH_REMATCH[1]} ]] && rm "${BASH_REMATCH[1]}"
        (eval "$line") </dev/null >output 2>&1 || fail "$(cat output; echo "$1: failed: $line")"
        ran=$((ran + 1))
    done
}

mkdir inputs
cd inputs
write_inputs
for page in "$source_folder"/README.md "$source_folder"/docs/*.md; do
    run_page "${page##*/}" < <(commands_in "$page")
done
((ran > 0)) || fail "no command was found in the docs"
for command in $(commands_of "$cli"); do
    run_page "$command --help" < <("$cli" "$command" --help | sed '1,/^Example:/d; s/^ *//')
done
echo "$ran commands ran"
