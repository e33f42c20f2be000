"""The last word on speed: a layer goes back to PyTorch if that turns out to be clearly faster."""

import functools
import math
from collections.abc import Callable
from time import perf_counter
from typing import Any

from .._context import shared_context
from .._library import lib
from ._routes import Route, table

SLOWER = "PyTorch was measured to be faster"

# The calls that PyTorch also runs. They come late, so that a short script pays for none.
TRIALS = (8, 10, 12)
CLEARLY = 0.9  # of pleat's time. A near tie must not change a layer's rounding from run to run.


@functools.cache
def core_peak() -> float:
    """Multiplications a second of a bare loop, on one thread."""
    return float(lib.pleat_context_measure_peak(shared_context(threads=1), 0)) / 2


class Audit:
    """Stands in for a route's `run` during its first calls, all of which give pleat's results."""

    def __init__(self, route: Route, stock: Callable[..., Any], work_per_core: float) -> None:
        """`work_per_core` is in the fp32 multiplications that PyTorch cannot avoid."""
        self.route, self.ours, self.stock = route, route.run, stock
        self.work_per_core = work_per_core
        self.calls = 0
        self.our_best = self.stock_best = math.inf

    def __call__(self, *arguments: object) -> Any:
        self.calls = call = self.calls + 1
        if call in TRIALS and self._may_lose(call):
            start = perf_counter()
            self.stock(*arguments)
            self.stock_best = min(self.stock_best, perf_counter() - start)
            return self.ours(*arguments)  # not timed, since its inputs are now in cache
        if call in TRIALS or call > TRIALS[-1]:
            self._end()
            return self.route.run(*arguments)
        start = perf_counter()
        result = self.ours(*arguments)
        self.our_best = min(self.our_best, perf_counter() - start)
        return result

    def _may_lose(self, call: int) -> bool:
        if call == TRIALS[0]:
            return self.work_per_core < 0.8 * core_peak() * self.our_best
        # PyTorch's first call also compiles a kernel, and so proves nothing.
        return call == TRIALS[1] or self.stock_best < 1.2 * self.our_best

    def _end(self) -> None:
        if self.stock_best < CLEARLY * self.our_best:
            table.hand_over(self.route, self.stock, SLOWER)
        else:
            self.route.run = self.ours
