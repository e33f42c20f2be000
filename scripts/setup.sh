#!/usr/bin/env bash
# Installs what is missing of some groups of packages: setup.sh [--check] GROUP...
# With --check, or on a system without apt, it only names what is missing.
set -euo pipefail

check_only=false
if [ "${1:-}" = --check ]; then
    check_only=true
    shift
fi

has() { command -v "$1" >/dev/null; }
has_library() { has pkg-config && pkg-config --exists "$1"; }
has_header() { has "${CC:-cc}" && echo "#include <$1>" | "${CC:-cc}" -E -fopenmp - >/dev/null 2>&1; }
has_libfuzzer() { has clang && compgen -G "$(clang -print-runtime-dir)/libclang_rt.fuzzer*" >/dev/null; }

packages=()
missing=()
# need PACKAGE DESCRIPTION TEST...
need() {
    if ! "${@:3}"; then
        packages+=("$1")
        missing+=("$2")
    fi
}

for group in "$@"; do
    case $group in
    build)
        need gcc "a C compiler with OpenMP" has_header omp.h
        need libc6-dev "the C library's headers" has_header stdio.h
        need cmake "CMake 3.16 or newer" has cmake
        need pkg-config pkg-config has pkg-config
        need zlib1g-dev "zlib's headers" has_header zlib.h
        need libjansson-dev "Jansson's headers" has_library jansson
        need libpng-dev "libpng's headers" has_library libpng
        need libjpeg-dev "libjpeg-turbo's headers" has_library libjpeg
        need libtiff-dev "libtiff's headers" has_library libtiff-4
        need libwebp-dev "libwebp's headers" has_library libwebp
        need libstb-dev "stb's headers" has_header stb/stb_image.h
        need libnifti2-dev "nifticlib's headers" has_header nifti/nifti2.h
        need libcfitsio-dev "CFITSIO's headers" has_library cfitsio
        need libzip-dev "libzip's headers" has_library libzip
        need libutf8proc-dev "utf8proc's headers" has_library libutf8proc
        need libprotobuf-c-dev "protobuf-c's headers" has_library libprotobuf-c
        need protobuf-c-compiler "protobuf-c's compiler" has protoc-c
        ;;
    test)
        need libcmocka-dev "cmocka's headers" has_library cmocka
        # The tests can do without these, so they are not asked for where apt is missing.
        if has apt-get; then
            need libonnx-testdata "ONNX's test models" test -d /usr/share/libonnx-testdata
            need ocl-icd-libopencl1 "the OpenCL loader" compgen -G '/usr/lib/*/libOpenCL.so.1' >/dev/null
            need pocl-opencl-icd "PoCL, which runs GPU kernels on the CPU" test -e /etc/OpenCL/vendors/pocl.icd
            need python3-numpy NumPy /usr/bin/python3 -c 'import numpy' 2>/dev/null
            need python3-pytest pytest /usr/bin/python3 -c 'import pytest' 2>/dev/null
            need iproute2 "iproute2, for the tests on two hosts" has ip
            need oclgrind Oclgrind has oclgrind
            need opencl-c-headers "OpenCL's headers" test -e /usr/include/CL/cl.h
        fi
        ;;
    mpi)
        # Any MPI will do, and the build does without where apt cannot bring one.
        if has apt-get; then
            need libopenmpi-dev "MPI's headers" has mpicc
            need openmpi-bin mpirun has mpirun
        fi
        ;;
    cluster)
        need slurmctld "Slurm's controller" test -x /usr/sbin/slurmctld
        need slurmd "Slurm's node daemon" test -x /usr/sbin/slurmd
        need slurm-client "srun and sbatch" has srun
        need munge MUNGE test -x /usr/sbin/munged
        ;;
    ci)
        need make make has make
        need ccache ccache has ccache
        need ninja-build Ninja has ninja
        need lld LLD has ld.lld
        ;;
    deb)
        need dpkg-dev dpkg-shlibdeps has dpkg-shlibdeps
        need file file has file
        ;;
    fuzz)
        need clang Clang has clang
        need libclang-rt-dev libFuzzer has_libfuzzer
        ;;
    neon)
        need gcc-aarch64-linux-gnu "GCC for aarch64" has aarch64-linux-gnu-gcc
        need libc6-dev-arm64-cross "the C library for aarch64" test -e /usr/aarch64-linux-gnu/include/stdio.h
        need qemu-user "QEMU's user-mode emulator" has qemu-aarch64
        ;;
    lint)
        need clang-format-14 "clang-format 14" has clang-format-14
        need clang-tidy-14 "clang-tidy 14" has clang-tidy-14
        need libomp-14-dev "Clang's OpenMP headers" compgen -G '/usr/lib/llvm-14/lib/clang/*/include/omp.h' >/dev/null
        need python3-venv "Python 3 with venv" python3 -c 'import ensurepip' 2>/dev/null
        ;;
    bench)
        need libfftw3-dev "FFTW's headers" has_library fftw3f
        need time "GNU time" test -x /usr/bin/time
        need iproute2 iproute2 has ip
        ;;
    python)
        need python3-venv "Python 3 with venv" python3 -c 'import ensurepip' 2>/dev/null
        ;;
    demo)
        need dataset-fashion-mnist Fashion-MNIST test -d /usr/share/datasets/fashion-mnist
        ;;
    download)
        need curl curl has curl
        need ca-certificates "certificate authorities" test -d /etc/ssl/certs
        ;;
    *)
        echo "setup.sh: unknown group '$group'" >&2
        exit 2
        ;;
    esac
done
[ ${#packages[@]} -gt 0 ] || exit 0

as_root=()
[ "$(id -u)" = 0 ] || as_root=(sudo)
if $check_only || ! has apt-get || ! has "${as_root[0]:-env}"; then
    echo "These are missing:" >&2
    printf '  %s\n' "${missing[@]}" >&2
    echo "On Debian or Ubuntu, as root: apt-get install ${packages[*]}" >&2
    exit 1
fi
echo "Installing with apt-get: ${packages[*]}" >&2
# A broken third-party source need not stop packages from the others.
"${as_root[@]}" apt-get update -qq >&2 || true
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${packages[@]}" >&2
