"""The keywords of a Model and its methods, and the sizes that they take."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

import numpy as np

from . import _arrays as arrays
from ._errors import ArgumentError

# In the order of their enums.
STANDARDIZATIONS = (None, "channel", "image", "none", "imagenet")
TASKS = (None, "classify", "segment", "image", "multilabel", "regression")
AXIS_ORDERS = (None, "zyx", "xyz")

Size = int | Sequence[int] | str


class _Layout(TypedDict, total=False):
    layout: Literal["nhwc", "nchw"] | None


class Reading(_Layout, total=False):
    """How images are read and run: the flags of `pleat predict` of these names."""

    batch: int | None
    pixel_divisor: Literal[1, 255] | None
    skip_bad_files: bool


class Blending(TypedDict, total=False):
    """How windows are run and joined: the flags of `pleat predict`, and whether to show a bar."""

    patch: Size | None
    window_overlap: float | None
    mirror: bool
    memory: int | None
    progress: bool


class Windowing(_Layout, Blending, total=False):
    """The same for scans, with what an array cannot say of itself."""

    axes: Literal["zyx", "xyz"] | None
    order: Literal["zyx", "xyz"] | None
    spacing: Sequence[float] | None


class Predicting(Reading, Windowing, total=False):
    """A classifier takes the first kind, and a model on scans the second."""


def check_keywords(given: Mapping[str, object], known: type) -> None:
    if unknown := given.keys() - known.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")


def _sizes(size: Size, name: str, most: int, examples: str) -> list[int]:
    if isinstance(size, str):
        size = [int(part) if part.isdecimal() else 0 for part in size.split("x")]
    sizes = [arrays.whole_number(n, name) for n in np.atleast_1d(size)]
    if not 1 <= len(sizes) <= most or min(sizes) < 1:
        raise ArgumentError(f"{name} takes a size such as {examples}")
    return sizes


def input_size(size: Size | None) -> tuple[int, ...]:
    """Channels, depth, height and width, with 0 for those that are not given."""
    if size is None:
        return (0, 0, 0, 0)
    sizes = _sizes(size, "size", 4, "224, (96, 128), (1, 96, 128) or (1, 64, 96, 96)")
    channels, depth = sizes[0] if len(sizes) > 2 else 0, sizes[1] if len(sizes) > 3 else 0
    return (channels, depth, *(sizes * 2)[-2:])


def patch_sizes(patch: Size | None, axes: int) -> tuple[int, ...]:
    """Depth, height and width, with 0 for those that are not given. One number is each side."""
    sizes = [] if patch is None else _sizes(patch, "patch", 3, "128, (256, 320) or (40, 56, 40)")
    return (0, 0, 0, *(sizes * axes if len(sizes) == 1 else sizes))[-3:]


def batch_size(batch: int | None) -> int | None:
    if batch is not None and arrays.whole_number(batch, "batch") < 1:
        raise ArgumentError(f"batch takes a whole number above 0, not {batch}")
    return batch
