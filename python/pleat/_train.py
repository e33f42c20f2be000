"""Training, through the `pleat train` command."""

import os
from typing import Any

from . import _command
from ._command import PathLike, Progress
from ._errors import DivergedError
from ._model import Model
from ._scratch import Data, Scratch

# The flags that also say how the trained model runs.
_OF_INFERENCE = ("threads", "deterministic", "device", "precision")


def train(model: PathLike | Model, data: Data, *, progress: Progress = True, **flags: Any) -> Model:
    """Runs `pleat train`, with its defaults, checks and results, and returns the trained model.

    Ctrl-C saves the run to `out` and raises KeyboardInterrupt; resume=True goes on from there.

    Args:
        model: A built-in name, a model description, an ONNX file, a saved model, or a Model.
        data: A path; (images, labels) as arrays; or a dict of such pairs under "train", "val" and
            "test". For the tasks on scans, the pair is (scans, masks) or (scans, targets), each
            with an array for every case. Arrays reach the command through temporary files.
        progress: True shows a bar and a line for each epoch. A function is called instead, some
            times a second, with a dict of "event" ("progress" or "epoch"), "text", "step", "steps",
            "epoch", "epochs", "loss", "learning_rate" and "seconds"; an epoch also has its
            held-out scores, such as "accuracy" or "dice". If it raises, the run is saved and
            stopped, as by Ctrl-C.
        **flags: Those of `pleat train --help`, with _ for -, as in out="m.safetensors", epochs=5,
            overwrite=True, size=(96, 128) or augment=["flip", "shift"]. None is as not given.

    Returns:
        The model, with the run's `summary` and `history`. Without `out` it lasts as long as this
        object, unless it is exported.
    """
    flags = {name: value for name, value in flags.items() if _is_given(name, value)}
    if isinstance(model, Model):
        flags = {**model.opening_flags(), **flags}
    home = Scratch()
    # The command refuses these two without an --out, and must still do so.
    if "out" not in flags and not flags.get("resume") and "checkpoint_every" not in flags:
        flags["out"] = home.path("model.safetensors")
    try:
        with Scratch() as scratch:
            flags["data"] = scratch.data_path(data, flags.get("task") or _task_of(model, data))
            source = model.source if isinstance(model, Model) else model
            summary, history = _command.run("train", [source], flags, progress, [scratch, home])
        trained = _opened(flags["out"], flags, home)
    except BaseException as error:
        best = home.folder and home.path("model.best-1.safetensors")
        if isinstance(error, DivergedError) and best and best.exists():
            error.best = _opened(best, flags, home)
        else:
            home.remove()
        raise
    trained.summary, trained.history = summary, history
    return trained


def _opened(path: PathLike, flags: dict[str, Any], home: Scratch) -> Model:
    """The model keeps the folder `home` alive."""
    model = Model(path, **{k: v for k, v in flags.items() if k in _OF_INFERENCE})
    model._scratch = home if home.folder else None
    return model


def _task_of(model: PathLike | Model, data: Data) -> str | None:
    """It says what arrays of data are. A path needs none."""
    if isinstance(data, str | os.PathLike):
        return None
    if isinstance(model, Model):
        return model.task
    if os.fsdecode(model).endswith(".safetensors"):
        return Model(model).task
    return "segment" if model == "unet" else None


def _is_given(name: str, value: object) -> bool:
    """A misspelt keyword counts whatever its value, so that it is refused."""
    return value is not None or name not in _command.flags_of("train")
