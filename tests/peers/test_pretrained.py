"""Published weights in the built-in networks, on a photo, against the libraries that made them."""

import matplotlib.cbook
import numpy as np
import pytest
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import save_file
from test_onnx import relative_error
from test_zoo import build, check_gradients, make_distinct
from torch_models import TIMM_MODELS

PHOTO = str(matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))


def download(repository, *others):
    try:
        for file in ("config.json", *others):
            hf_hub_download(repository, file)
        return hf_hub_download(repository, "model.safetensors")
    except OSError as trouble:
        pytest.skip(f"the weights cannot be downloaded: {trouble}")


def check_photo(pleat, model, x, expected):
    """From their tensor the logits are the same. From the file they differ a little, since Pillow
    rounds to bytes after scaling each axis."""
    np.save("x", x)
    pleat("predict", *model, "x.npy", "--raw", "--logits=logits.npy")
    assert np.abs(np.load("logits.npy") - expected.numpy()).max() < 1e-4
    [best] = pleat("predict", *model, PHOTO, "--top=5", "--logits=logits.npy")["predictions"]
    assert [entry["label"] for entry in best["top"]] == expected[0].topk(5).indices.tolist()
    assert relative_error(np.load("logits.npy"), expected.numpy()) < 0.02


@pytest.mark.parametrize(
    ("name", "tag"),
    [
        ("convnext_atto", "d2_in1k"),
        ("efficientnet_b0", "ra_in1k"),
        ("mobilenet_v3_large", "ra_in1k"),
    ],
)
@torch.no_grad()
def test_timms_weights(pleat, name, tag):
    weights = download(f"timm/{TIMM_MODELS[name]}.{tag}")
    net = timm.create_model(f"{TIMM_MODELS[name]}.{tag}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
    x = transform(Image.open(PHOTO))[None]
    check_photo(pleat, [name, f"--init={weights}"], x, net(x))


@torch.no_grad()
def test_transformers_weights(pleat):
    transformers = pytest.importorskip("transformers")
    weights = download("microsoft/resnet-50", "preprocessor_config.json")
    net = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    processor = transformers.AutoImageProcessor.from_pretrained("microsoft/resnet-50")
    x = processor(Image.open(PHOTO), return_tensors="pt").pixel_values
    check_photo(pleat, ["resnet50", f"--init={weights}"], x, net(x).logits)


@pytest.mark.parametrize("name", TIMM_MODELS)
def test_gradients_of_timms_networks(pleat, name):
    net, x = build(TIMM_MODELS[name])
    make_distinct(net)
    save_file(net.state_dict(), "start.safetensors")
    check_gradients(pleat, name, net, x, "--init=start.safetensors", f"--size={x.shape[-1]}")
