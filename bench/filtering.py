"""`pleat filter` beside OpenCV and SciPy, over MPI ranks, and on a huge image."""

import ctypes
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import numpy as np
from harness import Bench, medians_in_turn, print_table
from mpi import SHARED_MEMORY
from scipy import fft, signal

ROUNDS = 5


def filter_array(bench: Bench, image: Any, bank: Any, out: Any, precision: str = "fp32") -> None:
    """pleat_filter_array, through the Python package, from making its bank to destroying it."""
    pleat = bench.package()
    pleat.filter(image, bank, out=out, progress=False, precision=precision, threads=bench.threads)


def make_job(folder: Path, size: int, shape: tuple[int, int, int], dtype: str) -> tuple[Any, Any]:
    rng = np.random.default_rng(1)
    kind: Any = np.dtype(dtype)
    image, bank = rng.random((size, size), kind), rng.random(shape, kind)
    np.save(folder / "image.npy", image)
    np.save(folder / "bank.npy", bank)
    return image, bank


def command(folder: Path) -> list[object]:
    return ["filter", folder / "image.npy", folder / "bank.npy", "--out", folder / "out.npy"]


def compare(bench: Bench, folder: Path, image: Any, bank: Any) -> None:
    ours, theirs = (np.ones((len(bank), *image.shape), image.dtype) for _ in range(2))
    reports = []
    cv2.setNumThreads(bench.threads)

    def one_filter(i: int) -> None:
        cv2.filter2D(image, -1, bank[i], theirs[i], borderType=cv2.BORDER_CONSTANT)

    def by_scipy() -> None:
        with fft.set_workers(bench.threads):
            signal.fftconvolve(image, bank[0, ::-1, ::-1], "same")

    with ThreadPoolExecutor(bench.threads) as pool:
        jobs: dict[str, Callable[[], object]] = {
            "OpenCV `filter2D`": lambda: list(map(one_filter, range(len(bank))))
        }
        if len(bank) > 1:
            jobs["OpenCV, a filter to a thread"] = lambda: list(
                pool.map(one_filter, range(len(bank)))
            )
        else:
            jobs["SciPy `fftconvolve`"] = by_scipy
        jobs["`pleat_filter_array`"] = lambda: filter_array(bench, image, bank, ours)
        words = [*command(folder), *([f"--out={os.devnull}"] if bench.quick else [])]
        jobs["`pleat filter`, whole command"] = lambda: reports.append(bench.pleat(*words))
        seconds = medians_in_turn(jobs, 3 if bench.quick else ROUNDS)
    seconds["`pleat filter`, `compute_seconds`"] = median(r["compute_seconds"] for r in reports)
    if any(np.abs(a - b).max() > 1e-5 * np.abs(b).max() for a, b in zip(ours, theirs, strict=True)):
        sys.exit("pleat and OpenCV disagree")
    peer = min(list(seconds.values())[: 1 if len(bank) > 1 else 2])
    sizes = ("x".join(map(str, array.shape)) for array in (image, bank))
    print_table(
        ["{} by {}".format(*sizes) + f", {image.dtype}, {reports[0]['algo']}", "Seconds", "Speed"],
        [[name, f"{value:.3f}", f"{peer / value:.2f}"] for name, value in seconds.items()],
    )


def print_limits(bench: Bench, image: Any, bank: Any) -> None:
    """A vector holds half as many doubles as floats. Filling shows what memory can take."""
    peak = bench.pleat("info", "--seconds=0.5")["peak_gflops"] / 2
    result = np.ones((len(bank), *image.shape))
    parts = np.array_split(result, bench.threads)
    with ThreadPoolExecutor(bench.threads) as pool:
        fills: dict[str, Callable[[], object]] = {
            "memset": lambda: list(
                pool.map(lambda p: ctypes.memset(p.ctypes.data, 1, p.nbytes), parts)
            ),
            "stream": lambda: filter_array(bench, image, bank[:, :1, :1], result),
        }
        fill = min(medians_in_turn(fills, ROUNDS).values())
    print_table(
        ["Limit", "Seconds"],
        [
            [f"fp64 FMA, {peak:.0f} GFLOP/s", f"{2e-9 * image.size * bank.size / peak:.3f}"],
            [f"Writing the result, {1e-9 * result.nbytes / fill:.0f} GB/s", f"{fill:.3f}"],
        ],
    )


def bank(bench: Bench) -> None:
    with tempfile.TemporaryDirectory(dir=bench.build) as name:
        job = make_job(Path(name), 1024, (128, 5, 5), "float64")
        compare(bench, Path(name), *job)
        print_limits(bench, *job)


def spectra(bench: Bench) -> None:
    """Banks of large kernels, at the precisions fp32 and bf16."""
    table = []
    rng = np.random.default_rng(1)
    image = rng.random((2048, 2048), "float32")
    for count, side in ((64, 31), (32, 63), (16, 127), (64, 127), (16, 255), (16, 511)):
        bank = rng.standard_normal((count, side, side))
        outs = {name: np.ones((count, *image.shape), "float32") for name in ("fp32", "bf16")}
        jobs = {
            name: partial(filter_array, bench, image, bank, out, name) for name, out in outs.items()
        }
        wide, narrow = medians_in_turn(jobs, 3 * ROUNDS).values()
        error = max(
            np.linalg.norm(a - b) / np.linalg.norm(a) for a, b in zip(*outs.values(), strict=True)
        )
        figures = [f"{wide:.3f}", f"{narrow:.3f}", f"{wide / narrow:.2f}", f"{error:.1e}"]
        table.append([f"{count} of {side}x{side}", *figures])
    print_table(["2048x2048 by", "fp32, s", "bf16, s", "Ratio", "Relative L2 error"], table)


def hard_images(side: int, dtype: str) -> dict[str, Any]:
    """The first is ordinary. Areas cover a third of an image, in blobs."""
    rng = np.random.default_rng(1)
    noise, chance = rng.random((2, side, side))
    y, x = np.ogrid[:side, :side]
    areas = np.sin(9 * y / side) + np.sin(11 * x / side) > 0.4
    sky = 1e-3 * (noise + 0.5)
    images = {
        "Uniform, s": noise,
        "Normal": rng.standard_normal((side, side)),
        "Areas of 1e20": np.where(areas, 1e20, noise + 1),
        "Areas of -3.4e38": np.where(areas, -3.4e38, noise),
        "Areas of Inf": np.where(areas, np.inf, noise),
        "Areas of NaN": np.where(areas, np.nan, noise),
        "Stars, 0.003% of the sky": np.where(chance < 3e-5, 1e7, sky),
        "Stars, 5% of the sky": np.where(chance < 0.05, 1e7, sky),
        "A mask": 255 * areas,
        "Points, 0.1% of the image": chance < 1e-3,
        "A ramp from 1 to 1e12": 10 ** (6 * (x + y) / side),
    }
    return {name: image.astype(dtype) for name, image in images.items()}


def hard(bench: Bench) -> None:
    """How many times as long hard images take as an ordinary one."""
    rng = np.random.default_rng(1)
    y, x = np.ogrid[-1:1:63j, -1:1:63j]
    jobs = {
        "5x5": (rng.standard_normal((1, 5, 5)), "float32"),
        "41x41": (rng.uniform(0.1, 1, (1, 41, 41)), "float32"),
        "41x41, fp64": (rng.uniform(0.1, 1, (1, 41, 41)), "float64"),
        "127x127": (rng.uniform(0.1, 1, (1, 127, 127)), "float32"),
        "8 of 31x31, signed": (rng.standard_normal((8, 31, 31)), "float32"),
        "Moffat, 63x63": ((1 + 60 * (x * x + y * y))[None] ** -2.5, "float32"),
    }
    table: dict[str, list[str]] = {}
    for bank, dtype in jobs.values():
        images = hard_images(2048, dtype)
        out = np.ones((len(bank), 2048, 2048), dtype)
        runs = {name: partial(filter_array, bench, a, bank, out) for name, a in images.items()}
        (first, ordinary), *others = medians_in_turn(runs, ROUNDS).items()
        table.setdefault(first, []).append(f"{ordinary:.4f}")
        for name, seconds in others:
            table.setdefault(name, []).append(f"{seconds / ordinary:.1f}")
    print_table(["2048x2048 by", *jobs], [[name, *row] for name, row in table.items()])


def large_kernel(bench: Bench) -> None:
    with tempfile.TemporaryDirectory(dir=bench.build) as name:
        compare(bench, Path(name), *make_job(Path(name), 8192, (1, 127, 127), "float32"))


def volume(bench: Bench) -> None:
    """A 3-D kernel, on an ordinary volume and on some hard ones."""
    rng = np.random.default_rng(1)
    noise, kernel = rng.random((256,) * 3, "float32"), rng.random((15,) * 3, "float32")
    z, y, x = np.ogrid[-1:1:256j, -1:1:256j, -1:1:256j]
    inside = x * x + y * y + z * z < 0.7
    images = {
        "Uniform": noise,
        "A ball among zeros": noise * inside,
        "A ball among NaN": np.where(inside, noise, np.nan),
    }
    out = np.ones((1, *noise.shape), "float32")
    theirs: list[Any] = []

    def by_scipy() -> None:
        with fft.set_workers(bench.threads):
            theirs[:] = [signal.fftconvolve(noise, kernel[::-1, ::-1, ::-1], "same")]

    jobs: dict[str, Callable[[], object]] = {"SciPy `fftconvolve`, uniform": by_scipy}
    for name, image in reversed(images.items()):
        jobs[f"pleat, {name.lower()}"] = partial(filter_array, bench, image, kernel[None], out)
    seconds = medians_in_turn(jobs, 3 if bench.quick else ROUNDS)
    if np.abs(out[0] / theirs[0] - 1).max() > 1e-4:
        sys.exit("pleat and SciPy disagree")
    peer = next(iter(seconds.values()))
    print_table(
        ["256x256x256 by 15x15x15, float32", "Seconds", "Speed"],
        [[name, f"{value:.3f}", f"{peer / value:.2f}"] for name, value in seconds.items()],
    )


def ranks(bench: Bench) -> None:
    """One thread to a rank, and up to as many ranks as the benchmark has threads."""
    if not shutil.which("mpirun") or not bench.pleat("info", "--seconds=0")["mpi"]:
        print("filter-ranks is skipped: it needs MPI")
        return
    counts = [1 << i for i in range(1, bench.threads.bit_length())]
    splits = [(1, "auto"), *((n, f"{kind}={n}") for n in counts for kind in ("filter", "spatial"))]
    table = []
    with tempfile.TemporaryDirectory(dir=bench.build) as name:
        make_job(Path(name), 1024, (128, 5, 5), "float64")
        # The system's writing back of a file needs a core too, which a lone rank leaves it.
        for out in (Path(os.devnull), Path(name) / "out.npy"):
            reports: dict[tuple[int, str], list[Any]] = {split: [] for split in splits}
            for count, split in splits * ROUNDS:
                words = [*command(Path(name)), f"--out={out}", f"--parallel={split}"]
                reports[count, split].append(SHARED_MEMORY.pleat(bench, count, *words))
            alone = median(report["compute_seconds"] for report in reports[splits[0]])
            for (count, split), seen in reports.items():
                took, whole = (
                    median(r[key] for r in seen) for key in ("compute_seconds", "seconds")
                )
                gains = f"{alone / took:.2f}", f"{alone / took / count:.0%}"
                table.append([out.name, count, split, f"{took:.3f}", *gains, f"{whole:.2f}"])
    print_table(
        ["To", "Ranks", "Split", "Computing, s", "Speed-up", "Efficiency", "In all, s"], table
    )


def huge(bench: Bench) -> None:
    """Takes 13 GB of disk."""
    size, table = 40_000, []
    rng = np.random.default_rng(1)
    with tempfile.TemporaryDirectory(dir=bench.build) as name:
        folder = Path(name)
        with open(folder / "image.npy", "wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (size, size)}
            np.lib.format.write_array_header_1_0(file, header)
            for _ in range(size // 100):
                rng.random((100, size), np.float32).tofile(file)
        for taps in (5, 127):
            np.save(folder / "bank.npy", rng.random((taps, taps)))
            run = bench.cost_of(*command(folder), "--verify")
            report = run.result
            (folder / "out.npy").unlink()
            error = report["largest_difference"] / report["largest_value"]
            times = (f"{report[key]:.1f}" for key in ("compute_seconds", "seconds"))
            peak = f"{run.peak_megabytes:.0f}"
            table.append([f"{taps}x{taps}", report["algo"], peak, *times, f"{error:.1e}"])
    print_table(["Kernel", "Algorithm", "Resident MB", "Computing, s", "In all, s", "Error"], table)
