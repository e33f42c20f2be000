"""Fine-tune timm's ResNet-18 on CIFAR-10 JPEGs in a flat folder with a CSV, in pleat and PyTorch.

pleat's time is that of the whole command: decoding, each epoch's score and the save. PyTorch's
starts after its import, and has neither of the last two. Both are scored on the same test images.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

from harness import ROOT, Bench, output_of, print_table
from training import TUNED_MALLOC


def first_of_each_class(split: Path, images: int) -> list[Path]:
    classes = sorted(split.iterdir())
    return [path for c in classes for path in sorted(c.glob("*.jpg"))[: images // len(classes)]]


def lay_out(cifar: Path, folder: Path, images: int, test_images: int) -> None:
    (folder / "flat" / "train").mkdir(parents=True)
    rows = ["id,label"]
    for number, path in enumerate(first_of_each_class(cifar / "train", images)):
        shutil.copy(path, folder / "flat" / "train" / f"{number:05}.jpg")
        rows.append(f"{number:05},{path.parent.name}")
    (folder / "flat" / "labels.csv").write_text("\n".join(rows) + "\n")
    for path in first_of_each_class(cifar / "test", test_images):
        (folder / "test" / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / "test" / path.parent.name)


def run_pleat(bench: Bench, weights: Path, folder: Path, flags: list[str]) -> dict[str, float]:
    model, data = folder / "model.safetensors", folder / "flat"
    start, cpu_start = time.perf_counter(), sum(os.times()[2:4])
    bench.pleat("train", "resnet18", "--init", weights, "--data", data, "--out", model, *flags)
    times = {"seconds": time.perf_counter() - start, "cpu": sum(os.times()[2:4]) - cpu_start}
    score = bench.pleat("eval", model, "--data", folder / "test", "--all-images")
    return {**times, "accuracy": score["accuracy"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar", type=Path, help="a folder of {train,test}/CLASS/*.jpg")
    parser.add_argument("weights", type=Path, help="of timm/resnet18.a1_in1k, beside config.json")
    parser.add_argument("--build", type=Path, default=Path("build"))
    for name, usual in {"threads": 2, "size": 224, "epochs": 10, "images": 2000}.items():
        parser.add_argument(f"--{name}", type=int, default=usual)
    parser.add_argument("--test-images", type=int, default=2000)
    parser.add_argument("--quick", action="store_true", help="one epoch at 64x64")
    args = parser.parse_args()
    size, epochs = (64, 1) if args.quick else (args.size, args.epochs)
    flags = [f"--size={size}", f"--epochs={epochs}", f"--threads={args.threads}"]
    os.environ.setdefault("PLEAT_CACHE_DIR", "")
    bench = Bench(args.build.resolve(), args.threads, Path(), None, [])

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        lay_out(args.cifar, folder, args.images, args.test_images)
        ours = run_pleat(bench, args.weights, folder, flags)
        peer = [sys.executable, ROOT / "bench" / "torch_fine_tune.py", args.weights]
        theirs = json.loads(
            output_of(*peer, folder / "flat", folder / "test", *flags, env=TUNED_MALLOC)
        )
    print_table(
        [f"{epochs} epochs at {size}x{size}", "test accuracy", "seconds", "CPU seconds"],
        (
            [name, f"{run['accuracy']:.1%}", f"{run['seconds']:.1f}", f"{run['cpu']:.1f}"]
            for name, run in {"pleat": ours, f"PyTorch {theirs['version']}": theirs}.items()
        ),
    )
    print(f"pleat takes {ours['seconds'] / theirs['seconds']:.2f} of PyTorch's time")


if __name__ == "__main__":
    main()
