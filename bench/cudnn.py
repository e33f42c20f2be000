"""The layers, LeNet-5 and ResNet-18 on a GPU, beside PyTorch with cuDNN."""

import csv
import json
import sys
from statistics import geometric_mean
from typing import Any

from harness import ROOT, Bench, output_of, print_table

BATCHES = {"lenet5": 300, "resnet18": 128}
PASSES = ("forward", "grad_input", "grad_weight")
SIZES = ("n", "c", "h", "w", "k", "r", "s", "stride", "pad", "groups")


def peer_times(bench: Bench, networks: list[str], *flags: str) -> Any:
    """Beside an OpenCL device that may be no GPU, PyTorch runs on its first GPU if it has one."""
    probe = "import torch; print('cuda' if torch.cuda.is_available() else 'cpu')"
    device = bench.device
    if not device.startswith("cuda"):
        device = output_of(sys.executable, "-c", probe).strip()
    batches = (f"{name}:{BATCHES[name]}" for name in networks)
    script = ROOT / "bench" / "torch_gpu.py"
    return json.loads(output_of(sys.executable, script, device, bench.layers, *batches, *flags))


def compare(bench: Bench) -> None:
    networks = [name for name in BATCHES if name in bench.models or not bench.models]
    on_device = (f"--device={bench.device}", "--tune-seconds=0.1")
    fp32, tf32 = peer_times(bench, networks), peer_times(bench, networks, "--tf32")
    print(f"pleat on {bench.device} beside {fp32['peer']}; ratios over 1 are in pleat's favour\n")

    rows: list[list[object]] = []
    suites: dict[str, list[tuple[float, float]]] = {}
    for layer in csv.DictReader(bench.layers.read_text().splitlines()):
        problem = ",".join(f"{key}={layer[key]}" for key in SIZES)
        own = bench.pleat("bench", problem, "--seconds=0.1", *on_device)
        for i, name in enumerate(PASSES):
            ms = own[name]["ms"]
            exact, rounded = (peer["layers"][layer["name"]][i] / ms for peer in (fp32, tf32))
            suites.setdefault(layer["suite"], []).append((exact, rounded))
            figures = (f"{ms:.3f}", f"{exact:.2f}", f"{rounded:.2f}")
            rows.append([layer["name"], name, own[name]["algo"], *figures])
    print_table(["layer", "pass", "algorithm", "ms", "over fp32", "over TF32"], rows)
    print_table(
        ["suite, geometric mean", "over fp32", "over TF32"],
        (
            [suite, *(f"{geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))]
            for suite, ratios in suites.items()
        ),
    )

    rows = []
    for name in networks:
        step = bench.pleat("bench", name, f"--batch={BATCHES[name]}", *on_device)
        rate = step["images_per_second"]
        ratios = (f"{rate / peer[name]:.2f}" for peer in (fp32, tf32))
        rows.append([name, BATCHES[name], f"{rate:,.0f}", *ratios])
    print_table(["training", "batch", "images/s", "over fp32", "over TF32"], rows)
