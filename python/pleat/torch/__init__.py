"""Runs PyTorch's convolutions on the CPU through pleat, wherever that is faster.

Call `enable()`, or run `python -m pleat.torch script.py`.
"""

import importlib
from collections import Counter
from typing import NamedTuple, TypedDict

from .._plan import drop_thread_workspace
from ._routes import TAKEN, table

__all__ = [
    "Enabled",
    "Layer",
    "Stats",
    "disable",
    "empty_cache",
    "enable",
    "is_enabled",
    "layers",
    "stats",
]


class Stats(TypedDict):
    """Calls that pleat ran, calls that it left to PyTorch, and the latter by their reasons."""

    pleat: int
    fallback: int
    reasons: dict[str, int]


class Layer(NamedTuple):
    """Calls that were alike, and where they go."""

    call: str
    calls: int
    runs_on: str
    """Either "pleat" or "PyTorch"."""
    detail: str
    """pleat's algorithms, or the reason for leaving the calls to PyTorch."""


class Enabled:
    """What `enable` returns. The end of a `with` block restores the state before that call."""

    def __init__(self, was_enabled: bool, was_forced: bool) -> None:
        self._before = was_enabled, was_forced

    def __enter__(self) -> "Enabled":
        return self

    def __exit__(self, *exception: object) -> None:
        _switch(*self._before)


def _import_torch() -> None:
    """Only when needed, since a script may first want to set its variables; and before the modules
    that import it, since under python -m pleat.torch its import calls `enable`."""
    importlib.import_module("torch")


def _switch(enabled: bool, forced: bool) -> None:
    from . import _kernels

    _kernels.register(enabled)
    if forced != table.forced:
        table.clear()
    table.enabled, table.forced = enabled, forced


def enable(*, force: bool = False) -> Enabled:
    """Takes over the CPU convolutions of all threads, until `disable` or the end of a `with` block.

    With `force`, pleat runs all that it can, even where PyTorch is faster; that is for tests.
    No other thread may be in a convolution during this call.
    """
    _import_torch()
    before = Enabled(table.enabled, table.forced)
    _switch(True, force)
    return before


def disable() -> None:
    """Gives PyTorch its own kernels back. No other thread may be in a convolution."""
    if table.enabled:
        _switch(False, False)


def is_enabled() -> bool:
    """Whether PyTorch's convolutions come to pleat."""
    return table.enabled


def empty_cache() -> None:
    """Frees the memory that is kept for later results, and this thread's workspace."""
    _import_torch()
    from ._memory import pool

    pool.empty()
    drop_thread_workspace()


def stats(*, reset: bool = False) -> Stats:
    """Counts the calls so far; a backward pass is one call. `reset` then starts again from 0."""
    counts: Counter[str] = table.counts(reset)
    taken = counts.pop(TAKEN, 0)
    return {"pleat": taken, "fallback": counts.total(), "reasons": dict(counts.most_common())}


def layers() -> list[Layer]:
    """The kinds of call that `stats` has counted, oldest first; at most the last few thousand."""
    return [
        Layer(route.call.text(), route.calls, "PyTorch" if route.reason else "pleat", route.detail)
        for route in list(table.routes.values())
        if route.calls
    ]
