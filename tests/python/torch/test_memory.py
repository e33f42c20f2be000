"""Results reuse memory, but never any that can still be seen."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import pytest
import torch
from torch import Tensor
from torch.nn import functional
from torch_checks import assert_all_near, with_gradients

import pleat.torch
from pleat.torch import _memory

SIZE = 2 * 16 * 64 * 64 * 4


@pytest.fixture
def layer() -> Callable[[], Tensor]:
    """Gives other values each time, in a result that the pool keeps."""
    w = torch.randn(16, 8, 1, 1)

    def run() -> Tensor:
        return functional.conv2d(torch.randn(2, 8, 64, 64), w)

    pleat.torch.enable(force=True)
    run()
    assert _memory.pool.size() == 0
    return run


def test_results_are_ordinary_tensors_in_reused_memory(layer: Callable[[], Tensor]) -> None:
    with torch.inference_mode():
        address = layer().data_ptr()
    y = layer()
    assert (y.data_ptr(), _memory.pool.size()) == (address, SIZE)
    assert y._base is None and y._version == 0 and not y.is_inference()
    assert y.untyped_storage().nbytes() == SIZE
    expected, file = y.clone(), io.BytesIO()
    torch.save(y, file)
    assert torch.equal(torch.load(io.BytesIO(file.getvalue())), expected)
    assert torch.equal(y.resize_(3, 16, 64, 64)[:2], expected)
    pleat.torch.empty_cache()
    assert _memory.pool.size() == 0 and torch.equal(y[:2], expected)


def as_another_process_would(y: Tensor) -> Any:
    _, size = handle = y.share_memory_().untyped_storage()._share_fd_cpu_()
    return torch.UntypedStorage._new_shared_fd_cpu(handle[0], size)


def values_of(storage: torch.UntypedStorage) -> Tensor:
    return torch.empty(0).set_(storage)


@pytest.mark.parametrize(
    ("keep", "read"),
    [
        (lambda y: y.view(-1), torch.clone),
        (Tensor.detach, torch.clone),
        (Tensor.numpy, torch.from_numpy),
        (Tensor.untyped_storage, values_of),
        (torch.utils.dlpack.to_dlpack, torch.from_dlpack),
        (torch._lazy_clone, torch.clone),
        (as_another_process_would, values_of),
        (lambda y: y * torch.ones(1, requires_grad=True), lambda z: z.grad_fn._saved_self),
    ],
    ids=["view", "detach", "numpy", "storage", "dlpack", "lazy clone", "shared", "autograd"],
)
def test_memory_that_can_still_be_seen_is_not_reused(
    layer: Callable[[], Tensor], keep: Callable[[Tensor], Any], read: Callable[[Any], Tensor]
) -> None:
    y = layer()
    expected, kept = y.flatten().clone(), keep(y)
    del y
    for _ in range(3):
        layer()
    assert torch.equal(read(kept).flatten(), expected)


def test_a_storage_that_its_user_changed_is_dropped(layer: Callable[[], Tensor]) -> None:
    for change in (lambda y: y.untyped_storage().resize_(0), Tensor.numpy):
        change(layer())
        storage = layer().untyped_storage()
        assert storage.resizable() and storage.nbytes() == SIZE == _memory.pool.size()
        del storage


def test_the_pool_is_bounded_and_forgets(
    layer: Callable[[], Tensor], monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(_memory, "MOST_KEPT", 3 * SIZE)
    monkeypatch.setattr(_memory, "LIFETIME", 10)
    assert len({y.data_ptr() for y in [layer() for _ in range(5)]}) == 5
    assert _memory.pool.size() == 3 * SIZE
    for _ in range(24):
        functional.conv2d(torch.randn(1, 8, 64, 64), torch.randn(16, 8, 1, 1))
    assert _memory.pool.size() == SIZE // 2


def test_gradients_in_reused_memory() -> None:
    def residual(x: Tensor, w: Tensor) -> Tensor:
        for _ in range(3):
            x = x + functional.conv2d(x, w, padding=1).tanh()
        return x

    for _ in range(3):
        run = partial(
            with_gradients, residual, torch.randn(4, 96, 14, 14), torch.randn(96, 96, 3, 3) / 50
        )
        with pleat.torch.enable(force=True):
            ours = run()
        assert_all_near(ours, run())
    assert _memory.pool.size() > 0
