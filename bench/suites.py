"""Convolution beside oneDNN, on the listed layers and on the sweep.

As a program, it prints the tables of what `versus_onednn --csv` has written to some files.
"""

import csv
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import sweep
from convolution import PASSES, Row, family, grouped, limits_of, print_rates
from harness import Bench, print_table, script
from sweep_networks import FAMILIES

# oneDNN has no fast path for most of the work of these, so they would flatter a mean.
LEFT_OUT_OF_MEANS = {"depthwise_31", "depthwise_7", "depthwise"}


def total(rows: Sequence[Row], key: str) -> float:
    return sum(float(row[key]) for row in rows)


def is_fair(row: Row) -> bool:
    """Whether oneDNN has more than its reference loops, or a known weak spot, for this pass."""
    return row["weak_spot"] == "0" and not row["onednn_algo"].startswith("ref")


@dataclass(frozen=True)
class Result:
    """The passes of one layer."""

    passes: list[Row]

    @property
    def name(self) -> str:
        return self.passes[0]["layer"]

    @property
    def fair(self) -> list[Row]:
        return [row for row in self.passes if is_fair(row)] or self.passes

    @property
    def counts(self) -> bool:
        return self.name not in LEFT_OUT_OF_MEANS and any(map(is_fair, self.passes))

    @property
    def ratio(self) -> float:
        return total(self.fair, "onednn_ms") / total(self.fair, "pleat_ms")

    @property
    def nchw(self) -> float:
        return total(self.passes, "nchw_ms") / total(self.passes, "pleat_ms")

    @property
    def share(self) -> float:
        return 1e3 * sum(max(limits_of(row)) for row in self.fair) / total(self.fair, "pleat_ms")

    def cells(self) -> list[str]:
        times = (f"{total(self.fair, key):.4g}" for key in ("pleat_ms", "onednn_ms"))
        algos = ", ".join(dict.fromkeys(map(family, self.fair)))
        ratio = f"{self.ratio:.2f}" if self.counts else f"({self.ratio:.2f})"
        return [self.name, *times, ratio, f"{self.nchw:.2f}", f"{self.share:.0%}", algos]


COLUMNS = ["Layer", "pleat ms", "oneDNN ms", "Ratio", "NCHW/NHWC", "Share", "pleat's choice"]


def results_of(rows: Sequence[Row]) -> list[Result]:
    return [Result(passes) for passes in grouped(rows, lambda r: r["suite"] + r["layer"]).values()]


def summary(suite: str, results: Sequence[Result]) -> list[object]:
    counted = [result for result in results if result.counts] or results
    lowest, slowest = min(counted, key=lambda r: r.ratio), max(results, key=lambda r: r.nchw)
    return [
        suite,
        len(counted),
        f"{geometric_mean(result.ratio for result in counted):.2f}",
        f"{lowest.ratio:.2f} {lowest.name}",
        f"{geometric_mean(result.nchw for result in results):.2f}",
        f"{slowest.nchw:.2f} {slowest.name}",
        f"{geometric_mean(result.share for result in counted):.0%}",
    ]


def print_summaries(rows: Sequence[Row], whole: str | None = None) -> None:
    suites = grouped(rows, lambda row: row["suite"]) | ({whole: list(rows)} if whole else {})
    print_table(
        ["Suite", "Layers", "Geometric mean", "Lowest", "NCHW/NHWC", "Highest", "Share"],
        [summary(suite, results_of(these)) for suite, these in suites.items()],
    )


def print_listed(rows: Sequence[Row]) -> None:
    print_table(["Suite", *COLUMNS], [[r.passes[0]["suite"], *r.cells()] for r in results_of(rows)])
    timed_anyway = [
        [row["layer"], PASSES[int(row["pass"])], row["pleat_ms"], row["onednn_ms"]]
        for row in rows
        if not is_fair(row) and not math.isnan(float(row["onednn_ms"]))
    ]
    if timed_anyway:
        print_table(["Left out of the ratios", "Pass", "pleat ms", "oneDNN ms"], timed_anyway)
    print_summaries(rows)


def print_sweep(rows: Sequence[Row]) -> None:
    worst_first = sorted(results_of(rows), key=lambda result: result.ratio)
    print_table([*COLUMNS, "Problem"], [[*r.cells(), r.passes[0]["problem"]] for r in worst_first])
    print_summaries(rows, "the sweep")


def report(rows: Sequence[Row]) -> None:
    if not rows:
        print("no layer has that name")
        return
    print_rates(f"oneDNN {rows[0]['onednn_version']}. Limits", rows[0])
    worst = max(rows, key=lambda row: float(row["error"]))
    where = f"{PASSES[int(worst['pass'])]} of {worst['problem']}"
    print(f"Largest relative L2 error at sampled results: {worst['error']}, in {where}\n")
    if listed := [row for row in rows if row["suite"] not in FAMILIES]:
        print_listed(listed)
    if drawn := [row for row in rows if row["suite"] in FAMILIES]:
        print_sweep(drawn)


def compare(bench: Bench, name: str, *arguments: object) -> None:
    prefix = script("peers.sh", "onednn")
    if prefix is None:
        print("skipped the comparison with oneDNN, which is not installed")
        return
    words = ["--csv", "--layout=both", *arguments, *bench.models]
    configure = [f"-DONEDNN_PREFIX={prefix}"]
    report(bench.program("versus_onednn", *words, configure=configure, kept_as=name))


def listed_layers(bench: Bench) -> None:
    others = [Path(__file__).with_name(name) for name in ("volumes.csv", "cliffs.csv")]
    compare(bench, "versus_onednn", bench.layers, *others)


def drawn_layers(bench: Bench) -> None:
    layers = bench.build / "sweep_layers.csv"
    layers.write_text(sweep.draw())
    compare(bench, "sweep", "--seconds=0.2", layers)


if __name__ == "__main__":
    texts = [Path(path).read_text() for path in sys.argv[1:]]
    report([row for text in texts for row in csv.DictReader(text.splitlines())])
