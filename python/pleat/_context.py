"""Where and how to compute."""

import functools
import os
import sys

from . import _structs as c
from ._library import Handle, initialised, lib


@c.Notice
def _show_notice(_user: int | None, text: bytes) -> None:
    print(f"pleat: {text.decode(errors='replace')}", file=sys.stderr)


class Context(Handle):
    """A pleat_context, with these fields of pleat_context_options. Threads may share it."""

    def __init__(self, **options: object) -> None:
        super().__init__(lib.pleat_context_destroy)
        fields = initialised(c.ContextOptions, notice=_show_notice, **options)
        self.create(lib.pleat_context_create, fields)
        self.threads: int = lib.pleat_context_threads(self)
        self.isa: str = lib.pleat_context_isa(self).decode()


@functools.lru_cache(maxsize=32)
def shared_context(**options: object) -> Context:
    """The one context with these options."""
    return Context(**options)


# Another thread may have held a context's lock.
os.register_at_fork(after_in_child=shared_context.cache_clear)
