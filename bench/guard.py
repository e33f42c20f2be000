"""What the guard costs: convolutions of uneven tensors, over the same ones of uniform noise."""

from functools import partial
from typing import Any

import numpy as np
from convolution import PASSES
from harness import Bench, medians_in_turn, print_table
from numpy.typing import NDArray

BATCH = 16
LAYERS = ["layer1.1.conv1", "layer2.1.conv1", "layer3.1.conv1", "layer4.1.conv1"]
ROUNDS = 9

Tensors = list[NDArray[np.float32]]  # x, w and dy


def trained_tensors() -> list[Tensors]:
    """For each layer, from a training step of timm's trained ResNet-18 on smooth random images."""
    import timm
    import torch

    torch.manual_seed(0)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    seen = []

    def keep(layer: Any, inputs: Any, y: Any) -> None:
        y.retain_grad()
        seen.append((inputs[0], layer.weight, y))

    for name in LAYERS:
        model.get_submodule(name).register_forward_hook(keep)
    images = torch.nn.functional.interpolate(torch.randn(BATCH, 3, 14, 14), 224, mode="bicubic")
    torch.nn.functional.cross_entropy(model(images), torch.arange(BATCH)).backward()
    last = torch.channels_last
    return [
        [t.detach().contiguous(memory_format=last).numpy() for t in (x, w, y.grad)]
        for x, w, y in seen
    ]


def noise_like(array: NDArray[np.float32], spikes: float = 0) -> NDArray[np.float32]:
    """A share of its pixels, `spikes`, is 1,000 times as large."""
    rng = np.random.default_rng(0)
    noise = np.empty_like(array)
    noise[...] = rng.uniform(-1, 1, array.shape)
    noise *= np.where(rng.random(array[:, :1].shape) < spikes, 1000, 1)
    return noise


def run_pass(pleat: Any, name: str, tensors: Tensors, outs: Tensors) -> None:
    (x, w, dy), (dx, dw, y) = tensors, outs
    if name == "forward":
        pleat.conv(x, w, padding=1, out=y)
    elif name == "grad_input":
        pleat.conv_grad_input(x.shape, w, dy, padding=1, out=dx)
    else:
        pleat.conv_grad_weight(x, w.shape, dy, padding=1, out=dw)


def on_real_tensors(bench: Bench) -> None:
    table = []
    for trained in trained_tensors():
        x, w, dy = trained
        kinds = {
            "noise": [noise_like(array) for array in trained],
            "trained": trained,
            "spikes": [noise_like(x), noise_like(w), noise_like(dy, spikes=1 / 16)],
        }
        outs = [np.ones_like(array) for array in trained]
        for name in PASSES:
            run = partial(run_pass, bench.package(), name)
            jobs = {kind: partial(run, tensors, outs) for kind, tensors in kinds.items()}
            even, *uneven = medians_in_turn(jobs, ROUNDS).values()
            table.append([len(w), name, f"{1e3 * even:.2f}", *(f"{s / even:.2f}" for s in uneven)])
    print_table(["Channels", "Pass", "Noise, ms", "Trained over that", "Spikes in dy"], table)
