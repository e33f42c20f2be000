"""The ways in which published networks move values about, as PyTorch's exporters write them."""

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn
from torch.nn import functional

C = 8


class Idioms(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, C, 3, padding=1)
        self.line = nn.Conv1d(1, 1, 3, padding=1)
        self.mix = nn.Conv2d(C, C, 1)
        self.linear = nn.Linear(C, C)
        self.tokens = nn.Linear(48, 5)
        self.token = nn.Parameter(torch.randn(1, 1, C))

    def forward(self, x):
        x = self.stem(x)
        return tuple(getattr(self, name)(x) for name in IDIOMS)

    def focus(self, x):
        return torch.cat([x[..., ::2, ::2], x[..., 1::2, ::2], x[..., ::2, 1::2]], 1)

    def detect(self, x):
        n, _, h, w = x.shape
        box, score = x.view(n, 2, 4, h, w).permute(0, 1, 3, 4, 2).sigmoid().split((3, 1), 4)
        return torch.cat((box * 2, score), 4).view(n, -1, 4)

    def split_attention(self, x):
        n, c, h, w = x.shape
        gates = self.mix(x.mean((2, 3), keepdim=True)).view(n, 2, 2, -1).transpose(1, 2).softmax(1)
        return (x.reshape(n, 2, c // 2, h, w) * gates.reshape(n, 2, c // 2, 1, 1)).sum(1)

    def selective_kernel(self, x):
        paths = torch.stack([x, self.mix(x)], 1)
        return (paths * paths.mean((3, 4), keepdim=True).softmax(1)).sum(1)

    def efficient_attention(self, x):
        gate = self.line(functional.adaptive_avg_pool2d(x, 1).squeeze(-1).transpose(-1, -2))
        return x * gate.transpose(-1, -2).unsqueeze(-1).sigmoid().expand_as(x)

    def coordinate_attention(self, x):
        strips = torch.cat([x.mean(3, keepdim=True), x.mean(2, keepdim=True).transpose(2, 3)], 2)
        rows, columns = self.mix(strips).sigmoid().split([x.shape[2], x.shape[3]], 2)
        return x * rows * columns.transpose(2, 3)

    def coordinates(self, x):
        ramp = torch.arange(x.shape[3], dtype=x.dtype).expand(x.shape[0], 1, x.shape[2], -1)
        return torch.cat([x, ramp, torch.ones_like(x[:, :1])], 1)

    def mixer(self, x):
        rows = self.linear(x.flatten(2).transpose(1, 2))
        return self.tokens(rows.transpose(1, 2))

    def class_token(self, x):
        rows = torch.cat([self.token.expand(x.shape[0], -1, -1), x.flatten(2).transpose(1, 2)], 1)
        return self.linear(rows)[:, :3]

    def folded_batch(self, x):
        n, c, h, w = x.shape
        return self.linear(x.permute(0, 2, 3, 1).reshape(-1, c)).view(n, h, w, c)

    def blocks(self, x):
        return functional.pixel_shuffle(functional.pixel_unshuffle(x, 2).flip(1), 2)

    def shifts(self, x):
        picked = x.roll((1, -2), (2, 3)).index_select(1, torch.tensor([5, 0, 1, 1]))
        return picked.repeat(1, 2, 1, 2)

    def unbound(self, x):
        a, b = x.unflatten(1, (2, -1)).unbind(1)
        return sum((a * b).repeat_interleave(2, 3).chunk(3, 2))


IDIOMS = [name for name in vars(Idioms) if name[0] != "_" and name != "forward"]


@pytest.mark.parametrize(("dynamo", "batch"), [(False, 1), (False, None), (True, None)])
def test_idioms_match_and_survive_export(pleat, dynamo, batch):
    torch.manual_seed(1)
    net, x = Idioms().eval(), torch.randn(batch or 3, 3, 6, 8)
    free = {"dynamic_shapes": [{0: "n"}]} if dynamo else {"dynamic_axes": {"x": {0: "n"}}}
    names = {"input_names": ["x"], "output_names": IDIOMS}
    torch.onnx.export(net, (x,), "net.onnx", dynamo=dynamo, **names, **({} if batch else free))
    np.save("x.npy", x.numpy())
    pleat("predict", "net.onnx", "x.npy", "--raw", "--outputs", "out.npz")
    pleat("export", "net.onnx", "--out", "back.onnx")
    session = onnxruntime.InferenceSession("back.onnx")
    exported = session.run(IDIOMS, {session.get_inputs()[0].name: x.numpy()})
    for name, expected, again in zip(IDIOMS, net(x), exported, strict=True):
        for actual in np.load("out.npz")[name], again:
            np.testing.assert_allclose(
                actual, expected.detach().numpy(), atol=1e-5, err_msg=name, strict=True
            )
