"""What the tests of the NumPy API share."""

import json
import os
import signal
import subprocess
import threading
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pleat import _command

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"

Array = NDArray[Any]


def noise(*shape: int, seed: int = 0) -> Array:
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def bars(count: int, seed: int = 0) -> tuple[Array, Array]:
    """Grey 12x12 images with a bright row, labelled 3, or a bright column, labelled 7."""
    random = np.random.default_rng(seed)
    images = random.integers(0, 100, (count, 12, 12), np.uint8)
    labels = np.resize([3, 7], count)
    for image, label, at in zip(images, labels, random.integers(0, 12, count), strict=True):
        (image if label == 3 else image.T)[at] = 255
    return images, labels


def describe(path: str, *layers: str) -> str:
    Path(path).write_text("\n".join(["pleat-model 1", *layers, ""]))
    return path


def small_classifier(outputs: object = "classes") -> str:
    return describe(
        "net.txt",
        "conv filters=8 kernel=3 pad=1",
        "relu",
        "maxpool kernel=4 stride=4",
        f"dense outputs={outputs}",
    )


def command(*words: object) -> Any:
    """The --json of the real command."""
    line = [_command.program(), *map(str, words), "--json"]
    return json.loads(subprocess.run(line, capture_output=True, check=True).stdout)


def variants(array: Array) -> dict[str, Array]:
    """The same values, held in awkward ways."""
    read_only = array.copy()
    read_only.flags.writeable = False
    unaligned = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), offset=1)
    unaligned[...] = array
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return {
        "Fortran": np.asfortranarray(array),
        "backwards": np.flip(np.flip(array).copy()),
        "gaps": np.repeat(array, 2, axis=-1)[..., ::2],
        "big-endian": array.astype(array.dtype.newbyteorder(">")),
        "read-only": read_only,
        "unaligned": unaligned,
        "in records": records["value"],
    }


def peak_bytes(work: Callable[[], object]) -> int:
    """That NumPy and Python allocate at once."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def interrupt_when(begun: Callable[[], object]) -> None:
    """Sends this process a SIGINT from another thread, which needs the GIL to do so."""

    def wait() -> None:
        while not begun():
            threading.Event().wait(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=wait, daemon=True).start()
