"""Convolution problems and plans, on raw addresses: what NumPy's and PyTorch's routes share."""

import threading
from collections.abc import Sequence

from . import _structs as c
from ._context import Context
from ._interrupt import run_interruptibly
from ._library import Handle, Memory, call, initialised, lib

FORWARD, GRAD_INPUT, GRAD_WEIGHT = range(3)
NHWC, NCHW = range(2)

_PASSES = (lib.pleat_conv_forward, lib.pleat_conv_grad_input, lib.pleat_conv_grad_weight)


def make_problem(
    x_shape: Sequence[int],
    w_shape: Sequence[int],
    stride: Sequence[int],
    pad_before: Sequence[int],
    pad_after: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    transposed: bool = False,
    output_pad: Sequence[int] = (),
) -> c.ConvProblem:
    """From PyTorch's shapes, with one to three spatial axes, and a setting for each of those.

    The caller sees to it that w_shape's channels suit x_shape's.
    """
    fields = {"h": 1, "r": 1}
    for values, names in (
        (x_shape[2:], ("d", "h", "w")),
        (w_shape[2:], ("t", "r", "s")),
        (stride, ("stride_d", "stride_h", "stride_w")),
        (pad_before, ("pad_front", "pad_top", "pad_left")),
        (pad_after, ("pad_back", "pad_bottom", "pad_right")),
        (dilation, ("dilation_d", "dilation_h", "dilation_w")),
        (output_pad, ("output_pad_d", "output_pad_h", "output_pad_w")),
    ):
        fields.update(zip(reversed(names), reversed(values), strict=False))
    k = w_shape[1] * groups if transposed else w_shape[0]
    return initialised(
        c.ConvProblem,
        n=x_shape[0],
        c=x_shape[1],
        k=k,
        groups=groups,
        transposed=transposed,
        **fields,
    )


def output_shape(problem: c.ConvProblem, axes: int) -> tuple[int, ...]:
    """Checks the problem, and gives y's shape, channels first, with so many spatial axes."""
    shapes = c.ConvShapes()
    call(lib.pleat_conv_get_shapes, problem, shapes)
    return (*shapes.y[:2], *shapes.y[shapes.rank - axes : shapes.rank])


_scratch = threading.local()


def thread_workspace(size: int) -> Memory:
    """At least `size` bytes, which this thread keeps: fresh pages cost as much as a small layer."""
    memory: Memory | None = getattr(_scratch, "memory", None)
    if memory is None or memory.size < size:
        memory = _scratch.memory = None
        memory = _scratch.memory = Memory(size)
    return memory


def drop_thread_workspace() -> None:
    """The next call in this thread makes a new one."""
    _scratch.memory = None


class Plan(Handle):
    """One pass of one problem, with its algorithm chosen. Threads may share it."""

    def __init__(
        self,
        context: Context,
        problem: c.ConvProblem,
        which_pass: int,
        layout: int,
        algo: str | None = None,
        **more_options: object,
    ) -> None:
        super().__init__(lib.pleat_conv_plan_destroy)
        options = initialised(c.ConvOptions, layout=layout, algo=algo, **more_options)
        self.create(lib.pleat_conv_plan_create, context, problem, which_pass, options)
        self.algo: str = lib.pleat_conv_plan_algo(self).decode()
        self.workspace: int = lib.pleat_conv_plan_workspace(self)
        self._pass = _PASSES[which_pass]

    def run(self, n: int, *addresses: int | None) -> None:
        """Runs n samples, with this thread's workspace. The addresses are those of dense floats:

        FORWARD      x, w, bias or None, y
        GRAD_INPUT   dy, w, dx
        GRAD_WEIGHT  x, dy, dw, dbias or None
        """
        call(self._pass, self, n, *addresses, thread_workspace(self.workspace))

    def run_interruptibly(self, n: int, *addresses: int | None) -> None:
        """The same for a long pass, which Ctrl-C ends."""
        workspace = thread_workspace(self.workspace)
        _scratch.memory = None  # a signal's handler may convolve on this thread meanwhile
        try:
            run_interruptibly(lambda: call(self._pass, self, n, *addresses, workspace))
        finally:
            _scratch.memory = workspace
