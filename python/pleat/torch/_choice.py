"""Deciding, at the first call of each kind, whether pleat or PyTorch runs it."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._errors import Error
from ._audit import Audit
from ._passes import Backward, Formats, Forward
from ._routes import TAKEN, Call, Route, table

EMPTY = "a tensor is empty"
OTHER_TYPE = "the type is not float32, bfloat16 or float16"
INVALID = "the shapes, types or settings do not fit together"
ONLY_BIAS = "only the bias needs a gradient"
OTHER_STRIDES = "PyTorch's result may have unusual strides"
SMALL = "it is too small to gain"
CHANGING = "its shape keeps changing, and it is too small to plan each time"
NARROW = "this processor multiplies 16-bit values faster"
TRACING = "torch.jit.trace is recording"
NO_MEMORY = "pleat's workspace was refused"

# Work is in multiplications. PyTorch is quickest with one small image, as one matrix product.
LEAST_WORK, LEAST_PRODUCT_WORK = 1 << 14, 1 << 18
LEAST_CHANGING_WORK = 1 << 25  # for each thread, since planning takes one
STEADY_SHAPES = 16  # inputs that layers with the same filters may have before they are "changing"

_TYPES = (torch.float32, torch.bfloat16, torch.float16)
_MOBILE_BACKENDS = ("Xnnpack2d", "Winograd3x3Depthwise")


class Declined(Exception):
    """Its text is the reason for leaving a call to PyTorch."""


def choose(
    call: Call,
    stock: Callable[..., Any],
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    dy: Tensor | None,
) -> Route:
    """`dy` is that of a backward pass. A faulty call goes to `stock`, to get PyTorch's error."""
    if reason := _plain_objection(call):
        return Route(call, stock, reason)
    try:
        passes = _plan(call, x, w, bias, dy)
    except Declined as reason:
        return Route(call, stock, str(reason))
    except Error as error:
        return Route(call, stock, "pleat cannot plan it", str(error))
    route = Route(call, passes.run, TAKEN, ", ".join(plan.algo for plan in passes.plans))
    if _may_adapt():
        work = 0 if passes.narrow_type else passes.multiplications() / passes.context.threads
        route.run = Audit(route, stock, work)
    return route


def _may_adapt() -> bool:
    """Whether a choice may depend on timings, and on earlier calls."""
    return not table.forced and not torch.are_deterministic_algorithms_enabled()


def _plain_objection(call: Call) -> str | None:
    """Those that are quick to find, since the shapes may be new at every call."""
    x_shape, w_shape = call.x_shape, call.w_shape
    if call.dtype not in _TYPES:
        return OTHER_TYPE
    if 0 in x_shape or 0 in w_shape:
        return EMPTY
    if not 3 <= len(x_shape) == len(w_shape) <= 5 or min(call.stride, default=0) < 1:
        return INVALID
    if call.wanted and not any(call.wanted[:2]):
        return ONLY_BIAS
    if table.forced:
        return None
    work = math.prod(x_shape) // x_shape[1] * math.prod(w_shape)
    work //= 1 if call.transposed else math.prod(call.stride)
    is_product = x_shape[0] == call.groups == 1 and len(x_shape) < 5
    if work < (LEAST_PRODUCT_WORK if is_product else LEAST_WORK):
        return SMALL
    if work < LEAST_CHANGING_WORK * torch.get_num_threads() and _may_adapt():
        layer = w_shape, call.groups, call.transposed, not call.wanted
        table.shapes_seen[layer] += 1
        if table.shapes_seen[layer] > STEADY_SHAPES:
            return CHANGING
    return None


def _plan(
    call: Call, x: Tensor, w: Tensor, bias: Tensor | None, dy: Tensor | None
) -> Forward | Backward:
    if any(other is not None and other.dtype != x.dtype for other in (w, bias, dy)):
        raise Declined(INVALID)
    call = _for_each_axis(call)
    is_onednn, formats = _stock_way(call, x, w, bias)
    competes_in_16_bits = x.dtype != torch.float32 and is_onednn and not table.forced
    if competes_in_16_bits and torch.cpu._is_amx_tile_supported():
        raise Declined(NARROW)
    passes: Forward | Backward
    try:
        if dy is None:
            passes = Forward(call, formats, x, w, bias)
        else:
            passes = Backward(call, formats, x, w, dy)
    except ValueError:
        raise Declined(INVALID) from None
    if dy is not None and dy.shape != passes.y.shape:
        raise Declined(INVALID)
    has_one_pixel = any(math.prod(form.shape[2:]) == 1 for form in (passes.x, passes.y))
    if not is_onednn and formats.images and call.groups > 1 and has_one_pixel:
        raise Declined(OTHER_STRIDES)
    if competes_in_16_bits and not _saves_enough(passes):
        raise Declined(NARROW)
    return passes


def _for_each_axis(call: Call) -> Call:
    """PyTorch lets one value stand for all axes."""
    axes = len(call.x_shape) - 2
    settings = {}
    for name in ("stride", "padding", "dilation", "output_padding"):
        values = getattr(call, name)
        settings[name] = values * axes if len(values) == 1 else values
    if any(len(values) != axes for values in settings.values()):
        raise Declined(INVALID)
    return call._replace(**settings)


def _stock_way(call: Call, x: Tensor, w: Tensor, bias: Tensor | None) -> tuple[bool, Formats]:
    """Whether PyTorch would call oneDNN, and the formats of its results."""
    try:
        backend = torch._C._select_conv_backend(x, w, bias, *call[4:])
    except RuntimeError:
        raise Declined(INVALID) from None
    if x.dim() == 3:
        x, w = x.contiguous().unsqueeze(2), w.unsqueeze(2)  # as PyTorch does with a signal

    def is_last(x: Tensor, w: Tensor, backend: Any = backend) -> bool:
        memory_format = torch._C._conv_determine_backend_memory_format(x, w, backend)
        return bool(memory_format != torch.contiguous_format)

    last = is_last(x, w)
    if backend.name in _MOBILE_BACKENDS:
        raise Declined(OTHER_STRIDES)
    # oneDNN's transposed convolution has no name in Python.
    if not backend.name.startswith(("Slow", "Nnpack")):
        return True, Formats(last, last)
    # The other back ends guess a format anew for each group and gradient, from strides that may
    # fit both.
    if backend.name.startswith("Nnpack") and is_last(x, w, torch._C._ConvBackend.Slow2d):
        raise Declined(OTHER_STRIDES)
    fits_both = w.is_contiguous() and w.movedim(1, -1).is_contiguous()
    follows_w = fits_both and backend.name != "SlowDilated2d"
    return False, Formats(last, last and (not follows_w or is_last(w, w)))


def _saves_enough(passes: Forward | Backward) -> bool:
    """To make up for widening the tensors, and for multiplying half as many values at once."""
    call, problem = passes.call, passes.problem
    taps = math.prod(call.w_shape[2:])
    if problem.groups == problem.c > 1:
        # oneDNN is many times as slow at the weight gradient of a large depthwise filter.
        return taps >= 25 and call.wanted is not None and call.wanted[1]
    pixels = passes.y.size // problem.k
    return (
        max(call.stride) == 1
        and min(problem.c, problem.k) // problem.groups * taps >= 64 * 9
        and pixels >= 1.5 * max(problem.c, problem.k)
        and all(plan.algo.startswith(("winograd", "fft")) for plan in passes.plans)
    )
