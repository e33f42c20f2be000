"""Taking users' arrays and numbers as the library needs them."""

import math
import operator
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._errors import ArgumentError

CACHE_LINE = 64


def real_array(given: ArrayLike, name: str) -> NDArray[Any]:
    """An array of real numbers of up to 64 bits, which is no copy if `given` is one."""
    array = np.asarray(given)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be an array of real numbers, not of {array.dtype}")
    if type(given) is not np.ndarray and np.ma.is_masked(given):
        raise ArgumentError(f"{name} has a mask, which would be ignored; give {name}.filled(value)")
    return array.astype(np.float64) if array.itemsize > 8 else array


def are_paths(given: object) -> bool:
    return isinstance(given, Sequence) and all(isinstance(p, str | os.PathLike) for p in given)


def is_nibabel_image(given: object) -> bool:
    return hasattr(given, "affine") and hasattr(given, "to_bytes")


def empty(shape: Sequence[int], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """A new array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -address(memory) % CACHE_LINE)


def address(array: NDArray[Any]) -> int:
    return array.ctypes.data


def is_dense(array: NDArray[Any], dtype: DTypeLike = np.float32) -> bool:
    """Whether C can take it as it is."""
    return array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned


def dense(array: NDArray[Any], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """The array itself if it is dense, or else a copy that is."""
    if is_dense(array, dtype):
        return array
    copy = empty(array.shape, dtype)
    copy[...] = array
    return copy


def check_out(out: NDArray[Any], shape: tuple[int, ...], dtype: DTypeLike) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.shape != shape or out.dtype.newbyteorder("=") != dtype:
        raise ArgumentError(
            f"out is {out.dtype} of shape {out.shape}, "
            f"but the result is {np.dtype(dtype)} of shape {shape}"
        )
    if not out.flags.writeable:
        raise ArgumentError("out is read-only")


def room_for_result(
    out: NDArray[Any] | None, shape: Sequence[int], dtype: DTypeLike, *inputs: NDArray[Any]
) -> NDArray[Any]:
    """`out` if C may write straight into it, or else a new array."""
    if out is None or not is_dense(out, dtype) or any(np.may_share_memory(out, a) for a in inputs):
        return empty(shape, dtype)
    return out


def whole_number(value: Any, name: str) -> int:
    """Refuses what ctypes would round or wrap."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} takes whole numbers, not {value!r}") from None
    if abs(number) >= 2**63:
        raise ArgumentError(f"{name} is {number}, which is too large")
    return number


def choice(value: object, choices: Sequence[object], name: str) -> int:
    """Its index among the choices, which are in the order of their enum."""
    if value not in choices:
        listed = ", ".join(repr(known) for known in choices if known is not None)
        raise ArgumentError(f"{name} takes one of {listed}, not {value!r}")
    return choices.index(value)
