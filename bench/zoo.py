"""Well-known networks as others defined them, with seeded weights: zoo.py FOLDER [NAME...] writes
each as NAME.onnx, with an input in NAME.npy."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

# Each library takes seconds to import, so only the networks that need it do.


def from_timm(name: str) -> nn.Module:
    import timm

    return timm.create_model(name)


def from_torchvision(name: str, **options: object) -> nn.Module:
    import torchvision

    return torchvision.models.get_model(name, **options)


def nnunet(axes: int, widths: Sequence[int], classes: int) -> nn.Module:
    from dynamic_network_architectures.architectures.unet import PlainConvUNet

    return PlainConvUNet(
        *(1, len(widths), widths, getattr(nn, f"Conv{axes}d"), 3, [1] + [2] * (len(widths) - 1)),
        *(2, classes, 2),
        conv_bias=True,
        norm_op=getattr(nn, f"InstanceNorm{axes}d"),
        norm_op_kwargs={"affine": True},
        nonlin=nn.LeakyReLU,
        nonlin_kwargs={"inplace": True},
    )


def monai_unet(axes: int, widths: Sequence[int] = (16, 32, 64, 128, 256)) -> nn.Module:
    from monai.networks.nets import UNet

    return UNet(axes, 1, 2, widths, [2] * (len(widths) - 1), num_res_units=2)


def espcn() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 64, 5, padding=2), nn.Tanh(), nn.Conv2d(64, 32, 3, padding=1), nn.Tanh()),
        *(nn.Conv2d(32, 9, 3, padding=1), nn.PixelShuffle(3)),
    )


class Segmenter(nn.Module):
    """One of torchvision's, which returns its main output alone."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.net = from_torchvision(name, weights_backbone=None)

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x)["out"]


PHOTO = (3, 224, 224)
TIMM = ["resnet18", "resnet50", "mobilenetv2_100", "densenet121", "efficientnet_b0"]
TIMM += ["mobilenetv3_large_100", "convnext_atto", "regnety_008"]
# How to build each, and the shape of one input.
ZOO: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    **{name: (partial(from_timm, name), PHOTO) for name in TIMM},
    "shufflenet_v2": (partial(from_torchvision, "shufflenet_v2_x1_0"), PHOTO),
    "lraspp": (partial(Segmenter, "lraspp_mobilenet_v3_large"), (3, 200, 264)),
    "deeplabv3": (partial(Segmenter, "deeplabv3_resnet50"), (3, 257, 257)),
    "espcn": (espcn, (1, 360, 640)),
    "nnunet2d": (partial(nnunet, 2, [32, 64, 128, 256, 512], 3), (1, 384, 384)),
    "nnunet3d": (partial(nnunet, 3, [32, 64, 128, 256, 320], 4), (1, 64, 96, 96)),
    "monai_unet3d": (partial(monai_unet, 3, (16, 32, 64, 128)), (1, 48, 64, 56)),
}


def enliven(net: nn.Module, shape: Sequence[int]) -> nn.Module:
    """In inference mode, with no scale left at 0, so that every branch counts, and with the
    statistics that its batch norms find in noise."""
    with torch.no_grad():
        for parameter in net.parameters():
            if parameter.abs().max() < 1e-4:
                parameter.uniform_(0.1, 0.4)
        if norms := [m for m in net.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]:
            for norm in norms:
                norm.momentum = None
            net.train()(torch.randn(4, *shape))
    return net.eval()


def build(name: str, shape: Sequence[int] = ()) -> tuple[nn.Module, Tensor]:
    """The network and an input, of its usual shape unless another is given."""
    torch.manual_seed(1)
    make, usual = ZOO[name]
    return enliven(make(), shape or usual), torch.randn(1, *(shape or usual))


def export(net: nn.Module, x: Tensor, path: Path, dynamo: bool = False, **options: object) -> None:
    """With a symbolic batch, through either of PyTorch's exporters."""
    if dynamo:
        # It takes a batch of 1 for a constant.
        x, options = torch.cat([x, x]), {"dynamic_shapes": ({0: "n"},), **options}
    else:
        options = {"opset_version": 17, "dynamic_axes": {"x": {0: "n"}}, **options}
    torch.onnx.export(net, (x,), path, dynamo=dynamo, input_names=["x"], **options)


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or ZOO:
        if not (folder / f"{name}.npy").exists():
            net, x = build(name)
            export(net, x, folder / f"{name}.onnx")
            np.save(folder / f"{name}.npy", x.numpy())


if __name__ == "__main__":
    main()
