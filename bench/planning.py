"""The planner against measurements: cache misses under Cachegrind, and steps on two ranks."""

import csv
import re
import shutil
import subprocess
import sys
from contextlib import nullcontext
from os import environ
from statistics import median
from typing import Any

from harness import ROOT, Bench, output_of, print_table
from mpi import SHARED_MEMORY, Link, print_timelines, slow_link

# Cachegrind runs a few hundred million multiply-adds a second, so batches are cut to about this.
MOST_MULTIPLIES = 3.7e9
CACHES = ["--I1=32768,8,64", "--D1=32768,8,64", "--LL=1048576,16,64"]

# The batch, and two limits in Gbit/s that both directions share.
JOBS = {"lenet5": (300, [4.0, 1.0]), "resnet18": (8, [4.0, 1.0]), "vgg16": (2, [8.0, 3.0])}
SPLITS = ["data=2", "filter=2", "spatial=2", "pipeline=2"]
ROUNDS = 3


def missed_words(bench: Bench, *arguments: object) -> int:
    """Of one pass: the program's misses, less those that it has without the pass."""

    def misses(runs: int) -> int:
        tool = ["valgrind", "--tool=cachegrind", "--cache-sim=yes", *CACHES]
        program = [bench.build / "bench" / "traffic", bench.layers, *arguments, runs]
        command = [*tool, "--cachegrind-out-file=/dev/null", *map(str, program)]
        # Valgrind lacks AVX-512, and emulates fused multiply-adds slowly.
        env = {"PLEAT_ISA": "portable", **environ}
        log = subprocess.run(command, capture_output=True, text=True, check=True, env=env).stderr
        return int(re.findall(r"LLd misses: +([\d,]+)", log)[0].replace(",", ""))

    return 16 * (misses(1) - misses(0))


def traffic(bench: Bench) -> None:
    if not shutil.which("valgrind"):
        print("skipped the traffic, which needs Valgrind")
        return
    output_of("cmake", "-S", ROOT, "-B", bench.build)
    output_of("cmake", "--build", bench.build, "--target", "traffic")
    table = []
    for layer in csv.DictReader(bench.layers.read_text().splitlines()):
        suite, name, batch = layer.pop("suite"), layer.pop("name"), int(layer.pop("n"))
        if name not in bench.models and (bench.models or suite != "3x3"):
            continue
        shape = ",".join(f"{key}={value}" for key, value in layer.items())
        each = bench.pleat("plan", f"n=1,{shape}")["multiplies"]
        images = max(1, min(batch, int(MOST_MULTIPLIES / each)))
        plan = bench.pleat("plan", f"n={images},{shape}", "--fast-memory=1M")
        bound = plan["bound_words"]["best"]
        moved = [missed_words(bench, name, images, kind) for kind in ("direct", "loops")]
        ratios = (f"{words / bound:.2f}" for words in (plan["tile"]["words"], *moved))
        table.append([name, images, f"{bound / 1e6:.2f}", plan["binding"], *ratios])
    header = ["Layer", "Images", "Bound, M words", "Set by", "Counted", "Measured", "Plain loops"]
    print_table(header, table)


def plan_and_run(bench: Bench, link: Link, *job: str) -> tuple[float, Any]:
    """The error of the calibrated planner, and the run that it is measured against."""
    plan = link.pleat(bench, 2, "plan", *job, "--calibrate")
    run = link.pleat(bench, 2, "bench", *job, "--seconds=0.4")
    if run["bytes_sent"] != plan["bytes_sent"] * (run["steps"] + 1):
        sys.exit(f"{' '.join(job)}: the ranks did not send the bytes that were planned")
    return 1e3 * plan["step_seconds"] / run["step_ms"] - 1, run


def compare_splits(bench: Bench, link: Link, model: str, batch: int) -> list[str]:
    """Each split's step with the error of its prediction, then auto's choice and how it did."""
    job = [model, f"--batch={batch}"]
    errors: dict[str, list[float]] = {split: [] for split in SPLITS}
    times: dict[str, list[float]] = {split: [] for split in SPLITS}
    for _ in range(1 if bench.quick else ROUNDS):
        for split in SPLITS:
            error, run = plan_and_run(bench, link, *job, f"--parallel={split}")
            errors[split].append(error)
            times[split].append(run["step_ms"])
    auto = link.pleat(bench, 2, "bench", *job, "--parallel=auto", "--seconds=0")["parallel"]
    cells = [f"{median(times[split]):,.1f} ({median(errors[split]):+.0%})" for split in SPLITS]
    return [*cells, f"`{auto}`", f"{median(times[auto]) / min(map(median, times.values())):.2f}"]


def predictions(bench: Bench) -> None:
    table = []
    for model in bench.models or (["lenet5", "resnet18"] if bench.quick else JOBS):
        batch, limits = JOBS.get(model, JOBS["resnet18"])
        for gbps in [None, *limits]:
            with slow_link(1e9 * gbps) if gbps else nullcontext(SHARED_MEMORY) as link:
                if link is not None:
                    name = f"{gbps:g} Gbit/s" if gbps else "shared memory"
                    table.append(
                        [model, str(batch), name, *compare_splits(bench, link, model, batch)]
                    )
    steps = (f"`{split}`, ms" for split in SPLITS)
    print_table(["Model", "Batch", "Link", *steps, "`auto`", "Over the fastest"], table)
    search = bench.cost_of("plan", "resnet50", "--ranks=4096")
    print(f"`plan resnet50 --ranks 4096` takes {search.seconds:.1f} s")


def on_ethernet(bench: Bench) -> None:
    """A pipeline beside a data split at 1 Gbit/s, with their plans and their time lines."""
    model = (bench.models or ["alexnet" if bench.quick else "vgg16"])[0]
    job = [model, "--batch=32", "--micro-batches=8"]
    rounds: dict[str, list[tuple[float, Any]]] = {"data=2": [], "pipeline=2": []}
    with slow_link(1e9) as link:
        if link is None:
            return
        for _ in range(1 if bench.quick else ROUNDS):
            for split, seen in rounds.items():
                seen.append(plan_and_run(bench, link, *job, f"--parallel={split}"))
        auto = link.pleat(bench, 2, "bench", *job, "--parallel=auto", "--seconds=0")["parallel"]
    times = {split: median(run["step_ms"] for _, run in seen) for split, seen in rounds.items()}
    table = [
        [
            model,
            f"`{split}`",
            f"{times[split]:,.0f}",
            f"{median(error for error, _ in seen):+.0%}",
            f"{times['data=2'] / times[split]:.2f}",
        ]
        for split, seen in rounds.items()
    ]
    print_table(["Model", "Split", "Step, ms", "The planner's error", "Over `data=2`"], table)
    print(f"`auto` chose `{auto}`.\n")
    print_timelines({split: seen[-1][1] for split, seen in rounds.items()})
