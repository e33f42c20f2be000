#!/usr/bin/env bash
# Installs a peer under the user's cache folder, once, and prints where it is.
#   peers.sh python   an interpreter with PyTorch, ONNX Runtime, NumPy, safetensors, Matplotlib, pytest
#   peers.sh onednn   the prefix of oneDNN, from conda-forge
# PEERS_PYTHON and ONEDNN_PREFIX name installations that you already have.
set -euo pipefail
peers=${XDG_CACHE_HOME:-$HOME/.cache}/pleat/peers
conda=$(command -v micromamba || command -v mamba || command -v conda || true)

from_conda_forge() {
    echo "Installing ${*:2} in $1" >&2
    rm -rf "$1"
    "$conda" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2
}

case ${1:-} in
python)
    python=${PEERS_PYTHON:-$peers/python/bin/python}
    if [ -z "${PEERS_PYTHON:-}" ] && ! "$python" -c 'import torch, numpy, safetensors, matplotlib, pytest' 2>/dev/null; then
        if [ -n "$conda" ]; then
            from_conda_forge "$peers/python" pytorch-cpu=2.14.1 pip
        else
            "$(dirname "$0")/setup.sh" python
            echo "Installing PyTorch in $peers/python" >&2
            python3 -m venv --clear "$peers/python"
            "$python" -m pip install --quiet torch >&2
        fi
        "$python" -m pip install --quiet numpy safetensors matplotlib pytest >&2
    fi
    # From PyPI: conda-forge's builds need another protobuf than its PyTorch does.
    if [ -z "${PEERS_PYTHON:-}" ] && ! "$python" -c 'import onnx, onnxscript, onnxruntime' 2>/dev/null; then
        "$python" -m pip install --quiet onnx onnxscript onnxruntime >&2
    fi
    if [ -z "${PEERS_PYTHON:-}" ] && ! "$python" -c 'import timm' 2>/dev/null; then
        "$python" -m pip install --quiet timm >&2
    fi
    if [ -z "${PEERS_PYTHON:-}" ] && ! "$python" -c 'import scipy, cv2, tifffile' 2>/dev/null; then
        "$python" -m pip install --quiet scipy opencv-python-headless tifffile >&2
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
    echo "usage: peers.sh python|onednn" >&2
    exit 2
    ;;
esac
