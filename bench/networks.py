"""Training steps of whole networks beside PyTorch's."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from harness import ROOT, Bench, output_of, print_table
from training import BATCH, TORCH_SETTINGS

BATCHES = {"lenet5": BATCH, "resnet20": 128, "resnet18": 32, "resnet50": 32, "vgg16": 16}
BATCHES |= {"mobilenet_v2": 32, "efficientnet_b0": 32, "convnext_atto": 32}
USUAL_MODELS = ["lenet5", "resnet20", "resnet18", "resnet50", "efficientnet_b0", "convnext_atto"]
ROUNDS = 3
SECONDS = 0.7  # of each contender in a round
AVX2_ALONE = {"PLEAT_ISA": "avx2", "ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}
AVX2_ALONE |= {"MKL_ENABLE_INSTRUCTIONS": "AVX2"}

# From a model and a precision to images/s.
Contender = Callable[[str, str], float]


def ask(worker: subprocess.Popen[str], channels_last: bool, model: str, precision: str) -> float:
    assert worker.stdin and worker.stdout
    step = [model, BATCHES[model], channels_last, precision == "bf16"]
    print(json.dumps([step, SECONDS]), file=worker.stdin, flush=True)
    return BATCHES[model] / float(worker.stdout.readline() or sys.exit("PyTorch has failed"))


@contextmanager
def pytorch(bench: Bench, cap: Mapping[str, str]) -> Iterator[dict[str, Contender]]:
    """PyTorch at each of its settings. Those with one allocator share a process."""
    command = [sys.executable, str(ROOT / "bench" / "torch_worker.py"), str(bench.threads)]
    start = partial(subprocess.Popen[str], command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    workers: dict[str, subprocess.Popen[str]] = {}
    settings: dict[str, Contender] = {}
    with ExitStack() as stack:
        for setting, (flags, env) in TORCH_SETTINGS.items():
            if str(env) not in workers:
                worker = start(text=True, env={**os.environ, **env, **cap})
                workers[str(env)] = stack.enter_context(worker)
                assert worker.stdout
                worker.stdout.readline()  # it is ready, and disturbs no timing
            settings[setting] = partial(ask, workers[str(env)], "--channels-last" in flags)
        yield settings


def pleat_rate(bench: Bench, cap: Mapping[str, str], model: str, precision: str) -> float:
    step = [model, f"--batch={BATCHES[model]}", f"--precision={precision}", f"--seconds={SECONDS}"]
    command = [bench.build / "pleat", "bench", *step, f"--threads={bench.threads}", "--json"]
    return float(json.loads(output_of(*command, env=cap))["images_per_second"])


def beside_pytorch(
    settings: Mapping[str, Contender], pleat: Contender, model: str, precisions: Sequence[str]
) -> tuple[list[float], float, str]:
    """pleat's median rate in each precision; then PyTorch's in the first at its best setting, and
    that setting."""
    ours = []
    theirs: dict[str, list[float]] = {setting: [] for setting in settings}
    leaders = list(settings)
    for _ in range(ROUNDS):
        for setting in leaders:
            theirs[setting].append(settings[setting](model, precisions[0]))
        ours.append([pleat(model, precision) for precision in precisions])
        # Settings that are far behind are not worth their time again.
        lead = max(max(seen) for seen in theirs.values())
        leaders = [setting for setting in leaders if max(theirs[setting]) > 0.92 * lead]
    best = max(leaders, key=lambda setting: median(theirs[setting]))
    return [median(rates) for rates in zip(*ours, strict=True)], median(theirs[best]), best


def training_rows(bench: Bench, models: Sequence[str], cap: Mapping[str, str]) -> list[list[str]]:
    rows = []
    with pytorch(bench, cap) as settings:
        for model in models:
            pleat = partial(pleat_rate, bench, cap)
            [ours], theirs, best = beside_pytorch(settings, pleat, model, ["fp32"])
            figures = [f"{BATCHES[model]}", f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"]
            rows.append([f"{model}, AVX2 alone" if cap else model, *figures, best])
            print(*rows[-1], file=sys.stderr)
    return rows


def training(bench: Bench) -> None:
    models = bench.models or USUAL_MODELS
    table = training_rows(bench, models, {})
    if "lenet5" in models and "avx512f" in Path("/proc/cpuinfo").read_text():
        table += training_rows(bench, ["lenet5"], AVX2_ALONE)
    print_table(
        ["Training", "Batch", "pleat images/s", "PyTorch", "Ratio", "PyTorch's best setting"], table
    )


def peak_megabytes(bench: Bench, model: str, precision: str) -> float:
    step = ["bench", model, f"--batch={BATCHES[model]}", f"--precision={precision}", "--seconds=0"]
    return bench.cost_of(*step).peak_megabytes


def in_bf16(bench: Bench) -> None:
    if "avx512_bf16" not in Path("/proc/cpuinfo").read_text():
        print("This processor has no bf16 instructions, so both sides convert.")
    table = []
    precisions = ["bf16", "fp32"]
    for model in bench.models or ["resnet18"]:
        with pytorch(bench, {}) as settings:
            pleat = partial(pleat_rate, bench, {})
            (ours, full), theirs, best = beside_pytorch(settings, pleat, model, precisions)
        small, large = (peak_megabytes(bench, model, precision) for precision in precisions)
        rates = [f"{rate:.1f} ({ours / rate:.2f})" for rate in (theirs, full)]
        memory = [f"{small:.0f}", f"{large:.0f} ({small / large:.2f})"]
        table.append([model, BATCHES[model], f"{ours:.1f}", *rates, *memory, best])
    peers = ["PyTorch's autocast", "pleat in fp32", "MB", "In fp32", "PyTorch's best setting"]
    print_table(["bf16", "Batch", "Images/s", *peers], table)


def micro_batches(bench: Bench) -> None:
    table = []
    for parts in (1, 4):
        run = bench.cost_of(
            "bench", "vgg16", "--batch=64", f"--micro-batches={parts}", "--seconds=0"
        )
        megabytes = (run.result["activation_bytes"] / 1e6, run.peak_megabytes)
        table.append([parts, *(f"{mb:,.0f}" for mb in megabytes), f"{run.result['step_ms']:,.0f}"])
    print_table(["Micro-batches of VGG-16 at 64", "Activations, MB", "Peak MB", "Step, ms"], table)
