"""The two kernels that PyTorch's dispatcher calls. Every microsecond here is paid by each layer."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._errors import OutOfMemoryError, UnsupportedError
from ._choice import NO_MEMORY, SMALL, TRACING, choose
from ._routes import Call, Route, table

if torch.__version__ < "2.9":
    raise UnsupportedError(f"pleat.torch needs PyTorch 2.9 or later, not {torch.__version__}")

# PyTorch has one kernel for all back ends, so another back end's key leads to it. That releases the
# GIL, which a kernel from torch.library.get_kernel would hold for the whole convolution.
_OTHER_BACKEND = torch._C.DispatchKeySet(torch._C._parse_dispatch_key("MkldnnCPU"))
_recorded_forward, _stock_backward = (
    partial(operator.default._handle.redispatch_boxed, _OTHER_BACKEND)
    for operator in (torch.ops.aten.convolution, torch.ops.aten.convolution_backward)
)


def _stock_forward(*arguments: Any) -> Any:
    """The one call that PyTorch's kernel makes, for half the overhead. The flags are cuDNN's."""
    with torch._C.DisableTorchFunction():
        return torch._convolution(*arguments, False, False, True, True)


_routes = table.routes
_is_tracing = torch._C._is_tracing
_threads = torch.get_num_threads
_is_deterministic = torch._C._get_deterministic_algorithms
_has_onednn = torch._C._get_mkldnn_enabled


def _fall_through(reason: str, stock: Callable[..., Any], *arguments: object) -> Any:
    table.count(reason)
    return stock(*arguments)


def _new_route(
    sizes: Hashable, key: Hashable, call: Call, stock: Callable[..., Any], *tensors: Any
) -> Route:
    """A call that is too small is known by its `sizes`, half of the `key` that the others need."""
    route = choose(call, stock, *tensors)
    return table.add(sizes if route.reason == SMALL else key, route)


def _forward(x: Tensor, w: Tensor, bias: Tensor | None, *settings: Any) -> Any:
    # torch.jit.trace records what this operator's kernel calls, and would miss pleat's work.
    if _is_tracing():
        return _fall_through(TRACING, _recorded_forward, x, w, bias, *settings)
    stride, padding, dilation, transposed, output_padding, groups = settings
    # fmt: off
    sizes = (
        x.shape, w.shape, x.dtype,
        tuple(stride), tuple(padding), tuple(dilation), transposed, tuple(output_padding), groups,
    )
    route = _routes.get(sizes)
    if route is None:
        key = (
            sizes, x.stride(), w.stride(), w.dtype,
            None if bias is None else (bias.shape, bias.stride(), bias.dtype),
            _threads(), _is_deterministic(), _has_onednn(),
        )
        route = _routes.get(key)
    # fmt: on
    if route is None:
        call = Call(x.shape, w.shape, x.dtype, None, *settings)
        route = _new_route(sizes, key, call, _stock_forward, x, w, bias, None)
    try:
        y = route.run(x, w, bias, *settings)
    except OutOfMemoryError:
        return _fall_through(NO_MEMORY, _stock_forward, x, w, bias, *settings)
    route.calls += 1
    return y


def _backward(*arguments: Any) -> Any:
    if _is_tracing():
        return _fall_through(TRACING, _stock_backward, *arguments)
    dy, x, w, _, stride, padding, dilation, transposed, output_padding, groups, wanted = arguments
    # fmt: off
    sizes = (
        x.shape, w.shape, x.dtype, tuple(wanted),
        tuple(stride), tuple(padding), tuple(dilation), transposed, tuple(output_padding), groups,
    )
    route = _routes.get(sizes)
    if route is None:
        key = (
            sizes, x.stride(), w.stride(), w.dtype, dy.shape, dy.stride(), dy.dtype,
            _threads(), _is_deterministic(), _has_onednn(),
        )
        route = _routes.get(key)
    # fmt: on
    if route is None:
        call = Call(x.shape, w.shape, x.dtype, wanted, *arguments[4:-1])
        route = _new_route(sizes, key, call, _stock_backward, x, w, None, dy)
    try:
        gradients = route.run(*arguments)
    except OutOfMemoryError:
        return _fall_through(NO_MEMORY, _stock_backward, *arguments)
    route.calls += 1
    return gradients


def _hide_from_compiler(kernel: Callable[..., Any]) -> None:
    """torch.compile would else trace a kernel that is called between its graphs.

    Unlike torch.compiler.disable, this costs a call nothing, and does not import the compiler.
    """
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(kernel.__code__, frames._FrameExecStrategy(skip, skip))


_libraries: list[torch.library.Library] = []


def register(enabled: bool) -> None:
    """Puts the kernels in the dispatcher, or takes them out."""
    if enabled and not _libraries:
        _libraries.append(torch.library.Library("aten", "IMPL"))
        for name, kernel in (("convolution", _forward), ("convolution_backward", _backward)):
            _hide_from_compiler(kernel)
            _libraries[0].impl(name, kernel, "CPU")
    elif _libraries and not enabled:
        _libraries.pop()._destroy()
