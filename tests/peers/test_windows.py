"""Sliding windows and exact tiles against plain NumPy over ONNX Runtime."""

import itertools
import math
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

sys.path.insert(0, str(Path(__file__).parents[2] / "bench"))
import zoo


def session_of(net, shape):
    """Saves net.onnx at this shape, and runs the same network at any."""
    x = torch.zeros(shape)
    zoo.export(zoo.enliven(net, shape[1:]), x, Path("net.onnx"))
    free = {"x": {axis: f"size{axis}" for axis in range(2, len(shape))}}
    zoo.export(net, x, Path("free.onnx"), dynamic_axes=free)
    session = onnxruntime.InferenceSession("free.onnx")
    return lambda array: session.run(None, {"x": np.ascontiguousarray(array)})[0]


def blended(run, x, patch, overlap, mirror):
    lacking = [max(p - size, 0) for p, size in zip(patch, x.shape[2:], strict=True)]
    padded = np.pad(x, [(0, 0), (0, 0), *((n // 2, n - n // 2) for n in lacking)])
    starts, weight = [], np.ones(())
    for size, p in zip(padded.shape[2:], patch, strict=True):
        n = math.ceil((size - p) / ((1 - overlap) * p)) + 1
        starts.append([round(i * (size - p) / max(n - 1, 1)) for i in range(n)])
        bell = np.exp(-((np.arange(p) - (p - 1) / 2) ** 2) / (2 * (p / 8) ** 2))
        weight = np.multiply.outer(weight, bell)
    axes = range(2, x.ndim)
    flips = [f for n in range(x.ndim - 1 if mirror else 1) for f in itertools.combinations(axes, n)]
    sums, weights = None, np.zeros(padded.shape[2:])
    for start in itertools.product(*starts):
        box = (..., *(slice(s, s + p) for s, p in zip(start, patch, strict=True)))
        y = np.mean([np.flip(run(np.flip(padded[box], f)), f) for f in flips], 0, np.float64)
        sums = np.zeros(y.shape[:2] + weights.shape) if sums is None else sums
        sums[box] += weight * y
        weights[box] += weight
    inside = (slice(n // 2, n // 2 + size) for n, size in zip(lacking, x.shape[2:], strict=True))
    return (sums / weights)[(..., *inside)]


@pytest.mark.parametrize(
    ("patch", "shape", "overlap", "mirror"),
    [
        ((32, 48, 32), (45, 41, 70), 0.5, False),
        ((32, 32, 32), (29, 32, 40), 0.5, True),
        ((64, 96), (150, 131), 0.25, True),
    ],
)
def test_nnunet_logits_are_those_of_numpy(pleat, patch, shape, overlap, mirror):
    net = zoo.nnunet(len(patch), [32, 64, 128, 256], 3)
    run = session_of(net, (1, 1, *[48] * len(patch)))
    x = np.random.default_rng(0).standard_normal((1, 1, *shape), np.float32)
    np.save("x.npy", x)
    flags = ["--patch", "x".join(map(str, patch)), "--window-overlap", overlap]
    flags += ["--mirror"] * mirror
    pleat("predict", "net.onnx", "x.npy", "--raw", "--logits", "y.npy", *flags)
    difference = np.abs(np.load("y.npy") - blended(run, x, patch, overlap, mirror)).max()
    print("largest difference", difference)
    assert difference < 1e-4


class BatchNormUNet(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = torch.nn.Conv2d(1, 16, 3, padding=1, padding_mode="reflect")
        self.deep = torch.nn.Sequential(
            *(torch.nn.MaxPool2d(2), torch.nn.Conv2d(16, 32, 3, 2, 1), torch.nn.BatchNorm2d(32)),
            *(torch.nn.ReLU(), torch.nn.Conv2d(32, 16, 3, padding=2, dilation=2)),
        )
        self.last = torch.nn.Conv2d(32, 1, 3, padding=1)

    def forward(self, x):
        skip = self.first(x)
        up = torch.nn.functional.interpolate(self.deep(skip), skip.shape[2:], mode="bilinear")
        return self.last(torch.cat([up, skip], 1))


@pytest.mark.parametrize(("make", "shape"), [(zoo.espcn, (203, 317)), (BatchNormUNet, (220, 308))])
def test_tiles_equal_the_whole_image(pleat, make, shape):
    run = session_of(make(), (1, 1, 64, 64))
    x = np.random.default_rng(0).random(shape, np.float32)
    np.save("x.npy", x)
    flags = ["--task", "image", "--patch", "96x96", "--out", "y.npy"]
    assert pleat("predict", "net.onnx", "x.npy", *flags)["windows"] > 4
    np.testing.assert_allclose(np.load("y.npy"), run(x[None, None])[0, 0], rtol=0, atol=1e-5)
