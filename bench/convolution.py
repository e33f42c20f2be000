"""FFTs beside FFTW, how well algorithms are chosen, and how time grows with a problem."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from statistics import geometric_mean, median

from harness import Bench, print_table

Row = dict[str, str]

PASSES = ["forward", "grad_input", "grad_weight"]


def grouped(rows: Iterable[Row], key: Callable[[Row], str]) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def limits_of(row: Row) -> tuple[float, float]:
    """Seconds at the FMA peak, and at the memory's bandwidth."""
    return (
        float(row["flops"]) / float(row["peak_flops"]),
        float(row["bytes"]) / float(row["bandwidth"]),
    )


def print_rates(title: str, row: Row) -> None:
    peak, bandwidth = (float(row[key]) / 1e9 for key in ("peak_flops", "bandwidth"))
    print(f"{title}: {peak:.0f} GFLOP/s, {bandwidth:.0f} GB/s")


def family(row: Row) -> str:
    """The algorithm and its transform, without block sizes."""
    sizes = r"-(fused|staged|swept|lean|chunked|\d+x)\d+.*$|(?<=lanes)-16$|(?<=rows-f\d)-\d+$"
    return re.sub(sizes, "", row["algo"])


def versus_fftw(bench: Bench) -> None:
    rows = bench.program("versus_fftw")
    table = [["FFTW's time over pleat's", *grouped(rows, lambda row: row["size"])]]
    ratios: list[float] = []
    for direction, sizes in grouped(rows, lambda row: row["direction"]).items():
        ratios += (these := [float(row["fftw_us"]) / float(row["pleat_us"]) for row in sizes])
        table.append([direction, *(f"{ratio:.1f}" for ratio in these)])
    print_table(table[0], table[1:])
    mean = geometric_mean(ratios)
    print(f"{rows[0]['fftw_version']}: geometric mean {mean:.2f}, lowest {min(ratios):.2f}")


def choices(bench: Bench) -> None:
    rows = bench.program("survey", bench.layers)
    table = []
    for chooser in ("tuner", "model"):
        excess = []
        for candidates in grouped(rows, lambda row: row["layer"] + row["pass"]).values():
            chosen = next(row["algo"] for row in candidates if row["chosen_by"] == chooser)
            mine = min(float(row["ms"]) for row in candidates if row["algo"] == chosen)
            excess.append(mine / min(float(row["ms"]) for row in candidates))
        within = [f"{sum(x <= bound for x in excess)} of {len(excess)}" for bound in (1.05, 1.2)]
        spread = [f"{f(excess):.2f}" for f in (median, geometric_mean, max)]
        table.append([chooser, *within, *spread])
    print_table(
        ["Chosen by", "Within 5%", "Within 20%", "Median", "Geometric mean", "Worst"], table
    )
    print(f"longest tuning of one pass: {max(float(r['tuning_seconds']) for r in rows):.1f} s\n")

    errors = []
    for name, runs in sorted(grouped(rows, lambda r: re.sub(r"fft.*", "fft", family(r))).items()):
        by_pass = grouped(runs, lambda row: row["pass"])
        worst = (max((float(r["error"]) for r in by_pass[str(i)]), default=0) for i in range(3))
        errors.append([name, *(f"{error:.1e}" if error else "" for error in worst)])
    print_table(["Largest relative L2 error", *PASSES], errors)


def growth(bench: Bench) -> None:
    table = []
    for kernel in (3, 9):
        sizes = ["n=4,h=80,w=80", "n=40,h=80,w=80", "n=4,h=253,w=253"]
        best: dict[str, float] = {}
        space: dict[str, int] = {}
        for size in sizes * 3:
            problem = f"{size},c=32,k=32,r={kernel},s={kernel},pad={kernel // 2}"
            result = bench.pleat("bench", problem, "--workspace=64M", "--seconds=0.5")
            total = sum(result[name]["ms"] for name in PASSES)
            best[size] = min(total, best.get(size, total))
            space[size] = max(result[name]["workspace_bytes"] for name in PASSES)
        for size in sizes:
            times = f"{best[size] / next(iter(best.values())):.1f}"
            table.append(
                [
                    f"{kernel}x{kernel}",
                    size,
                    f"{best[size]:.1f}",
                    times,
                    f"{space[size] / 2**20:.1f}",
                ]
            )
    print_table(["Filter", "32 channels", "ms", "Times the first", "Workspace MiB"], table)


def large_volume(bench: Bench) -> None:
    """Needs 5 GB of memory."""
    table = []
    for layout in ("nhwc", "nchw"):
        first = 0.0
        for d, h, w in ((64, 96, 96), (256, 256, 256)):
            problem = f"n=1,c=32,d={d},h={h},w={w},k=32,t=3,r=3,s=3,pad=1"
            result = bench.pleat("bench", problem, "--layout", layout)
            total = sum(result[name]["ms"] for name in PASSES)
            per_voxel = 1e6 * total / (d * h * w)
            first = first or per_voxel
            space = max(result[name]["workspace_bytes"] for name in PASSES) / 2**20
            times = [f"{total:.0f}", f"{per_voxel:.1f}", f"{per_voxel / first:.2f}"]
            table.append([layout, f"{d}x{h}x{w}", *times, f"{space:.1f}"])
    print_table(
        ["Layout", "32 channels", "ms", "ns a voxel", "Times the small", "Workspace MiB"], table
    )
