"""A network of two inputs and two outputs, of any size, from both of PyTorch's exporters."""

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn
from torch.nn import functional

pytestmark = pytest.mark.filterwarnings("ignore")


class Guided(nn.Module):
    """Pads and resizes to sizes that it reads off its tensors, as U-Nets do."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 6, 3, padding=1, padding_mode="reflect")
        self.down = nn.Conv2d(6, 6, 3, padding=1, padding_mode="replicate")
        self.up, self.head = nn.ConvTranspose2d(6, 4, 2, 2), nn.Conv2d(11, 5, 1)

    def forward(self, image: torch.Tensor, guide: torch.Tensor) -> tuple[torch.Tensor, ...]:
        skip = self.stem(image).relu()
        low = self.down(functional.max_pool2d(skip, 2))
        up = self.up(low)
        rows, cols = skip.shape[2] - up.shape[2], skip.shape[3] - up.shape[3]
        up = functional.pad(up, [cols // 2, cols - cols // 2, rows // 2, rows - rows // 2])
        guide = functional.interpolate(guide, skip.shape[2:], mode="bicubic", align_corners=True)
        mask = self.head(torch.cat([skip, up, guide], 1))
        return functional.interpolate(mask, scale_factor=1.5, mode="bilinear"), low.mean((2, 3))


@pytest.mark.parametrize("dynamo", [False, True])
def test_other_sizes_than_those_of_the_export(pleat, dynamo):
    torch.manual_seed(0)
    model = Guided().eval()
    torch.onnx.export(
        model,
        (torch.randn(2, 3, 13, 15), torch.randn(2, 1, 5, 6)),
        "model.onnx",
        dynamo=dynamo,
        input_names=["image", "guide"],
        output_names=["mask", "summary"],
        dynamic_axes={"image": {0: "n", 2: "h", 3: "w"}, "guide": {0: "n", 2: "a", 3: "b"}},
    )
    image, guide = torch.randn(3, 3, 21, 18), torch.randn(3, 1, 7, 4)
    np.save("image.npy", image.numpy())
    np.save("guide.npy", guide.numpy())
    pleat("predict", "model.onnx", "image.npy", "guide.npy", "--raw", "--outputs=all.npz")
    with torch.no_grad(), np.load("all.npz") as results:
        for name, expected in zip(["mask", "summary"], model(image, guide), strict=True):
            np.testing.assert_allclose(results[name], expected.numpy(), atol=1e-5)

    # The guide takes the image's size too. The file has opset 19, and so must its mean.
    pleat("export", "model.onnx", "--size=21x18", "--out=again.onnx")
    guide = torch.randn(3, 1, 21, 18)
    feeds = {"image": image.numpy(), "guide": guide.numpy()}
    again = onnxruntime.InferenceSession("again.onnx").run(["mask", "summary"], feeds)
    for actual, expected in zip(again, model(image, guide), strict=True):
        np.testing.assert_allclose(actual, expected.detach().numpy(), atol=1e-5)
