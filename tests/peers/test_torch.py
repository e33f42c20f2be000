"""pleat's results against PyTorch's, through the files that both can read."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from random_convolutions import KINDS, compare
from safetensors import safe_open
from safetensors.torch import load_file
from torch.nn import functional
from torch_models import MODELS

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"


def relative_error(actual, expected):
    expected = expected.detach().double().numpy()
    return np.linalg.norm(np.asarray(actual) - expected) / np.linalg.norm(expected)


def metadata_text(path, key):
    with safe_open(path, "pt") as file:
        return file.metadata()[key]


def metadata(path, key):
    return json.loads(metadata_text(path, key))


def standardized(pixels, model_path):
    statistics = metadata(model_path, "pleat.preprocessing")
    return (torch.from_numpy(pixels).double() / 255 - statistics["mean"][0]) / statistics["std"][0]


@pytest.mark.parametrize(
    ("algo", "kernel", "stride", "dilation", "groups"),
    [
        ("direct", 3, 2, 2, 2),
        ("direct", 4, 1, 1, 12),
        ("winograd", 3, 1, 1, 1),
        ("winograd", 5, 1, 1, 3),
        ("fft", 8, 1, 1, 1),
    ],
)
def test_convolution(pleat, algo, kernel, stride, dilation, groups):
    torch.manual_seed(0)
    x = torch.randn(3, 12, 21, 18, dtype=torch.float64, requires_grad=True)
    w = torch.randn(24, 12 // groups, kernel, kernel, dtype=torch.float64, requires_grad=True)
    y = functional.conv2d(functional.pad(x, (0, 3, 1, 2)), w, None, stride, 0, dilation, groups)
    dy = torch.randn_like(y)
    y.backward(dy)
    for name, tensor in {"x": x, "w": w, "dy": dy}.items():
        np.save(name, np.asfortranarray(tensor.detach()))
    problem = f"n=3,c=12,h=21,w=18,k=24,r={kernel},s={kernel},pad=1x0x2x3,"
    problem += f"stride={stride},dilation={dilation},groups={groups}"
    files = ["--x=x.npy", "--w=w.npy", "--dy=dy.npy", "--out=out.npy"]
    for name, expected in {"forward": y, "grad-input": x.grad, "grad-weight": w.grad}.items():
        assert pleat("conv", name, problem, *files, "--algo", algo)["algo"].startswith(algo)
        assert relative_error(np.load("out.npy"), expected) < 2e-5


@pytest.mark.parametrize(("axes", "transposed"), KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_random_convolution(pleat, seed: int, axes: int, transposed: bool) -> None:
    compare(pleat, seed, axes, transposed)


@pytest.mark.parametrize("name", ["lenet5", "lenet5-tanh"])
def test_training_steps_and_logits(pleat, name):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 1, 28, 28), dtype=np.uint8)
    labels = np.arange(40) % 10
    for split in ("train", "test"):
        np.save(f"x_{split}", pixels)
        np.save(f"y_{split}", labels)
    pleat("train", name, "--data=.", "--steps=1", "--lr=0", "--out=start")
    recipe = ["--steps=3", "--lr=0.1", "--warmup=0", "--weight-decay=0.01", "--momentum=0.8"]
    pleat("train", "start", "--data=.", *recipe, "--out=end")

    model = MODELS[name].build().double()
    pleat("export", "start", "--out=weights.safetensors")
    model.load_state_dict(load_file("weights.safetensors"))
    optimizer = torch.optim.SGD(model.parameters(), 0.1, 0.8, weight_decay=0.01, nesterov=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 3)
    images = standardized(pixels, "start")
    for _ in range(3):
        optimizer.zero_grad()
        functional.cross_entropy(model(images), torch.from_numpy(labels)).backward()
        optimizer.step()
        schedule.step()
    start, end = load_file("start"), load_file("end")
    for key, expected in model.state_dict().items():
        assert relative_error(end[key].double() - start[key], expected - start[key]) < 1e-3, key

    np.save("raw", images.float())
    for source in (["x_test.npy"], ["raw.npy", "--raw"]):
        pleat("predict", "end", *source, "--logits=logits.npy")
        assert relative_error(np.load("logits.npy"), model(images)) < 1e-4
    assert metadata("end", "pleat.classes") == [str(digit) for digit in range(10)]


def fixture_logits():
    """The network of description-v1.txt, with the weights of model-v1.safetensors."""
    path = FIXTURES / "model-v1.safetensors"
    w = {key: tensor.double() for key, tensor in load_file(path).items()}
    x = standardized(np.load(FIXTURES / "model-v1-images.npy"), path)
    a = functional.conv2d(x, w["stem.weight"], w["stem.bias"], 2, (2, 1)).relu()
    x = a + functional.conv2d(a, w["conv_3.weight"], None, 1, 2, 2, 2).tanh()
    x = functional.pad(x, (0, 1, 0, 1), value=-torch.inf)
    x = functional.max_pool2d(x, 3, 2, ceil_mode=True)
    x = functional.avg_pool2d(x, 3, padding=1, count_include_pad=False)
    return functional.linear(x.flatten(1), w["head.weight"], w["head.bias"])


def test_the_stored_fixture_has_pytorchs_logits():
    assert relative_error(np.load(FIXTURES / "model-v1-logits.npy"), fixture_logits()) < 1e-6
