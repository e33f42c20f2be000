#!/usr/bin/env bash
# docs.sh BUILD [PAGE...]: runs the commands in the code blocks of README.md and docs/, and the example
# of each --help, with an installed pleat. The data are tiny, and the functions `pleat` and `mpirun`
# below bound the cost. pages.sh checks the rest of the pages.
# shellcheck source=tests/support/script_support.sh
source "$(dirname "$0")/../support/script_support.sh"

quietly "$CMAKE" --install "$build" --prefix "$scratch/prefix"
cli=$scratch/prefix/bin/pleat
PKG_CONFIG_PATH=$(find "$scratch/prefix" -name pkgconfig)
export PKG_CONFIG_PATH LD_LIBRARY_PATH=${PKG_CONFIG_PATH%/*}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

# Prints why a command is not run here, or nothing.
obstacle() {
    case ${1#sudo } in
    make | make\ *) echo "it builds or installs pleat, as was done for this test" ;;
    pip\ install\ *) echo "it compiles pleat again; wheel.sh installs the package" ;;
    python\ -m\ pleat.torch\ *) echo "it needs PyTorch; tests/python/torch/test_documented.py runs it" ;;
    curl\ *) echo "it needs the network; generated files stand in" ;;
    *SLURM_* | 'wait $!') echo "it needs Slurm; tests/cluster/slurm.sh runs it" ;;
    mpirun\ *) [ -e "$build/libpleat-mpi.so" ] || echo "this build has no MPI" ;;
    esac
}

launcher=()
# Adds flags that cut a run to one small step on the CPU. A later flag overrules an earlier one.
pleat() {
    local words=("${@/#\/usr\/share\/datasets\//}") bounds=(--tune-seconds 0)
    # Merely filling VGG-16's weights on each rank would take most of the test's time.
    words=("${words[@]/#vgg16/resnet18}")
    case "$*" in
    bench\ n=* | tune\ n=*) words[1]=n=1,${2#*,} ;;&
    bench\ *) bounds+=(--seconds 0) ;;&
    train\ * | bench\ [!n]* | tune\ [!n]*) bounds+=(--batch 4) ;;&
    train\ *) bounds+=(--steps 1 --lr 1e-9) ;;&
    train\ resnet50* | train\ *--init* | *--parallel*) [[ $* == *unet* ]] || bounds+=(--size 64) ;;&
    *--calibrate*) bounds+=(--size 64 --batch 64) ;;&
    *--device*) bounds+=(--device cpu) ;;
    esac
    "${launcher[@]}" "$cli" "${words[@]}" "${bounds[@]}"
}

# On two ranks, unless the command names a split for more. The launcher's own flags are left out.
mpirun() {
    local launcher=("$source_folder/tests/support/mpirun.sh" 2)
    [[ $* != *--parallel* ]] || launcher[1]=$2
    while [ "$1" != pleat ]; do shift; done
    "$@"
}

# write_table FOLDER COLUMN LABEL...: the 8 photos of pets/, and a table with a label for each.
write_table() {
    local photo labels=("${@:3}") i=0
    mkdir "$1" && cp pets/*/*/*.jpg "$1"
    echo "file,$2" >"$1/labels.csv"
    for photo in "$1"/*.jpg; do
        echo "${photo##*/},${labels[i++ % ${#labels[@]}]}"
    done >>"$1/labels.csv"
}

write_inputs() {
    "$build/tests/write_docs_data"
    ln -s pets photos && ln -s pets images && ln -s x.npy images.npy
    ln -s "$source_folder/examples" examples
    write_table xrays findings mass 'mass|edema' edema
    write_table faces age 23 41.5 8 67
    sed -n '/^pleat-model 2/,/^```/{/^```/q;p}' "$source_folder/docs/formats.md" >net.txt
    quietly "$cli" filter sky.npy box:1 --out cells.tif
    quietly "$cli" export resnet18 --out model.safetensors
    quietly "$cli" export resnet20 --out resnet.onnx
    quietly pleat train lenet5 --data fashion-mnist --out fashion.safetensors
    quietly pleat train lenet5 --data pets --out pets.safetensors
    ln -s Task04_Hippocampus hippocampus && ln -s hippocampus/imagesTs/hippocampus_002.nii.gz scan.nii.gz
    ln -s nuclei/val/images/c3.png slide.png
    quietly pleat train unet --data hippocampus --width 4 --out unet.safetensors
    quietly "$cli" export unet.safetensors --out unet.onnx
    ln -s unet.safetensors liver.safetensors && ln -s hippocampus spleen && ln -s hint.npy volume.npy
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
        # Left of ||, a failure in the middle of the line would go unnoticed.
        (eval "$line") </dev/null >output 2>&1 &
        wait $! || fail "$(cat output; echo "$1: failed: $line")"
        ran=$((ran + 1))
    done
}

mkdir inputs
cd inputs
write_inputs
for page in "$source_folder"/README.md "$source_folder"/docs/*.md; do
    [[ $# == 1 || " ${*:2} " == *" ${page##*/} "* ]] || continue
    run_page "${page##*/}" < <(commands_in "$page")
done
((ran > 0)) || fail "no command was found in the docs"
for command in $( (($# > 1)) || commands_of "$cli"); do
    run_page "$command --help" < <("$cli" "$command" --help | sed '1,/^Example:/d; s/^ *//')
done
echo "$ran commands ran"
