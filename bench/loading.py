"""How the time and memory of opening a data set grow, from MNIST's size to ten times that."""

import gzip
import io
import os
import struct
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from harness import Bench, print_table
from numpy.typing import NDArray
from PIL import Image

IMAGES = 60_000
DISTINCT = 1_000
ROUNDS = 3

RANDOM = np.random.default_rng(0)
# As in MNIST, a fifth of the pixels are lit.
PIXELS = RANDOM.integers(256, size=(DISTINCT, 28, 28), dtype=np.uint8)
PIXELS[RANDOM.random(PIXELS.shape) > 0.2] = 0
LABELS = (np.arange(DISTINCT) % 10).astype(np.uint8)


def repeated(array: NDArray[np.uint8], count: int) -> NDArray[np.uint8]:
    return np.concatenate([array] * (count // DISTINCT))


def write_pieces(path: Path, head: bytes, piece: bytes, times: int) -> None:
    """Gzip members may be joined, so a piece is packed only once."""
    if path.suffix == ".gz":
        head, piece = gzip.compress(head), gzip.compress(piece)
    with path.open("wb") as file:
        file.writelines([head, *[piece] * times])


def write_idx(folder: Path, count: int, ending: str = "") -> None:
    for role, array in (("images", PIXELS), ("labels", LABELS)):
        head = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, count, *array.shape[1:])
        write_pieces(folder / f"train-{role}{ending}", head, array.tobytes(), count // DISTINCT)


def write_npy(folder: Path, count: int, column_major: bool = False) -> None:
    images = repeated(PIXELS, count)
    np.save(folder / "x_train.npy", np.asfortranarray(images) if column_major else images)
    np.save(folder / "y_train.npy", repeated(LABELS, count))


def write_npz(folder: Path, count: int) -> None:
    np.savez(folder / "a.npz", x_train=repeated(PIXELS, count), y_train=repeated(LABELS, count))


def write_csv(folder: Path, count: int) -> None:
    rows = io.BytesIO()
    np.savetxt(rows, np.column_stack([LABELS, PIXELS.reshape(DISTINCT, -1)]), "%d", ",")
    write_pieces(folder / "train.csv", b"", rows.getvalue(), count // DISTINCT)


def write_cifar(folder: Path, count: int) -> None:
    """As many bytes as the others have, in a quarter as many images."""
    records = np.column_stack([LABELS, np.resize(PIXELS, (DISTINCT, 3 * 32 * 32))])
    write_pieces(folder / "data_batch_1.bin", b"", records.tobytes(), count // DISTINCT // 4)


def place_image(path: str, number: int, original: str) -> None:
    """All but a thousand files are hard links, which spares the disk."""
    if number < DISTINCT:
        Image.fromarray(PIXELS[number]).save(path)
    else:
        os.link(original, path)


def write_images(folder: Path, count: int) -> None:
    for label in range(10):
        (folder / str(label)).mkdir()
    for i in range(count):
        place_image(f"{folder}/{i % 10}/{i}.png", i, f"{folder}/{i % 10}/{i % DISTINCT}.png")


FORMATS: dict[str, Callable[[Path, int], None]] = {
    "IDX": write_idx,
    "IDX, gzipped": lambda folder, count: write_idx(folder, count, ".gz"),
    ".npy": write_npy,
    ".npy, column-major": lambda folder, count: write_npy(folder, count, True),
    ".npz": write_npz,
    "CSV": write_csv,
    "CIFAR": write_cifar,
    "PNG files": write_images,
}


def measure(bench: Bench, write: Callable[[Path, int], None], count: int) -> tuple[float, float]:
    """The least seconds, and the peak MB, of `pleat data`."""
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), count)
        rounds = range(1 if bench.quick else ROUNDS)
        runs = [bench.cost_of("data", folder, "--threads=1") for _ in rounds]
    return min(run.seconds for run in runs), runs[-1].peak_megabytes


def growth(bench: Bench) -> None:
    rows = []
    for name, write in FORMATS.items():
        (seconds, mb), (more_seconds, more_mb) = (
            measure(bench, write, count) for count in (IMAGES, 10 * IMAGES)
        )
        times = (f"{seconds:.2f}", f"{more_seconds:.2f}", f"{more_seconds / seconds:.1f}")
        rows.append([name, *times, f"{mb:.0f}", f"{more_mb:.0f}", f"{more_mb / mb:.1f}"])
    print_table(["Format", "s, 1x", "s, 10x", "Ratio", "MB, 1x", "MB, 10x", "Ratio"], rows)


def million_labels(bench: Bench) -> None:
    """A flat folder with a table, which holds out a thousandth of it."""
    with tempfile.TemporaryDirectory() as name:
        images, rows = Path(name, "images"), ["id,label,split\n"]
        images.mkdir()
        for i in range(1_000_000):
            place_image(f"{images}/{i}.png", i, f"{images}/{i % DISTINCT}.png")
            rows.append(f"{i},class{i % 10},{'val' if i < DISTINCT else 'train'}\n")
        Path(name, "labels.csv").write_text("".join(rows))
        model = Path(name, "model.safetensors")
        train = ["train", "lenet5", "--steps=1", "--data", name, "--out", model]
        runs = {
            "`train --steps 1`, which checks every file": bench.cost_of(*train),
            "`eval`, which reads only those held out": bench.cost_of(
                "eval", model, "--data", name, "--all-images"
            ),
            "`data`, which decodes every file": bench.cost_of("data", name),
        }
    print_table(
        ["A million rows of labels", "Seconds", "Peak MB"],
        ([what, f"{run.seconds:.1f}", f"{run.peak_megabytes:.0f}"] for what, run in runs.items()),
    )
