"""Every built-in model, and each optimizer, against PyTorch from the same weights and batch."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file, save_file
from test_torch import metadata_text, relative_error
from torch import nn
from torch.nn import functional
from torch_models import MODELS

BATCH = 4
CONV_ERROR = 2e-5  # relative, as docs/convolution.md promises
# Where each activation's slope jumps, and between which it passes a gradient.
KINKS = dict.fromkeys([nn.ReLU, nn.LeakyReLU, nn.PReLU], (0, torch.inf))
KINKS |= {nn.ReLU6: (0, 6), nn.Hardswish: (-3, torch.inf), nn.Hardsigmoid: (-3, 3)}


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
    save_file(
        {key: value.clone() for key, value in model.state_dict().items()}, "start.safetensors"
    )
    images = torch.randn(BATCH, spec.input[0], side, side)
    for split in ("train", "test"):
        np.save(f"x_{split}", images)
        np.save(f"y_{split}", np.arange(BATCH))
    return model.double(), images.double(), torch.arange(BATCH)


def describe(pleat, name, side, smooth=False):
    """Writes the built-in model's description, without dropout, whose masks are pleat's own."""
    pleat("export", name, "--init=start.safetensors", f"--size={side}", "--out=built.safetensors")
    text = re.sub(
        r"(?m)^(dropout \S+).*", r"\1 rate=0", metadata_text("built.safetensors", "pleat.graph")
    )
    if smooth:
        text = re.sub(r"(?m)^relu6? ", "silu ", text).replace("\nmaxpool ", "\navgpool ")
    Path("network.txt").write_text(text)


def make_smooth(model):
    for parent in list(model.modules()):
        for key, layer in parent.named_children():
            if isinstance(layer, nn.ReLU | nn.ReLU6 | nn.LeakyReLU):
                setattr(parent, key, nn.SiLU())
            elif isinstance(layer, nn.MaxPool2d):
                setattr(parent, key, nn.AvgPool2d(layer.kernel_size, layer.stride, layer.padding))


def train(pleat, *recipe):
    fixed = ["--standardize=none", "--augment=none", "--warmup=0", "--schedule=constant"]
    pleat(
        "train", "network.txt", "--init=start.safetensors", "--data=.", "--out=end", *fixed, *recipe
    )
    return load_file("start.safetensors"), load_file("end")


def watch_kinks(model: nn.Module) -> list[float]:
    """The next backward pass fills the list with a number for each ReLU and max pool: the share of
    its gradient's squared norm that lies at values which rounding could move across a kink.

    The d-th convolution's output may be off by CONV_ERROR * sqrt(d) of a typical value, as errors
    of layers add in squares. Such a value passes its whole gradient or none, to all earlier layers.
    """
    shares: list[float] = []
    depth = 0

    def count(*_: object) -> None:
        nonlocal depth
        depth += 1

    def watch(layer: nn.Module, inputs: tuple[torch.Tensor], y: torch.Tensor) -> None:
        x = inputs[0].detach()
        reach = CONV_ERROR * depth**0.5 * x.square().mean().sqrt()
        if isinstance(layer, nn.MaxPool2d):
            window = (layer.kernel_size, 1, layer.padding, layer.stride)
            windows = functional.unfold(x.flatten(0, 1)[:, None], *window)
            best, second = windows.topk(2, 1).values.unbind(1)
            # Both may move, and a gradient leaves one place for another. A ReLU's zeros pass none.
            at_risk = 2 * ((best - second < 2 * reach) & (second != 0)).view_as(y)
            passes = y != 0
        else:
            low, top = KINKS[type(layer)]
            at_risk = ((x - low).abs() < reach) | ((x - top).abs() < reach)
            passes = (x > low) & (x < top)
        y.register_hook(
            lambda dy: shares.append(float((dy**2 * at_risk).sum() / (dy**2 * passes).sum()))
        )

    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d | nn.Linear):
            layer.register_forward_hook(count)
        elif type(layer) in KINKS or isinstance(layer, nn.MaxPool2d):
            layer.inplace = False
            layer.register_forward_hook(watch)
    return shares


# Smooth functions in place of the kinks show what is left without them.
@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_logits_and_gradients(pleat, name, smooth):
    side = {"vgg16": 64, "resnet50": 96}.get(name, MODELS[name].input[1])
    model, images, labels = start(name, side)
    pleat("predict", name, "x_test.npy", "--raw", "--init=start.safetensors", "--logits=logits.npy")
    assert relative_error(np.load("logits.npy"), model.eval()(images)) < 2e-5

    describe(pleat, name, side, smooth)
    if smooth:
        make_smooth(model)
    # With no decay, SGD's first velocity is the gradient.
    _, end = train(pleat, "--steps=1", "--optimizer=sgd", "--lr=1e-6", "--weight-decay=0")
    shares = watch_kinks(model)
    functional.cross_entropy(model.train()(images), labels).backward()
    tolerance = 1e-3 + sum(shares) ** 0.5
    whole = torch.cat([weight.grad.flatten() for weight in model.parameters()]).norm()
    for key, weight in model.named_parameters():
        difference = (end[f"optimizer.momentum_buffer.{key}"] - weight.grad).norm()
        assert difference < tolerance * weight.grad.norm() + 1e-6 * whole, key
    for key, expected in model.named_buffers():
        if "running" in key:
            assert relative_error(end[key], expected) < 1e-4, key


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_optimizers_with_clipping_and_smoothing(pleat, optimizer):
    model, images, labels = start("lenet5-tanh", 28)
    describe(pleat, "lenet5-tanh", 28)
    recipe = ["--steps=5", "--lr=0.002", "--momentum=0.8", "--weight-decay=0.1", "--nesterov=no"]
    recipe += ["--beta2=0.9", "--epsilon=1e-4", "--clip-norm=0.1", "--label-smoothing=0.2"]
    begun, end = train(pleat, *recipe, f"--optimizer={optimizer}", "--freeze=conv2.weight")
    model.conv2.weight.requires_grad = False
    if optimizer == "sgd":
        steps = torch.optim.SGD(model.parameters(), 0.002, 0.8, weight_decay=0.1)
    else:
        steps = torch.optim.AdamW(model.parameters(), 0.002, (0.8, 0.9), 1e-4, 0.1)
    for _ in range(5):
        steps.zero_grad()
        functional.cross_entropy(model(images), labels, label_smoothing=0.2).backward()
        assert nn.utils.clip_grad_norm_(model.parameters(), 0.1) > 0.1
        steps.step()
    for key, expected in model.state_dict().items():
        assert (end[key] - expected).norm() <= 2e-3 * (expected - begun[key]).norm(), key


@pytest.mark.parametrize(("name", "dtype"), [("fp16", torch.float16), ("bf16", torch.bfloat16)])
def test_saving_in_16_bits_gives_the_bits_of_torchs_cast(pleat, name, dtype):
    model, images, _ = start("resnet20", 32)
    weights = load_file("start.safetensors")
    # Every finite number of the type, the ties between them, and the neighbours of the ties.
    exact = torch.arange(2**15, dtype=torch.int16).view(dtype).double()
    exact = exact[exact.isfinite()]
    ties = ((exact[:-1] + exact[1:]) / 2).float()
    hard = torch.cat([exact.float(), ties, ties.nextafter(0 * ties), ties.nextafter(3 * ties)])
    hard *= torch.randint(2, hard.shape) * 2 - 1
    wide = [tensor for tensor in weights.values() if tensor.numel() == 64 * 64 * 9]
    for tensor, values in zip(wide, hard.tensor_split(len(wide)), strict=True):
        tensor.view(-1)[: len(values)] = values
    save_file(weights, "hard.safetensors")
    for source in ("hard", "start"):
        init = f"--init={source}.safetensors"
        pleat("export", "resnet20", init, f"--dtype={name}", "--out=narrow.safetensors")
        narrow, weights = load_file("narrow.safetensors"), load_file(f"{source}.safetensors")
        assert set(narrow) == {key for key in weights if "num_batches" not in key}
        for key, tensor in narrow.items():
            assert tensor.dtype == dtype
            assert torch.equal(tensor.view(torch.int16), weights[key].to(dtype).view(torch.int16))

    model.load_state_dict(narrow, strict=False)
    pleat("predict", "narrow.safetensors", "x_test.npy", "--raw", "--logits=logits.npy")
    assert relative_error(np.load("logits.npy"), model.eval()(images)) < 2e-5


@pytest.mark.parametrize("name", ["alexnet", "vgg16", "resnet18", "resnet50", "mobilenet_v2"])
def test_the_twins_are_torchvisions_models(name):
    theirs, ours = torchvision.models.get_model(name), MODELS[name].build()
    ours.load_state_dict(theirs.state_dict())
    images = torch.randn(2, 3, 64, 64)
    outputs = []
    for model in (theirs, ours):
        torch.manual_seed(0)
        outputs.append(model(images))
    assert torch.equal(*outputs)


@pytest.mark.parametrize(
    ("name", "theirs"),
    [("resnet18", "resnet18.a1_in1k"), ("mobilenet_v2", "mobilenetv2_100"), ("vgg16", "vgg16")],
)
def test_timm_files_load_as_they_are(pleat, name, theirs):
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


@pytest.mark.parametrize("size", [(375, 500), (333, 301), (120, 90)])
def test_images_are_prepared_as_timms_config_says(
    pleat: Callable[..., object], size: tuple[int, int]
) -> None:
    """The weights lie in the Hugging Face cache, where they and the config are links."""
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download("timm/resnet18.a1_in1k", "config.json")
        weights = hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except OSError as trouble:
        pytest.skip(f"the weights cannot be downloaded: {trouble}")
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    pixels = np.random.default_rng(0).integers(60, 196, (*size, 3), dtype=np.uint8)
    Image.fromarray(pixels).save("photo.png")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = transform(Image.open("photo.png"))[None]

    pleat("predict", "resnet18", "photo.png", f"--init={weights}", "--logits=logits.npy")
    assert relative_error(np.load("logits.npy"), model(expected).detach()) < 0.01

    # A network that changes nothing shows the pixels. Pillow rounds to bytes after each axis.
    Path("config.json").symlink_to(Path(weights).with_name("config.json"))
    Path("same.txt").write_text("pleat-model 1\ninput 3x224x224\nconv same filters=3 kernel=1\n")
    save_file({"same.weight": torch.eye(3).view(3, 3, 1, 1), "same.bias": torch.zeros(3)}, "same")
    pleat("predict", "same.txt", "photo.png", "--init=same", "--logits=pixels.npy")
    assert np.abs(np.load("pixels.npy") - expected.numpy()).max() < 1.2 / 255 / 0.224
