"""The scaling table of LeNet-5: portable kernels, vector ones, threads, ranks, both, and a GPU."""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harness import Bench, output_of, print_table
from mpi import SHARED_MEMORY, print_timelines

EPOCHS = 2


def run(bench: Bench, way: str, ranks: int, *arguments: object) -> Any:
    cap = ["env", "PLEAT_ISA=portable"] if way == "Portable serial" else []
    command = [*cap, bench.build / "pleat", *arguments, "--json"]
    flags = ["--oversubscribe", "--bind-to", "none"]
    return json.loads(
        SHARED_MEMORY.run(ranks, *command, flags=flags) if ranks > 1 else output_of(*command)
    )


def table(bench: Bench) -> None:
    data = bench.data_set()
    cores = len(os.sched_getaffinity(0))
    counts = sorted({2**i for i in range(1, cores.bit_length())} | {max(cores, 2)})
    ways = [("Portable serial", 1, 1), ("Vector serial", 1, 1)]
    ways += [("OpenMP", 1, count) for count in counts]
    ways += [("MPI", count, 1) for count in counts]
    ways += [
        ("MPI and OpenMP", max(count // 2, 2), 2) for count in counts if count > 2 or cores < 4
    ]
    ways += [
        (device, 1, 1) for device in bench.pleat("info")["devices"] if device.startswith("cuda")
    ]
    rows = []
    seconds: list[float] = []
    steps = {}
    for name, ranks, threads in ways:
        flags = [
            f"--data={data}",
            f"--threads={threads}",
            f"--device={name if name.startswith('cuda') else 'cpu'}",
        ]
        with TemporaryDirectory() as folder:
            model = Path(folder) / "lenet5.safetensors"
            trained = run(
                bench,
                name,
                ranks,
                "train",
                "lenet5",
                f"--epochs={EPOCHS}",
                f"--out={model}",
                *flags,
            )
            # The first evaluation also brings the files into memory.
            tested = [run(bench, name, ranks, "eval", model, *flags) for _ in range(2)][-1]
        if ranks > 1:
            step = ["bench", "lenet5", "--seconds=0.2", f"--threads={threads}"]
            steps[f"{name}, {ranks} ranks"] = run(bench, name, ranks, *step)
        seconds.append(trained["seconds"])
        used = min(ranks * threads, cores)
        on_cores = len(seconds) > 1 and not name.startswith("cuda")
        rows.append(
            [
                name,
                ranks,
                threads,
                f"{seconds[-1]:.2f}",
                f"{tested['seconds']:.3f}",
                f"{tested['accuracy']:.2%}",
                f"{seconds[0] / seconds[-1]:.1f}",
                f"{seconds[1] / seconds[-1] / used:.0%}" if on_cores else "",
            ]
        )
    print_table(
        [
            f"LeNet-5, {EPOCHS} epochs",
            "Ranks",
            "Threads",
            "Training s",
            "Test s",
            "Accuracy",
            "Speed-up",
            "Efficiency",
        ],
        rows,
    )
    print_timelines(steps)
