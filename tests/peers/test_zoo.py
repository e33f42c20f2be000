"""Well-known networks from both of PyTorch's exporters: their outputs against ONNX Runtime, before
and after pleat exports them, and their gradients against PyTorch."""

from functools import partial

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import zoo
from monai.networks import nets
from safetensors.numpy import load_file
from test_models import make_smooth, watch_kinks
from test_onnx import pleat_logits, relative_error
from torch import nn
from torch.nn import functional

pytestmark = pytest.mark.filterwarnings("ignore")
BATCH = 4
# Smaller inputs than the zoo's own, so that gradients in fp64 take seconds.
SHAPES = {"lraspp": (3, 72, 104), "deeplabv3": (3, 41, 41), "espcn": (1, 36, 50)}
SHAPES |= {"nnunet2d": (1, 48, 64), "nnunet3d": (1, 16, 32, 32), "monai_unet3d": (1, 16, 24, 16)}

# Of other families than the zoo's.
OTHERS = {
    "inception_v3": (partial(zoo.from_timm, "inception_v3"), (3, 299, 299)),
    "ghostnetv2": (partial(zoo.from_timm, "ghostnetv2_100"), (3, 96, 96)),
    "resnest14d": (partial(zoo.from_timm, "resnest14d"), (3, 64, 64)),
    "convnextv2": (partial(zoo.from_timm, "convnextv2_atto"), (3, 64, 64)),
    "segresnet": (partial(nets.SegResNet, in_channels=2, out_channels=3), (2, 16, 24, 32)),
}


def build(name):
    if name in OTHERS:
        torch.manual_seed(1)
        make, shape = OTHERS[name]
        return zoo.enliven(make(), shape), torch.randn(BATCH, *shape)
    net, x = zoo.build(name, SHAPES.get(name, (3, 96, 96)))
    return net, torch.randn(BATCH, *x.shape[1:])


def runtime_output(path, x):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, {session.get_inputs()[0].name: x})[0]


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("name", [*zoo.ZOO, *OTHERS])
def test_outputs_and_round_trips(pleat, name, dynamo):
    net, x = build(name)
    zoo.export(net, x[:1], "net.onnx", dynamo)
    expected = runtime_output("net.onnx", x.numpy())
    assert relative_error(pleat_logits(pleat, "net.onnx", x.numpy()), expected) < 1e-4

    pleat("export", "net.onnx", "--out=saved.safetensors")
    pleat("export", "saved.safetensors", "--out=again.onnx")
    onnx.checker.check_model("again.onnx", full_check=True)
    assert relative_error(runtime_output("again.onnx", x.numpy()), expected) < 1e-4
    assert relative_error(pleat_logits(pleat, "again.onnx", x.numpy()), expected) < 1e-4


def gradients_by_weight(checkpoint):
    """With no decay, SGD's first velocity is the gradient. Exporters rename, reshape and transpose
    tensors, so each is known by its sorted values, and its gradient is put in that order."""
    tensors = load_file(checkpoint)
    found = {}
    for key, weight in tensors.items():
        if (gradient := tensors.get(f"optimizer.momentum_buffer.{key}")) is not None:
            found[np.sort(weight, None).tobytes()] = in_order_of(weight, gradient)
    return found


def in_order_of(weight, gradient):
    """Where weights are equal, their gradients are added up."""
    return np.bincount(np.unique(weight.ravel(), return_inverse=True)[1], gradient.ravel())


def check_gradients(pleat, model, net, x, *flags):
    """One step of classification, or of regression for a feature map."""
    with torch.no_grad():
        shape = net.eval()(x).shape
    labels = torch.arange(BATCH)
    y = torch.randn(shape) if len(shape) > 2 else functional.one_hot(labels, shape[1])
    for split in ("train", "test"):
        np.save(f"x_{split}", x)
        np.save(f"y_{split}", y)
    recipe = ["--steps=1", "--optimizer=sgd", "--lr=0", "--weight-decay=0", "--augment=none"]
    fixed = ["--data=.", "--standardize=none", "--layout=nchw", "--all-images", "--out=end"]
    result = pleat("train", model, *flags, *recipe, *fixed, f"--batch={BATCH}")
    ours = gradients_by_weight("end")

    for layer in net.modules():
        if isinstance(layer, nn.Dropout):
            layer.p = 0
    shares = watch_kinks(net)
    output = net.double().train()(x.double())
    loss_of = functional.mse_loss if len(shape) > 2 else functional.cross_entropy
    loss = loss_of(output, y.double())
    loss.backward()
    assert result["loss"] == pytest.approx(loss.item(), rel=1e-4)
    learnt = {key: p for key, p in net.named_parameters() if p.grad is not None}
    whole = torch.cat([p.grad.flatten() for p in learnt.values()]).norm().item()
    tolerance = 1e-3 + sum(shares) ** 0.5
    for key, p in learnt.items():
        weight = p.detach().float().numpy()
        assert np.sort(weight, None).tobytes() in ours, f"{key} does not learn"
        expected = in_order_of(weight, p.grad.numpy())
        miss = np.linalg.norm(ours[np.sort(weight, None).tobytes()] - expected)
        assert miss < tolerance * (np.linalg.norm(expected) + 1e-3 * whole), key


def make_distinct(net):
    with torch.no_grad():
        for p in net.parameters():
            p += 0.01 * p.abs().mean() * torch.randn_like(p)


# Smooth functions in place of the kinks show what is left without them.
@pytest.mark.parametrize(("dynamo", "smooth"), [(False, False), (False, True), (True, False)])
@pytest.mark.parametrize("name", zoo.ZOO)
def test_gradients(pleat, name, dynamo, smooth):
    net, x = build(name)
    if smooth:
        make_smooth(net)
    make_distinct(net)
    keep_norms = {"optimize": False} if dynamo else {"do_constant_folding": False}
    zoo.export(net, x[:1], "net.onnx", dynamo, **keep_norms)
    check_gradients(pleat, "net.onnx", net, x)
