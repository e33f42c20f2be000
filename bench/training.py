"""Real epochs of LeNet-5 beside PyTorch's steps, and PyTorch itself with pleat under it."""

import json
import os
import subprocess
import sys
from statistics import median

from harness import ROOT, Bench, output_of, print_table

BATCH = 300
ROUNDS = 5
TUNED_MALLOC = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "17179869184",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
TORCH_SETTINGS = {
    "NCHW": ([], {}),
    "NCHW, tuned malloc": ([], TUNED_MALLOC),
    "channels_last": (["--channels-last"], {}),
    "channels_last, tuned malloc": (["--channels-last"], TUNED_MALLOC),
}


def lenet(bench: Bench) -> None:
    data = bench.data_set()
    train = ["train", "lenet5", f"--data={data}", "--epochs=1", f"--batch={BATCH}"]
    step = [sys.executable, ROOT / "bench" / "torch_step.py", "lenet5", f"--batch={BATCH}"]
    torch_rates: dict[str, list[float]] = {setting: [] for setting in TORCH_SETTINGS}
    rates: list[float] = []
    single_rates: list[float] = []
    loop_gains: list[float] = []
    for _ in range(ROUNDS):
        for setting, (flags, env) in TORCH_SETTINGS.items():
            peer = json.loads(output_of(*step, f"--threads={bench.threads}", *flags, env=env))
            torch_rates[setting].append(peer["images_per_second"])
        peaks = []
        for threads, results in ((bench.threads, rates), (1, single_rates)):
            results.append(bench.pleat(*train, f"--threads={threads}")["images_per_second"])
            peaks.append(bench.pleat("info", "--seconds=1", f"--threads={threads}")["peak_gflops"])
        loop_gains.append(peaks[0] / peaks[1])

    rows = {"pleat, real epochs": rates, "pleat, 1 thread": single_rates}
    rows |= {f"PyTorch {peer['version']}, {name}": seen for name, seen in torch_rates.items()}
    print_table(
        [f"LeNet-5, batch {BATCH}", f"images/s, median of {ROUNDS}", "slowest", "fastest"],
        ([name, *(f"{f(seen):,.0f}" for f in (median, min, max))] for name, seen in rows.items()),
    )
    by_median = median(rates) / max(median(seen) for seen in torch_rates.values())
    by_best = max(rates) / max(max(seen) for seen in torch_rates.values())
    print(f"pleat over PyTorch's best setting: {by_median:.2f} by medians, {by_best:.2f} by bests")
    gain, loop_gain = median(rates) / median(single_rates), median(loop_gains)
    print(f"{bench.threads} threads over 1: pleat {gain:.2f}, a bare FMA loop {loop_gain:.2f}")


def under_torch(bench: Bench) -> None:
    """In a process of its own, which has this build's library."""
    paths = [str(ROOT / "python"), *filter(None, [os.environ.get("PYTHONPATH")])]
    env = {"PYTHONPATH": os.pathsep.join(paths), "PLEAT_LIBRARY": str(bench.build / "libpleat.so")}
    command = [sys.executable, str(ROOT / "bench" / "under_torch.py"), f"--threads={bench.threads}"]
    command += ["--quick"] if bench.quick else []
    subprocess.run([*command, *bench.models], env={**os.environ, **env}, check=True)
