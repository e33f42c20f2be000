"""Switching pleat on and off, its choices, and what it says of them."""

from collections.abc import Callable

import pytest
import torch
from torch.nn import functional
from torch_checks import assert_near, counted, layer_inputs, through_pleat, with_gradients

import pleat.torch
from pleat import _plan
from pleat.torch import _audit, _choice, _kernels, _routes


def test_enable_disable_and_nesting() -> None:
    x, w = layer_inputs()
    stock = functional.conv2d(x, w)

    def is_taken() -> bool:
        functional.conv2d(x, w)
        taken = pleat.torch.stats(reset=True)["pleat"] == 1
        assert taken == pleat.torch.is_enabled()
        return taken

    pleat.torch.disable()
    with pytest.raises(KeyError), pleat.torch.enable():
        with pleat.torch.enable():
            assert is_taken()
        assert is_taken()
        raise KeyError
    assert not is_taken()
    pleat.torch.enable()
    pleat.torch.enable()
    assert is_taken()
    pleat.torch.disable()
    assert not is_taken()
    assert torch.equal(functional.conv2d(x, w), stock)
    assert pleat.torch.stats() == {"pleat": 0, "fallback": 0, "reasons": {}}


def test_stats_and_layers_say_what_ran_where_and_why() -> None:
    x, w = layer_inputs()
    pleat.torch.enable()
    with_gradients(lambda x, w: functional.conv2d(x, w, padding=1), x, w)
    for _ in range(2):
        functional.conv2d(x.double(), w.double())
    functional.conv2d(x[:1, :2], w[:2, :2])
    reasons = {_choice.OTHER_TYPE: 2, _choice.SMALL: 1}
    assert pleat.torch.stats() == {"pleat": 2, "fallback": 3, "reasons": reasons}
    forward, backward, double, _ = pleat.torch.layers()
    assert forward[:3] == ("forward float32 2x32x16x16 * 32x32x3x3 padding=1x1", 1, "pleat")
    assert forward.detail.startswith(("direct", "winograd", "fft"))
    assert backward.call.startswith("backward") and backward.detail.count(", ") == 1
    assert double[1:] == (2, "PyTorch", _choice.OTHER_TYPE)


def test_shapes_that_change_on_every_call(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(_routes, "MOST_ROUTES", 20)
    w = torch.randn(32, 32, 3)
    signals = [torch.randn(2, 32, length) for length in range(50, 100)]
    ours, stats = counted(lambda: [functional.conv1d(x, w) for x in signals])
    for y, x in zip(ours, signals, strict=True):
        assert_near(y, functional.conv1d(x, w))
    assert stats["pleat"] == _choice.STEADY_SHAPES
    assert stats["reasons"] == {_choice.CHANGING: len(signals) - _choice.STEADY_SHAPES}
    assert len(_routes.table.routes) <= 20
    through_pleat(lambda: functional.conv1d(torch.randn(2, 32, 20000), w))


def test_a_refused_workspace_is_no_error(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(_plan, "thread_workspace", lambda size: _plan.Memory(1 << 60))
    x, w = layer_inputs()
    ours, stats = counted(lambda: with_gradients(functional.conv2d, x, w))
    torch.testing.assert_close(ours, with_gradients(functional.conv2d, x, w))
    assert stats == {"pleat": 0, "fallback": 2, "reasons": {_choice.NO_MEMORY: 2}}


class Race:
    """Sets a clock that only the two kernels move, by so many seconds a call."""

    def __init__(self, patch: pytest.MonkeyPatch, ours: float, stock: float) -> None:
        self.now = 0.0
        self.stock_calls = 0
        patch.setattr(_audit, "perf_counter", lambda: self.now)
        patch.setattr(_plan.Plan, "run", self.taking(ours, _plan.Plan.run, 0))
        patch.setattr(_kernels, "_stock_forward", self.taking(stock, _kernels._stock_forward, 1))

    def taking(self, seconds: float, kernel: Callable[..., object], counts: int) -> object:
        def timed(*arguments: object) -> object:
            self.now += seconds
            self.stock_calls += counts
            return kernel(*arguments)

        return timed


@pytest.mark.parametrize(
    ("ours", "stock", "deterministic", "taken", "stock_calls"),
    [
        (1, 0.5, False, 12, 3 + 8),
        (1, 0.95, False, 20, 3),
        (1, 2, False, 20, 2),
        (1e-9, 0, False, 20, 0),  # past the processor's peak
        (1, 0.5, True, 20, 0),
    ],
)
def test_a_layer_goes_back_only_if_pytorch_is_clearly_faster(
    ours: float,
    stock: float,
    deterministic: bool,
    taken: int,
    stock_calls: int,
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    race = Race(monkeypatch, ours, stock)
    torch.use_deterministic_algorithms(deterministic)
    x, w = layer_inputs()
    results, stats = counted(lambda: [functional.conv2d(x, w) for _ in range(20)])
    assert (stats["pleat"], race.stock_calls) == (taken, stock_calls)
    assert stats["reasons"] == ({_audit.SLOWER: 20 - taken} if taken < 20 else {})
    assert all(torch.equal(y, results[0]) for y in results[:taken])
    assert_near(results[-1], results[0])
