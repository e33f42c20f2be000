"""The library's models, data sets and predictors, as objects."""

import contextlib
import functools
import os
from collections.abc import Callable, Sequence
from ctypes import Array, c_char_p, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays as arrays
from . import _structs as c
from ._context import Context
from ._display import held_notices, show_notice
from ._errors import ArgumentError
from ._interrupt import run_interruptibly
from ._library import Handle, c_text, call, initialised, lib

Floats = NDArray[np.float32]

KEPT_PREDICTORS = 4


@functools.cache
def builtin_names() -> tuple[str, ...]:
    names: list[str] = []
    while name := lib.pleat_model_builtin_name(len(names)):
        names.append(name.decode())
    return tuple(names)


def _c_shape(array: NDArray[Any]) -> dict[str, object]:
    if array.ndim > c.MAX_RANK:
        raise ArgumentError(f"an array of shape {array.shape} has too many axes to be images")
    return {"rank": array.ndim, "shape": array.shape}


def c_tensors(inputs: Sequence[NDArray[Any]]) -> "Array[c.Tensor]":
    """Of arrays, which must outlive the result."""
    tensors = [c.Tensor(values=arrays.address(x), **_c_shape(x)) for x in inputs]
    return (c.Tensor * len(inputs))(*tensors)


def c_array(values: NDArray[Any]) -> c.Array:
    """Of a contiguous array, which must outlive the result."""
    return initialised(
        c.Array, values=arrays.address(values), dtype=values.dtype.str, **_c_shape(values)
    )


def _sample_shapes(ends: Sequence[c.ModelEnd]) -> dict[str, tuple[int, ...]]:
    return {end.name.decode(): tuple(end.shape[end.has_batch : end.rank]) for end in ends}


class Images(Handle):
    """A pleat_dataset without labels, of a path or an array."""

    def __init__(
        self,
        context: Context,
        source: str | os.PathLike[str] | NDArray[Any],
        options: c.DatasetOptions,
    ) -> None:
        super().__init__(lib.pleat_dataset_destroy)
        self.path: str | None = None
        if isinstance(source, np.ndarray):
            self._values = values = source if source.flags.c_contiguous else source.copy()
            self.create(lib.pleat_dataset_from_array, c_array(values), options)
        else:
            self.path = os.fsdecode(source)
            self.create(lib.pleat_dataset_open_images, context, c_text(source), options)
        info = lib.pleat_dataset_get_info(self).contents
        self.count: int = info.n
        self.shape: tuple[int, int, int] = (info.c, info.h, info.w)  # 0 for sizes that differ

    def origin(self, index: int) -> tuple[str | None, int]:
        """An image's file, and its place in that."""
        file = lib.pleat_dataset_file(self, index)
        return (os.fsdecode(file), 0) if file else (self.path, index)


class _Predictor(Handle):
    """Serves one thread at a time."""

    def __init__(self, context: Context, model: Handle, batch: int, embeds: bool) -> None:
        super().__init__(lib.pleat_predictor_destroy, context, model)
        self.context, self.plan = context, (batch, embeds)
        create = lib.pleat_predictor_create_for_embeddings if embeds else lib.pleat_predictor_create
        self.create(create, context, model, batch)


class Network:
    """A pleat_model, at one size of input. Threads may share it."""

    def __init__(self, context: Context, source: str, options: c.ModelOptions) -> None:
        self.handle = Handle(lib.pleat_model_destroy)
        with held_notices() as self._notices:
            self.handle.create(lib.pleat_model_open, context, c_text(source), options)
        self.info: c.ModelInfo = lib.pleat_model_get_info(self.handle).contents
        self._inputs: list[c.ModelEnd] = self.info.inputs[: self.info.input_count]
        self._outputs: list[c.ModelEnd] = self.info.outputs[: self.info.output_count]
        self.inputs, self.outputs = _sample_shapes(self._inputs), _sample_shapes(self._outputs)
        self.input = next(iter(self.inputs.values()))
        self.output = next(iter(self.outputs.values()))
        self.files = [os.fsdecode(path) for path in self.info.file_paths[: self.info.files]]
        self._idle: list[_Predictor] = []

    def show_notices(self, shown: set[str]) -> None:
        """Those of its opening that are not among `shown`, which gains them."""
        for text in self._notices:
            if text not in shown:
                shown.add(text)
                show_notice(text)

    def name_classes(self, classes: str | tuple[str, ...]) -> None:
        if isinstance(classes, str):
            call(lib.pleat_model_load_class_names, self.handle, c_text(classes))
        else:
            names = (c_char_p * len(classes))(*map(c_text, classes))
            call(lib.pleat_model_name_classes, self.handle, names, len(names))

    def probabilities(self, logits: Floats) -> NDArray[np.float64]:
        """Of dense logits of (images, classes)."""
        result = np.empty(logits.shape)
        source, target = arrays.address(logits), arrays.address(result)
        for first in range(0, logits.size, logits.shape[1]):
            lib.pleat_model_probabilities(self.handle, source + 4 * first, target + 8 * first)
        return result

    def run(
        self, context: Context, inputs: list[Images], batch: int | None, embeds: bool = False
    ) -> Floats:
        """The outputs or the embeddings for images, which are prepared as in training."""
        shape = (lib.pleat_model_embedding_size(self.handle),) if embeds else self.output
        results = arrays.empty((sum(images.count for images in inputs), *shape))

        def work(predictor: _Predictor) -> None:
            first = 0
            for images in inputs:
                to = arrays.address(results[first:])
                logits, embeddings = (None, to) if embeds else (to, None)
                call(lib.pleat_predict_embeddings, predictor, images, logits, embeddings)
                first += images.count

        self._with_predictor(context, len(results), batch, work, embeds)
        return results

    def fits(self, inputs: Sequence[NDArray[Any]]) -> bool:
        """Whether the arrays have just the shapes of its inputs."""
        pairs = zip(inputs, self._inputs, self.inputs.values(), strict=True)
        return all(x.shape[end.has_batch :] == shape for x, end, shape in pairs)

    def run_raw(
        self, context: Context, inputs: Sequence[NDArray[Any]], batch: int | None
    ) -> list[Floats]:
        """Every output for an array of each input, as it is."""
        inputs = [arrays.dense(x) for x in inputs]
        tensors, first = c_tensors(inputs), self._inputs[0]
        counts = first.has_batch and inputs[0].ndim >= min(first.rank, 2)
        count = len(inputs[0]) if counts else 1
        pairs = zip(self._outputs, self.outputs.values(), strict=True)
        outputs = [arrays.empty((count,) * end.has_batch + shape) for end, shape in pairs]
        addresses = (c_void_p * len(outputs))(*map(arrays.address, outputs))

        def work(predictor: _Predictor) -> None:
            call(lib.pleat_predict_tensors, predictor, tensors, addresses)

        self._with_predictor(context, count, batch, work)
        return outputs

    def _with_predictor(
        self,
        context: Context,
        count: int,
        batch: int | None,
        work: Callable[[_Predictor], None],
        embeds: bool = False,
    ) -> None:
        if count == 0:
            return
        batch = min(count, batch or lib.pleat_predictor_usual_batch(self.handle))
        plan = (batch, embeds)
        predictor = self._take_idle(context, plan) or _Predictor(context, self.handle, *plan)
        if count > batch:
            run_interruptibly(lambda: work(predictor))
        else:
            work(predictor)
        self._idle.append(predictor)
        del self._idle[:-KEPT_PREDICTORS]

    def _take_idle(self, context: Context, plan: tuple[int, bool]) -> _Predictor | None:
        # Only one thread's remove succeeds. A lock might be held for ever after a fork.
        for predictor in self._idle[::-1]:
            if predictor.context is context and predictor.plan == plan:
                with contextlib.suppress(ValueError):
                    self._idle.remove(predictor)
                    return predictor
        return None
