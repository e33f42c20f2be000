"""Ctrl-C during a long call into the library.

Python handles signals only on its main thread, and only between calls. So long work runs on
another thread while the main one waits, and sets a flag that the library watches.
"""

import contextlib
import threading
from collections.abc import Callable
from ctypes import c_int64

from ._library import lib

TICK_SECONDS = 0.1


def run_interruptibly(
    work: Callable[[], None], stop: c_int64 | None = None, tick: Callable[[], None] | None = None
) -> None:
    """Runs `work`, and calls `tick` now and then. An exception in the waiting thread, such as
    KeyboardInterrupt, sets `stop`, and is raised once the work has let go of its arrays."""
    if threading.current_thread() is not threading.main_thread():
        work()
        return
    flag = c_int64() if stop is None else stop
    failures: list[BaseException] = []
    ended = threading.Event()

    def run() -> None:
        lib.pleat_watch_stop_flag(flag)
        try:
            if not flag.value:
                work()
        except BaseException as failure:
            failures.append(failure)
        finally:
            lib.pleat_watch_stop_flag(None)
            ended.set()

    worker = threading.Thread(target=run, name="pleat")
    try:
        try:
            worker.start()
        except RuntimeError:  # the system refuses a thread, or Python is exiting
            run()
        while not ended.wait(TICK_SECONDS):
            if tick:
                tick()
    finally:
        flag.value = 1
        while worker.ident is not None and not ended.is_set():
            with contextlib.suppress(BaseException):  # any signal's handler may raise again
                ended.wait()
    if failures:
        raise failures.pop()
