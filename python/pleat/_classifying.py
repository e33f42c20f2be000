"""What goes into a classifier, and what its logits come to."""

import functools
import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays as arrays
from . import _keywords as keywords
from . import _structs as c
from ._command import PathLike
from ._context import Context
from ._errors import ArgumentError
from ._filter import LAYOUTS
from ._keywords import Reading
from ._library import initialised
from ._network import Floats, Images, Network

Inputs = ArrayLike | PathLike | Sequence[PathLike]


def read_images(
    context: Context, network: Network, images: Inputs, reading: Reading
) -> list[Images]:
    keywords.check_keywords(reading, Reading)
    divisor = reading.get("pixel_divisor")
    arrays.choice(divisor, (None, 1, 255), "pixel_divisor")
    options = initialised(
        c.DatasetOptions,
        channel_order=arrays.choice(reading.get("layout"), LAYOUTS, "layout"),
        pixel_divisor=divisor,
        skip_bad_files=bool(reading.get("skip_bad_files")),
    )
    read = functools.partial(Images, context, options=options)
    if isinstance(images, str | os.PathLike):
        return [read(images)]
    paths: Any = images
    if arrays.are_paths(paths):
        return [read(path) for path in paths]
    array = arrays.real_array(paths, "images")
    part = read(array)
    if array.ndim == 3 and 1 < part.count == network.info.input[0]:
        raise ArgumentError(
            f"an array of shape {array.shape} could be one image or {part.count} grey ones; "
            "give images[None] for one, or images[:, None] for several"
        )
    return [part]


def _task_of(network: Network) -> str | None:
    return keywords.TASKS[int(network.info.task)]


def best_classes(network: Network, logits: Floats) -> NDArray[Any]:
    """Their names, as integers if they all are; or a column for each label or number."""
    info = network.info
    if _task_of(network) == "regression":
        return logits
    if _task_of(network) == "multilabel":
        return network.probabilities(logits) > 0.5
    names = [name.decode() for name in info.label_names[: info.labels]]
    if info.labels > info.classes:  # a single output tells two classes apart
        best = (network.probabilities(logits)[:, 0] > 0.5).astype(np.intp)
    else:
        best = logits.argmax(axis=1)
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names):
        return np.array([int(name) for name in names])[best]
    return np.array(names)[best]


def ranked_classes(
    network: Network, inputs: list[Images], logits: Floats, top: int
) -> list[dict[str, Any]]:
    """The "predictions" of `pleat predict --json`."""
    origins = [part.origin(i) for part in inputs for i in range(part.count)]
    ranks = np.argsort(-logits, axis=1, kind="stable")[:, :top].tolist()
    entries = []
    names = [name.decode() for name in network.info.class_names[: network.info.classes]]
    for (file, index), labels, row in zip(
        origins, ranks, network.probabilities(logits), strict=True
    ):
        entry: dict[str, Any] = {"input": file, "index": index}
        best = [{"class": names[i], "label": i, "probability": float(row[i])} for i in labels]
        if _task_of(network) == "multilabel":
            entry["labels"] = [names[i] for i in np.flatnonzero(row > 0.5)]
        if _task_of(network) == "regression":
            entries.append({**entry, "values": dict(zip(names, row.tolist(), strict=True))})
        else:
            entries.append({**entry, **best[0], "top": best})
    return entries
