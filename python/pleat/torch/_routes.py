"""Where each kind of call goes, and how often it has."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

TAKEN = ""  # the reason of a call that pleat runs
MOST_ROUTES = 4096


class Call(NamedTuple):
    """One kind of call: its shapes, and its settings as aten::convolution takes them."""

    x_shape: Sequence[int]
    w_shape: Sequence[int]
    dtype: object
    wanted: Sequence[bool] | None  # of a backward pass: the gradients of x, w and the bias
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    transposed: bool
    output_padding: Sequence[int]
    groups: int

    def text(self) -> str:
        """Such as "forward float32 8x3x32x32 * 16x3x3x3 padding=1x1"."""

        def sizes(values: Sequence[int]) -> str:
            return "x".join(map(str, values))

        words = ["backward" if self.wanted else "forward", str(self.dtype).removeprefix("torch.")]
        words += [sizes(self.x_shape), "*", sizes(self.w_shape)]
        for name, usual in (("stride", 1), ("padding", 0), ("dilation", 1), ("output_padding", 0)):
            if set(getattr(self, name)) - {usual}:
                words.append(f"{name}={sizes(getattr(self, name))}")
        words += [f"groups={self.groups}"] * (self.groups != 1) + ["transposed"] * self.transposed
        return " ".join(words)


class Route:
    """`run` takes the operator's arguments. It is PyTorch's own kernel if there is a reason."""

    __slots__ = ("call", "calls", "detail", "reason", "run")

    def __init__(self, call: Call, run: Callable[..., Any], reason: str, detail: str = "") -> None:
        self.call, self.run, self.reason, self.detail = call, run, reason, detail or reason
        self.calls = 0


class Table:
    """Routes by all that decides them. A look-up takes no lock."""

    def __init__(self) -> None:
        self.enabled = self.forced = False
        self.routes: dict[Hashable, Route] = {}
        self.shapes_seen: Counter[Hashable] = Counter()  # inputs of each layer that were planned
        self._settled: Counter[str] = Counter()  # calls that no route counts, by reason
        self._lock = threading.RLock()

    def add(self, key: Hashable, route: Route) -> Route:
        """Returns the route that the key now has, which may be another thread's."""
        with self._lock:
            if len(self.routes) >= MOST_ROUTES:
                for oldest in list(self.routes)[: MOST_ROUTES // 4]:
                    self._settle(self.routes.pop(oldest))
            return self.routes.setdefault(key, route)

    def hand_over(self, route: Route, run: Callable[..., Any], reason: str) -> None:
        """Sends a route's later calls to PyTorch."""
        with self._lock:
            self._settle(route)
            route.run, route.reason, route.detail = run, reason, reason

    def count(self, reason: str) -> None:
        """Counts a call that has no route."""
        with self._lock:
            self._settled[reason] += 1

    def counts(self, reset: bool) -> Counter[str]:
        """All calls, by reason."""
        with self._lock:
            counts = self._settled.copy()
            for route in self.routes.values():
                counts[route.reason] += route.calls
                if reset:
                    route.calls = 0
            if reset:
                self._settled.clear()
        return +counts

    def clear(self) -> None:
        """Forgets the routes, but not their calls."""
        with self._lock:
            while self.routes:
                self._settle(self.routes.popitem()[1])
            self.shapes_seen.clear()

    def start_afresh(self) -> None:
        """For a fork's child, which has none of the threads that its parent's plans borrow."""
        self._lock = threading.RLock()
        self.clear()
        self._settled.clear()

    def _settle(self, route: Route) -> None:
        self._settled[route.reason] += route.calls
        route.calls = 0


table = Table()
os.register_at_fork(after_in_child=table.start_afresh)
