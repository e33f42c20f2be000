"""Every built-in model, and each optimizer, against PyTorch from the same weights and batch."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from test_torch import metadata_text, relative_error
from torch import nn
from torch.nn import functional
from torch_models import MODELS

BATCH = 4


def start(name, side):
    """A model with lively weights and statistics in start.safetensors, and a batch in x_*.npy."""
    torch.manual_seed(0)
    spec = MODELS[name]
    model = spec.build()
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
        elif isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.3, 0.7)
            nn.init.uniform_(layer.running_var, 0.8, 1.2)
            nn.init.normal_(layer.bias, 0, 0.1)
            nn.init.normal_(layer.running_mean, 0, 0.1)
        elif isinstance(layer, nn.Dropout):
            layer.p = 0
    head = [layer for layer in model.modules() if isinstance(layer, nn.Linear)][-1]
    head.weight.data, head.bias.data = head.weight.data[:BATCH], head.bias.data[:BATCH]
    save_file({key: value.clone() for key, value in model.state_dict().items()}, "start.safetensors")
    images = torch.randn(BATCH, spec.input[0], side, side)
    for split in ("train", "test"):
        np.save(f"x_{split}", images)
        np.save(f"y_{split}", np.arange(BATCH))
    return model.double(), images.double(), torch.arange(BATCH)


def without_dropout(pleat, name, side):
    """Writes the built-in model's description, with dropout at a rate of 0 since its masks are pleat's own."""
    pleat("export", name, "--init=start.safetensors", f"--size={side}", "--out=built.safetensors")
    lines = metadata_text("built.safetensors", "pleat.graph").splitlines()
    edited = [" ".join([*line.split()[:2], "rate=0"]) if line.startswith("dropout") else line for line in lines]
    Path("network.txt").write_text("\n".join(edited))


def train(pleat, *recipe):
    fixed = ["--standardize=none", "--augment=none", "--warmup=0", "--schedule=constant"]
    pleat("train", "network.txt", "--init=start.safetensors", "--data=.", "--out=end", *fixed, *recipe)
    return load_file("start.safetensors"), load_file("end")


@pytest.mark.parametrize("name", MODELS)
def test_logits_and_gradients(pleat, name):
    side = {"vgg16": 64, "resnet50": 96}.get(name, MODELS[name].input[1])
    model, images, labels = start(name, side)
    pleat("predict", name, "x_test.npy", "--raw", "--init=start.safetensors", "--logits=logits.npy")
    assert relative_error(np.load("logits.npy"), model.eval()(images)) < 2e-5

    # With no decay, SGD's first velocity is the gradient.
    without_dropout(pleat, name, side)
    _, end = train(pleat, "--steps=1", "--lr=1e-6", "--weight-decay=0")
    functional.cross_entropy(model.train()(images), labels).backward()
    ours = [end[f"optimizer.momentum_buffer.{key}"] for key, _ in model.named_parameters()]
    theirs = [weight.grad for weight in model.parameters()]
    # A value that rounds to the other side of a ReLU or a max pool moves all earlier gradients.
    assert relative_error(ours[-2], theirs[-2]) < 1e-4
    whole = torch.cat([gradient.flatten() for gradient in theirs]).norm()
    for (key, _), mine, expected in zip(model.named_parameters(), ours, theirs, strict=True):
        assert (mine - expected).norm() < 3e-2 * expected.norm() + 1e-6 * whole, key
    for key, expected in model.named_buffers():
        if "running" in key:
            assert relative_error(end[key], expected) < 1e-5, key


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_optimizers_with_clipping_and_smoothing(pleat, optimizer):
    model, images, labels = start("lenet5-tanh", 28)
    without_dropout(pleat, "lenet5-tanh", 28)
    recipe = ["--steps=5", "--lr=0.002", "--momentum=0.8", "--weight-decay=0.1", "--nesterov=no"]
    recipe += ["--beta2=0.9", "--epsilon=1e-4", "--clip-norm=0.5", "--label-smoothing=0.2"]
    begun, end = train(pleat, *recipe, f"--optimizer={optimizer}", "--freeze=conv2.weight")
    model.conv2.weight.requires_grad = False
    if optimizer == "sgd":
        steps = torch.optim.SGD(model.parameters(), 0.002, 0.8, weight_decay=0.1)
    else:
        steps = torch.optim.AdamW(model.parameters(), 0.002, (0.8, 0.9), 1e-4, 0.1)
    for _ in range(5):
        steps.zero_grad()
        functional.cross_entropy(model(images), labels, label_smoothing=0.2).backward()
        assert nn.utils.clip_grad_norm_(model.parameters(), 0.5) > 0.5
        steps.step()
    for key, expected in model.state_dict().items():
        assert (end[key] - expected).norm() <= 2e-3 * (expected - begun[key]).norm(), key


@pytest.mark.parametrize(
    ("name", "theirs"), [("resnet18", "resnet18.a1_in1k"), ("mobilenet_v2", "mobilenetv2_100"), ("vgg16", "vgg16")]
)
def test_timm_files_load_as_they_are(pleat, name, theirs):
    timm = pytest.importorskip("timm")
    torch.manual_seed(0)
    try:
        model = timm.create_model(theirs, pretrained="." in theirs)
    except OSError as trouble:
        pytest.skip(f"the weights cannot be downloaded: {trouble}")
    images = torch.randn(2, 3, 224, 224)
    for _ in range(0 if "." in theirs else 30 * (name == "mobilenet_v2")):
        model(images)  # Fresh statistics would leave no signal.
    save_file(model.state_dict(), "timm.safetensors")
    np.save("x", images)
    pleat("predict", name, "x.npy", "--raw", "--init=timm.safetensors", "--logits=logits.npy")
    expected = model.eval()(images).detach()
    assert relative_error(np.load("logits.npy"), expected) < 1e-4
    assert np.abs(np.load("logits.npy") - expected.numpy()).max() < 1e-4
