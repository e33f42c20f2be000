"""Whole networks beside PyTorch's training steps and ONNX Runtime's inference."""

import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from harness import ROOT, Bench, output_of, print_table
from training import TORCH_SETTINGS

BATCHES = {"resnet20": 128, "resnet18": 32, "vgg16": 16, "mobilenet_v2": 32}
ROUNDS = 3


def peer_rate(program: str, *arguments: object, env: dict[str, str] | None = None) -> float:
    text = output_of(sys.executable, ROOT / "bench" / program, *arguments, env=env)
    return float(json.loads(text)["images_per_second"])


def beside_pytorch(
    bench: Bench, model: str, precision: str, contenders: Sequence[Callable[[list[str]], float]]
) -> tuple[list[float], float, str]:
    """The contenders' median rates, then PyTorch's at its best setting, and that setting."""
    sizes = [f"--batch={BATCHES[model]}", f"--threads={bench.threads}", "--seconds=3"]
    ours = []
    theirs: dict[str, list[float]] = defaultdict(list)
    settings = list(TORCH_SETTINGS)
    for _ in range(ROUNDS):
        for setting in settings:
            flags, env = TORCH_SETTINGS[setting]
            step = [model, *sizes, f"--precision={precision}", *flags]
            theirs[setting].append(peer_rate("torch_step.py", *step, env=env))
        ours.append([contender(["bench", model, *sizes]) for contender in contenders])
        # Settings that are far behind are not worth their minutes again.
        lead = max(max(seen) for seen in theirs.values())
        settings = [setting for setting in settings if max(theirs[setting]) > 0.85 * lead]
    best = max(settings, key=lambda setting: median(theirs[setting]))
    return [median(rates) for rates in zip(*ours, strict=True)], median(theirs[best]), best


def rate_in(bench: Bench, precision: str, command: list[str]) -> float:
    return float(bench.pleat(*command, f"--precision={precision}")["images_per_second"])


def training(bench: Bench) -> None:
    table = []
    for model, batch in BATCHES.items():
        if bench.models and model not in bench.models:
            continue
        [ours], theirs, best = beside_pytorch(
            bench, model, "fp32", [partial(rate_in, bench, "fp32")]
        )
        table.append([model, batch, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}", best])
    print_table(
        ["Training", "Batch", "pleat images/s", "PyTorch", "Ratio", "PyTorch's best setting"], table
    )


def peak_megabytes(bench: Bench, model: str, precision: str) -> float:
    step = ["bench", model, f"--batch={BATCHES[model]}", f"--precision={precision}", "--seconds=0"]
    with tempfile.NamedTemporaryFile("r") as report:
        output_of("/usr/bin/time", "-f%M", f"-o{report.name}", bench.build / "pleat", *step)
        return int(report.read()) * 1024 / 1e6


def in_bf16(bench: Bench) -> None:
    if "avx512_bf16" not in Path("/proc/cpuinfo").read_text():
        print("This processor has no bf16 instructions, so both sides convert.")
    table = []
    precisions = ["bf16", "fp32"]
    for model in bench.models or ["resnet18"]:
        contenders = [partial(rate_in, bench, precision) for precision in precisions]
        (ours, full), theirs, best = beside_pytorch(bench, model, "bf16", contenders)
        small, large = (peak_megabytes(bench, model, precision) for precision in precisions)
        rates = [f"{rate:.1f} ({ours / rate:.2f})" for rate in (theirs, full)]
        memory = [f"{small:.0f}", f"{large:.0f} ({small / large:.2f})"]
        table.append([model, BATCHES[model], f"{ours:.1f}", *rates, *memory, best])
    peers = ["PyTorch's autocast", "pleat in fp32", "MB", "In fp32", "PyTorch's best setting"]
    print_table(["bf16", "Batch", "Images/s", *peers], table)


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
