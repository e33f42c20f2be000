"""Convolution of signals, images and volumes, and its gradients, as PyTorch defines them."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays as arrays
from ._context import Compute, Context, context_for
from ._errors import ArgumentError
from ._plan import FORWARD, GRAD_INPUT, GRAD_WEIGHT, NCHW, NHWC, Plan, make_problem, output_shape

if TYPE_CHECKING:
    from typing_extensions import Unpack

Shape = tuple[int, ...]
PerAxis = int | Sequence[int]
Padding = int | Sequence[int | tuple[int, int]] | Literal["same", "valid"]
Floats = NDArray[np.float32]

# With fewer, a pass ends too soon for Ctrl-C to matter.
LONG_MULTIPLIES = 5e9


class _Layer(NamedTuple):
    """The arguments of make_problem."""

    x: Shape
    w: Shape
    stride: Shape
    pad_before: Shape
    pad_after: Shape
    dilation: Shape
    groups: int
    transposed: bool
    output_pad: Shape


def _per_axis(value: Any, axes: int, name: str) -> list[Any]:
    values = list(value) if isinstance(value, Sequence) or np.ndim(value) > 0 else [value]
    if len(values) not in (1, axes):
        raise ArgumentError(
            f"{name} has {len(values)} values, but takes one, or one for each axis: {axes} here"
        )
    return values * (axes // len(values))


def _numbers(values: Sequence[Any], name: str) -> Shape:
    if isinstance(values, np.ndarray) and values.ndim > 1:
        raise ArgumentError(f"{name} is a whole array; pass its .shape")
    return tuple([arrays.whole_number(value, name) for value in values])


def _pads(padding: Padding, taps: Shape, dilation: Shape, keeps_size: bool) -> tuple[Shape, Shape]:
    """Those before each axis, and those after. `keeps_size` says if 'same' can."""
    ends: list[Any]
    if not isinstance(padding, str):
        ends = [_per_axis(pad, 2, "a padding") for pad in _per_axis(padding, len(taps), "padding")]
    elif arrays.choice(padding, ("same", "valid"), "padding") == 1:
        ends = [(0, 0)] * len(taps)
    elif keeps_size:
        reaches = [step * (count - 1) for count, step in zip(taps, dilation, strict=True)]
        ends = [(reach // 2, reach - reach // 2) for reach in reaches]
    else:
        raise ArgumentError("padding='same' needs a stride of 1, and no transposition")
    before, after = zip(*ends, strict=True)
    return _numbers(before, "padding"), _numbers(after, "padding")


def _layer_of(
    x: Shape,
    w: Shape,
    stride: PerAxis,
    padding: Padding,
    dilation: PerAxis,
    groups: int,
    transposed: bool,
    output_padding: PerAxis,
) -> _Layer:
    """x's shape may lack the axis of samples, which the layer's has."""
    axes = len(w) - 2
    if not 1 <= axes <= 3 or len(x) not in (len(w), len(w) - 1):
        raise ArgumentError(
            f"x has the shape {x} and w {w}, but they must be ([samples,] channels, *sizes) and "
            "(filters, channels, *taps), with one to three sizes and as many taps"
        )
    batched = x if len(x) == len(w) else (1, *x)
    if batched[0] < 0 or min(batched[1:] + w) < 1:
        raise ArgumentError(f"x has the shape {x} and w {w}, but only the batch may be empty")
    groups = arrays.whole_number(groups, "groups")
    channels = w[0] if transposed else w[1] * groups
    if groups > 0 and batched[1] != channels:
        order = "channels, filters / groups" if transposed else "filters, channels / groups"
        raise ArgumentError(
            f"x has {batched[1]} channels, but w of shape {w} with groups={groups} takes "
            f"{channels}; x is (samples, channels, *sizes), and w ({order}, *taps)"
        )
    strides, dilations, output_pads = (
        _numbers(_per_axis(value, axes, name), name)
        for value, name in (
            (stride, "stride"),
            (dilation, "dilation"),
            (output_padding, "output_padding"),
        )
    )
    if any(output_pads) and not transposed:
        raise ArgumentError("output_padding needs transposed=True")
    pads = _pads(padding, w[2:], dilations, max(strides) == 1 and not transposed)
    return _Layer(batched, w, strides, *pads, dilations, groups, bool(transposed), output_pads)


@functools.lru_cache(maxsize=256)
def _y_shape(layer: _Layer) -> Shape:
    """Checks the layer too."""
    problem = make_problem((max(layer.x[0], 1), *layer.x[1:]), *layer[1:])
    return (layer.x[0], *output_shape(problem, len(layer.stride))[1:])


@functools.lru_cache(maxsize=256)
def _plan_of(context: Context, layer: _Layer, which: int, layout: int, algo: str | None) -> Plan:
    return Plan(context, make_problem(*layer), which, layout, algo)


os.register_at_fork(after_in_child=_plan_of.cache_clear)


def _in_memory_order(array: NDArray[Any], layout: int) -> NDArray[Any]:
    return array if layout == NCHW else array.transpose(0, *range(2, array.ndim), 1)


def _best_layout(*tensors: NDArray[Any]) -> int:
    """The one that copies the fewest values; else that which the first tensor is nearer to."""
    first, last = (
        sum(a.size for a in tensors if not arrays.is_dense(_in_memory_order(a, layout)))
        for layout in (NCHW, NHWC)
    )
    if first != last:
        return NCHW if first < last else NHWC
    shape, strides = tensors[0].shape, tensors[0].strides
    spatial = [abs(step) for size, step in zip(shape[2:], strides[2:], strict=True) if size > 1]
    return NHWC if shape[1] > 1 and abs(strides[1]) < min(spatial, default=0) else NCHW


def _batched(array: NDArray[Any], layer: _Layer) -> NDArray[Any]:
    return array if array.ndim == len(layer.x) else array[None]


def _run(plan: Plan, layer: _Layer, *tensors: NDArray[Any] | None) -> None:
    addresses = [None if array is None else arrays.address(array) for array in tensors]
    windows = layer.x if layer.transposed else _y_shape(layer)
    is_long = layer.x[0] * math.prod(windows[2:]) * math.prod(layer.w) >= LONG_MULTIPLIES
    (plan.run_interruptibly if is_long else plan.run)(layer.x[0], *addresses)


def _through_filters(
    which: int,
    layer: _Layer,
    source: NDArray[Any],
    parameters: Sequence[NDArray[Any] | None],
    out: Floats | None,
    algo: str | None,
    compute: Compute,
) -> Floats:
    """The forward pass from x, with w and the bias; or the input's gradient from dy, with w."""
    context = context_for(compute)
    shape = _y_shape(layer) if which == FORWARD else layer.x
    has_batch = source.ndim == len(shape)
    if out is not None:
        arrays.check_out(out, shape if has_batch else shape[1:], np.float32)
    if shape[0] == 0:
        return arrays.empty(shape) if out is None else out

    sides = [_batched(array, layer) for array in (source, out) if array is not None]
    layout = _best_layout(*sides)
    plan = _plan_of(context, layer, which, layout, algo)
    inputs = [_in_memory_order(sides[0], layout), *parameters]
    taken = [None if array is None else arrays.dense(array) for array in inputs]
    wanted = None if out is None else _in_memory_order(sides[1], layout)
    room = shape if layout == NCHW else (shape[0], *shape[2:], shape[1])
    result = arrays.room_for_result(wanted, room, np.float32, *(a for a in taken if a is not None))
    _run(plan, layer, *taken, result)

    if out is not None and wanted is not None:
        if result is not wanted:
            wanted[...] = result
        return out
    result = result if layout == NCHW else np.moveaxis(result, -1, 1)
    return result if has_batch else result[0]


def _take_dy(given: ArrayLike, layer: _Layer, x_axes: int) -> NDArray[Any]:
    dy, shape = arrays.real_array(given, "dy"), _y_shape(layer)[-x_axes:]
    if dy.shape != shape:
        raise ArgumentError(f"dy has the shape {dy.shape}, but the output has {shape}")
    return dy


def conv(
    x: ArrayLike,
    w: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    transposed: bool = False,
    output_padding: PerAxis = 0,
    out: Floats | None = None,
    algo: str | None = None,
    **compute: Unpack[Compute],
) -> Floats:
    """Convolves as torch.nn.functional's conv1d, conv2d and conv3d do, in float32.

    Args:
        x: ([samples,] channels, *sizes), with one to three sizes. float32 is not copied if it is
            dense, with its channels either first or last in memory. The result has the same order.
        w: (filters, channels / groups, *taps); if transposed, (channels, filters / groups, *taps).
        bias: A value for each filter.
        stride, dilation: One number, or one for each axis.
        padding: The same; or (before, after) for each axis; or "same" or "valid".
        groups: So many equal parts of the channels, each with filters of its own.
        transposed, output_padding: As conv_transpose1d, 2d and 3d.
        out: A float32 array to take the result.
        algo: "direct", "winograd" or "fft", which is used or refused. By default the fastest.
        **compute: threads, deterministic, device, precision, workspace, tune_seconds and verbose.

    Returns:
        ([samples,] filters, *sizes), in float32 whatever the arguments' types.
    """
    x, w = arrays.real_array(x, "x"), arrays.real_array(w, "w")
    layer = _layer_of(
        x.shape, w.shape, stride, padding, dilation, groups, transposed, output_padding
    )
    if bias is not None:
        bias, filters = arrays.real_array(bias, "bias"), _y_shape(layer)[1]
        if bias.shape != (filters,):
            raise ArgumentError(f"bias has the shape {bias.shape}, but there are {filters} filters")
    return _through_filters(FORWARD, layer, x, (w, bias), out, algo, compute)


def conv_grad_input(
    x_shape: Sequence[int],
    w: ArrayLike,
    dy: ArrayLike,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    transposed: bool = False,
    output_padding: PerAxis = 0,
    out: Floats | None = None,
    algo: str | None = None,
    **compute: Unpack[Compute],
) -> Floats:
    """The gradient of conv's x, from `dy`, that of its result, as torch.nn.grad.conv2d_input.

    The other arguments are those that conv was given. The result has dy's order in memory.
    """
    shape, w = _numbers(x_shape, "x_shape"), arrays.real_array(w, "w")
    layer = _layer_of(shape, w.shape, stride, padding, dilation, groups, transposed, output_padding)
    dy = _take_dy(dy, layer, len(shape))
    return _through_filters(GRAD_INPUT, layer, dy, (w,), out, algo, compute)


def conv_grad_weight(
    x: ArrayLike,
    w_shape: Sequence[int],
    dy: ArrayLike,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    transposed: bool = False,
    output_padding: PerAxis = 0,
    out: Floats | None = None,
    algo: str | None = None,
    **compute: Unpack[Compute],
) -> Floats:
    """The gradient of conv's w, from `dy`, that of its result, as torch.nn.grad.conv2d_weight.

    The other arguments are those that conv was given. The gradient of the bias is dy's sum over
    every axis but that of the filters.
    """
    x, shape = arrays.real_array(x, "x"), _numbers(w_shape, "w_shape")
    layer = _layer_of(x.shape, shape, stride, padding, dilation, groups, transposed, output_padding)
    sides = [_batched(x, layer), _batched(_take_dy(dy, layer, x.ndim), layer)]
    context = context_for(compute)
    if out is not None:
        arrays.check_out(out, shape, np.float32)
    layout = _best_layout(*sides)
    taken = [arrays.dense(_in_memory_order(array, layout)) for array in sides]
    dw = arrays.room_for_result(out, shape, np.float32, *taken)
    if layer.x[0] == 0:
        dw[...] = 0
    else:
        _run(_plan_of(context, layer, GRAD_WEIGHT, layout, algo), layer, *taken, dw, None)
    if out is not None and dw is not out:
        out[...] = dw
    return dw if out is None else out
