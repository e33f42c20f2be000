"""Instance, group, layer, RMS and local response norm against PyTorch and ONNX Runtime."""

import numpy as np
import pytest
import torch
from safetensors import safe_open
from test_onnx import pleat_logits, relative_error, runtime_logits, save_data
from test_slopes import ONE_PLAIN_STEP
from torch import nn
from torch.nn import functional

pytestmark = pytest.mark.filterwarnings("ignore")


class Normed(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(c, 16, 3, padding=1) for c in (3, 16, 16, 32, 16))
        self.instance, self.plain = nn.InstanceNorm2d(16, affine=True), nn.InstanceNorm2d(16)
        self.group, self.layer = nn.GroupNorm(4, 16), nn.LayerNorm(16)
        self.weight, self.bias = nn.Parameter(torch.ones(16)), nn.Parameter(torch.zeros(16))
        self.head, self.rms = nn.Linear(16 * 8 * 8, 4), nn.RMSNorm(4, eps=1e-3)
        for name, tensor in self.named_parameters():
            if not name.startswith(("convs", "head")):
                nn.init.uniform_(tensor, 0.5, 1.5)

    def forward(self, x):
        skip = functional.leaky_relu(self.instance(self.convs[0](x)))
        x = functional.silu(self.group(self.convs[1](skip)))
        x = self.plain(self.convs[2](x)).relu()
        x = self.convs[3](torch.cat([x, skip], 1))
        x = functional.gelu(self.layer(x.permute(0, 2, 3, 1))).permute(0, 3, 1, 2)
        x = self.convs[4](x)
        mean = x.mean(1, keepdim=True)
        x = (x - mean) / torch.sqrt((x - mean).pow(2).mean(1, keepdim=True) + 1e-6)
        x = self.weight[:, None, None] * x + self.bias[:, None, None]
        y = self.head(x.flatten(1))
        return self.rms.weight * (y * torch.rsqrt(y.pow(2).mean(-1, keepdim=True) + self.rms.eps))


@pytest.mark.parametrize("options", [{"dynamo": True}, {"dynamo": False, "opset_version": 13}])
def test_each_norm_becomes_one_layer_that_learns(pleat, options):
    torch.manual_seed(0)
    save_data((3, 8, 8), 4)
    model, images = Normed().eval(), torch.from_numpy(np.load("x_train.npy")) / 255
    torch.onnx.export(model, (images,), "model.onnx", **options)
    before = model(images).detach().numpy()
    assert relative_error(pleat_logits(pleat, "model.onnx", images.numpy()), before) < 1e-5
    pleat("train", "model.onnx", "--data=.", *ONE_PLAIN_STEP, "--lr=0.01", "--out=tuned")
    pleat("export", "tuned", "--out=tuned.onnx")
    with safe_open("tuned", "np") as tuned:
        kinds = [line.split()[0] for line in tuned.metadata()["pleat.graph"].splitlines() if line]
    wanted = ["instancenorm", "groupnorm", "instancenorm", "layernorm", "layernorm", "layernorm"]
    assert [kind for kind in kinds if kind.endswith("norm") or kind == "scale"] == wanted
    functional.cross_entropy(model(images), torch.arange(8) % 4).backward()
    torch.optim.SGD(model.parameters(), 0.01).step()
    change = runtime_logits("tuned.onnx", images.numpy()) - before
    assert relative_error(change, model(images).detach().numpy() - before) < 1e-3


def test_local_response_norm(pleat):
    """The older exporter writes it with control flow, which pleat refuses."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 9, 1), nn.LocalResponseNorm(5, alpha=2)).eval()
    images = torch.randn(2, 3, 6, 7)
    torch.onnx.export(model, (images,), "model.onnx", dynamo=True)
    expected = model(images).detach().numpy()
    assert relative_error(pleat_logits(pleat, "model.onnx", images.numpy()), expected) < 1e-5
