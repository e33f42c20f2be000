"""PyTorch's own samples of its six convolutions, in both directions."""

import re
from collections.abc import Callable
from functools import partial

import pytest
import torch
from torch import Tensor
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import OpInfo, SampleInput
from torch_checks import assert_all_near, counted, with_gradients

import pleat.torch
from pleat import _plan

OPS = [op for op in op_db if re.fullmatch(r"nn\.functional\.conv(_transpose)?[123]d", op.name)]
for_each_op = pytest.mark.parametrize("op", OPS, ids=lambda op: op.name.split(".")[-1])


def runner(op: OpInfo, sample: SampleInput, dtype: torch.dtype) -> Callable[[], list[Tensor]]:
    tensors = [tensor.to(dtype) for tensor in (sample.input, *sample.args) if tensor is not None]
    return partial(with_gradients, partial(op.op, **sample.kwargs), *tensors)


def check_samples(op: OpInfo, dtype: torch.dtype, force: bool) -> float:
    """Returns the share of the samples that pleat ran in both directions."""
    samples = list(op.reference_inputs("cpu", dtype))
    taken = 0
    for sample in samples:
        run = runner(op, sample, dtype)
        ours, stats = counted(run, force)
        forms = [[(t.dtype, t.shape, t.stride()) for t in results] for results in (ours, run())]
        assert forms[0] == forms[1], sample
        if stats["pleat"]:
            exact = runner(op, sample, torch.float64)()
            assert_all_near(ours, exact, 1e-5 if dtype == torch.float32 else 1e-2)
        else:
            torch.testing.assert_close(ours, run(), rtol=0, atol=0)
        taken += stats["pleat"] == 2
    return taken / len(samples)


def test_all_six_are_found() -> None:
    assert len(OPS) == 6


@for_each_op
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_forced(op: OpInfo, dtype: torch.dtype) -> None:
    assert check_samples(op, dtype, force=True) >= 0.9


@for_each_op
def test_as_pleat_chooses(op: OpInfo) -> None:
    check_samples(op, torch.float32, force=False)


@for_each_op
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
def test_other_types_are_left_to_pytorch(op: OpInfo, dtype: torch.dtype) -> None:
    assert check_samples(op, dtype, force=True) == 0


@for_each_op
def test_faulty_samples_raise_pytorchs_errors(op: OpInfo) -> None:
    pleat.torch.enable(force=True)
    for faulty in op.error_inputs("cpu") if op.error_inputs_func else ():
        sample = faulty.sample_input
        with pytest.raises(faulty.error_type, match=faulty.error_regex):
            op.op(sample.input, *sample.args, **sample.kwargs)


def test_a_fault_in_pleat_would_show(monkeypatch: pytest.MonkeyPatch) -> None:
    run = _plan.Plan.run

    def without_bias(plan: _plan.Plan, n: int, *addresses: int | None) -> None:
        is_forward = plan._pass is _plan.lib.pleat_conv_forward
        run(plan, n, *addresses[:2], None if is_forward else addresses[2], *addresses[3:])

    monkeypatch.setattr(_plan.Plan, "run", without_bias)
    with pytest.raises(AssertionError, match="not close"):
        check_samples(OPS[0], torch.float32, force=True)
