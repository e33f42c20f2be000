"""Time the benchmark layers, or LeNet-5 and ResNet-18, on a GPU, beside PyTorch with cuDNN."""

import argparse
import csv
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from harness import output_of, print_table

HERE = Path(__file__).parent
BATCHES = {"lenet5": 300, "resnet18": 128}
PASSES = ("forward", "grad_input", "grad_weight")
PRECISIONS = ("fp32", "tf32")
SIZES = ("n", "c", "h", "w", "k", "r", "s", "stride", "pad", "groups")
SKIPPED = 77


@dataclass(frozen=True)
class Contest:
    pleat: Path
    device: str

    def own(self, subject: str, precision: str, *flags: str) -> Any:
        settings = (f"--device={self.device}", f"--precision={precision}", "--tune-seconds=0.05")
        return json.loads(output_of(self.pleat, "bench", subject, *settings, *flags, "--json"))

    def peer(self, *arguments: object) -> Any:
        """None without PyTorch. Beside an OpenCL device, it runs on its first GPU."""
        probe = [sys.executable, "-c", "import torch; assert torch.cuda.is_available()"]
        if subprocess.run(probe, capture_output=True).returncode != 0:
            print("There is no PyTorch with a GPU, so pleat runs alone.\n")
            return None
        device = self.device if self.device.startswith("cuda") else "cuda"
        figures = json.loads(output_of(sys.executable, HERE / "torch_gpu.py", device, *arguments))
        print(f"Beside {figures['peer']} at the same precision. Over 1, pleat is faster.\n")
        return figures


def layers(contest: Contest) -> None:
    """A layer's ratio is that of its passes added up. A first layer has no input gradient."""
    peer = contest.peer("--layers", HERE / "layers.csv")
    for precision in PRECISIONS:
        rows = []
        suites: dict[str, list[float]] = {}
        for layer in csv.DictReader((HERE / "layers.csv").read_text().splitlines()):
            problem = ",".join(f"{key}={layer[key]}" for key in SIZES)
            own = contest.own(problem, precision, "--seconds=0.06")
            passes = [name for name in PASSES if name != "grad_input" or int(layer["c"]) > 3]
            ms, shown = sum(own[name]["ms"] for name in passes), "-"
            if peer:
                theirs = dict(zip(PASSES, peer[precision][layer["name"]], strict=True))
                ratio = sum(theirs[name] for name in passes) / ms
                suites.setdefault(layer["suite"], []).append(ratio)
                shown = f"{ratio:.2f}"
            rows.append([layer["name"], f"{ms:.3f}", shown, *(own[n]["algo"] for n in PASSES)])
        print_table([precision, "ms", "ratio", *PASSES], rows)
        print_table(
            ["suite", "geometric mean", "least"],
            ([name, f"{geometric_mean(r):.2f}", f"{min(r):.2f}"] for name, r in suites.items()),
        )


def networks(contest: Contest) -> None:
    peer = contest.peer("--networks", *(f"{name}:{batch}" for name, batch in BATCHES.items()))
    rows = []
    for name, batch in BATCHES.items():
        for precision in PRECISIONS:
            rate = contest.own(name, precision, f"--batch={batch}")["images_per_second"]
            ratio = f"{rate / peer[precision][name]:.2f}" if peer else "-"
            rows.append([name, batch, precision, f"{rate:,.0f}", ratio])
    print_table(["training", "batch", "precision", "images/s", "ratio"], rows)


def main() -> None:
    parts = {"layers": layers, "networks": networks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pleat", type=Path)
    parser.add_argument("device")
    parser.add_argument("part", choices=parts)
    args = parser.parse_args()
    name = args.device if ":" in args.device else f"{args.device}:0"
    if re.search(f"{name} .*, a CPU,", output_of(args.pleat, "info")):
        print(f"{name} is a CPU, whose times say nothing about a GPU")
        sys.exit(SKIPPED)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["PLEAT_CACHE_DIR"] = os.environ.get("PLEAT_CACHE_DIR") or cache
        parts[args.part](Contest(args.pleat, args.device))


if __name__ == "__main__":
    main()
