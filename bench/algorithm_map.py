"""Draw which algorithm wins, and by how much, across filter size and problem size."""

from convolution import PASSES
from harness import Bench
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

KERNELS = [1, 3, 5, 7, 9, 13]
# Images, channels and filters, and the side of an image; in order of work.
PROBLEMS = [(1, 8, 16), (1, 32, 32), (32, 8, 32), (1, 128, 32), (8, 32, 64), (8, 128, 32)]
COLOURS = {"direct": "#9a9a9a", "winograd": "#2b7bba", "fft": "#e07b22"}


def winner(bench: Bench, problem: str, kernel: int) -> tuple[str, float]:
    """The fastest algorithm over the three passes, and direct's time over its time."""
    times: dict[str, float] = {}
    for algo in [name for name in COLOURS if name != "winograd" or kernel in (3, 5)] * 2:
        result = bench.pleat("bench", problem, f"--algo={algo}", "--seconds=0.05")
        total = sum(result[name]["ms"] for name in PASSES)
        times[algo] = min(total, times.get(algo, total))
    best = min(times, key=lambda algo: times[algo])
    return best, times["direct"] / times[best]


def draw(bench: Bench) -> None:
    figure = Figure(figsize=(8, 4.6), dpi=100, layout="constrained")
    axes = figure.subplots()
    cells: list[list[list[float]]] = []
    for row, (images, channels, side) in enumerate(PROBLEMS):
        cells.append([])
        for column, kernel in enumerate(KERNELS):
            problem = f"n={images},c={channels},k={channels},h={side},w={side},"
            algo, gain = winner(bench, f"{problem}r={kernel},s={kernel},pad={kernel // 2}", kernel)
            strength = min(0.25 + 0.07 * gain, 0.9)
            cells[row].append([1 - strength * (1 - part) for part in to_rgb(COLOURS[algo])])
            label = algo if algo == "direct" else f"{algo}\n{gain:.1f}x"
            axes.text(column, row, label, ha="center", va="center")
    axes.imshow(cells, aspect="auto", origin="lower")
    axes.set_xticks(range(len(KERNELS)), [f"{kernel}x{kernel}" for kernel in KERNELS])
    axes.set_yticks(range(len(PROBLEMS)), [f"{n} x {c} x {side}x{side}" for n, c, side in PROBLEMS])
    axes.set_xlabel("filter")
    axes.set_ylabel("images x channels x pixels, with as many filters as channels")
    axes.set_title("The fastest algorithm, and its speed over pleat's direct kernels")
    path = bench.build / "algorithm-map.png"
    figure.savefig(path)
    print(f"drew {path}")
