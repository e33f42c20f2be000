"""Temporary files, through which arrays and models reach the `pleat` command and come back."""

import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import choice, real_array

Labelled = tuple[ArrayLike, ArrayLike]
Data = str | os.PathLike[str] | Labelled | Mapping[str, Labelled]


class Scratch:
    """A private folder for what a command reads or writes, made at its first use. It goes with
    this object, but not with a fork's copy of it."""

    def __init__(self) -> None:
        self.folder: Path | None = None

    def path(self, name: str) -> Path:
        if self.folder is None:
            self.folder = Path(tempfile.mkdtemp(prefix="pleat-")).absolute()
            self._remove = weakref.finalize(self, _remove_folder, self.folder, os.getpid())
        return self.folder / name

    def saved(self, name: str, array: NDArray[Any]) -> Path:
        """The path of a new .npy file."""
        path = self.path(name)
        path.parent.mkdir(exist_ok=True)
        np.save(path, array, allow_pickle=False)
        return path

    def data_path(self, data: Data) -> str | os.PathLike[str]:
        """What --data takes for a user's data."""
        if isinstance(data, str | os.PathLike):
            return data
        splits = data if isinstance(data, Mapping) else {"train": data}
        for split, pair in splits.items():
            choice(split, ("train", "val", "test"), "a key of data")
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError(
                    "data must be a path, (images, labels), or a dict of such pairs by split"
                )
            for role, array in zip(("images", "labels"), pair, strict=True):
                self.saved(f"data/{split}-{role}.npy", real_array(array, role))
        return self.path("data")

    def hidden_in(self, text: str) -> str:
        """A message, with short names for the folder's files, and no promise that they last."""
        if self.folder is None:
            return text
        folder = re.escape(f"{self.folder}/")
        return re.sub(rf"; step \d+ is saved in {folder}.*|{folder}", "", text)

    def __enter__(self) -> "Scratch":
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def remove(self) -> None:
        if self.folder is not None:
            self._remove()


def _remove_folder(folder: Path, maker: int) -> None:
    if os.getpid() == maker:
        shutil.rmtree(folder, ignore_errors=True)
