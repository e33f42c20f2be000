"""Filtering images of any size with a kernel or a bank of them."""

from __future__ import annotations

import math
import os
import time
from ctypes import c_int64
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays as arrays
from . import _command
from . import _structs as c
from ._command import PathLike
from ._context import Compute, context_for
from ._display import Display
from ._errors import ArgumentError, Error
from ._interrupt import run_interruptibly
from ._library import Handle, c_text, call, initialised, lib
from ._scratch import Scratch

if TYPE_CHECKING:
    from typing_extensions import Unpack

MODES = ("same", "valid", "full")
BOUNDARIES = ("zero", "reflect", "mirror", "nearest", "wrap")
LAYOUTS = (None, "nhwc", "nchw")

MOST_CHANNELS = 4  # of a last axis that could be colour
LONG_VALUES = 2**21  # with fewer in image, kernel and result, a call ends too soon for Ctrl-C


class _Bank(Handle):
    def __init__(self, kernel: ArrayLike | PathLike, is_for_signal: bool) -> None:
        super().__init__(lib.pleat_filter_bank_destroy)
        self.is_matrix = False  # of an array, which C takes for a bank of one
        if isinstance(kernel, str | os.PathLike) and not is_for_signal:
            self.create(lib.pleat_filter_bank_open, c_text(kernel))
            return
        if isinstance(kernel, str | os.PathLike):
            raise ArgumentError("a 1-D signal takes a 1-D array as its kernel")
        weights = arrays.dense(arrays.real_array(kernel, "kernel"), np.float64)
        if weights.ndim not in ((1,) if is_for_signal else (2, 3, 4)):
            raise ArgumentError(
                f"the kernel has the shape {weights.shape}, but that of an image is RxS or KxRxS, "
                "that of a volume also KxTxRxS, and that of a signal S"
            )
        self.is_matrix = weights.ndim < 3
        if weights.ndim == 4:
            self.create(lib.pleat_filter_bank_create_3d, *weights.shape, arrays.address(weights))
        else:
            sizes = (1, 1, *weights.shape)[-3:]
            self.create(lib.pleat_filter_bank_create, *sizes, arrays.address(weights))

    def result_sizes(self, volume: tuple[int, ...], options: c.FilterOptions) -> tuple[int, ...]:
        """The filters, or 0 if they have no axis, and then the depth, height and width."""
        sizes = (c_int64 * 4)()
        call(lib.pleat_filter_output_size_3d, self, *volume, options, sizes)
        return (0 if self.is_matrix else sizes[0], *sizes[1:])

    def taps(self, options: c.FilterOptions) -> int:
        """Of one filter, from how much longer each axis of a point becomes."""
        full = initialised(c.FilterOptions, mode=MODES.index("full"), dims=options.dims)
        try:
            return math.prod(self.result_sizes((1, 1, 1), full)[1:])
        except Error:  # more than any result may have
            return 500 * LONG_VALUES


def _has_channels_last(shape: tuple[int, ...], layout: str | None) -> bool:
    arrays.choice(layout, LAYOUTS, "layout")
    if len(shape) < 3:
        return False
    if layout is None and shape[-1] <= MOST_CHANNELS < min(shape[-3:-1]):
        raise ArgumentError(
            f"the last axis of {shape} could be channels or the width; "
            "pass layout='nhwc' for channels, or layout='nchw' for the width"
        )
    return layout == "nhwc"


def _as_planes(image: NDArray[Any]) -> NDArray[Any]:
    """(planes, h, w), with strides of whole pixels that are not 0, which C takes for dense."""
    planes = image.reshape(-1, *(1, *image.shape)[-2:])
    steps = [step for size, step in zip(planes.shape, planes.strides, strict=True) if size > 1]
    return planes if all(step and step % planes.itemsize == 0 for step in steps) else planes.copy()


class _Watch:
    """Shares a call's progress and its wish to stop between two threads."""

    def __init__(self, shown: bool) -> None:
        self.display = Display(shown)
        self.stop = c_int64()
        self._done = 0.0
        self._started = time.monotonic()

    def report(self, _user: int | None, done: float) -> int:
        self._done = done
        return self.stop.value

    def draw(self) -> None:
        seconds, done = time.monotonic() - self._started, self._done
        if seconds > 0.5 and 0 < done < 1:
            left = divmod(round(seconds * (1 - done) / done), 60)
            bar = "=" * int(20 * done)
            self.display.bar(f"[{bar:20}] {int(100 * done):2}%  {left[0]}:{left[1]:02} left")


def _filter_array(
    image: NDArray[Any],
    kernel: ArrayLike | PathLike,
    out: NDArray[Any] | None,
    layout: str | None,
    options: c.FilterOptions,
    progress: bool,
    compute: Compute,
) -> NDArray[Any]:
    if image.ndim == 0 or image.size == 0:
        raise ArgumentError(f"an image of shape {image.shape} has no rows of pixels")
    context, bank = context_for(compute), _Bank(kernel, image.ndim == 1)
    channels_last = _has_channels_last(image.shape, layout)
    dims = 3 if options.dims == 3 or lib.pleat_filter_bank_depth(bank) else 2
    if dims == 3 and image.ndim < 3 + channels_last:
        raise ArgumentError(f"a 3-D kernel needs a volume, and the image is {image.shape}")
    if dims == 3 and bank.is_matrix:
        raise ArgumentError("the kernel has no depth; leave out dims=3 to filter each plane")
    channel_axis = -1 - dims
    image = np.moveaxis(image, -1, channel_axis) if channels_last else image
    planes = _as_planes(image)
    depth = image.shape[-3] if dims == 3 else 0
    filters, *sizes = bank.result_sizes((depth or len(planes), *planes.shape[1:]), options)
    size = sizes[-min(dims, image.ndim) :]
    shape = (*((filters,) if filters else ()), *image.shape[:-dims], *size)
    is_wide = image.itemsize == 8 or (image.itemsize == 4 and image.dtype.kind != "f")
    dtype = np.float64 if is_wide else np.float32
    wanted = out
    if out is not None:
        moved = (*shape[:channel_axis], *size, shape[channel_axis]) if channels_last else shape
        arrays.check_out(out, moved, dtype)
        wanted = np.moveaxis(out, -1, channel_axis) if channels_last else out
    result = arrays.room_for_result(wanted, shape, dtype, planes)

    described = initialised(c.FilterImage, pixels=arrays.address(planes), dtype=planes.dtype.str)
    described.depth = depth
    described.planes, described.h, described.w = planes.shape
    described.plane_stride, described.row_stride, described.column_stride = (
        step // planes.itemsize for step in planes.strides
    )

    def work() -> None:
        call(
            lib.pleat_filter_array, context, described, bank, arrays.address(result), options, None
        )

    is_small = result.size + planes.size < LONG_VALUES
    if is_small and result.size * bank.taps(options) < 500 * LONG_VALUES:
        work()
    else:
        watch = _Watch(progress)
        options.progress = c.FilterProgress(watch.report)
        try:
            run_interruptibly(work, watch.stop, watch.draw)
        finally:
            watch.display.clear()

    if out is not None and wanted is not None:
        if result is not wanted:
            wanted[...] = result
        return out
    return np.moveaxis(result, channel_axis, -1) if channels_last else result


def filter_file(
    image: PathLike,
    kernel: ArrayLike | PathLike,
    out: PathLike,
    *,
    progress: bool = True,
    **flags: object,
) -> dict[str, Any]:
    """Runs `pleat filter` from one file to another, neither of which need fit in memory.

    Args:
        image: A .npy, TIFF, FITS, NIfTI, PNG or JPEG file.
        kernel: As for filter.
        out: Ends in .npy, .tif, .fits, .nii, .nii.gz or .png.
        progress: Whether a long call shows a bar.
        **flags: The command's, with _ for -.

    Returns:
        What the command's --json prints.
    """
    with Scratch() as scratch:
        if not isinstance(kernel, str | os.PathLike):
            kernel = scratch.saved("kernel.npy", arrays.real_array(kernel, "kernel"))
        return _command.run("filter", (image, kernel), {**flags, "out": out}, progress, [scratch])[
            0
        ]


def filter(
    image: ArrayLike | PathLike,
    kernel: ArrayLike | PathLike,
    mode: Literal["same", "valid", "full"] = "same",
    boundary: Literal["zero", "reflect", "mirror", "nearest", "wrap"] = "zero",
    flip: bool = False,
    *,
    dims: Literal[2, 3] | None = None,
    axes: Literal["xyz", "zyx"] | None = None,
    hdu: int | str | None = None,
    layout: Literal["nhwc", "nchw"] | None = None,
    out: NDArray[Any] | None = None,
    algo: str | None = None,
    memory: int | None = None,
    progress: bool = True,
    **compute: Unpack[Compute],
) -> NDArray[Any]:
    """Correlates each plane or volume of an image with a kernel, or with each of a bank of them.

    Args:
        image: (..., height, width), of any real type; a 1-D signal; or a file, as for filter_file.
        kernel: RxS, a bank of KxRxS, a 3-D bank of KxTxRxS, or S for a signal; a file of one; or
            a name such as "gaussian:2.5", "box:5", "sobel", "laplacian" or "gabor".
        mode: "same" is as scipy.ndimage.correlate; "valid" and "full" as scipy.signal.correlate2d.
        boundary: What lies beyond the edges, by scipy.ndimage's names.
        flip: True convolution, in place of cross-correlation.
        dims: 3 takes a name, or a kernel of three axes, as one 3-D kernel for the image's last
            three axes. That is the default only for a NIfTI volume.
        axes: For a NIfTI file, the order of the axes of the kernel and the result. The default is
            nibabel's "xyz".
        hdu: For a FITS file, the number or name of its image.
        layout: "nhwc" if the last axis holds channels, and "nchw" if it is the width. An image
            that could be either needs it.
        out: An array to take the result.
        algo: "direct", "separable", "winograd" or "fft", which is used or refused. By default the
            fastest.
        memory: The most bytes of buffers.
        progress: Whether a long call shows a bar.
        **compute: threads, deterministic, device, precision, workspace, tune_seconds and verbose.

    Returns:
        An array with the image's axes, after one of K for a bank. A file's channels come before
        its height, and in "xyz" order K comes last. It is float64 for float64 and for integers of
        32 or 64 bits, and else float32.
    """
    if isinstance(out, str | os.PathLike):
        raise TypeError("out must be an array; filter_file saves a result in a file")
    if memory is not None and arrays.whole_number(memory, "memory") < 1:
        raise ArgumentError("memory takes a number of bytes above 0")
    options = initialised(
        c.FilterOptions,
        mode=arrays.choice(mode, MODES, "mode"),
        boundary=arrays.choice(boundary, BOUNDARIES, "boundary"),
        flip=bool(flip),
        dims=(0, 2, 3)[arrays.choice(dims, (None, 2, 3), "dims")],
        algo=algo,
        memory=memory,
    )
    if not isinstance(image, str | os.PathLike):
        if axes is not None or hdu is not None:
            raise ArgumentError("axes and hdu are for an image in a file")
        image = arrays.real_array(image, "image")
        return _filter_array(image, kernel, out, layout, options, progress, compute)

    flags = dict(compute, mode=mode, boundary=boundary, flip=bool(flip), layout=layout, algo=algo)
    flags.update(dims=dims, axes=axes, hdu=hdu)
    with Scratch() as scratch:
        path = scratch.path("result.npy")
        filter_file(image, kernel, path, progress=progress, memory=memory, **flags)
        result: NDArray[Any] = np.load(path)
    if out is not None:
        arrays.check_out(out, result.shape, result.dtype)
        out[...] = result
    return result if out is None else out
