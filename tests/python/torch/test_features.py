"""The rest of PyTorch, with pleat under it."""

import copy
from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch_checks import (
    assert_all_near,
    assert_near,
    counted,
    layer_inputs,
    through_pleat,
    with_gradients,
)

import pleat.torch


def network() -> nn.Module:
    return nn.Sequential(nn.Conv2d(32, 32, 3), nn.Tanh(), nn.ConvTranspose2d(32, 8, 2, 2))


def write_through_numpy(w: Tensor) -> None:
    w.detach().numpy()[7, 3, 1, 1] += 50


def step_an_optimizer(w: Tensor) -> None:
    w.grad = torch.randn_like(w)
    torch.optim.SGD([w], lr=1, fused=True).step()


@pytest.mark.parametrize(
    "change",
    [
        lambda w: w.detach().mul_(2),
        lambda w: w.data.neg_(),
        lambda w: setattr(w, "data", torch.randn_like(w)),
        lambda w: w.untyped_storage().copy_(torch.randn_like(w).untyped_storage()),
        write_through_numpy,
        step_an_optimizer,
    ],
)
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
def test_weights_that_change_in_place_are_never_stale(
    change: Callable[[Tensor], object], memory_format: torch.memory_format
) -> None:
    x, w = layer_inputs()
    w = nn.Parameter(w.contiguous(memory_format=memory_format))

    def run() -> list[Tensor]:
        with torch.inference_mode():
            inferred = functional.conv2d(x, w)
        return [inferred, *with_gradients(lambda x: functional.conv2d(x, w), x)]

    pleat.torch.enable()
    before = [run() for _ in range(3)][-1]
    change(w)
    ours = through_pleat(run)
    pleat.torch.disable()
    assert_all_near(ours, run())
    assert not any(map(torch.equal, ours, before))


def test_training_follows_pytorchs_path() -> None:
    start, x = network(), layer_inputs()[0]

    def train() -> list[Tensor]:
        model = copy.deepcopy(start)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.9)
        for _ in range(5):
            optimizer.zero_grad()
            checkpoint(model, x, use_reentrant=False).square().mean().backward()
            optimizer.step()
        return list(model.parameters())

    assert_all_near(through_pleat(train, force=True), train())


def test_second_derivatives() -> None:
    model, x = network(), layer_inputs()[0].requires_grad_()

    def penalty_gradients() -> tuple[Tensor, ...]:
        inputs = [x, *model.parameters()]
        first = torch.autograd.grad(model(x).square().sum(), inputs, create_graph=True)
        return torch.autograd.grad(sum(each.square().sum() for each in first), inputs)

    assert_all_near(through_pleat(penalty_gradients), penalty_gradients())


def test_function_transforms() -> None:
    x, w = layer_inputs()

    def run() -> list[Tensor]:
        gradient = torch.func.grad(lambda w, x: functional.conv2d(x[None], w).square().sum())
        tangents = torch.func.jvp(functional.conv2d, (x, w), (x.flip(0), w.flip(0)))
        return [torch.vmap(gradient, (None, 0))(w, x), *tangents]

    assert_all_near(through_pleat(run), run())


def test_inference_mode() -> None:
    model, x = network(), layer_inputs()[0]
    with torch.inference_mode():
        ours = through_pleat(lambda: model(x.clone()))
    assert ours.is_inference() and not ours.requires_grad
    assert_near(ours, model(x))
    assert not through_pleat(lambda: model(x)).is_inference()


def test_subclasses_and_default_types_and_devices() -> None:
    class Tagged(Tensor):
        pass

    x, w = layer_inputs()
    expected = with_gradients(functional.conv2d, x, w)
    ours = through_pleat(lambda: with_gradients(functional.conv2d, x.as_subclass(Tagged), w))
    assert type(ours[0]) is Tagged
    assert_all_near([t.as_subclass(Tensor) for t in ours], expected)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"):
            y = through_pleat(lambda: functional.conv2d(x, w))
    finally:
        torch.set_default_dtype(torch.float32)
    assert y.dtype == torch.float32 and torch.equal(y, ours[0])


def test_compiled_graphs_run_through_pleat() -> None:
    model, x = network(), layer_inputs()[0]
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    assert_all_near(through_pleat(lambda: with_gradients(compiled, x)), with_gradients(model, x))


def test_the_compiler_leaves_pleats_own_code_alone() -> None:
    graphs = []

    def backend(graph: Any, inputs: Any) -> Any:
        graphs.append(graph.code)
        return graph

    @torch.compiler.disable(recursive=False)
    def eager(x: Tensor, w: Tensor) -> Tensor:
        return functional.conv2d(x, w)

    x, w = layer_inputs()
    compiled = torch.compile(lambda: eager(x, w).tanh(), backend=backend)
    assert_near(through_pleat(compiled), functional.conv2d(x, w).tanh(), 1e-3)
    assert len(graphs) == 1 and "tanh" in graphs[0]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    "record",
    [
        lambda model, x: torch.jit.trace(model, x, check_trace=False),
        lambda model, x: torch.jit.script(model),
        lambda model, x: torch.fx.symbolic_trace(model),
        lambda model, x: torch.fx.experimental.proxy_tensor.make_fx(model)(x),
        lambda model, x: torch.export.export(model, (x,)).module(),
    ],
    ids=["trace", "script", "fx", "make_fx", "export"],
)
def test_recordings_hold_the_convolutions(record: Callable[[nn.Module, Tensor], Any]) -> None:
    model, example, x = network(), layer_inputs()[0], layer_inputs()[0]
    through_pleat(lambda: model(example))
    recorded, _ = counted(lambda: record(model, example))
    assert_near(recorded(x), model(x))
    assert_near(counted(lambda: recorded(x))[0], model(x))


def test_deterministic_algorithms_give_the_same_bits_on_any_threads() -> None:
    torch.use_deterministic_algorithms(True)
    x, w = torch.randn(8, 32, 20, 20), torch.randn(32, 32, 3, 3)
    results = []
    for threads in (1, 2, 3, 2):
        torch.set_num_threads(threads)
        results.append(through_pleat(lambda: with_gradients(functional.conv2d, x, w)))
        torch.testing.assert_close(results[-1], results[0], rtol=0, atol=0)
    assert_all_near(results[0], with_gradients(functional.conv2d, x, w))
