"""The speed of the defaults, which measure nothing, beside that of tuned plans."""

import json
import tempfile
from collections.abc import Iterator
from statistics import geometric_mean, median
from typing import Any

import cost_tasks
from convolution import PASSES
from harness import Bench, output_of, print_table

NETWORKS = ["lenet5", "resnet20", "resnet18", "vgg16", "mobilenet_v2"]
ROUNDS = 5


def in_turn(bench: Bench, job: str, seconds: float) -> Iterator[list[Any]]:
    """The results of some rounds, each untuned and then tuned."""
    with tempfile.TemporaryDirectory() as tuned:
        output_of(bench.build / "pleat", "tune", job, env={"PLEAT_CACHE_DIR": tuned})
        command = [bench.build / "pleat", "bench", job, f"--seconds={seconds}", "--json"]
        for _ in range(ROUNDS):
            yield [json.loads(output_of(*command, env={"PLEAT_CACHE_DIR": c})) for c in ("", tuned)]


def networks(bench: Bench) -> None:
    table = []
    for model in bench.models or NETWORKS:
        rounds = [[run["images_per_second"] for run in two] for two in in_turn(bench, model, 2)]
        rates = [f"{median(side):.1f}" for side in zip(*rounds, strict=True)]
        table.append([model, *rates, f"{median(plain / tuned for plain, tuned in rounds):.2f}"])
    print_table(["Training", "Untuned images/s", "Tuned", "Ratio"], table)


def layers(bench: Bench) -> None:
    table, ratios = [], []
    for name, problem in cost_tasks.listed_problems(bench.layers).items():
        passes = [key for key in PASSES if key.replace("_", "-") in cost_tasks.passes_of(problem)]
        sides = zip(*in_turn(bench, problem, 0.3), strict=True)
        plain, tuned = (
            sum(min(run[key]["ms"] for run in runs) for key in passes) for runs in sides
        )
        ratios.append(tuned / plain)
        table.append([name, f"{plain:.2f}", f"{tuned:.2f}", f"{ratios[-1]:.2f}"])
    print_table(["Layer", "Untuned ms", "Tuned", "Ratio of speeds"], table)
    print(f"geometric mean {geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")
