"""leaky_relu, prelu and mul against PyTorch and ONNX Runtime."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from safetensors.torch import load_file, save_file
from test_onnx import noise, pleat_logits, relative_error, runtime_logits, save_data
from torch import nn
from torch.nn import functional

Pleat = Callable[..., object]

ONE_PLAIN_STEP = ["--optimizer=sgd", "--lr=1", "--momentum=0", "--weight-decay=0", "--warmup=0"]
ONE_PLAIN_STEP += ["--steps=1", "--schedule=constant", "--standardize=none"]

pytestmark = pytest.mark.filterwarnings("ignore")


class Sloped(nn.Module):
    """Each kind of slope on images and on vectors. Those of one size start equal."""

    def __init__(self, gated: bool) -> None:
        super().__init__()
        self.stem, self.each = nn.Conv2d(3, 6, 3), nn.PReLU(6)
        self.second, self.each_again = nn.Conv2d(6, 6, 3), nn.PReLU(6)
        self.squeeze, self.excite = nn.Conv2d(6, 4, 1), nn.Conv2d(4, 6, 1)
        self.third, self.one = nn.Conv2d(6, 5, 1), nn.PReLU()
        self.hidden, self.flat_each = nn.Linear(5 * 4 * 4, 7), nn.PReLU(7)
        self.last, self.flat_one = nn.Linear(7, 9), nn.PReLU()
        self.head = nn.Linear(9, 4)
        self.gated = gated

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.each_again(self.second(self.each(self.stem(x))))
        if self.gated:
            means = functional.adaptive_avg_pool2d(x, 1)
            x = x * self.excite(functional.leaky_relu(self.squeeze(means))).sigmoid()
        x = self.one(self.third(functional.leaky_relu(x, -0.3)))
        x = self.flat_one(self.last(self.flat_each(self.hidden(x.flatten(1)))))
        return self.head(functional.leaky_relu(x, 0.2))


def with_random_slopes(model: nn.Module) -> nn.Module:
    for layer in model.modules():
        if isinstance(layer, nn.PReLU):
            nn.init.uniform_(layer.weight, -1, 1.5)
    return model


def take_a_step(model: nn.Module, images: torch.Tensor) -> None:
    functional.cross_entropy(model(images), torch.arange(8) % 4).backward()
    torch.optim.SGD(model.parameters(), 1).step()


@pytest.mark.parametrize("dynamo", [True, False])
def test_import_and_export(pleat: Pleat, dynamo: bool) -> None:
    torch.manual_seed(0)
    model, images = with_random_slopes(Sloped(gated=True)).eval(), noise(3, 3, 8, 8)
    torch.onnx.export(model, (torch.from_numpy(images),), "model.onnx", dynamo=dynamo)
    expected = model(torch.from_numpy(images)).detach().numpy()
    assert relative_error(pleat_logits(pleat, "model.onnx", images), expected) < 1e-5
    pleat("export", "model.onnx", "--out=again.onnx")
    assert relative_error(runtime_logits("again.onnx", images), expected) < 1e-5


@pytest.mark.parametrize("gated", [True, False])
@pytest.mark.parametrize("dynamo", [True, False])
def test_imported_slopes_that_start_equal_learn_apart(
    pleat: Pleat, dynamo: bool, gated: bool
) -> None:
    """Without the gate, the network runs in the lane layout."""
    torch.manual_seed(0)
    save_data((3, 8, 8), 4)
    model, images = Sloped(gated).eval(), torch.from_numpy(np.load("x_train.npy")) / 255
    torch.onnx.export(model, (images,), "model.onnx", dynamo=dynamo)
    pleat("train", "model.onnx", "--data=.", *ONE_PLAIN_STEP, "--out=tuned")
    pleat("export", "tuned", "--out=tuned.onnx")
    take_a_step(model, images)
    expected = model(images).detach().numpy()
    assert relative_error(runtime_logits("tuned.onnx", images.numpy()), expected) < 1e-5
    file = onnx.load("tuned.onnx")
    tensors = load_file("tuned")
    learnt = [tensors[f"{n.name}.weight"] for n in file.graph.node if n.op_type == "PRelu"]
    for actual, name in zip(
        learnt, ["each", "each_again", "one", "flat_each", "flat_one"], strict=True
    ):
        wanted = model.get_parameter(f"{name}.weight").detach()
        assert relative_error((actual - 0.25).numpy(), (wanted - 0.25).numpy()) < 1e-3, name


def test_the_derivative_at_zero_is_the_slope(pleat: Pleat) -> None:
    """A first layer of zeros learns only through that. PyTorch's weights go in by name."""
    torch.manual_seed(0)
    save_data((3, 2, 2), 4)
    layers = "dense 1 outputs=5\nprelu 2\nleaky_relu 3 slope=0.5\ndense 4 outputs=4\n"
    Path("net.txt").write_text("pleat-model 2\n" + layers)
    model = nn.Sequential(
        nn.Flatten(), nn.Linear(12, 5), nn.PReLU(5), nn.LeakyReLU(0.5), nn.Linear(5, 4)
    )
    for tensor in with_random_slopes(model)[1].parameters():
        nn.init.zeros_(tensor)
    save_file(model.state_dict(), "start.safetensors")
    pleat("train", "net.txt", "--init=start.safetensors", "--data=.", *ONE_PLAIN_STEP, "--out=end")
    take_a_step(model, torch.from_numpy(np.load("x_train.npy")) / 255)
    for name, actual in load_file("end").items():
        if not name.startswith("optimizer."):
            assert relative_error(actual.numpy(), model.state_dict()[name].numpy()) < 1e-5, name


def save_prelu(image: tuple[int, ...], slope: np.ndarray) -> None:
    def tensor(name: str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", *image])

    node = helper.make_node("PRelu", ["input", "slope"], ["logits"])
    weights = [numpy_helper.from_array(slope, "slope")]
    graph = helper.make_graph([node], "prelu", [tensor("input")], [tensor("logits")], weights)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=opsets), "model.onnx")


@pytest.mark.parametrize(
    ("image", "slope"),
    [
        *[((3, 3, 3), slope) for slope in [(3, 1, 1), (1, 3, 1, 1), (), (1,), (1, 1, 1, 1)]],
        *[((3, 3, 3), slope) for slope in [(3,), (3, 1), (3, 3, 3)]],
        ((3, 3), (3, 1)),
        ((3,), (3,)),
        ((3,), (1, 3)),
    ],
)
def test_each_shape_of_slope(pleat: Pleat, image: tuple[int, ...], slope: tuple[int, ...]) -> None:
    save_prelu(image, np.asarray(noise(*slope)))
    images = noise(2, *image)
    expected = runtime_logits("model.onnx", images)
    as_images = images.reshape(2, 3, -1, image[-1] if len(image) > 1 else 1)
    actual = pleat_logits(pleat, "model.onnx", as_images)
    np.testing.assert_array_equal(actual.ravel(), expected.ravel())
