"""Running the programs that benchmarks time, and printing tables."""

import csv
import importlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import NamedTemporaryFile
from typing import Any

ROOT = Path(__file__).resolve().parents[1]


def output_of(*command: object, env: Mapping[str, str] | None = None) -> str:
    """Standard output. Standard error is shown only if the command fails."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, env={**os.environ, **(env or {})})
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def script(name: str, *arguments: str) -> str | None:
    """The path that a set-up script prints, or None if it has said why there is none."""
    done = subprocess.run([ROOT / "scripts" / name, *arguments], stdout=subprocess.PIPE, text=True)
    return done.stdout.strip() if done.returncode == 0 else None


@dataclass(frozen=True)
class Cost:
    """Of a whole command."""

    result: Any
    seconds: float
    peak_megabytes: float


@dataclass(frozen=True)
class Bench:
    build: Path
    threads: int
    layers: Path
    data: str | None
    models: Sequence[str]
    quick: bool = False

    def pleat(self, *arguments: object) -> Any:
        return json.loads(output_of(self.build / "pleat", *arguments, "--json"))

    def cost_of(self, *arguments: object) -> Cost:
        """A child's peak memory starts at its parent's, so the small GNU time is the parent."""
        with NamedTemporaryFile("r") as usage:
            timer = ["/usr/bin/time", "--format=%e %M", f"--output={usage.name}"]
            text = output_of(*timer, self.build / "pleat", *arguments, "--json")
            seconds, kib = map(float, usage.read().split())
        return Cost(json.loads(text), seconds, kib * 1024 / 1e6)

    def package(self) -> Any:
        """The Python package, on this build's library."""
        os.environ["PLEAT_LIBRARY"] = str(self.build / "libpleat.so")
        if str(ROOT / "python") not in sys.path:
            sys.path.insert(0, str(ROOT / "python"))
        return importlib.import_module("pleat")

    def data_set(self) -> str:
        return self.data or script("fashion-mnist.sh") or sys.exit("no data; pass --data")

    def program(
        self, name: str, *arguments: object, configure: Sequence[str] = (), kept_as: str = ""
    ) -> list[dict[str, str]]:
        """Builds and runs one of the C benchmarks. Its rows are also kept in the build folder."""
        print(f"running {name}; this takes some minutes", file=sys.stderr)
        output_of("cmake", "-S", ROOT, "-B", self.build, *configure)
        output_of("cmake", "--build", self.build, "--target", name)
        text = output_of(self.build / "bench" / name, *arguments)
        (self.build / f"{kept_as or name}.csv").write_text(text)
        return list(csv.DictReader(text.splitlines()))


def median_seconds(run: Callable[[], object], seconds: float, fewest: int = 1) -> float:
    """Of as many runs as fill the time."""
    times: list[float] = []
    while len(times) < fewest or sum(times) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return median(times)


def medians_in_turn(jobs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    seen = [[median_seconds(job, 0) for job in jobs.values()] for _ in range(rounds)]
    return dict(zip(jobs, map(median, zip(*seen, strict=True)), strict=True))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        padded = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print("| " + " | ".join(padded) + " |")
    print(flush=True)
