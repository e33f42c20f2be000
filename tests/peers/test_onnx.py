"""Exported models against ONNX Runtime, and imported ones against PyTorch."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import numpy_helper
from safetensors import safe_open
from torch import nn
from torch.nn import functional
from torch_models import MODELS


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def pleat_logits(pleat, model, images):
    np.save("images", images)
    pleat("predict", model, "images.npy", "--raw", "--logits=logits.npy")
    return np.load("logits.npy")


def runtime_logits(path, images):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(["logits"], {"input": images})[0]


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


def save_data(shape, classes):
    pixels = np.random.default_rng(0).integers(0, 256, (8, *shape), dtype=np.uint8)
    for split in ("train", "test"):
        np.save(f"x_{split}", pixels)
        np.save(f"y_{split}", np.arange(8) % classes)


def with_statistics(model):
    """In evaluation mode, with batch norms that are far from the identity."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            for tensor in (layer.weight, layer.running_var):
                nn.init.uniform_(tensor, 0.5, 1.5)
            for tensor in (layer.bias, layer.running_mean):
                nn.init.normal_(tensor, 0, 0.2)
    return model.eval()


@pytest.mark.parametrize("name", MODELS)
def test_the_runtime_agrees_with_exported_built_in_models(pleat, name):
    """PyTorch's weights go in by name, and pass through pleat's import and export once more."""
    torch.manual_seed(0)
    twin = with_statistics(MODELS[name].build())
    pleat("export", name, "--out=model.onnx")
    file = onnx.load("model.onnx")
    weights = {key: value for key, value in twin.state_dict().items() if value.dim() > 0}
    for tensor in file.graph.initializer:
        if "#" not in tensor.name:
            tensor.CopyFrom(numpy_helper.from_array(weights.pop(tensor.name).numpy(), tensor.name))
    assert not weights
    onnx.save(file, "model.onnx")
    del file
    pleat("export", "model.onnx", "--out=again.onnx")
    Path("again.onnx").replace("model.onnx")

    images = noise(2, *MODELS[name].input)
    expected = runtime_logits("model.onnx", images)
    assert relative_error(pleat_logits(pleat, "model.onnx", images), expected) < 1e-4
    assert relative_error(twin(torch.from_numpy(images)).detach().numpy(), expected) < 1e-4
    Path("model.onnx").unlink()


def test_a_trained_model_takes_its_statistics_and_metadata_along(pleat):
    save_data((3, 16, 16), 4)
    pleat("train", "resnet20", "--data=.", "--steps=5", "--batch=8", "--lr=0.01", "--out=trained")
    pleat("export", "trained", "--out=trained.onnx")
    images = noise(3, 3, 16, 16)
    expected = pleat_logits(pleat, "trained", images)
    assert relative_error(runtime_logits("trained.onnx", images), expected) < 1e-4
    metadata = {entry.key: entry.value for entry in onnx.load("trained.onnx").metadata_props}
    assert json.loads(metadata["pleat.classes"]) == ["0", "1", "2", "3"]
    with safe_open("trained", "np") as saved:
        assert metadata["pleat.preprocessing"] == saved.metadata()["pleat.preprocessing"]


@pytest.mark.parametrize("standardize", ["channel", "image", "none"])
def test_the_runtime_scales_pixels_as_pleat_does(
    pleat: Callable[..., object], standardize: str
) -> None:
    save_data((3, 16, 16), 4)
    Path("net.txt").write_text("pleat-model 1\nconv filters=4 kernel=3\ndense outputs=classes\n")
    pleat("train", "net.txt", "--data=.", "--steps=2", f"--standardize={standardize}", "--out=m")
    pleat("export", "m", "--preprocess", "--out=m.onnx")
    pixels = np.load("x_test.npy")
    pixels[0] = 201
    np.save("pixels", pixels)
    expected = runtime_logits("m.onnx", pixels.astype(np.float32))
    for model in ("m", "m.onnx"):
        pleat("predict", model, "pixels.npy", "--logits=logits.npy")
        assert relative_error(np.load("logits.npy"), expected) < 1e-5
    assert relative_error(pleat_logits(pleat, "m.onnx", pixels), expected) < 1e-5


class Tied(nn.Module):
    """Constants, a module that is used twice, a transposed tie, and one sigmoid."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(3, 3, 3, padding=1)
        self.hidden = nn.Linear(3, 5)
        self.head = nn.Linear(3, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.conv((x - 0.4) / 0.25).tanh()
        x = self.hidden((x + 0.5 * self.conv(x)).mean((2, 3))).tanh()
        return (self.head(x @ self.hidden.weight) / 2).sigmoid()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [True, False])
def test_constants_ties_and_a_sigmoid_train_as_in_pytorch(
    pleat: Callable[..., object], dynamo: bool
) -> None:
    torch.manual_seed(0)
    save_data((3, 6, 6), 2)
    model, images = Tied().eval(), torch.from_numpy(np.load("x_train.npy")) / 255
    torch.onnx.export(model, (images,), "model.onnx", dynamo=dynamo)
    recipe = ["--optimizer=sgd", "--lr=1", "--momentum=0", "--weight-decay=0", "--warmup=0"]
    recipe += ["--steps=3", "--schedule=constant"]
    pleat("train", "model.onnx", "--data=.", *recipe, "--out=tuned")
    pleat("export", "tuned", "--out=tuned.onnx")
    steps = torch.optim.SGD(model.parameters(), 1)
    for _ in range(3):
        steps.zero_grad()
        functional.binary_cross_entropy(model(images)[:, 0], torch.arange(8.0) % 2).backward()
        steps.step()
    onnx.checker.check_model("tuned.onnx", full_check=True)
    session = onnxruntime.InferenceSession("tuned.onnx", providers=["CPUExecutionProvider"])
    actual = session.run(["probabilities"], {"input": images.numpy()})[0]
    assert relative_error(actual, model(images).detach().numpy()) < 1e-5


@pytest.mark.parametrize(
    "layers",
    [
        "maxpool kernel=2 pad=1 ceil=yes",
        "maxpool kernel=3 stride=2 ceil=yes",
        "maxpool kernel=2 stride=4 dilation=3 pad=1x0x2x1 ceil=yes",
        "avgpool kernel=2 pad=1 ceil=yes",
        "avgpool kernel=7 stride=3 pad=3 ceil=yes",
        "avgpool kernel=7 stride=3 pad=3 ceil=yes count_pad=no",
        "avgpool kernel=3 stride=2 pad=0x1x2x0",
        "avgpool kernel=4 stride=3 pad=0x1x3x0 ceil=yes",
        "adaptive_avgpool size=3x5",
        "adaptive_avgpool size=7x6",
        "adaptive_avgpool size=13x4",
        "conv filters=4 kernel=3x2 stride=2x1 pad=0x1x4x0 dilation=1x2 groups=2",
        "silu a\nsigmoid b\nrelu6 c from=a\nadd d from=a,b,c\nconcat from=d,input",
        "flatten\ndropout rate=0.5\ndense outputs=5\nbatchnorm\nconv filters=2 kernel=1",
    ],
)
def test_the_runtime_agrees_with_exported_layers(pleat, layers):
    Path("net.txt").write_text(f"pleat-model 1\ninput 2x9x10\n{layers}\n")
    pleat("export", "net.txt", "--out=net.onnx")
    images = 4 * noise(3, 2, 9, 10)
    expected = pleat_logits(pleat, "net.txt", images)
    assert relative_error(runtime_logits("net.onnx", images), expected) < 1e-5
    assert relative_error(pleat_logits(pleat, "net.onnx", images), expected) < 1e-6


class Medley(nn.Module):
    """The idioms of hand-written networks that the built-in ones lack."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.rand(1, 3, 1, 1))
        self.conv1 = nn.Conv2d(3, 8, 3, stride=2)
        self.same = nn.Conv2d(8, 8, 4, padding="same", groups=2)
        self.norm = nn.BatchNorm2d(16)
        self.gain = nn.Parameter(torch.rand(16, 1, 1))
        self.hidden = nn.Linear(16 * 4 * 4, 16, bias=False)
        self.norm1d = nn.BatchNorm1d(16)
        self.head = nn.Linear(32, 10)

    def forward(self, x):
        x = functional.silu(self.conv1(functional.pad((x - self.mean) / 0.25, (0, 1, 0, 1))))
        x = self.norm(torch.cat([x, self.same(x).sigmoid()], 1)) * self.gain
        x = functional.avg_pool2d(functional.max_pool2d(x, 3, 2, ceil_mode=True), 3, 2, 1)
        flat = self.norm1d(self.hidden(x.view(x.size(0), -1))).tanh()
        return self.head(torch.cat([flat, x.mean((2, 3))], 1))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [True, False])
@pytest.mark.parametrize(
    ("name", "shape", "symbolic", "layer"),
    [
        ("lenet5", (1, 28, 28), False, "conv1"),
        ("resnet18", (3, 64, 64), True, "layer2.0.downsample.0"),
        ("mobilenet_v2", (3, 64, 64), False, "features.2.conv.1.0"),
        ("medley", (3, 32, 32), True, "same"),
        ("medley", (3, 32, 32), False, "conv1"),
    ],
)
def test_pytorchs_exports_run_and_train(pleat, name, shape, symbolic, layer, dynamo):
    torch.manual_seed(0)
    model = with_statistics(Medley() if name == "medley" else MODELS[name].build())
    images = noise(3, *shape)
    batch = {"dynamic_shapes": ({0: "n"},)} if dynamo else {"dynamic_axes": {"x": {0: "n"}}}
    options = {"input_names": ["x"], "dynamo": dynamo, **(batch if symbolic else {})}
    torch.onnx.export(model, (torch.from_numpy(images[:2]),), "model.onnx", **options)
    assert Path("model.onnx.data").exists() == dynamo
    expected = model(torch.from_numpy(images)).detach().numpy()
    assert relative_error(pleat_logits(pleat, "model.onnx", images), expected) < 1e-4

    save_data(shape, 4)
    recipe = ["--steps=5", "--batch=8", "--lr=0.01"]
    start = pleat("train", "model.onnx", "--data=.", "--steps=1", "--batch=8", "--lr=0", "--out=a")
    end = pleat("train", "model.onnx", "--data=.", *recipe, "--out=tuned")
    assert end["loss"] < start["loss"]
    with safe_open("tuned", "np") as tuned:
        assert tuned.get_tensor(f"{layer}.weight").shape == (
            model.get_submodule(layer).weight.shape
        )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "options", [{"optimize": False}, {"dynamo": False, "do_constant_folding": False}]
)
def test_the_manuals_recipes_keep_batch_norm(pleat, options):
    torch.manual_seed(0)
    model = with_statistics(MODELS["resnet20"].build())
    images = torch.from_numpy(noise(2, 3, 32, 32))
    torch.onnx.export(model, (images,), "model.onnx", **options)
    logits = pleat_logits(pleat, "model.onnx", images.numpy())
    assert relative_error(logits, model(images).detach().numpy()) < 1e-4
    pleat("export", "model.onnx", "--out=again.onnx")
    tensors = {t.name: numpy_helper.to_array(t) for t in onnx.load("again.onnx").graph.initializer}
    for key, expected in model.state_dict().items():
        assert expected.dim() == 0 or np.array_equal(tensors[key], expected), key
