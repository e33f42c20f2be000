"""The convolutions that the cost model is fitted to, as lines for time_variants.c."""

import csv
import random
import re
import subprocess
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

PASSES = ["forward", "grad-input", "grad-weight"]
# Each network's training batch, cut where that leaves its layers' ranking alone.
NETWORKS = {"resnet20": 128, "resnet18": 32, "mobilenet_v2": 32, "resnet50": 16, "vgg16": 8}
LENET = ["n=16,c=1,h=28,w=28,k=6,r=5,s=5,pad=2", "n=16,c=6,h=14,w=14,k=16,r=5,s=5"]
CHANNELS = [8, 16, 24, 32, 40, 48, 64, 64, 80, 96, 128, 128, 160, 192, 256, 256, 320, 384, 512, 768]
SIDES = [4, 7, 8, 10, 13, 14, 16, 19, 20, 26, 28, 32, 35, 40, 48, 56, 64, 75, 96, 112, 128, 224]


def passes_of(problem: str) -> list[str]:
    """Training never needs the input gradient of a first layer."""
    return [name for name in PASSES if name != "grad-input" or not re.search(",c=[13],", problem)]


def training(label: str, problem: str, tail: str = "nhwc fp32 0 2") -> list[str]:
    return [f"{label} {problem} {name} {tail}" for name in passes_of(problem)]


def listed_problems(path: Path) -> dict[str, str]:
    return {
        row["name"]: ",".join(f"{key}={value}" for key, value in list(row.items())[2:])
        for row in csv.DictReader(path.read_text().splitlines())
    }


def network_layers(pleat: Path) -> Iterator[str]:
    for name, batch in NETWORKS.items():
        step = [str(pleat), "bench", name, "--batch=1", "--inference", "--seconds=0", "--verbose"]
        told = subprocess.run(step, capture_output=True, text=True, check=True).stderr
        for shape in dict.fromkeys(re.findall(r"forward pass of n=1,(\S+):", told)):
            yield from training(name, f"n={batch},{shape}")
            yield f"{name}:single n=1,{shape} forward nhwc fp32 1 2"
    for problem in LENET:
        yield from training("lenet5", problem, "lanes fp32 0 1")


def random_problem(draw: random.Random, in_lanes: bool) -> tuple[str, float, int]:
    """The problem, its multiplications, and the values in its larger tensor."""
    kind = draw.choices(
        ["3x3", "1x1", "large", "strided", "first", "depthwise", "grouped", "dilated", "signal"],
        [36, 12, 12, 10, 8, 8, 5, 4, 5],
    )[0]
    n = 16 if in_lanes else draw.choice([1, 1, 1, 2, 4, 8, 16, 16, 32, 32, 64, 128, 256])
    c = draw.choice([1, 3, 4, 6, 8, 12, 16] if in_lanes else [4, 6, 12, 20, 100, *CHANNELS * 2])
    k = draw.choice([c, c, 2 * c, draw.choice(CHANNELS)])
    h = draw.choice(SIDES)
    w = h if draw.random() < 0.8 else draw.choice(SIDES)
    r, stride, groups, dilation = 3, 1, 1, 1
    if in_lanes:
        r, k, kind = draw.choice([3, 5]), draw.choice([4, 6, 8, 10, 16, 20, 32]), "lanes"
    elif kind == "1x1":
        r, stride, c, k = 1, draw.choice([1, 1, 1, 2]), c * draw.choice([1, 4]), k * 2
    elif kind == "large":
        r = draw.choice([2, 4, 5, 5, 5, 7, 7, 9, 11, 13])
    elif kind == "strided":
        r, stride = draw.choice([3, 3, 3, 4, 5, 7]), 2
    elif kind == "first":
        r, stride = draw.choice([(3, 1), (3, 2), (5, 1), (5, 2), (7, 2), (9, 1), (11, 4), (4, 4)])
        c, k = draw.choice([1, 3, 3]), draw.choice([6, 16, 32, 64, 96])
    elif kind == "depthwise":
        r, stride, k, groups = draw.choice([3, 3, 5, 7, 9, 13, 31]), draw.choice([1, 1, 2]), c, c
    elif kind == "grouped":
        groups = draw.choice([2, 4, 8, 32])
        c = k = groups * draw.choice([2, 4, 8, 16, 24, 48])
    elif kind == "dilated":
        dilation = draw.choice([2, 4])
    s = r
    if kind == "signal":
        r, s, h, w = 1, draw.choice([3, 5, 9, 15, 31]), 1, h * w
    pad = "{}x{}".format(*((taps - 1) // 2 * dilation for taps in (r, s)))
    if draw.random() < 0.15 and min(h, w) > 2 * s * dilation:
        pad = "0"
    text = f"n={n},c={c},h={h},w={w},k={k},r={r},s={s},stride={stride},pad={pad}"
    pixels = n * h * w if min(h, 2 * w) >= r else 0
    multiplies = pixels * c * k * r * s / groups / stride**2
    return f"{text},dilation={dilation},groups={groups}", multiplies, pixels * max(c, k)


def random_layers(count: int, seed: int) -> Iterator[str]:
    draw = random.Random(seed)
    for index in range(count):
        in_lanes = draw.random() < 0.05
        most = draw.choice([3e8, 1e9, 2e9, 6e9])
        while True:
            problem, multiplies, values = random_problem(draw, in_lanes)
            if in_lanes and 2e4 < values < 3e5:
                break
            if not in_lanes and most / 60 < multiplies + 40 * values < most and values < 2e7:
                break
        precision = "bf16" if draw.random() < 0.12 else "fp32"
        threads = 1 if multiplies < 1e9 and draw.random() < 0.2 else 2
        label = f"random:{index}"
        if in_lanes:
            yield from training(label, problem, "lanes fp32 0 1")
            continue
        yield from draw.sample(training(label, problem, f"nhwc {precision} 0 {threads}"), 2)
        if draw.random() < (0.8 if problem.startswith("n=1,") else 0.15):
            yield f"{label} {problem} forward nhwc {precision} 1 {threads}"


def all_tasks(pleat: Path, layers: Path, seed: int) -> list[str]:
    """More than there will be time for; the random ones come last."""
    listed = (training(f"layers:{name}", text) for name, text in listed_problems(layers).items())
    return [*chain(*listed), *network_layers(pleat), *random_layers(5000, seed)]
