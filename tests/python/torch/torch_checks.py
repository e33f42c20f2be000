"""What the tests of pleat.torch share."""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor

import pleat.torch

Result = TypeVar("Result")


def counted(work: Callable[[], Result], force: bool = False) -> tuple[Result, pleat.torch.Stats]:
    """Runs `work` with pleat enabled."""
    pleat.torch.stats(reset=True)
    with pleat.torch.enable(force=force):
        return work(), pleat.torch.stats()


def through_pleat(work: Callable[[], Result], force: bool = False) -> Result:
    """The same, for work whose convolutions must all be pleat's."""
    result, stats = counted(work, force)
    assert stats["pleat"] > 0 and not stats["reasons"], stats
    return result


def assert_near(actual: Tensor, expected: Tensor, tolerance: float = 1e-4) -> None:
    """The tolerance is a share of the largest expected value."""
    scale = expected.abs().max().item() if expected.numel() else 0
    torch.testing.assert_close(actual.double(), expected.double(), rtol=0, atol=tolerance * scale)


def assert_all_near(
    actual: Sequence[Tensor], expected: Sequence[Tensor], tolerance: float = 1e-4
) -> None:
    for ours, theirs in zip(actual, expected, strict=True):
        assert_near(ours, theirs, tolerance)


def with_gradients(function: Callable[..., Tensor], *inputs: Tensor) -> list[Tensor]:
    """The result, and the gradients of a fixed weighted sum of it."""
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    y = function(*leaves)
    dy = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).bfloat16().to(y.dtype)
    return [y.detach(), *torch.autograd.grad(y, leaves, dy)]


def layer_inputs(side: int = 16) -> tuple[Tensor, Tensor]:
    """An input and 3x3 filters that are large enough for pleat to take."""
    return torch.randn(2, 32, side, side), torch.randn(32, 32, 3, 3)


def run_python(*arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
    """In a new process, which finds the same package as this one."""
    environment = {**os.environ, "PYTHONPATH": str(Path(pleat.__file__).parents[1])}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=300, env=environment, **options
    )
