"""Threads, forks, and python -m pleat.torch."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader
from torch_checks import (
    assert_all_near,
    assert_near,
    counted,
    layer_inputs,
    run_python,
    through_pleat,
    with_gradients,
)

import pleat.torch
from pleat import _plan
from pleat.torch import _passes
from pleat.torch._routes import table


def thread_ids() -> set[str]:
    return set(os.listdir("/proc/self/task"))


def test_pleat_borrows_pytorchs_threads_and_starts_none(monkeypatch: pytest.MonkeyPatch) -> None:
    x, w = layer_inputs(40)

    def started_by_pleat() -> int:
        functional.conv2d(x, w).tanh()
        before = thread_ids()
        through_pleat(lambda: with_gradients(functional.conv2d, x, w))
        return len(thread_ids() - before)

    def in_a_new_thread() -> int:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(started_by_pleat).result()

    assert in_a_new_thread() == 0
    table.clear()
    monkeypatch.setattr(_passes, "launcher", lambda: None)
    assert in_a_new_thread() == 1


def test_plans_follow_set_num_threads(monkeypatch: pytest.MonkeyPatch) -> None:
    planned = []
    plan = _plan.Plan
    monkeypatch.setattr(
        _plan, "Plan", lambda c, *rest, **more: planned.append(c.threads) or plan(c, *rest, **more)
    )
    x, w = layer_inputs()
    for threads in (2, 1, 5, 1):
        torch.set_num_threads(threads)
        assert_near(through_pleat(lambda: functional.conv2d(x, w)), functional.conv2d(x, w))
        assert torch.get_num_threads() == threads
    assert planned == [2, 1, 5]


def test_threads_share_a_layer() -> None:
    jobs = [layer_inputs() for _ in range(24)]

    def run() -> list[list[Tensor]]:
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(lambda job: with_gradients(functional.conv2d, *job), jobs))

    ours, stats = counted(run)
    assert stats["pleat"] + stats["fallback"] == 2 * len(jobs) and stats["pleat"] >= 24
    for results, expected in zip(ours, run(), strict=True):
        assert_all_near(results, expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["pleat", "fallback"])
def test_other_threads_run_during_a_call(dtype: torch.dtype) -> None:
    """With the GIL held, none could see a result begun and not ended."""
    x, w = (t.to(dtype) for t in layer_inputs(200))
    state, seen = ["before"], set()

    def watch() -> None:
        while state[0] != "over":
            seen.add(state[0])
            time.sleep(1e-4)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    watcher = threading.Thread(target=watch)
    watcher.start()
    pleat.torch.enable(force=True)
    for _ in range(100):
        state[0] = "inside"
        functional.conv2d(x, w)
        if "inside" in seen:
            break
    state[0] = "over"
    watcher.join()
    sys.setswitchinterval(interval)
    assert "inside" in seen


class Convolved(torch.utils.data.Dataset[tuple[Tensor, int]]):
    def __init__(self) -> None:
        self.x, self.w = layer_inputs()

    def __len__(self) -> int:
        return 4

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return functional.conv2d(self.x + index, self.w), pleat.torch.stats()["pleat"]


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_workers_that_fork_convolve_too() -> None:
    data = Convolved()
    expected = [data[i][0] for i in range(len(data))]
    pleat.torch.enable()
    loader = DataLoader(data, None, num_workers=2, multiprocessing_context="fork", timeout=100)
    assert_near(data[0][0], expected[0])
    results, counts = zip(*loader, strict=True)
    assert_all_near(results, expected)
    assert counts == (1, 1, 2, 2)
    assert_near(data[1][0], expected[1])


SCRIPT = """
import os, sys
import neighbour
os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
import torch
torch.nn.Conv2d(32, 32, 3)(torch.randn(2, 32, 16, 16)).sum().backward()
torch.conv1d(torch.ones(1, 1, 1), torch.ones(1, 1, 1))
print(__name__, sys.argv[1:], torch.get_num_threads())
sys.exit(7)
"""


def test_a_script_runs_unchanged(tmp_path: Path) -> None:
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "neighbour.py").touch()
    done = run_python("-m", "pleat.torch", "--stats", tmp_path / "script.py", "--", "-m", "--help")
    assert (done.returncode, done.stdout) == (7, "__main__ ['--', '-m', '--help'] 1\n"), done.stderr
    assert "pleat ran 2 calls, and left 1 to PyTorch" in done.stderr
    assert "1  PyTorch  forward float32 1x1x1 * 1x1x1: it is too small" in done.stderr


def test_a_script_may_enable_pleat_before_it_imports_torch(tmp_path: Path) -> None:
    script = "import pleat.torch\nwith pleat.torch.enable(): pass\nprint(pleat.torch.is_enabled())"
    (tmp_path / "script.py").write_text(script)
    done = run_python("-m", "pleat.torch", tmp_path / "script.py")
    assert done.stdout == "True\n", done.stderr


def test_a_module_and_faulty_command_lines(tmp_path: Path) -> None:
    (tmp_path / "tool.py").write_text("import sys; print(__name__, sys.argv[1:]); 1 / 0")
    done = run_python("-m", "pleat.torch", "-m", "tool", "-x", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "__main__ ['-x']\n")
    assert done.stderr.endswith("ZeroDivisionError: division by zero\n")
    for words, message in (([], "name a script"), (["none.py"], "none.py: no such file")):
        done = run_python("-m", "pleat.torch", *words, cwd=tmp_path)
        assert done.returncode == 2 and message in done.stderr
