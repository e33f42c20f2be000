"""Masks, images and logits of any size, from a network that runs on windows."""

import ctypes
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays as arrays
from . import _structs as c
from ._context import Context
from ._display import Display
from ._errors import ArgumentError
from ._filter import LAYOUTS
from ._interrupt import run_interruptibly
from ._keywords import AXIS_ORDERS, Blending, Windowing, patch_sizes
from ._library import Handle, c_text, call, initialised, lib
from ._network import Floats, Network, c_array, c_tensors
from ._scratch import Scratch

NIFTI_ENDINGS = (".nii", ".nii.gz", ".hdr", ".hdr.gz", ".img", ".img.gz")


def asks_for_windows(given: Mapping[str, object]) -> bool:
    names = Windowing.__annotations__.keys() - {"layout", "progress"}
    return any(given.get(name) is not None and given[name] is not False for name in names)


def names_a_scan(images: object) -> bool:
    """Whether it is a file that no classifier reads."""
    endings = (*NIFTI_ENDINGS, ".tif", ".tiff")
    return isinstance(images, str | os.PathLike) and os.fsdecode(images).lower().endswith(endings)


def needs_windows(network: Network, x: ArrayLike, blending: Blending) -> bool:
    """A network of fixed size that gives a feature map takes another size that way."""
    info = network.info
    if asks_for_windows(blending):
        return True
    shape = np.shape(x)[1:]
    is_map = info.classes == 0 and len(network.output) == len(network.input) == len(shape) > 1
    is_fixed = not info.free_size and info.input_count == 1 and info.inputs[0].has_batch
    return bool(is_map and is_fixed and shape != network.input)


def _adopt(address: int, shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    """An array over a result of the library, which is freed with it."""
    owner = Handle(lib.pleat_free)
    owner._as_parameter_.value = address
    memory: Any = (ctypes.c_byte * (math.prod(shape) * dtype.itemsize)).from_address(address)
    memory.owner = owner
    return np.frombuffer(memory, dtype).reshape(shape)


def _spacing(given: Sequence[float], is_reversed: bool) -> "ctypes.Array[ctypes.c_double]":
    """Along the depth, the height and the width."""
    if len(given) not in (2, 3):
        raise ArgumentError(f"spacing takes a number for each of 2 or 3 axes, not {given!r}")
    sizes = [float(size) for size in (given[::-1] if is_reversed else given)]
    return (ctypes.c_double * 3)(*[0.0, *sizes][-3:])


class _Progress:
    """The library's thread counts, and the one that waits for it draws."""

    def __init__(self) -> None:
        counts = self._counts = [0, 0]

        def note(_user: object, done: int, total: int) -> int:
            counts[:] = done, total
            return 0

        self.callback = c.WindowProgress(note)

    def bar(self) -> str:
        done, total = self._counts
        return f"{done}/{total} windows [{'=' * (20 * done // total):20}]" if total else ""


class Windows(Handle):
    """A pleat_windows, for one call of one thread."""

    def __init__(self, context: Context, network: Network, given: Windowing) -> None:
        super().__init__(lib.pleat_windows_destroy, context, network.handle)
        self._network, self._given = network, given
        overlap, memory = given.get("window_overlap"), given.get("memory")
        self._progress = _Progress()
        options = initialised(
            c.WindowOptions,
            patch=patch_sizes(given.get("patch"), len(network.input) - 1),
            overlap=overlap,
            always_blend=overlap is not None,
            mirror=bool(given.get("mirror")),
            axis_order=arrays.choice(given.get("axes"), AXIS_ORDERS, "axes"),
            channel_order=arrays.choice(given.get("layout"), LAYOUTS, "layout"),
            memory_limit=None if memory is None else arrays.whole_number(memory, "memory"),
            progress=self._progress.callback,
        )
        self.create(lib.pleat_windows_create, context, network.handle, options)

    def _run(self, function: Callable[..., int], *arguments: object) -> None:
        display = Display(shown=self._given.get("progress", True))
        try:
            run_interruptibly(
                lambda: call(function, self, *arguments),
                tick=lambda: display.bar(self._progress.bar()),
            )
        finally:
            display.clear()

    def _is_reversed(self, by_default: bool) -> bool:
        """Whether the caller's arrays have their fastest axis first, as nibabel's do."""
        order = self._given.get("order")
        arrays.choice(order, AXIS_ORDERS, "order")
        return by_default if order is None else order == "xyz"

    def logits(self, x: NDArray[Any]) -> Floats:
        x, logits = arrays.dense(x), c.Tensor()
        self._run(lib.pleat_windows_predict_raw, c_tensors([x]), logits)
        return _adopt(logits.values, logits.shape[: logits.rank], np.dtype(np.float32))

    def of_array(self, image: NDArray[Any]) -> NDArray[Any]:
        is_reversed = self._is_reversed(bool(self._network.info.orientation))
        if is_reversed and self._given.get("layout"):
            raise ArgumentError(
                'layout is for arrays with order="zyx"; those of nibabel have their channels last'
            )
        values = np.ascontiguousarray(image.T if is_reversed else image)
        given, result = self._given.get("spacing"), initialised(c.Array)
        spacing = None if given is None else _spacing(given, is_reversed)
        self._run(lib.pleat_windows_predict_array, c_array(values), spacing, result)
        made = _adopt(result.values, result.shape[: result.rank], np.dtype(result.dtype.decode()))
        return made.T if is_reversed else made

    def of_path(self, path: str | os.PathLike[str]) -> Iterator[NDArray[Any]]:
        """The result of each scan at or under a path."""
        if self._given.get("spacing") is not None:
            raise ArgumentError("spacing is for arrays; a file says its own")
        scans, count = ctypes.POINTER(c.Scan)(), ctypes.c_int64()
        call(lib.pleat_scans_find, self._network.handle, c_text(path), scans, count)
        try:
            for scan in scans[: count.value]:
                with Scratch() as scratch:
                    out = scratch.path("result.npy")
                    self._run(
                        lib.pleat_windows_predict_file, scan.files, scan.file_count, c_text(out)
                    )
                    result = np.load(out)
                is_nifti = os.fsdecode(scan.files[0]).lower().endswith(NIFTI_ENDINGS)
                yield result.T if self._is_reversed(is_nifti) else result
        finally:
            lib.pleat_free(scans)

    def of_anything(self, scans: Any) -> Any:
        """One array for one scan, and a list for a folder or a list of paths."""
        if isinstance(scans, str | os.PathLike):
            results = list(self.of_path(scans))
            return results if os.path.isdir(scans) else results[0]
        if arrays.are_paths(scans):
            return [result for path in scans for result in self.of_path(path)]
        if not arrays.is_nibabel_image(scans):
            return self.of_array(arrays.real_array(scans, "images"))
        with Scratch() as scratch:  # an image of nibabel, which keeps its geometry this way
            scratch.path("image.nii").write_bytes(scans.to_bytes())
            return self.of_anything(scratch.path("image.nii"))
