"""Time PyTorch with cuDNN on convolutions and training steps, and print the times as JSON."""

import argparse
import csv
import json
import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import torch
from torch_models import MODELS

LAYOUTS = (torch.contiguous_format, torch.channels_last)
WARM_UP_RUNS = 2  # cuDNN picks its algorithm in the first


def times_of(run: Callable[[], object], seconds: float) -> list[float]:
    times: list[float] = []
    while len(times) < WARM_UP_RUNS + 3 or sum(times[WARM_UP_RUNS:]) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return times[WARM_UP_RUNS:]


def run_and_wait(run: Callable[[], torch.Tensor], device: str) -> None:
    run()
    if device != "cpu":
        torch.cuda.synchronize(device)


def layer_ms(layer: Mapping[str, str], device: str) -> list[float]:
    """The best run of each pass, in its better layout."""
    n, c, h, w, k, r, s, stride, pad, groups = (
        int(layer[key]) for key in ("n", "c", "h", "w", "k", "r", "s", "stride", "pad", "groups")
    )
    best = [float("inf")] * 3
    for layout in LAYOUTS:
        x = torch.randn(n, c, h, w, device=device).contiguous(memory_format=layout)
        filters = torch.randn(k, c // groups, r, s, device=device).contiguous(memory_format=layout)
        forward = partial(torch.nn.functional.conv2d, x, filters, None, stride, pad, 1, groups)
        shape = ([stride] * 2, [pad] * 2, [1, 1], False, [0, 0], groups)
        backward = partial(torch.ops.aten.convolution_backward, forward(), x, filters, None, *shape)
        masks = ([True, False, False], [False, True, False])
        for i, run in enumerate([forward, *(partial(backward, mask) for mask in masks)]):
            best[i] = min(best[i], 1e3 * min(times_of(partial(run_and_wait, run, device), 0.03)))
    return best


def images_per_second(name: str, batch: int, device: str, layout: torch.memory_format) -> float:
    """The median step. Like pleat's, each uploads a pinned batch and reads its loss."""
    spec = MODELS[name]
    model = spec.build().to(device, memory_format=layout)
    images = torch.randn(batch, *spec.input).contiguous(memory_format=layout)
    images = images if device == "cpu" else images.pin_memory()
    labels = (torch.arange(batch) % spec.classes).to(device)
    optimizer = torch.optim.SGD(
        model.parameters(), lr=1e-5, momentum=0.9, weight_decay=5e-4, nesterov=True, fused=True
    )

    def step() -> None:
        optimizer.zero_grad(set_to_none=True)
        loss = torch.nn.functional.cross_entropy(
            model(images.to(device, non_blocking=True)), labels
        )
        loss.backward()
        optimizer.step()
        loss.item()

    return batch / statistics.median(times_of(step, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", help="as PyTorch spells it; cpu tries this script without a GPU")
    parser.add_argument("--layers", type=Path)
    parser.add_argument("--networks", nargs="*", default=[], help="each as NAME:BATCH")
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    rows = list(csv.DictReader(args.layers.read_text().splitlines())) if args.layers else []
    results: dict[str, object] = {
        "peer": f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
    }
    for precision in ("fp32", "tf32"):
        torch.backends.cudnn.allow_tf32 = precision == "tf32"
        torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
        figures: dict[str, object] = {row["name"]: layer_ms(row, args.device) for row in rows}
        for name, batch in (network.split(":") for network in args.networks):
            rates = (images_per_second(name, int(batch), args.device, each) for each in LAYOUTS)
            figures[name] = max(rates)
        results[precision] = figures
    print(json.dumps(results))


if __name__ == "__main__":
    main()
