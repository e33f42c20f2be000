"""Whole networks beside PyTorch's training steps and ONNX Runtime's inference."""

import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from harness import ROOT, Bench, output_of, print_table
from training import TORCH_SETTINGS

BATCHES = {"resnet20": 128, "resnet18": 32, "vgg16": 16, "mobilenet_v2": 32}
ROUNDS = 3


def peer_rate(program: str, *arguments: object, env: dict[str, str] | None = None) -> float:
    text = output_of(sys.executable, ROOT / "bench" / program, *arguments, env=env)
    return float(json.loads(text)["images_per_second"])


def training(bench: Bench) -> None:
    table = []
    for model, batch in BATCHES.items():
        if bench.models and model not in bench.models:
            continue
        sizes = [f"--batch={batch}", f"--threads={bench.threads}", "--seconds=3"]
        ours: list[float] = []
        theirs: dict[str, list[float]] = defaultdict(list)
        settings = list(TORCH_SETTINGS)
        for _ in range(ROUNDS):
            for setting in settings:
                flags, env = TORCH_SETTINGS[setting]
                theirs[setting].append(peer_rate("torch_step.py", model, *sizes, *flags, env=env))
            ours.append(bench.pleat("bench", model, *sizes)["images_per_second"])
            # Settings that are far behind are not worth their minutes again.
            lead = max(max(seen) for seen in theirs.values())
            settings = [setting for setting in settings if max(theirs[setting]) > 0.85 * lead]
        best = max(settings, key=lambda setting: median(theirs[setting]))
        rates = median(ours), median(theirs[best])
        table.append(
            [model, batch, *(f"{rate:.1f}" for rate in rates), f"{rates[0] / rates[1]:.2f}", best]
        )
    print_table(
        ["Training", "Batch", "pleat images/s", "PyTorch", "Ratio", "PyTorch's best setting"], table
    )


def inference(bench: Bench) -> None:
    table = []
    with tempfile.TemporaryDirectory() as folder:
        for model in bench.models or ["resnet18"]:
            exported = Path(folder) / f"{model}.onnx"
            bench.pleat("export", model, f"--out={exported}")
            for batch in (32, 1):
                sizes = [f"--batch={batch}", f"--threads={bench.threads}", "--seconds=2"]
                ours, theirs = [], []
                for _ in range(2 * ROUNDS - 1):
                    theirs.append(peer_rate("ort_run.py", exported, *sizes))
                    ours.append(
                        bench.pleat("bench", model, "--inference", *sizes)["images_per_second"]
                    )
                rates = median(ours), median(theirs)
                table.append(
                    [model, batch, *(f"{rate:.1f}" for rate in rates), f"{rates[0] / rates[1]:.2f}"]
                )
    print_table(["Inference", "Batch", "pleat images/s", "ONNX Runtime", "Ratio"], table)
