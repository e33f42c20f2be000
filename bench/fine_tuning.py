"""Fine-tune timm's ResNet-18 on CIFAR-10 JPEGs in a flat folder with a CSV, in pleat and PyTorch.

pleat's time is that of the whole command: decoding, each epoch's score and the save. PyTorch's
starts after its import, and has neither of the last two. Both are scored on the same test images.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from harness import ROOT, Bench, output_of, print_table
from training import TUNED_MALLOC

IMAGES = 2000  # to train on, and again to test on


def first_of_each_class(split: Path) -> list[Path]:
    classes = sorted(split.iterdir())
    return [path for c in classes for path in sorted(c.glob("*.jpg"))[: IMAGES // len(classes)]]


def lay_out(cifar: Path, flat: Path, test: Path) -> None:
    (flat / "train").mkdir(parents=True)
    rows = ["id,label"]
    for number, path in enumerate(first_of_each_class(cifar / "train")):
        shutil.copy(path, flat / "train" / f"{number:05}.jpg")
        rows.append(f"{number:05},{path.parent.name}")
    (flat / "labels.csv").write_text("\n".join(rows) + "\n")
    for path in first_of_each_class(cifar / "test"):
        (test / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, test / path.parent.name)


def trained_weights() -> str:
    from huggingface_hub import hf_hub_download

    hf_hub_download("timm/resnet18.a1_in1k", "config.json")
    return str(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))


def versus_torch(bench: Bench) -> None:
    """Takes 20 minutes; a quick run is of one epoch at 64x64."""
    cifar = Path(bench.data or sys.exit("pass --data, a folder of {train,test}/CLASS/*.jpg"))
    weights = trained_weights()
    short = ["--size=64", "--epochs=1"] if bench.quick else []
    with tempfile.TemporaryDirectory() as folder:
        flat, test, model = (Path(folder, name) for name in ("flat", "test", "model.safetensors"))
        lay_out(cifar, flat, test)
        train = ["train", "resnet18", "--init", weights, "--data", flat, "--out", model]
        seconds = bench.cost_of(*train, *short).seconds
        accuracy = bench.pleat("eval", model, "--data", test, "--all-images")["accuracy"]
        print(f"pleat: {accuracy:.1%} in {seconds:.0f} s", file=sys.stderr)
        worker = [sys.executable, ROOT / "bench" / "torch_fine_tune.py", weights, flat, test]
        peer = json.loads(
            output_of(*worker, f"--threads={bench.threads}", *short, env=TUNED_MALLOC)
        )
    print_table(
        ["Fine-tuning ResNet-18", "Test accuracy", "Seconds"],
        [
            ["pleat", f"{accuracy:.1%}", f"{seconds:.0f}"],
            [f"PyTorch {peer['version']}", f"{peer['accuracy']:.1%}", f"{peer['seconds']:.0f}"],
        ],
    )
    print(f"pleat takes {seconds / peer['seconds']:.2f} of PyTorch's time")
