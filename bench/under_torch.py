"""Unchanged PyTorch networks with pleat.torch on and off, in turn, in one process."""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median

import torch
from harness import print_table
from torch import Tensor, nn
from zoo import from_timm, monai_unet, nnunet

import pleat.torch


@dataclass(frozen=True)
class Network:
    build: Callable[[], nn.Module]
    batch: int
    sample: tuple[int, ...] = (3, 224, 224)


NETWORKS = {
    "resnet18": Network(partial(from_timm, "resnet18"), 32),
    "vgg11_bn": Network(partial(from_timm, "vgg11_bn"), 16),
    "nnunet3d": Network(partial(nnunet, 3, [32, 64, 128, 256, 320], 4), 1, (1, 64, 96, 96)),
    "nnunet2d": Network(partial(nnunet, 2, [32, 64, 128, 256, 512], 3), 4, (1, 384, 384)),
    "resnet50": Network(partial(from_timm, "resnet50"), 16),
    "convnext": Network(partial(from_timm, "convnext_atto"), 32),
    "mobilenetv3": Network(partial(from_timm, "mobilenetv3_large_100"), 32),
    "monai2d": Network(partial(monai_unet, 2), 8, (1, 256, 256)),
    "monai3d": Network(partial(monai_unet, 3), 2, (1, 96, 96, 96)),
}
SETTINGS = ("default", "channels_last", "batch_1", "bf16")
MODES = ("training", "inference")


def make_step(network: Network, setting: str, mode: str) -> Callable[[], object]:
    """A forward pass; in training also the loss, the backward pass and fused SGD with momentum."""
    torch.manual_seed(0)
    model = network.build()
    x = torch.randn(1 if setting == "batch_1" else network.batch, *network.sample)
    if setting == "channels_last":
        memory_format = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
        model, x = model.to(memory_format=memory_format), x.to(memory_format=memory_format)

    def forward() -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=setting == "bf16"):
            return model(x)

    def infer() -> None:
        with torch.inference_mode():
            forward()

    if mode == "inference":
        model.eval()
        return infer
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9, fused=True)
    labels: list[Tensor] = []

    def train() -> None:
        optimizer.zero_grad()
        logits = forward()
        if not labels:
            labels.append(torch.randint(logits.shape[1], logits[:, 0].shape))
        nn.functional.cross_entropy(logits, labels[0]).backward()
        optimizer.step()

    return train


def seconds_of(step: Callable[[], object], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        step()
    return (time.perf_counter() - start) / repeats


def in_turn(
    step: Callable[[], object], rounds: int, seconds: float, repeats: int = 1
) -> tuple[float, float]:
    """Median seconds without pleat and with it: so many rounds, and more while they are quick."""
    stock: list[float] = []
    ours: list[float] = []
    while len(stock) <= rounds or sum(stock[1:] + ours[1:]) * repeats < seconds:
        stock.append(seconds_of(step, repeats))
        with pleat.torch.enable():
            ours.append(seconds_of(step, repeats))
    # Both sides make their plans in the first round.
    return median(stock[1:]), median(ours[1:])


def fall_through_microseconds() -> list[float]:
    """What pleat adds to a forward and a backward call that it leaves to PyTorch."""
    x, w = torch.randn(1, 2, 4, 4), torch.randn(2, 2, 1, 1)
    settings = [1, 1], [0, 0], [1, 1], False, [0, 0], 1, [True, True, False]
    calls = (
        partial(nn.functional.conv2d, x, w),
        partial(torch.ops.aten.convolution_backward.default, x, x, w, None, *settings),
    )
    return [1e6 * (ours - stock) for stock, ours in (in_turn(c, 15, 0, 200) for c in calls)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", help=f"of {', '.join(NETWORKS)}; all if none")
    parser.add_argument("--setting", action="append", choices=SETTINGS, help="all if not given")
    parser.add_argument("--mode", action="append", choices=MODES, help="both if not given")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--quick", action="store_true", help="time two rounds, and not five")
    args = parser.parse_args()
    if unknown := set(args.networks) - set(NETWORKS):
        parser.error(f"no such network: {', '.join(unknown)}")
    torch.set_num_threads(args.threads)
    columns = [
        (setting, mode) for setting in args.setting or SETTINGS for mode in args.mode or MODES
    ]

    rows = []
    for name in args.networks or NETWORKS:
        rows.append([name])
        for setting, mode in columns:
            step = make_step(NETWORKS[name], setting, mode)
            stock, ours = in_turn(step, *((2, 0.7) if args.quick else (5, 3)))
            rows[-1].append(f"{stock / ours:.2f}")
            figures = f"{1e3 * stock:.1f} ms without pleat, {1e3 * ours:.1f} with it"
            print(f"{name}, {setting}, {mode}: {figures}: {rows[-1][-1]}", file=sys.stderr)
    print_table([f"PyTorch {torch.__version__} over pleat", *map(", ".join, columns)], rows)
    forward, backward = fall_through_microseconds()
    print(f"A call that falls through costs {forward:.1f} us more, and {backward:.1f} backward")


if __name__ == "__main__":
    main()
