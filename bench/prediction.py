"""Prediction by windows, from file to file: its speed beside MONAI and on two ranks, and its memory
on a large scan and a large slide."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

import numpy as np
from harness import ROOT, Bench, median_seconds, output_of, print_table
from inference import exported_zoo
from mpi import SHARED_MEMORY
from numpy.typing import NDArray
from training import TUNED_MALLOC

ROUNDS = 3


def write_scan(path: Path, shape: Sequence[int]) -> Path:
    """Smooth shapes and noise, in 16 bits. The shape has the slowest axis first."""
    import nibabel

    z, y, x = (np.sin(np.arange(size, dtype=np.float32) / 9) for size in shape)
    noise = np.random.default_rng(0).integers(0, 30, shape[1:], dtype=np.int16)
    values = np.stack([(300 * (at + np.outer(y, x))).astype(np.int16) + noise for at in z])
    nibabel.save(nibabel.Nifti1Image(values.T, np.eye(4)), path)
    return path


def segmenting(network: Path, scan: Path, mask: Path) -> list[object]:
    mask.unlink(missing_ok=True)
    return ["predict", network, scan, "--out", mask, "--task=segment", "--standardize=image"]


def versus_monai(bench: Bench) -> None:
    """pleat's time is that of its whole process."""
    import nibabel

    (network,) = exported_zoo(bench, ["nnunet3d"])
    shape = (64, 144, 144) if bench.quick else (128, 192, 192)
    with tempfile.TemporaryDirectory() as folder:
        scan = write_scan(Path(folder, "scan.nii.gz"), shape)
        ours, theirs = Path(folder, "pleat.nii.gz"), Path(folder, "monai.nii.gz")
        worker = [sys.executable, ROOT / "bench" / "monai_worker.py", "nnunet3d", scan, theirs]

        def run_pleat() -> None:
            bench.pleat(*segmenting(network, scan, ours), f"--threads={bench.threads}")

        times = [
            (
                median_seconds(run_pleat, 0),
                float(output_of(*worker, bench.threads, env=TUNED_MALLOC)),
            )
            for _ in range(1 if bench.quick else ROUNDS)
        ]
        masks = [np.asarray(nibabel.load(path).dataobj) for path in (ours, theirs)]
    equal = np.mean(masks[0] == masks[1])
    if equal < 0.9999:  # only ties may differ
        sys.exit(f"pleat and MONAI agree on just {equal:.2%} of the voxels")
    pleat, monai = map(median, zip(*times, strict=True))
    cells = [f"{pleat:.2f}", f"{monai:.2f}", f"{monai / pleat:.2f}"]
    print_table(
        ["nnU-Net, file to file", "pleat s", "MONAI s", "Ratio", "Equal voxels"],
        [["x".join(map(str, shape)), *cells, f"{equal:.5f}"]],
    )


def two_ranks(bench: Bench) -> None:
    """Whole jobs, with the start of MPI."""
    (network,) = exported_zoo(bench, ["nnunet3d"])
    shape = (96, 192, 192) if bench.quick else (128, 240, 240)
    with tempfile.TemporaryDirectory() as folder:
        scan, mask = write_scan(Path(folder, "scan.nii.gz"), shape), Path(folder, "mask.nii.gz")
        small = write_scan(Path(folder, "small.nii.gz"), (64, 96, 144))

        def seconds_on(ranks: int) -> float:
            # A virtual machine is slow to map memory that no recent job has used.
            SHARED_MEMORY.pleat(bench, ranks, *segmenting(network, small, mask))
            job = segmenting(network, scan, mask)
            return median_seconds(lambda: SHARED_MEMORY.pleat(bench, ranks, *job), 0)

        times = [(seconds_on(1), seconds_on(2)) for _ in range(1 if bench.quick else ROUNDS)]
    one, two = map(median, zip(*times, strict=True))
    print_table(
        ["nnU-Net on ranks of one thread", "1 rank s", "2 ranks s", "Ratio"],
        [["x".join(map(str, shape)), f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}"]],
    )


def write_slide(path: Path, side: int) -> Path:
    import tifffile

    tile = np.random.default_rng(0).integers(0, 256, (16, 16, 3), dtype=np.uint8)
    tile = tile.repeat(16, 0).repeat(16, 1)

    def tiles() -> Iterator[NDArray[np.uint8]]:
        yield from [tile] * (-(-side // len(tile))) ** 2

    shape, sizes = (side, side, 3), tile.shape[:2]
    tifffile.imwrite(path, tiles(), shape=shape, dtype="u1", tile=sizes, compression="zlib")
    return path


def export_light_network(path: Path, patch: Sequence[int], classes: int, is_local: bool) -> Path:
    """Little work, so that the time and the memory are those of the windows."""
    import torch
    import zoo

    conv, norm = (
        getattr(torch.nn, f"{kind}{len(patch) - 1}d") for kind in ("Conv", "InstanceNorm")
    )
    middle = torch.nn.ReLU() if is_local else norm(4)
    net = torch.nn.Sequential(conv(patch[0], 4, 3, padding=1), middle, conv(4, classes, 1))
    zoo.export(net.eval(), torch.zeros(1, *patch), path)
    return path


def peak_of(bench: Bench, arguments: Sequence[object]) -> list[str]:
    """Seconds and gigabytes."""
    run = bench.cost_of(*arguments)
    return [f"{run.seconds:.1f}", f"{run.peak_megabytes / 1e3:.2f}"]


def memory(bench: Bench) -> None:
    """A quick run leaves out nnU-Net, whose windows take minutes."""
    import torch
    import zoo

    depth, side = 400, 20000
    with tempfile.TemporaryDirectory() as name:
        folder, patch = Path(name), (1, 128, 128, 128)
        scan = write_scan(folder / "scan.nii.gz", (depth, 512, 512))
        slide = write_slide(folder / "slide.tif", side)
        volume, image = f"512x512x{depth}, 25 classes", f"{side}x{side} RGB"
        jobs = [
            (volume, export_light_network(folder / "light.onnx", patch, 25, False), scan),
            (image, export_light_network(folder / "blend.onnx", (3, 512, 512), 2, False), slide),
            (image, export_light_network(folder / "exact.onnx", (3, 512, 512), 2, True), slide),
        ]
        if not bench.quick:
            net = zoo.nnunet(3, [32, 64, 128, 256, 320, 320], 25).eval()
            zoo.export(net, torch.zeros(patch), folder / "nnunet.onnx")
            jobs.append((volume, folder / "nnunet.onnx", scan))
        rows = [
            [what, net.stem, *peak_of(bench, segmenting(net, file, folder / f"mask-{file.name}"))]
            for what, net, file in jobs
        ]
    print_table(["Prediction", "Network", "Seconds", "Peak GB"], rows)
