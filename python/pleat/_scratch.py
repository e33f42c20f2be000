"""Temporary files, through which arrays and models reach the `pleat` command and come back."""

import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import choice, is_nibabel_image, real_array
from ._errors import DataError

# The folder beside images/, for each task on scans.
ANSWERS = {"segment": "masks", "image": "targets"}

Arrays = ArrayLike | Sequence[ArrayLike]
Labelled = tuple[Arrays, Arrays]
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
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, array, allow_pickle=False)
        return path

    def data_path(self, data: Data, task: object = None) -> str | os.PathLike[str]:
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
            if task in ANSWERS:
                self._save_cases(f"data/{split}", ("images", ANSWERS[str(task)]), pair)
                continue
            for role, array in zip(("images", "labels"), pair, strict=True):
                self.saved(f"data/{split}-{role}.npy", real_array(cast(ArrayLike, array), role))
        return self.path("data")

    def _save_cases(self, folder: str, roles: tuple[str, str], pair: Sequence[Any]) -> None:
        """A file for each case, whose name is its index. An array beside an image of nibabel is in
        nibabel's order."""
        pair = [[cases] if is_nibabel_image(cases) else cases for cases in pair]
        count = len(pair[0])
        if count == 0 or count != len(pair[1]):
            raise DataError(f"there are {count} {roles[0]} and {len(pair[1])} {roles[1]}")
        for i, case in enumerate(zip(*pair, strict=True)):
            is_reversed = any(map(is_nibabel_image, case))
            for role, scan in zip(roles, case, strict=True):
                name = f"{folder}/{role}/{i:0{len(str(count))}}"
                if is_nibabel_image(scan):
                    self.path(name).parent.mkdir(parents=True, exist_ok=True)
                    self.path(f"{name}.nii").write_bytes(scan.to_bytes())
                else:
                    array = real_array(scan, role)
                    self.saved(f"{name}.npy", array.T if is_reversed else array)

    def hidden_in(self, text: str) -> str:
        """A message, with short names for the folder's files, and no promise that they last."""
        if self.folder is None:
            return text
        folder = re.escape(f"{self.folder}/")
        text = re.sub(rf"(best epoch, \d+, is) saved in {folder}.*", r"\1 this error's .best", text)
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
