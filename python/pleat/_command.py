"""Runs the `pleat` command, so that what it checks, chooses and reports has one source."""

import functools
import json
import numbers
import os
import re
import select
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import _library
from ._display import Display, show_notice
from ._errors import Error, StoppedError, UnsupportedError, error_of
from ._scratch import Scratch

PathLike = str | os.PathLike[str]
Event = dict[str, Any]
Progress = bool | Callable[[Event], object]

SWITCH = ""


def program() -> str:
    """It lies beside the library in a wheel and in a build folder, and in bin/ under a prefix."""
    folder = _library.PATH.parent
    for path in (folder / "pleat", *(up / "bin" / "pleat" for up in list(folder.parents)[:2])):
        if path.is_file():
            return str(path)
    raise UnsupportedError(f"the pleat command is not beside {_library.PATH}")


@functools.cache
def flags_of(command: str) -> dict[str, str]:
    """Each flag's keyword, and its value as --help shows that."""
    shown = subprocess.run([program(), command, "--help"], capture_output=True, text=True)
    if shown.returncode:
        raise Error(f"{program()} does not run: {shown.stderr.strip()}")
    rows = re.findall(r"^  --(\S+) (\S*)", shown.stdout.partition("\nOptions:")[2], re.MULTILINE)
    return {name.replace("-", "_"): value for name, value in rows}


def _spelled(name: str, value: object) -> str:
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, Sequence | set | frozenset):
        joint = "x" if all(isinstance(part, numbers.Integral) for part in value) else ","
        return joint.join(_spelled(name, part) for part in value) or "none"
    raise TypeError(f"{name} cannot be {value!r:.60}")


def words_of(command: str, flags: Mapping[str, object]) -> Iterator[str]:
    """Keywords as the command's flags. It is the command that judges their names and values."""
    known = flags_of(command)
    for name, value in flags.items():
        flag = "--" + name.replace("_", "-")
        is_bool = isinstance(value, bool | np.bool_)
        if name not in known:
            yield f"{flag}=?"
        elif is_bool and known[name] == SWITCH:
            yield from [flag] if value else []
        elif is_bool and known[name] == "no|yes":
            yield f"{flag}={'yes' if value else 'no'}"
        elif value is not None:
            yield f"{flag}={_spelled(name, value)}"


class _Follower:
    """Reads the --events of a running command, and shows them."""

    def __init__(
        self, process: "subprocess.Popen[bytes]", progress: Progress, scratches: Sequence[Scratch]
    ) -> None:
        self.process = process
        self.display = Display(shown=not callable(progress) and bool(progress))
        self.callback = progress if callable(progress) else None
        self.scratches = scratches
        self.failure: Error | None = None
        self.epochs: list[Event] = []
        self._unread = b""

    def follow(self) -> None:
        """Until the command ends. The pipe may outlast it, if this process forked as it began."""
        assert self.process.stderr
        pipe = select.poll()
        pipe.register(self.process.stderr, select.POLLIN)
        while True:
            while b"\n" in self._unread:
                line, _, self._unread = self._unread.partition(b"\n")
                self._take(line.decode(errors="replace"))
            ended = self.process.poll() is not None
            if pipe.poll(100):
                chunk = os.read(self.process.stderr.fileno(), 65536)
                self._unread += chunk
                if not chunk:
                    break
            elif ended:
                break
        self.process.wait()

    def _take(self, line: str) -> None:
        try:
            event = json.loads(line)
            kind, text = event["event"], event["text"]
        except (ValueError, TypeError, KeyError):  # from the loader, MPI or a driver
            kind, text = "notice", line.removeprefix("pleat: ")
        for scratch in self.scratches:
            text = scratch.hidden_in(text)
        if kind == "error":
            self.failure = error_of(event["status"], text)
        elif kind == "notice":
            self.display.clear()
            show_notice(text)
        else:
            if kind == "epoch":
                self.epochs.append({k: v for k, v in event.items() if k not in ("event", "text")})
            (self.display.line if kind == "epoch" else self.display.bar)(text)
            if self.callback:
                self.callback(event)

    def stop(self) -> None:
        """Lets the command save what it has. A second Ctrl-C does not wait for that."""
        self.callback = None
        # A terminal's SIGINT has reached the command too, and a second one would end it unsaved.
        self.process.terminate()
        self.follow()
        if self.failure:
            self.display.clear()
            show_notice(str(self.failure).replace(" by SIGTERM", "", 1))


def _failure_of(follower: _Follower) -> Error | None:
    status = follower.process.returncode
    if follower.failure or status == 0:
        return follower.failure
    if status < 0:
        hint = "; memory may have run out" if status == -signal.SIGKILL else ""
        return StoppedError(
            f"the pleat command was ended by a signal: {signal.strsignal(-status)}{hint}"
        )
    return Error(f"the pleat command ended with the status {status}")


def run(
    command: str,
    operands: Sequence[PathLike],
    flags: Mapping[str, object],
    progress: Progress = False,
    scratches: Sequence[Scratch] = (),
) -> tuple[dict[str, Any], list[Event]]:
    """Returns the command's --json, and the event of each epoch."""
    words = [command, "--events", "--json", *words_of(command, flags), "--", *operands]
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            [program(), *map(_library.c_text, words)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
        ) as process,
    ):
        follower = _Follower(process, progress, scratches)
        try:
            follower.follow()
        except BaseException:
            follower.stop()
            raise
        finally:
            process.kill()
            follower.display.clear()
        if failure := _failure_of(follower):
            raise failure
        output.seek(0)
        result = output.read()
    if not result:
        raise UnsupportedError(
            "only the first of a launcher's ranks gets a result; run the command"
        )
    return json.loads(result), follower.epochs
