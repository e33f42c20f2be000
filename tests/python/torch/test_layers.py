"""Values, types and strides of single layers, against PyTorch's."""

import math
import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import pytest
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_checks import (
    assert_all_near,
    assert_near,
    counted,
    layer_inputs,
    through_pleat,
    with_gradients,
)

import pleat.torch

backward = torch.ops.aten.convolution_backward
PLAIN = [1, 1], [0, 0], [1, 1], False, [0, 0], 1


def arranged(shape: list[int], draw: random.Random) -> Tensor:
    """Random values that are dense in either format, or in any order, or spaced, or repeated."""
    axes = list(range(len(shape)))
    kind = draw.choice(["first"] * 3 + ["last"] * 3 + ["any", "spaced", "repeated"])
    order = {"last": [0, *axes[2:], 1], "any": draw.sample(axes, len(axes))}.get(kind, axes)
    if kind == "repeated":
        return torch.randn(shape[-1]).expand(shape)
    if kind == "spaced":
        return torch.randn(*shape[:-1], 2 * shape[-1] + 1)[..., 1::2]
    return torch.empty_permuted(shape, order).normal_()


def draw_layer(draw: random.Random) -> tuple[list[Tensor], tuple[Any, ...]]:
    """Sizes of 1 are common, since they make a tensor's format ambiguous."""
    axes, groups, transposed = draw.randint(1, 3), draw.choice([1, 1, 2, 5]), draw.random() < 0.3
    c, k = (groups * draw.choice([1, 1, 3, 8]) for _ in range(2))
    taps, stride, dilation = (draw.choices(v, k=axes) for v in ([1, 2, 3], [1, 1, 2], [1, 1, 1, 2]))
    padding = [draw.randint(0, (t - 1) // 2) for t in taps]
    sizes = [(t - 1) * d + draw.choice([1, 2, 7]) for t, d in zip(taps, dilation, strict=True)]
    output_padding = [draw.randrange(s) * transposed for s in stride]
    x = arranged([draw.choice([1, 1, 3, 17]), c, *sizes], draw)
    w = arranged([c, k // groups, *taps] if transposed else [k, c // groups, *taps], draw)
    bias = torch.randn(k, 2)[:, 0] if draw.random() < 0.2 else torch.randn(k)
    return [x, w, bias], (stride, padding, dilation, transposed, output_padding, groups)


def both_ways(
    tensors: list[Tensor], dy: Tensor, settings: tuple[Any, ...], wanted: list[bool]
) -> list[Tensor]:
    x, w, bias = tensors
    gradients = backward(dy, x, w, bias.shape, *settings, wanted)
    kept = [gradient for gradient, is_wanted in zip(gradients, wanted, strict=True) if is_wanted]
    return [torch.convolution(x, w, bias, *settings), *kept]


@pytest.fixture(params=[True, False])
def has_onednn(request: pytest.FixtureRequest) -> Iterator[bool]:
    with torch.backends.mkldnn.flags(request.param, allow_tf32=None):
        yield request.param


def test_random_layers_have_pytorchs_values_and_strides(has_onednn: bool) -> None:
    draw, taken, layers = random.Random(has_onednn), 0, 300
    for _ in range(layers):
        tensors, settings = draw_layer(draw)
        dy = arranged(list(torch.convolution(*tensors, *settings).shape), draw)
        wanted = [draw.random() < 0.8 for _ in range(3)]
        run = partial(both_ways, tensors, dy, settings, wanted)
        ours, stats = counted(run, force=True)
        about = [(t.shape, t.stride()) for t in (*tensors, dy)], settings, wanted
        assert [t.stride() for t in ours] == [t.stride() for t in run()], about
        exact = both_ways([t.double() for t in tensors], dy.double(), settings, wanted)
        for result, expected in zip(ours, exact, strict=True):
            torch.testing.assert_close(result.double(), expected, rtol=1e-4, atol=1e-3)
        taken += stats["pleat"]
    assert taken > 0.75 * 2 * layers


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Conv1d(32, 48, 9, padding="same"), (4, 32, 300)),
        (nn.Conv2d(64, 64, 3, padding=1), (4, 64, 28, 28)),
        (nn.Conv2d(3, 32, 7, 2, 3, bias=False), (2, 3, 64, 64)),
        (nn.Conv2d(48, 48, 5, padding=2, groups=48, padding_mode="reflect"), (2, 48, 20, 20)),
        (nn.Conv2d(64, 96, 1, groups=2), (64, 20, 20)),
        (nn.Conv3d(16, 32, 3, padding=1), (2, 16, 12, 14, 16)),
        (nn.ConvTranspose2d(32, 16, 4, 2, 1), (2, 32, 16, 16)),
        (nn.ConvTranspose3d(32, 16, 2, 2), (1, 32, 6, 6, 6)),
    ],
    ids=str,
)
@pytest.mark.parametrize("channels_last", [False, True])
def test_usual_layers_go_through_pleat(
    layer: nn.Module, shape: tuple[int, ...], channels_last: bool
) -> None:
    names, tensors = ["x"], [torch.randn(shape)]
    for name, parameter in layer.named_parameters():
        names.append(name)
        tensors.append(parameter)
    if channels_last and layer.weight.dim() > 3:
        tensors = [
            t.movedim(1, -1).contiguous().movedim(-1, 1) if t.dim() > 3 else t for t in tensors
        ]

    def apply(x: Tensor, *parameters: Tensor) -> Tensor:
        return torch.func.functional_call(layer, dict(zip(names[1:], parameters, strict=True)), x)

    run = partial(with_gradients, apply, *tensors)
    ours, theirs = through_pleat(run), run()
    assert_all_near(ours, theirs)
    assert [t.stride() for t in ours] == [t.stride() for t in theirs]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_autocast_is_as_accurate_as_rounding_the_results(dtype: torch.dtype) -> None:
    x, w = (t.to(dtype).float() for t in layer_inputs())
    ours = through_pleat(
        lambda: with_gradients(torch.autocast("cpu", dtype)(functional.conv2d), x, w), force=True
    )
    assert [t.dtype for t in ours] == [dtype, torch.float32, torch.float32]
    assert_all_near(ours, with_gradients(functional.conv2d, x, w), torch.finfo(dtype).eps)


@pytest.mark.parametrize("shape", [(0, 32, 16, 16), (2, 0, 16, 16)])
def test_empty_batches_and_channels(shape: tuple[int, ...]) -> None:
    x, w = torch.randn(shape), torch.randn(32, shape[1], 3, 3)
    run = partial(with_gradients, functional.conv2d, x, w)
    ours, stats = counted(run, force=True)
    torch.testing.assert_close(ours, run(), check_stride=True)
    assert stats["reasons"] == {"a tensor is empty": 2}


def test_a_nan_reaches_only_its_own_windows() -> None:
    x, w = layer_inputs(28)
    x[1, 5, 9, 9] = math.nan
    ours, theirs = through_pleat(lambda: functional.conv2d(x, w)), functional.conv2d(x, w)
    assert torch.equal(ours.isnan(), theirs.isnan())
    assert_near(ours.nan_to_num(), theirs.nan_to_num())


def test_counting_the_pixels_of_a_mask_is_exact() -> None:
    mask, box = (torch.rand(2, 1, 200, 200) < 0.002).float(), torch.ones(1, 1, 21, 21)
    ours = through_pleat(lambda: functional.conv2d(mask, box))
    assert torch.equal(ours, functional.conv2d(mask, box))


def test_lazily_negated_and_offset_tensors() -> None:
    x, w = layer_inputs()
    views = torch._neg_view(x), torch.cat([torch.zeros(1), w.flatten()])[1:].view_as(w)
    assert_near(through_pleat(lambda: functional.conv2d(*views)), functional.conv2d(-x, w))


def test_a_layer_that_has_a_route_still_refuses_faulty_arguments() -> None:
    x, w = layer_inputs()
    pleat.torch.enable()
    dy = functional.conv2d(x, w, torch.zeros(32))
    backward(dy, x, w, None, *PLAIN, [True, True, False])
    for faulty in (
        lambda: functional.conv2d(x, w, torch.zeros(31)),
        lambda: functional.conv2d(x, w, torch.zeros(32, dtype=torch.float64)),
        lambda: functional.conv2d(x, w.bfloat16()),
        lambda: functional.conv2d(x, w, groups=2),
        lambda: functional.conv2d(x, w, padding=-1),
        lambda: functional.conv2d(x, w, stride=(1, 1, 1)),
        lambda: functional.conv2d(x, w, dilation=9),
        lambda: backward(dy[:, :16], x, w, None, *PLAIN, [True, True, False]),
        lambda: backward(dy, x, w, None, *PLAIN[:4], [1, 1], 1, [True, True, False]),
    ):
        with pytest.raises(RuntimeError):
            faulty()
    assert pleat.torch.stats()["pleat"] == 2
