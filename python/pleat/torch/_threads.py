"""PyTorch's OpenMP threads, for pleat to borrow.

They spin for milliseconds after each operator, so threads of pleat's own would have to fight them
for the cores.
"""

import ctypes
import os

import torch

_importer = os.getpid()


def _function(name: str) -> int | None:
    """Looks where the dynamic linker did for PyTorch: a process may hold several runtimes."""
    for library in (None, torch._C.__file__):
        if found := getattr(ctypes.CDLL(library), name, None):
            return ctypes.cast(found, ctypes.c_void_p).value
    return None


_launcher = _function("GOMP_parallel") if torch.backends.openmp.is_available() else None
# LLVM's and Intel's runtimes start new threads after a fork. GNU's waits for the lost ones.
_survives_fork = _function("__kmpc_fork_call") is not None


def launcher() -> int | None:
    """The address of a pleat_launcher, or None if pleat must use its own threads."""
    return _launcher if _survives_fork or os.getpid() == _importer else None
