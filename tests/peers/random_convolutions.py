"""Seeded random convolutions, and PyTorch's results for them in fp64."""

import random
from dataclasses import dataclass
from math import prod

import numpy as np
import torch
from torch.nn import functional

Sizes = tuple[int, ...]
KINDS = [(axes, transposed) for axes in (1, 2, 3) for transposed in (False, True)]


@dataclass(frozen=True)
class Convolution:
    n: int
    c: int
    k: int
    groups: int
    size: Sizes
    taps: Sizes
    stride: Sizes
    dilation: Sizes
    before: Sizes
    after: Sizes
    output_pad: Sizes | None  # None unless it is transposed

    def output(self) -> Sizes:
        sizes = []
        for i, size in enumerate(self.size):
            reach, pads = self.dilation[i] * (self.taps[i] - 1) + 1, self.before[i] + self.after[i]
            if self.output_pad is None:
                sizes.append((size + pads - reach) // self.stride[i] + 1)
            else:
                sizes.append((size - 1) * self.stride[i] + reach - pads + self.output_pad[i])
        return tuple(sizes)

    def problem(self) -> str:
        """A signal is an image of one row."""

        def widened(values: Sizes, height: int) -> Sizes:
            return (height, *values) if len(values) == 1 else values

        size, taps = widened(self.size, 1), widened(self.taps, 1)
        settings = {"n": (self.n,), "c": (self.c,), "k": (self.k,), "groups": (self.groups,)}
        settings |= {key: (n,) for key, n in zip("dhw"[-len(size) :], size, strict=True)}
        settings |= {key: (n,) for key, n in zip("trs"[-len(size) :], taps, strict=True)}
        settings |= {"stride": widened(self.stride, 1), "dilation": widened(self.dilation, 1)}
        settings["pad"] = widened(self.before, 0) + widened(self.after, 0)
        if self.output_pad is not None:
            settings |= {"transposed": (1,), "output_pad": widened(self.output_pad, 0)}
        return ",".join(f"{key}={'x'.join(map(str, n))}" for key, n in settings.items())

    def forward(self, x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        """PyTorch pads both ends alike, so here padding is added, or cut off, apart."""
        axes = len(self.size)
        pads = [pad for i in reversed(range(axes)) for pad in (self.before[i], self.after[i])]
        if self.output_pad is None:
            convolve = getattr(functional, f"conv{axes}d")
            padded = functional.pad(x, pads)
            return convolve(padded, w, None, self.stride, 0, self.dilation, self.groups)
        convolve = getattr(functional, f"conv_transpose{axes}d")
        y = convolve(x, w, None, self.stride, 0, self.output_pad, self.groups, self.dilation)
        return functional.pad(y, [-pad for pad in pads])

    def tensors(self, seed: int) -> dict[str, torch.Tensor]:
        """Inputs that fp32 holds exactly, and the results of all the passes."""
        torch.manual_seed(seed)
        outer, inner = (self.k, self.c) if self.output_pad is None else (self.c, self.k)
        x = torch.randn(self.n, self.c, *self.size).double().requires_grad_()
        w = torch.randn(outer, inner // self.groups, *self.taps).double().requires_grad_()
        bias = torch.randn(self.k).double().requires_grad_()
        y = self.forward(x, w) + bias.view(-1, *[1] * len(self.size))
        dy = torch.randn(y.shape).double()
        dx, dw, dbias = torch.autograd.grad(y, (x, w, bias), dy)
        named = {"x": x, "w": w, "bias": bias, "y": y, "dy": dy, "dx": dx, "dw": dw, "dbias": dbias}
        return {name: tensor.detach() for name, tensor in named.items()}


def draw_once(chance: random.Random, axes: int, transposed: bool) -> Convolution:
    def each(*choices: int) -> Sizes:
        """Mostly the same along every axis."""
        if chance.random() < 0.7:
            return (chance.choice(choices),) * axes
        return tuple(chance.choice(choices) for _ in range(axes))

    taps = each(
        *{1: (1, 2, 3, 3, 7, 15, 64, 251), 2: (1, 2, 3, 3, 3, 4, 5, 9)}.get(
            axes, (1, 2, 3, 3, 3, 5)
        )
    )
    stride, dilation = each(1, 1, 1, 2, 2, 3), each(1, 1, 1, 2, 3)
    before = after = tuple(t // 2 * d for t, d in zip(taps, dilation, strict=True))
    if chance.random() < 0.5:
        before, after = each(0, 0, 1, 2), each(0, 0, 1, 3)
    if chance.random() < 0.15 and max(taps) <= 4:
        stride, dilation, before, after = taps, each(1), each(0), each(0)
    c, k = (chance.choice((1, 3, 8, 16, 24, 32, 45, 64, 96)) for _ in range(2))
    groups = chance.choice((1, 1, 1, 1, 2, c))
    c, k = (c, c) if groups == c > 1 else (groups * c, groups * k)
    size = tuple(chance.randint(1, {1: 1200, 2: 40, 3: 18}[axes]) for _ in range(axes))
    spare = tuple(chance.randrange(max(pair)) for pair in zip(stride, dilation, strict=True))
    windows = (taps, stride, dilation, before, after, spare if transposed else None)
    return Convolution(chance.choice((1, 1, 2, 3, 5)), c, k, groups, size, *windows)


def draw(seed: int, axes: int, transposed: bool) -> Convolution:
    chance = random.Random(f"{seed} {axes} {transposed}")
    while True:
        c = draw_once(chance, axes, transposed)
        pixels = c.n * max(prod(c.size), prod(c.output()))
        if min(c.output()) > 0 and 1e4 < pixels * prod(c.taps) * c.c * c.k / c.groups < 2e8:
            return c


def compare(pleat, seed: int, axes: int, transposed: bool) -> None:
    """All the passes of one problem, with pleat's own choice of algorithm, in both layouts."""
    convolution = draw(seed, axes, transposed)
    problem, tensors, relu = convolution.problem(), convolution.tensors(seed), seed % 3 == 0
    if relu:
        tensors["y"] = tensors["y"].relu()
    passes = {
        "forward": (["--x=x.npy", "--w=w.npy", "--bias=bias.npy"] + ["--relu"] * relu, ["y"]),
        "grad-input": (["--dy=dy.npy", "--w=w.npy"], ["dx"]),
        "grad-weight": (["--x=x.npy", "--dy=dy.npy", "--dbias=dbias.npy"], ["dw", "dbias"]),
    }
    for layout in ("nchw", "nhwc"):
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        if layout == "nhwc":
            arrays |= {name: np.moveaxis(arrays[name], 1, -1) for name in ("x", "y", "dy", "dx")}
        for name in ("x", "w", "bias", "dy"):
            np.save(name, arrays[name].astype(np.float32))
        for name, (flags, results) in passes.items():
            out = f"--out={results[0]}.npy"
            algo = pleat("conv", name, problem, *flags, f"--layout={layout}", out)["algo"]
            for result in results:
                actual, expected = np.load(f"{result}.npy"), arrays[result]
                where = f"{result} of {problem} in {layout}, by {algo}"
                assert actual.shape == expected.shape, where
                # A few sums may be tiny by chance, so the norm is at least that of a few terms.
                error = np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), 4)
                assert error < 2e-5, where
