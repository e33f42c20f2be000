#!/usr/bin/env bash
# Installs a peer under the user's cache folder, once, and prints where it is.
#   peers.sh python   an interpreter with PyTorch, torchvision, timm, MONAI, ONNX Runtime, OpenVINO, OpenCV and pytest
#   peers.sh torch    a small one, with only what the quick comparison with PyTorch needs
#   peers.sh onednn   the prefix of oneDNN, from conda-forge
# PEERS_PYTHON and ONEDNN_PREFIX name installations that you already have.
set -euo pipefail
peers=${XDG_CACHE_HOME:-$HOME/.cache}/pleat/peers
torch_version=2.14.1
conda=$(command -v micromamba || command -v mamba || command -v conda || true)

from_conda_forge() {
    echo "Installing ${*:2} in $1" >&2
    rm -rf "$1"
    "$conda" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2
}

# from_pypi PREFIX PACKAGE...
from_pypi() {
    "$(dirname "$0")/setup.sh" python
    echo "Installing ${*:2} in $1" >&2
    python3 -m venv --clear "$1"
    "$1/bin/python" -m pip install --quiet "${@:2}" >&2
}

case ${1:-} in
python)
    # PyPI's torchvision loads only beside PyPI's PyTorch, and pip pairs them only in one request.
    python=${PEERS_PYTHON:-$peers/python/bin/python}
    if [ -z "${PEERS_PYTHON:-}" ] && ! "$python" -c 'import timm, onnxruntime, openvino, astropy, cv2, monai, nibabel, transformers' 2>/dev/null; then
        from_pypi "$peers/python" "torch==$torch_version" torchvision timm numpy safetensors pytest expecttest \
            matplotlib onnx onnxscript onnxruntime openvino scipy opencv-python-headless tifffile \
            astropy monai nibabel dynamic-network-architectures transformers
    fi
    echo "$python"
    ;;
torch)
    # conda-forge has a build for CPUs alone; PyPI's brings gigabytes of CUDA libraries.
    python=${PEERS_PYTHON:-$peers/torch/bin/python}
    if [ -z "${PEERS_PYTHON:-}" ] && ! "$python" -c 'import torch, safetensors, pytest, expecttest' 2>/dev/null; then
        if [ -n "$conda" ]; then
            from_conda_forge "$peers/torch" "pytorch-cpu=$torch_version" pip
            "$python" -m pip install --quiet numpy safetensors pytest expecttest >&2
        else
            from_pypi "$peers/torch" "torch==$torch_version" numpy safetensors pytest expecttest
        fi
    fi
    echo "$python"
    ;;
onednn)
    prefix=${ONEDNN_PREFIX:-$peers/onednn}
    if [ -z "${ONEDNN_PREFIX:-}" ] && [ ! -e "$prefix/lib/libdnnl.so" ]; then
        if [ -z "$conda" ]; then
            echo "oneDNN 3.13 comes from conda-forge: install micromamba, or set ONEDNN_PREFIX" >&2
            exit 1
        fi
        from_conda_forge "$prefix" 'onednn=3.13.4=omp*'
    fi
    echo "$prefix"
    ;;
*)
    echo "usage: peers.sh python|torch|onednn" >&2
    exit 2
    ;;
esac
