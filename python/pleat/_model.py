"""Running, scoring and exporting a network."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays as arrays
from . import _command
from . import _keywords as keywords
from . import _structs as c
from ._classifying import Inputs, best_classes, ranked_classes, read_images
from ._command import PathLike
from ._context import Compute, context_for
from ._display import show_notice
from ._errors import ArgumentError, DataError, DivergedError
from ._keywords import STANDARDIZATIONS, TASKS, Blending, Predicting, Reading, Size, Windowing
from ._library import initialised
from ._network import Floats, Images, Network, builtin_names, c_tensors
from ._scratch import Data, Scratch
from ._windows import Windows, asks_for_windows, names_a_scan, needs_windows

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _anchored(path: PathLike) -> str:
    """Still the same file after os.chdir."""
    name = os.fsdecode(path)
    return os.path.join(os.getcwd(), name) if os.path.exists(name) else name


def _file_state(path: str) -> tuple[int, ...] | None:
    with contextlib.suppress(OSError):
        state = os.stat(path)
        return (state.st_ino, state.st_size, state.st_mtime_ns)
    return None


class Model:
    """A network and its weights. It never changes, and threads may share it.

    Args:
        source: A saved model, an ONNX file, a model description, or a built-in name.
        init: A safetensors or ONNX file with the network's weights.
        size: Of the network's input: a side, (height, width), (channels, height, width) or
            (channels, depth, height, width).
        standardize: How pixels are scaled, if not as in training.
        classes: Names for the outputs, or a file with one on each line.
        task: What an imported network's output is, if it is not to be told from its shape.
        **compute: threads, deterministic, device, precision, workspace, tune_seconds and verbose.

    Attributes:
        summary: After train, what `pleat train --json` prints, such as "accuracy" and "loss".
        history: After train, "epoch", "step", "loss", "learning_rate" and "seconds" for each epoch,
            with its "held_out_loss", "accuracy" and other scores.
    """

    def __init__(
        self,
        source: PathLike,
        *,
        init: PathLike | None = None,
        size: Size | None = None,
        standardize: Literal["channel", "image", "none", "imagenet"] | None = None,
        classes: PathLike | Sequence[str] | None = None,
        task: Literal["classify", "multilabel", "regression", "segment", "image"] | None = None,
        **compute: Unpack[Compute],
    ) -> None:
        self.source = source if source in builtin_names() else _anchored(source)
        self.summary: dict[str, Any] = {}
        self.history: list[dict[str, Any]] = []
        self._init = None if init is None else _anchored(init)
        self._size = keywords.input_size(size)
        self._standardize, self._task = standardize, task
        self._classes: str | tuple[str, ...] | None = None
        if isinstance(classes, str | os.PathLike):
            self._classes = _anchored(classes)
        elif classes is not None:
            self._classes = tuple(map(str, classes))
        self._compute = compute
        self._scratch: Scratch | None = None  # holds the source, if no file of the user's does
        self._states: dict[str, tuple[int, ...] | None] = {}
        self._shown: set[str] = set()
        self._resized: tuple[object, Network] | None = None
        self._network = self._open()
        files = self._network.files + ([self._classes] if isinstance(self._classes, str) else [])
        self._states = {path: _file_state(path) for path in files}
        # What is said of a size that is left open holds only until an input settles it.
        if not self._network.info.free_size:
            self._network.show_notices(self._shown)
        if not self._network.info.trained:
            show_notice(
                "this model is untrained, and its weights are random; "
                "give the file that training saved, or init=WEIGHTS"
            )

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each output of a classifier, or of each class of a segmenter."""
        info = self._network.info
        if self.task == "segment":
            return tuple(name.decode() for name in info.label_names[: info.labels])
        return tuple(name.decode() for name in info.class_names[: info.classes])

    @property
    def task(self) -> str | None:
        """As --task names it, such as "segment"; None for a feature map that does not say."""
        return TASKS[int(self._network.info.task)]

    @property
    def labels(self) -> tuple[int, ...]:
        """The value that a segmenter's arrays have for each of `classes`."""
        info = self._network.info
        values = tuple(info.label_values[: info.labels]) if self.task == "segment" else ()
        return tuple(range(len(values))) if max(values, default=0) >= c.LABEL_COLOUR else values

    @property
    def input_shape(self) -> tuple[int, ...]:
        """Of one sample of the first input, with the usual sizes where a file leaves them open."""
        return self._network.input

    @property
    def output_shape(self) -> tuple[int, ...]:
        """Of the first output, for one sample of input_shape."""
        return self._network.output

    @property
    def inputs(self) -> dict[str, tuple[int, ...]]:
        """The shape of one sample of each input, by name and in order."""
        return dict(self._network.inputs)

    @property
    def outputs(self) -> dict[str, tuple[int, ...]]:
        """The same for each output."""
        return dict(self._network.outputs)

    @property
    def parameters(self) -> int:
        """How many numbers training can change."""
        return int(self._network.info.parameters)

    def __repr__(self) -> str:
        return (
            f"<pleat.Model {os.fsdecode(self.source)}: {self.input_shape} to {self.output_shape}, "
            f"{self.parameters:,} parameters>"
        )

    def __call__(
        self,
        x: ArrayLike,
        *others: ArrayLike,
        batch: int | None = None,
        **blending: Unpack[Blending],
    ) -> Floats:
        """The network's first output for an array of each input, as `pleat predict --raw`.

        Nothing is scaled or resized, and a last softmax or sigmoid over classes is left off. With a
        `patch`, the logits of windows of that size are blended; `window_overlap`, `mirror`,
        `memory` and `progress` are as for predict.
        """
        keywords.check_keywords(blending, Blending)
        if not others and needs_windows(self._network, x, blending):
            array = arrays.real_array(x, "x")
            return self._windows(cast(Windowing, blending), for_scans=False).logits(array)
        if asks_for_windows(blending):
            raise ArgumentError("windows are for networks of one input")
        return next(iter(self.run(x, *others, batch=batch).values()))

    def run(self, *inputs: ArrayLike, batch: int | None = None) -> dict[str, Floats]:
        """The same with every output, by name."""
        network, names = self._network, list(self._network.inputs)
        if len(inputs) != len(names):
            raise ArgumentError(
                f"the model takes an array for each of {', '.join(names)}, not {len(inputs)}"
            )
        given = [
            arrays.real_array(x, name if len(names) > 1 else "x")
            for x, name in zip(inputs, names, strict=True)
        ]
        if not network.fits(given) and not self._size[0]:
            shapes = [x.shape[network.info.inputs[0].has_batch :] for x in given]
            network = self._at_size(shapes, examples=c_tensors(given), example_count=len(given))
        results = network.run_raw(context_for(self._compute), given, keywords.batch_size(batch))
        return dict(zip(network.outputs, results, strict=True))

    def predict(self, images: Inputs, **given: Unpack[Predicting]) -> Any:
        """The class of each image, or a scan's mask or image, as by `pleat predict`.

        Args:
            images: For a classifier, an array of one image or many; a file of either; a folder; or
                a list of paths. Integer pixels are divided by 255, or by 65535 for uint16. For a
                model on scans, one scan as a path, an array or an image of nibabel; a folder; or a
                list of paths.
            **given: For a classifier, batch, layout, pixel_divisor and skip_bad_files. For scans,
                patch, window_overlap, mirror, axes, memory and layout, which are the command's
                flags; progress, which shows a bar; an array's spacing in mm along its axes; and
                order, that of the axes in arrays. It is nibabel's "xyz" for NIfTI files, and for
                arrays if the model was trained on those; otherwise it is "zyx", slowest first.

        Returns:
            From a classifier, names from `classes`, as integers if they all are. For a scan, an
            array on its own grid, of `labels` or of the image; for a folder or a list, a list of
            those. From a network with no task, its output, as (images, channels, height, width).
            With several labels or numbers for an image, (images, classes) of bools or of floats.
        """
        if self.task in ("segment", "image") or (
            self.task is None and (asks_for_windows(given) or names_a_scan(images))
        ):
            keywords.check_keywords(given, Windowing)
            return self._windows(given, for_scans=True).of_anything(images)
        _, network, logits = self._run(images, given, needs_classes=False)
        return best_classes(network, logits) if network.info.classes else logits

    def predict_file(
        self,
        scans: PathLike | Sequence[PathLike],
        out: PathLike,
        *,
        progress: bool = True,
        **flags: object,
    ) -> dict[str, Any]:
        """Runs `pleat predict --out`, and returns its --json: "outputs", "windows" and more.

        Results keep their scans' geometry, and none need fit in memory. `out` is a file or a
        folder, and the other keywords are the command's flags, such as overlay="look.png".
        """
        paths = [scans] if isinstance(scans, str | os.PathLike) else scans
        with Scratch() as scratch:
            return self._run_command("predict", scratch, {**flags, "out": out}, paths, progress)

    def probabilities(self, images: Inputs, **reading: Unpack[Reading]) -> NDArray[np.float64]:
        """The probability of each of `classes`, as (images, classes). Arguments as predict."""
        _, network, logits = self._run(images, reading, needs_classes=True)
        return network.probabilities(logits)

    def classify(
        self, images: Inputs, top: int = 1, **reading: Unpack[Reading]
    ) -> list[dict[str, Any]]:
        """The "predictions" of `pleat predict --json`, which say what file each image came from.

        Each has "input" (None for an array) and "index"; "class", "label" and "probability"; and
        "top", which lists those three for the `top` likeliest classes.
        """
        if arrays.whole_number(top, "top") < 1:
            raise ArgumentError(f"top takes a whole number above 0, not {top}")
        inputs, network, logits = self._run(images, reading, needs_classes=True)
        return ranked_classes(network, inputs, logits, top)

    def embeddings(self, images: Inputs, **reading: Unpack[Reading]) -> Floats:
        """What the last layer reads of each image, as (images, features). Arguments as predict."""
        context = context_for(self._compute)
        inputs = read_images(context, self._network, images, reading)
        batch = keywords.batch_size(reading.get("batch"))
        return self._network_for(inputs).run(context, inputs, batch, embeds=True)

    def predict_csv(
        self, images: PathLike | Sequence[PathLike], out: PathLike, **flags: object
    ) -> dict[str, Any]:
        """Runs `pleat predict --csv` on files or folders, and returns its --json.

        The other keywords are the command's flags, such as embeddings="rows.npy". To replace any
        file but an earlier such table takes overwrite=True.
        """
        paths = [images] if isinstance(images, str | os.PathLike) else images
        with Scratch() as scratch:
            return self._run_command("predict", scratch, {**flags, "csv": out}, paths)

    def evaluate(self, data: Data, **flags: object) -> dict[str, Any]:
        """Runs `pleat eval`, and returns its --json: "accuracy", "dice", "psnr" and more.

        `data` is as for train, and the other keywords are the command's flags.
        """
        with Scratch() as scratch:
            path = scratch.data_path(data, flags.get("task") or self.task)
            return self._run_command("eval", scratch, {**flags, "data": path})

    def export(self, out: PathLike, **flags: object) -> dict[str, Any]:
        """Runs `pleat export`, and returns its --json. `out` ends in .onnx or .safetensors."""
        with Scratch() as scratch:
            return self._run_command("export", scratch, {**flags, "out": out})

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the same files, and refuses them if they have changed."""
        if self._scratch:
            raise TypeError("this model is in no lasting file; export it, or train with out=FILE")
        opening = {**self.opening_flags(), "classes": self._classes, **self._compute}
        results = {"summary": self.summary, "history": self.history}
        return _reopened, (self.source, opening, self._states), results

    def opening_flags(self) -> dict[str, Any]:
        """The flags with which a command opens `source` as this model, but for its class names."""
        self._check_files()
        size = [n for n in self._size if n] or None
        return {
            "init": self._init,
            "size": size,
            "standardize": self._standardize,
            "task": self._task,
        }

    def _run_command(
        self,
        command: str,
        scratch: Scratch,
        flags: dict[str, object],
        operands: Sequence[PathLike] = (),
        progress: bool = False,
    ) -> dict[str, Any]:
        classes: PathLike | tuple[str, ...] | None = self._classes
        if isinstance(classes, tuple):
            quoted = "".join('"' + name.replace('"', '""') + '"\n' for name in classes)
            classes = scratch.path("classes.txt")
            classes.write_text(quoted, encoding="utf-8")
        flags = {**self.opening_flags(), "classes": classes, **self._compute, **flags}
        return _command.run(command, [self.source, *operands], flags, progress, [scratch])[0]

    def _check_files(self) -> None:
        for path, state in self._states.items():
            if _file_state(path) != state:
                raise DataError(f"{path} has changed since this model was opened; open it again")

    def _open(self, **sizes: object) -> Network:
        options = initialised(
            c.ModelOptions,
            weights=self._init,
            input=(self._size[0], *self._size[2:]),
            input_depth=self._size[1],
            standardize=arrays.choice(self._standardize, STANDARDIZATIONS, "standardize"),
            task=arrays.choice(self._task, TASKS, "task"),
            **sizes,
        )
        self._check_files()
        network = Network(context_for(self._compute), os.fsdecode(self.source), options)
        if self._classes is not None:
            network.name_classes(self._classes)
        return network

    def _at_size(self, key: object, **sizes: object) -> Network:
        """The network for inputs of another size, if its source leaves that open."""
        resized = self._resized
        if resized is None or resized[0] != key:
            resized = self._resized = (key, self._open(**sizes))
        resized[1].show_notices(self._shown)
        return resized[1]

    def _windows(self, given: Windowing, for_scans: bool) -> Windows:
        network = self._network
        patch = keywords.patch_sizes(given.get("patch"), len(network.input) - 1)
        lacks_task = for_scans and self.task is None
        if lacks_task or (any(patch) and network.info.free_size):
            network = self._at_size((patch, lacks_task), patch=patch, for_scans=lacks_task)
        return Windows(context_for(self._compute), network, given)

    def _network_for(self, inputs: list[Images]) -> Network:
        network = self._network
        keeps_sizes = network.info.free_size and network.info.classes == 0
        if not keeps_sizes or self._size[2] or not inputs:
            network.show_notices(self._shown)
            return network
        sizes = {part.shape[1:] for part in inputs}
        if len(sizes) > 1 or (0, 0) in sizes:
            raise DataError(
                "the images differ in size, so their results do not fit one array; "
                "run each size by itself, or scale them all with Model(..., size=(H, W))"
            )
        return self._at_size(inputs[0].shape, image_size=inputs[0].shape)

    def _run(
        self, images: Inputs, reading: Reading, needs_classes: bool
    ) -> tuple[list[Images], Network, Floats]:
        """A classifier's logits come as (images, classes)."""
        classes = self._network.info.classes
        if needs_classes and classes == 0:
            raise ArgumentError("this network's output is a feature map, not classes; use predict")
        inputs = read_images(context_for(self._compute), self._network, images, reading)
        network = self._network_for(inputs)
        outputs = network.run(
            context_for(self._compute), inputs, keywords.batch_size(reading.get("batch"))
        )
        if classes == 0:
            return inputs, network, outputs
        logits = outputs.reshape(-1, classes)
        if len(spoilt := np.flatnonzero(~np.isfinite(logits).all(axis=1))):
            raise DivergedError(f"the network's output for image {spoilt[0]} is NaN or infinite")
        return inputs, network, logits


def _reopened(
    source: PathLike, opening: dict[str, Any], states: dict[str, tuple[int, ...] | None]
) -> Model:
    model = Model(source, **opening)
    model._states = states
    model._check_files()
    return model
