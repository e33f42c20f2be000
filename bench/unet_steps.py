"""Training steps of nnU-Net's network: beside PyTorch, on two ranks, and split into strips."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from harness import ROOT, Bench, output_of, print_table
from mpi import SHARED_MEMORY
from ranks import peak_megabytes
from training import TUNED_MALLOC

WIDTHS = (32, 64, 128, 256)
ROUNDS = 5


@dataclass(frozen=True)
class Job:
    batch: int
    patch: Sequence[int]
    classes: int

    def __str__(self) -> str:
        return f"{self.batch} of {'x'.join(map(str, self.patch))}"


VOLUMES = Job(2, (40, 56, 40), 3)
IMAGES = Job(8, (128, 128), 2)


def describe(job: Job) -> str:
    """The layers of PlainConvUNet."""
    lines = ["pleat-model 2", f"input 1x{'x'.join(map(str, job.patch))}"]

    def add_level(name: str, width: int, stride: int) -> None:
        for each, ending in ((stride, ""), (1, f" {name}")):
            lines.append(f"conv filters={width} kernel=3 pad=1 stride={each}")
            lines.extend(["instancenorm", f"leaky_relu{ending}"])

    for level, width in enumerate(WIDTHS):
        add_level(f"skip{level}", width, 2 if level else 1)
    for level in reversed(range(len(WIDTHS) - 1)):
        lines.append(f"conv_transpose up{level} filters={WIDTHS[level]} kernel=2 stride=2")
        lines.append(f"concat from=up{level},skip{level}")
        add_level(f"joined{level}", WIDTHS[level], 1)
    return "\n".join([*lines, f"conv filters={job.classes} kernel=1", ""])


@contextmanager
def arguments_for(job: Job) -> Iterator[list[str]]:
    """Those of `pleat bench`, which trains on a squared error with SGD."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "unet.txt")
        path.write_text(describe(job))
        yield [str(path), f"--batch={job.batch}"]


def torch_milliseconds(bench: Bench, job: Job, env: Mapping[str, str]) -> dict[str, float]:
    """By layout."""
    worker = [sys.executable, ROOT / "bench" / "torch_unet_step.py", f"--threads={bench.threads}"]
    sizes = ["--batch", job.batch, "--patch", *job.patch, "--classes", job.classes]
    return dict(json.loads(output_of(*worker, *sizes, "--widths", *WIDTHS, env=env)))


def versus_torch(bench: Bench) -> None:
    """A quick run leaves out PyTorch's default allocator, which is seldom its best."""
    allocators = {"tuned malloc": TUNED_MALLOC}
    if not bench.quick:
        allocators["default malloc"] = {}
    table = []
    for job in (VOLUMES, IMAGES):
        ours: list[float] = []
        theirs: dict[str, list[float]] = defaultdict(list)
        with arguments_for(job) as model:
            step = ["bench", *model, "--seconds=1", f"--threads={bench.threads}"]
            for allocator in list(allocators) * (1 if bench.quick else ROUNDS):
                ours.append(bench.pleat(*step)["step_ms"])
                for layout, ms in torch_milliseconds(bench, job, allocators[allocator]).items():
                    theirs[f"{layout}, {allocator}"].append(ms)
        torch, best = min((median(seen), setting) for setting, seen in theirs.items())
        pleat = median(ours)
        table.append([job, f"{pleat:.0f}", f"{torch:.0f}", best, f"{torch / pleat:.2f}"])
    print_table(["Patches", "pleat, ms a step", "PyTorch", "Its best setting", "Ratio"], table)


def on_ranks(bench: Bench) -> None:
    """Two ranks of one thread, beside one process of two."""
    times: dict[str, list[float]] = {"threads": [], "data=2": [], "spatial=2": []}
    with arguments_for(VOLUMES) as model:
        step = ["bench", *model, "--seconds=1"]
        for split in list(times) * (1 if bench.quick else ROUNDS):
            if split == "threads":
                result = bench.pleat(*step, "--threads=2")
            else:
                result = SHARED_MEMORY.pleat(bench, 2, *step, f"--parallel={split}")
            times[split].append(result["step_ms"])
    threads = median(times.pop("threads"))
    print_table(
        ["Patches", "Split", "2 threads, ms a step", "2 ranks", "Ratio"],
        (
            [VOLUMES, split, f"{threads:.0f}", f"{median(ms):.0f}", f"{threads / median(ms):.2f}"]
            for split, ms in times.items()
        ),
    )


def memory_in_strips(bench: Bench) -> None:
    job = Job(1, (96, 96, 96) if bench.quick else (128, 128, 128), 3)
    with arguments_for(job) as model:
        alone = peak_megabytes(bench, 1, *model)
        shared = peak_megabytes(bench, 2, *model, "--parallel=spatial=2")
    print_table(
        ["Patches", "One process, MB", "Each of 2 ranks", "Ratio"],
        [[job, f"{alone:,.0f}", f"{shared:,.0f}", f"{shared / alone:.2f}"]],
    )
