"""Running one kind of call through pleat.

Nothing of a tensor's values is kept from call to call, so no change to the weights can be missed.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .. import _plan
from .._context import shared_context
from ._memory import LEAST_KEPT, fresh, pool
from ._routes import Call
from ._threads import launcher


class Formats(NamedTuple):
    """Which results have their channels last: y and dx, and the gradient of the weights."""

    images: bool
    dw: bool


class Form:
    """The shape and strides of a dense tensor, with its channels first or last."""

    def __init__(self, shape: Sequence[int], channels_last: bool = False) -> None:
        self.shape = tuple(shape)
        axes = range(len(shape))
        strides, self.size = [0] * len(shape), 1
        for axis in reversed([0, *axes[2:], 1] if channels_last else axes):
            strides[axis] = self.size
            self.size *= shape[axis]
        self.strides = tuple(strides)
        self.was_made = False

    def fits(self, tensor: Tensor) -> bool:
        """Whether pleat can read the tensor where it is."""
        steps = zip(self.shape, self.strides, tensor.stride(), strict=True)
        return tensor.dtype == torch.float32 and all(n == 1 or a == b for n, a, b in steps)

    def new(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """An unfilled tensor. The first leaves nothing in the pool: its shape may never return."""
        size, is_repeated, self.was_made = self.size * dtype.itemsize, self.was_made, True
        if is_repeated and size >= LEAST_KEPT:
            return pool.take(self.shape, self.strides, dtype, size)
        return fresh(self.shape, self.strides, dtype)

    def copy(self, tensor: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """The tensor's values, in this form."""
        copy = self.new(dtype)
        copy.copy_(tensor)
        return copy


class Passes:
    """What the two directions share. 16-bit tensors are widened, and their results rounded."""

    def __init__(self, call: Call, formats: Formats, x: Tensor, w: Tensor) -> None:
        self.call, self.channels_last = call, formats.images
        self.context = shared_context(
            threads=torch.get_num_threads(),
            deterministic=torch.are_deterministic_algorithms_enabled(),
        )
        self.problem = _plan.make_problem(
            *(call.x_shape, call.w_shape, call.stride, call.padding, call.padding, call.dilation),
            *(call.groups, call.transposed, call.output_padding),
        )
        self.x = Form(call.x_shape, formats.images)
        self.y = Form(_plan.output_shape(self.problem, x.dim() - 2), formats.images)
        self.bias = Form(self.y.shape[1:2])
        self.w_is_last = not Form(w.shape).fits(w) and Form(w.shape, True).fits(w)
        self.w = Form(w.shape, self.w_is_last)
        self.x_fits, self.w_fits = self.x.fits(x), self.w.fits(w)
        self.batch = call.x_shape[0]
        self.narrow_type = None if x.dtype == torch.float32 else x.dtype
        self.plans: list[_plan.Plan] = []

    def plan(self, which_pass: int, filters_channels_last: bool) -> _plan.Plan:
        """Makes one of `plans`."""
        # Masks, counts and stencils have one channel to a filter, and rely on exact zeros and
        # integers. Winograd and FFT would not give those.
        is_plain = min(self.problem.c, self.problem.k) == self.problem.groups
        layout = _plan.NHWC if self.channels_last else _plan.NCHW
        options = {"filters_channels_last": filters_channels_last, "launcher": launcher()}
        algo = "direct" if is_plain else None
        self.plans.append(
            _plan.Plan(self.context, self.problem, which_pass, layout, algo, **options)
        )
        return self.plans[-1]

    def multiplications(self) -> int:
        """Of the plain sums, in all the plans."""
        swept = self.x if self.call.transposed else self.y
        return len(self.plans) * self.batch * math.prod(swept.shape[2:]) * self.w.size


class Forward(Passes):
    """aten::convolution."""

    def __init__(
        self, call: Call, formats: Formats, x: Tensor, w: Tensor, bias: Tensor | None
    ) -> None:
        super().__init__(call, formats, x, w)
        self.bias_fits = bias is None or self.bias.fits(bias)
        self.forward = self.plan(_plan.FORWARD, self.w_is_last)

    def run(self, x: Tensor, w: Tensor, bias: Tensor | None, *settings: object) -> Tensor:
        """Takes the operator's arguments."""
        x = x if self.x_fits else self.x.copy(x)
        w = w if self.w_fits else self.w.copy(w)
        bias = bias if self.bias_fits else self.bias.copy(bias)
        y = self.y.new()
        bias_address = None if bias is None else bias.data_ptr()
        self.forward.run(self.batch, x.data_ptr(), w.data_ptr(), bias_address, y.data_ptr())
        return self.y.copy(y, self.narrow_type) if self.narrow_type else y


class Backward(Passes):
    """aten::convolution_backward."""

    def __init__(self, call: Call, formats: Formats, x: Tensor, w: Tensor, dy: Tensor) -> None:
        super().__init__(call, formats, x, w)
        wants_x, wants_w, self.wants_bias = call.wanted or ()
        self.dy_fits = self.y.fits(dy)
        self.dw = Form(w.shape, formats.dw)
        self.grad_input = self.plan(_plan.GRAD_INPUT, self.w_is_last) if wants_x else None
        self.grad_weight = self.plan(_plan.GRAD_WEIGHT, formats.dw) if wants_w else None

    def run(self, dy: Tensor, x: Tensor, w: Tensor, *settings: object) -> tuple[Tensor | None, ...]:
        """Takes the operator's arguments."""
        dy = dy if self.dy_fits else self.y.copy(dy)
        dx = dw = dbias = None
        if self.grad_weight:
            x = x if self.x_fits else self.x.copy(x)
            dw = self.dw.new()
            dbias = self.bias.new() if self.wants_bias else None
            results = dw.data_ptr(), None if dbias is None else dbias.data_ptr()
            self.grad_weight.run(self.batch, x.data_ptr(), dy.data_ptr(), *results)
        elif self.wants_bias:
            dbias = dy.sum([0, *range(2, dy.dim())])
        del x  # a copy's memory can now serve dx
        if self.grad_input:
            w = w if self.w_fits else self.w.copy(w)
            dx = self.x.new()
            self.grad_input.run(self.batch, dy.data_ptr(), w.data_ptr(), dx.data_ptr())
        if not self.narrow_type:
            return dx, dw, dbias
        return tuple(
            None if gradient is None else form.copy(gradient, self.narrow_type)
            for form, gradient in ((self.x, dx), (self.dw, dw), (self.bias, dbias))
        )
