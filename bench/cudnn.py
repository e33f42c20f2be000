"""Time the benchmark layers, or LeNet-5 and ResNet-18, on a GPU, beside PyTorch with cuDNN."""

import argparse
import csv
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from harness import output_of, print_table

HERE = Path(__file__).parent
BATCHES = {"lenet5": 300, "resnet18": 128}
PASSES = ("forward", "grad_input", "grad_weight")
PRECISIONS = ("fp32", "tf32")
RATIOS = ("over fp32", "over TF32")
SIZES = ("n", "c", "h", "w", "k", "r", "s", "stride", "pad", "groups")
SKIPPED = 77


@dataclass(frozen=True)
class Contest:
    pleat: Path
    device: str
    failures: list[str] = field(default_factory=list)

    def figures_of(self, *command: object) -> Any:
        """None if the command fails, which must not cost the figures of the others."""
        try:
            return json.loads(output_of(*command))
        except SystemExit as failure:
            self.failures.append(str(failure))
            return None

    def own(self, subject: str, *flags: str) -> Any:
        settings = (f"--device={self.device}", "--tune-seconds=0.05")
        return self.figures_of(self.pleat, "bench", subject, *settings, *flags, "--json")

    def peer(self, *arguments: object) -> Any:
        """None without PyTorch. Beside an OpenCL device, it runs on its first GPU."""
        probe = [sys.executable, "-c", "import torch; assert torch.cuda.is_available()"]
        if subprocess.run(probe, capture_output=True).returncode != 0:
            print("There is no PyTorch with a GPU, so pleat runs alone.\n")
            return None
        device = self.device if self.device.startswith("cuda") else "cuda"
        figures = self.figures_of(sys.executable, HERE / "torch_gpu.py", device, *arguments)
        if figures:
            print(f"pleat in fp32 beside {figures['peer']}. Over 1, pleat is faster.\n")
        return figures


def shown(ratio: float) -> str:
    return "-" if math.isnan(ratio) else f"{ratio:.2f}"


def layers(contest: Contest) -> None:
    """A layer's ratio is that of its passes added up. A first layer has no input gradient."""
    peer = contest.peer("--layers", HERE / "layers.csv")
    rows = []
    suites: dict[str, list[list[float]]] = {}
    for layer in csv.DictReader((HERE / "layers.csv").read_text().splitlines()):
        own = contest.own(",".join(f"{key}={layer[key]}" for key in SIZES), "--seconds=0.06")
        if not own:
            continue
        passes = [i for i, name in enumerate(PASSES) if name != "grad_input" or int(layer["c"]) > 3]
        ms = sum(own[PASSES[i]]["ms"] for i in passes)
        ratios = [
            sum(peer[precision][layer["name"]][i] for i in passes) / ms if peer else math.nan
            for precision in PRECISIONS
        ]
        suites.setdefault(layer["suite"], []).append(ratios)
        algorithms = (own[name]["algo"] for name in PASSES)
        rows.append([layer["name"], f"{ms:.3f}", *map(shown, ratios), *algorithms])
    print_table(["layer", "ms", *RATIOS, *PASSES], rows)
    if peer:
        means = {name: map(geometric_mean, zip(*r, strict=True)) for name, r in suites.items()}
        print_table(["geometric mean", *RATIOS], ([n, *map(shown, m)] for n, m in means.items()))


def networks(contest: Contest) -> None:
    peer = contest.peer("--networks", *(f"{name}:{batch}" for name, batch in BATCHES.items()))
    rows = []
    for name, batch in BATCHES.items():
        own = contest.own(name, f"--batch={batch}")
        if not own:
            continue
        rate = own["images_per_second"]
        ratios = (rate / peer[precision][name] if peer else math.nan for precision in PRECISIONS)
        rows.append([name, batch, f"{rate:,.0f}", *map(shown, ratios)])
    print_table(["training", "batch", "images/s", *RATIOS], rows)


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
        contest = Contest(args.pleat, args.device)
        parts[args.part](contest)
    sys.exit("\n".join(contest.failures) or 0)


if __name__ == "__main__":
    main()
