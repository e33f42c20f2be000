"""Time many convolutions' variants, fit the cost model's prices to them, and rewrite prices.c."""

import argparse
import os
import re
import subprocess
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import cost_tasks
import numpy as np
from harness import ROOT, Bench, output_of, print_table
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]

PRICES = ROOT / "src/conv/prices.c"
LANES = {"avx2": 8, "avx512": 16}  # in the order of the columns of PRICES
ROW = re.compile(r"(\[PRICE_[^\]]+\] = \{)([^,]+), ([^}]+)\}")
TASK_WORDS = 7

# Relative errors beyond this are more likely disturbed runs, and count less.
USUAL_ERROR = 0.1
# Only the ranking within a task chooses a variant; the planner needs the level, but roughly.
LEVEL_WEIGHT = 0.2
# Nothing multiplies faster than the peak. Misses that one processor hides are not free on others.
FLOORS = {"PRICE_MULTIPLY]": 1, "+ 1]": 2, "+ 2]": 5}


@dataclass
class Timings:
    """A row for each variant of each task."""

    counts: Floats  # [row][price]
    cycles: Floats
    task: NDArray[np.int64]
    starts: NDArray[np.int64]  # each task's first row
    held_out: NDArray[np.bool_]  # by task

    def over_least(self, values: Floats) -> Floats:
        return np.asarray(values / np.minimum.reduceat(values, self.starts)[self.task])

    def task_sums(self, values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values, self.starts)[self.task])

    def excess(self, prices: Floats) -> Floats:
        """By task, the time of the model's choice over the least."""
        chosen = np.lexsort((self.counts @ prices, self.task))[self.starts]
        return self.over_least(self.cycles)[chosen]


def read_timings(program: Path, text: str, cycles_a_second: float) -> Timings:
    lines = [line.split() for line in text.splitlines()]
    seconds = np.array([float(word.split("=")[1]) for ws in lines for word in ws[TASK_WORDS:]])
    task = np.array([i for i, words in enumerate(lines) for _ in words[TASK_WORDS:]])
    done = subprocess.run([program, "counts"], input=text.encode(), capture_output=True, check=True)
    counts = np.frombuffer(done.stdout, np.float32).reshape(len(task), -1).astype(float)
    exists = ~np.isnan(counts[:, 0])
    kept, starts, task = np.unique(task[exists], return_index=True, return_inverse=True)
    held_out = np.array([zlib.crc32(lines[i][1].encode()) % 4 == 0 for i in kept])
    return Timings(counts[exists], seconds[exists] * cycles_a_second, task, starts, held_out)


def least_squares_above(normal: Floats, right: Floats, start: Floats, floor: Floats) -> Floats:
    """Solves normal equations one unknown at a time, keeping each above its floor."""
    x = start.copy()
    for _ in range(100):
        for i in np.flatnonzero(np.diag(normal)):
            x[i] = max(x[i] + (right[i] - normal[i] @ x) / normal[i, i], floor[i])
    return x


def fit(t: Timings, used: NDArray[np.bool_], prices: Floats) -> Floats:
    """Gauss-Newton steps on the logarithms of the times, with the near winners counting most."""
    names = [row[0] for row in ROW.findall(PRICES.read_text())]
    floor = np.array([sum(FLOORS[key] for key in FLOORS if key in name) for name in names], float)
    variants = t.task_sums(np.ones_like(t.cycles))
    for _ in range(20):
        estimate = t.counts @ prices
        share = (t.over_least(estimate) * t.over_least(t.cycles)) ** -0.75
        share /= t.task_sums(share)
        errors = np.column_stack([t.counts / estimate[:, None], np.log(t.cycles / estimate)])
        levels = t.task_sums(errors * share[:, None])
        weight = share * np.sqrt(np.minimum(variants, 12)) * used[t.task]
        normal = np.zeros((len(prices) + 1,) * 2)
        for part, importance in ((errors - levels, 1), (levels, LEVEL_WEIGHT)):
            trust = importance * weight / np.hypot(part[:, -1], USUAL_ERROR)
            normal += (part * trust[:, None]).T @ part
        slopes = normal[:-1, :-1]
        step = least_squares_above(slopes, slopes @ prices + normal[:-1, -1], prices, floor)
        prices = (prices + step) / 2
    return prices


def stored_prices(column: int) -> Floats:
    return np.array([float(row[1 + column]) for row in ROW.findall(PRICES.read_text())])


def store_prices(column: int, prices: Floats) -> None:
    rounded = iter(f"{round(float(f'{price:.3g}'), 2):g}" for price in prices)

    def with_new_price(row: re.Match[str]) -> str:
        both = [row[2], row[3]]
        both[column] = next(rounded)
        return f"{row[1]}{both[0]}, {both[1]}}}"

    PRICES.write_text(ROW.sub(with_new_price, PRICES.read_text()))


def refit(t: Timings, column: int) -> None:
    before = stored_prices(column)
    trial = fit(t, ~t.held_out, before)
    store_prices(column, fit(t, np.ones_like(t.held_out), trial))
    table = []
    for name, prices in (("As they were", before), ("Fitted to the other tasks", trial)):
        excess = t.excess(prices)[t.held_out]
        mean = np.exp(np.log(excess).mean())
        table.append([name, f"{mean:.3f}", f"{(excess <= 1.2).sum()} of {len(excess)}"])
    print_table(["Prices", "Held-out tasks' time over the least", "Within 20%"], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("isa", choices=LANES)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--seconds", type=float, default=600, help="of new timings")
    parser.add_argument("--seed", type=int, default=0, help="of the random layers")
    args = parser.parse_args()
    os.environ["PLEAT_ISA"] = args.isa
    build = args.build.resolve()
    output_of("cmake", "--build", build, "--target", "pleat-cli", "time_variants")
    program, layers = build / "bench/time_variants", Path(__file__).with_name("layers.csv")
    info = Bench(build, 1, layers, None, []).pleat("info", "--threads=1", "--seconds=1")
    if info["isa"] != args.isa:
        parser.error(f"this processor lacks {args.isa}")

    # Timings of earlier runs count too, so a changed model can be fitted with --seconds=0.
    kept = build / f"variants-{args.isa}.txt"
    tasks = "\n".join(cost_tasks.all_tasks(build / "pleat", layers, args.seed))
    with kept.open("a") as file:
        subprocess.run([program, str(args.seconds)], input=tasks.encode(), stdout=file, check=True)
    cycles_a_second = 1e9 * info["peak_gflops"] / (2 * LANES[args.isa])
    refit(read_timings(program, kept.read_text(), cycles_a_second), list(LANES).index(args.isa))


if __name__ == "__main__":
    main()
