"""Waiting for work on another thread."""

import signal
import threading
import time
from ctypes import c_int64

import pytest

from pleat._interrupt import run_interruptibly


def test_no_second_exception_leaves_the_work_running() -> None:
    stop, ended = c_int64(), threading.Event()

    def work() -> None:
        while not stop.value:
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)
        time.sleep(0.2)
        ended.set()

    def time_out(*_: object) -> None:
        raise TimeoutError

    before = signal.signal(signal.SIGUSR1, time_out)
    try:
        with pytest.raises(TimeoutError):
            run_interruptibly(work, stop, time_out)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert ended.is_set()
