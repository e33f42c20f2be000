"""Where and how to compute."""

import functools
import os
from collections.abc import Mapping
from typing import Any, TypedDict

from . import _structs as c
from ._arrays import choice, whole_number
from ._display import show_notice
from ._library import Handle, initialised, lib


class Compute(TypedDict, total=False):
    """The keywords that every function takes. They are the flags that every command takes."""

    threads: int | None
    deterministic: bool
    device: str | None
    precision: str | None
    workspace: int | None
    tune_seconds: float | None
    verbose: bool


_on_notice = c.Notice(lambda _user, text: show_notice(text.decode(errors="replace")))


class Context(Handle):
    """A pleat_context, with these fields of pleat_context_options. Threads may share it."""

    def __init__(self, **options: object) -> None:
        super().__init__(lib.pleat_context_destroy)
        fields = initialised(c.ContextOptions, notice=_on_notice, **options)
        self.create(lib.pleat_context_create, fields)
        self.threads: int = lib.pleat_context_threads(self)
        self.isa: str = lib.pleat_context_isa(self).decode()


@functools.lru_cache(maxsize=32)
def shared_context(**options: object) -> Context:
    """The one context with these options."""
    return Context(**options)


# Another thread may have held a context's lock.
os.register_at_fork(after_in_child=shared_context.cache_clear)


def context_for(compute: Mapping[str, Any]) -> Context:
    """The context that a user's keywords of Compute ask for."""
    options = {}
    for name, value in compute.items():
        if name not in Compute.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")
        if name in ("threads", "workspace") and value is not None:
            value = whole_number(value, name)
        if name in ("deterministic", "verbose") and value is not None:
            value = choice(value, (False, True), name)
        options["workspace_limit" if name == "workspace" else name] = value
    return shared_context(**options)
