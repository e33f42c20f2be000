"""Training across MPI ranks: beside threads and PyTorch's DDP, on a slow link, and in memory."""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from harness import ROOT, Bench, output_of, print_table
from mpi import SHARED_MEMORY, slow_link
from training import TUNED_MALLOC

SPLITS = {"lenet5": ["data"], "resnet18": ["data"], "vgg16": ["filter", "spatial"]}
# The cost model chooses on both sides, so that they differ only in how the work is shared.
ROUNDS = {"lenet5": 9, "resnet18": 3, "vgg16": 2}


def versus_threads(bench: Bench) -> None:
    table = []
    ranks = bench.threads
    for model in bench.models or SPLITS:
        rates: dict[str, list[float]] = defaultdict(list)
        step = ["bench", model, "--seconds=0.5"]
        for _ in range(ROUNDS.get(model, 3)):
            alone = bench.pleat(*step, f"--threads={ranks}")
            rates["threads"].append(alone["images_per_second"])
            for split in SPLITS.get(model, ["data"]):
                result = SHARED_MEMORY.pleat(bench, ranks, *step, f"--parallel={split}={ranks}")
                rates[result["parallel"]].append(result["images_per_second"])
            if model == "resnet18":
                rates["PyTorch DDP"].append(ddp_rate(model, alone["batch"], ranks))
        threads = median(rates.pop("threads"))
        for split, seen in rates.items():
            table.append(
                [
                    model,
                    alone["batch"],
                    split,
                    f"{threads:,.1f}",
                    f"{median(seen):,.1f}",
                    f"{median(seen) / threads:.2f}",
                ]
            )
    print_table(
        ["Model", "Batch", "Split", f"{ranks} threads, images/s", f"{ranks} ranks", "Ratio"], table
    )


def pipeline(bench: Bench) -> None:
    """Stages of one thread each, beside one process with the same micro-batches."""
    table = []
    stages = bench.threads
    for model in bench.models or (["vgg16"] if bench.quick else ["vgg16", "resnet18"]):
        step = ["bench", model, "--batch=32", f"--micro-batches={4 * stages}", "--seconds=0"]
        threads, ranks = [], []
        for _ in range(1 if bench.quick else 3):
            threads.append(bench.pleat(*step, f"--threads={stages}")["images_per_second"])
            piped = SHARED_MEMORY.pleat(bench, stages, *step, f"--parallel=pipeline={stages}")
            ranks.append(piped["images_per_second"])
        alone, shared = median(threads), median(ranks)
        sent = piped["bytes_sent"] / (piped["steps"] + 1) / 1e6
        table.append(
            [model, f"{alone:.1f}", f"{shared:.1f}", f"{shared / alone:.2f}", f"{sent:.0f}"]
        )
    print_table(
        ["Model", f"{stages} threads, images/s", f"{stages} stages", "Ratio", "MB sent in a step"],
        table,
    )


def ddp_rate(model: str, batch: int, ranks: int) -> float:
    """Over gloo, at the setting that is PyTorch's best in one process."""
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        f"--nproc-per-node={ranks}",
        "--master-addr=127.0.0.1",
    ]
    step = [
        ROOT / "bench" / "torch_step.py",
        model,
        f"--batch={batch}",
        "--threads=1",
        "--channels-last",
    ]
    return float(
        json.loads(output_of(*launch, *step, env={**TUNED_MALLOC, "GLOO_SOCKET_IFNAME": "lo"}))[
            "images_per_second"
        ]
    )


def backward_ms(result: Any) -> float:
    return float(
        sum(
            layer["backward_ms"]
            for layer in result["layers"]
            if layer["kind"] not in ("input", "optimizer")
        )
    )


def all_reduce_ms(result: Any) -> float:
    """Without overlap, the backward time of the input is the all-reduce's."""
    return float(result["layers"][0]["backward_ms"])


def overlap(bench: Bench) -> None:
    """The link is set so that the all-reduce alone takes two thirds of the backward pass."""
    model = (bench.models or ["resnet18"])[0]
    step = ["bench", model, "--seconds=2"]
    near = SHARED_MEMORY.pleat(bench, 2, *step, "--overlap=no")
    bits = 8 * near["bytes_sent"] / (near["steps"] + 1)
    rate = bits / (2 / 3 * backward_ms(near) / 1e3)
    runs: dict[str, list[Any]] = defaultdict(list)
    with slow_link(rate) as link:
        if link is None:
            return
        for setting in ["no", "yes"] * 4:
            runs[setting].append(link.pleat(bench, 2, *step, f"--overlap={setting}"))
    off, on = (median(run["step_ms"] for run in runs[setting]) for setting in ("no", "yes"))
    alone = median(map(all_reduce_ms, runs["no"]))
    times = [median(map(backward_ms, runs["no"])), alone, off, on]
    print_table(
        [
            "Model",
            "Link Gbit/s",
            "Backward ms",
            "All-reduce ms",
            "Step without overlap",
            "With",
            "Hidden",
        ],
        [[model, f"{rate / 1e9:.2f}", *(f"{ms:.0f}" for ms in times), f"{(off - on) / alone:.0%}"]],
    )


def gradients(bench: Bench) -> None:
    """The all-reduce alone, in fp32 and in bf16. Small batches leave its size as it is."""
    table = []
    for model in bench.models or ["resnet18"]:
        step = ["bench", model, "--batch=2", "--seconds=1", "--overlap=no"]
        for gbps in (1, 10):
            runs: dict[str, list[Any]] = defaultdict(list)
            with slow_link(gbps * 1e9) as link:
                if link is None:
                    return
                for dtype in ["fp32", "bf16"] * 3:
                    runs[dtype].append(link.pleat(bench, 2, *step, f"--gradients={dtype}"))
            sent = [seen[0]["bytes_sent"] / (seen[0]["steps"] + 1) / 1e6 for seen in runs.values()]
            wide, narrow = (median(map(all_reduce_ms, seen)) for seen in runs.values())
            figures = (f"{figure:.1f}" for figure in (*sent, wide, narrow))
            table.append([model, gbps, *figures, f"{wide / narrow:.2f}"])
    print_table(
        ["Model", "Link Gbit/s", "fp32, MB", "bf16, MB", "fp32, ms", "bf16, ms", "Ratio"], table
    )


def peak_megabytes(bench: Bench, ranks: int, *arguments: str) -> float:
    """Of the rank with the largest resident set."""
    with TemporaryDirectory() as folder:
        log = Path(folder) / "peaks"
        timed = [
            "/usr/bin/time",
            "-a",
            "-o",
            log,
            "-f",
            "%M",
            bench.build / "pleat",
            "bench",
            *arguments,
            "--seconds=0",
        ]
        timed.append(f"--threads={bench.threads // ranks}")
        if ranks > 1:
            SHARED_MEMORY.run(ranks, *timed)
        else:
            output_of(*timed)
        return max(map(int, log.read_text().split())) * 1024 / 1e6


def memory(bench: Bench) -> None:
    table = []
    for job, split in (
        ("vgg16 --batch=2", "filter=2"),
        ("resnet18 --batch=1 --size=2048", "spatial=2"),
    ):
        alone = peak_megabytes(bench, 1, *job.split())
        shared = peak_megabytes(bench, 2, *job.split(), f"--parallel={split}")
        table.append(
            [f"`{job}`", split, f"{alone:,.0f}", f"{shared:,.0f}", f"{shared / alone:.2f}"]
        )
    print_table(["Job", "Split", "One process, MB", "A rank", "Ratio"], table)
