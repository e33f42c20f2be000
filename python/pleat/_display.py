"""Remarks and progress, in a terminal, a notebook or a log."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar

_logger = logging.getLogger("pleat")
_held: ContextVar[list[str] | None] = ContextVar("held", default=None)


def show_notice(text: str) -> None:
    """Logs a remark, which reaches standard error unless the program says otherwise."""
    if (held := _held.get()) is not None:
        held.append(text)
    else:
        _logger.warning("pleat: %s", "".join(c if c.isprintable() else "?" for c in text))


@contextlib.contextmanager
def held_notices() -> Iterator[list[str]]:
    """Collects this thread's remarks in place of showing them."""
    held: list[str] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


def _redrawable_columns() -> int:
    """0 if standard error cannot redraw a line."""
    if type(sys.stderr).__module__.partition(".")[0] in ("ipykernel", "marimo", "google"):
        return 100
    try:
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except (AttributeError, OSError, ValueError):
        pass
    return 0


def _write(text: str) -> None:
    # Output that nobody reads any more must not end a run.
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(text)
        sys.stderr.flush()


class Display:
    """A bar that is redrawn in place where that is possible, and lines that stay."""

    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._bar_width = 0

    def bar(self, text: str) -> None:
        if self._shown and (columns := _redrawable_columns()):
            # A notebook obeys a carriage return, but no code that erases a line.
            text = text.ljust(self._bar_width)[: columns - 1]
            _write(f"\r{text}")
            self._bar_width = len(text)

    def line(self, text: str) -> None:
        self.clear()
        if self._shown:
            _write(f"{text}\n")

    def clear(self) -> None:
        if self._bar_width:
            _write(f"\r{' ' * self._bar_width}\r")
        self._bar_width = 0
