"""The convolutions of well-known networks, in order and with their repeats, at usual input sizes.

Layers are written from each network's published description. A signal is an image of one row.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import prod

Sizes = tuple[int, ...]
PerAxis = int | Sizes


@dataclass(frozen=True)
class Layer:
    channels: int
    size: Sizes
    filters: int
    taps: Sizes
    stride: Sizes
    pad: Sizes
    dilation: Sizes
    groups: int
    output_pad: int | None  # None unless it is transposed

    @property
    def output(self) -> Sizes:
        axes = zip(self.size, self.taps, self.stride, self.pad, self.dilation, strict=True)
        if self.output_pad is None:
            return tuple((n + 2 * p - d * (t - 1) - 1) // s + 1 for n, t, s, p, d in axes)
        extra = 1 + self.output_pad
        return tuple((n - 1) * s - 2 * p + d * (t - 1) + extra for n, t, s, p, d in axes)

    @property
    def flops(self) -> int:
        """Of one sample's forward pass."""
        windows = prod(self.output if self.output_pad is None else self.size)
        return 2 * windows * prod(self.taps) * self.channels * self.filters // self.groups

    @property
    def floats(self) -> int:
        """Of one sample's input and output."""
        return self.channels * prod(self.size) + self.filters * prod(self.output)

    def problem(self, batch: int) -> str:
        def per_axis(values: Sizes, of_a_signals_height: int) -> Sizes:
            return (of_a_signals_height, *values) if len(values) == 1 else values

        size, taps = per_axis(self.size, 1), per_axis(self.taps, 1)
        words = [f"n={batch}", f"c={self.channels}"]
        words += [f"{key}={n}" for key, n in zip("dhw"[-len(size) :], size, strict=True)]
        words += [f"k={self.filters}"]
        words += [f"{key}={n}" for key, n in zip("trs"[-len(size) :], taps, strict=True)]
        options = {
            "stride": (per_axis(self.stride, 1), 1),
            "pad": (per_axis(self.pad, 0), 0),
            "dilation": (per_axis(self.dilation, 1), 1),
            "groups": ((self.groups,), 1),
            "transposed": ((int(self.output_pad is not None),), 0),
            "output_pad": (per_axis((self.output_pad or 0,) * len(self.size), 0), 0),
        }
        for key, (values, usual) in options.items():
            if set(values) != {usual}:
                shown = values if len(set(values)) > 1 else values[:1]
                words.append(f"{key}={'x'.join(map(str, shown))}")
        return ",".join(words)


@dataclass
class Net:
    """The tensor that the next layer reads, and the layers so far."""

    channels: int
    size: Sizes
    layers: list[Layer] = field(default_factory=list)

    def each(self, value: PerAxis) -> Sizes:
        return (value,) * len(self.size) if isinstance(value, int) else value

    def conv(
        self,
        filters: int,
        taps: PerAxis = 3,
        stride: PerAxis = 1,
        *,
        pad: PerAxis | None = None,
        dilation: int = 1,
        groups: int = 1,
        output_pad: int | None = None,
    ) -> Net:
        """Without `pad`, an odd filter keeps the size."""
        same = tuple((t - 1) // 2 * dilation for t in self.each(taps))
        layer = Layer(
            self.channels,
            self.size,
            filters,
            self.each(taps),
            self.each(stride),
            same if pad is None else self.each(pad),
            self.each(dilation),
            groups,
            output_pad,
        )
        self.layers.append(layer)
        self.channels, self.size = filters, layer.output
        return self

    def depthwise(self, taps: PerAxis = 3, stride: PerAxis = 1, dilation: int = 1) -> Net:
        return self.conv(self.channels, taps, stride, dilation=dilation, groups=self.channels)

    def up(self, filters: int, taps: int = 2, stride: int = 2, output_pad: int = 0) -> Net:
        """A transposed layer that multiplies the size by its stride."""
        pad = (taps + output_pad - stride) // 2
        return self.conv(filters, taps, stride, pad=pad, output_pad=output_pad)

    def pool(self, stride: PerAxis = 2) -> Net:
        self.size = tuple(-(-n // s) for n, s in zip(self.size, self.each(stride), strict=True))
        return self

    def branch(self, channels: int | None = None, size: Sizes | None = None) -> Net:
        """Its layers join this network's, whose tensor stays as it is."""
        return Net(channels or self.channels, size or self.size, self.layers)

    def squeeze(self, channels: int) -> Net:
        self.branch(size=self.each(1)).conv(channels, 1).conv(self.channels, 1)
        return self


def residual_block(net: Net, filters: int, stride: int) -> Net:
    if stride > 1 or net.channels != filters:
        net.branch().conv(filters, 1, stride)
    return net


def basic_stages(net: Net, widths: Sizes, blocks: int) -> Net:
    for stage, width in enumerate(widths):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            residual_block(net, width, stride).conv(width, 3, stride).conv(width)
    return net


def resnet50(side: int = 224, groups: int = 1, dilations: Sizes = (1, 1, 1, 1)) -> Net:
    net = Net(3, (side, side)).conv(64, 7, 2).pool()
    for stage, (blocks, dilation) in enumerate(zip((3, 4, 6, 3), dilations, strict=True)):
        width = (128 if groups > 1 else 64) << stage
        for block in range(blocks):
            stride = 2 if stage and not block and dilation == 1 else 1
            residual_block(net, 256 << stage, stride).conv(width, 1)
            net.conv(width, 3, stride, dilation=dilation, groups=groups).conv(256 << stage, 1)
    return net


def vgg16(side: int = 224) -> Net:
    net = Net(3, (side, side))
    for stage, (width, layers) in enumerate(((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))):
        net.pool(2 if stage else 1)
        for _ in range(layers):
            net.conv(width)
    return net


def inverted_residuals(stages: list[Sizes], squeezes: bool) -> Net:
    """A stage is its expansion, filters, blocks, stride and taps."""
    net = Net(3, (224, 224)).conv(32, 3, 2)
    for expansion, filters, blocks, stride, taps in stages:
        for block in range(blocks):
            inputs = net.channels
            if expansion > 1:
                net.conv(expansion * inputs, 1)
            net.depthwise(taps, 1 if block else stride)
            if squeezes:
                net.squeeze(inputs // 4)
            net.conv(filters, 1)
    return net.conv(1280, 1)


def mobilenet_v2() -> Net:
    stages = [(24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    return inverted_residuals([(1, 16, 1, 1, 3), *((6, *s, 3) for s in stages)], False)


def efficientnet_b0() -> Net:
    stages = [(24, 2, 2, 3), (40, 2, 2, 5), (80, 3, 2, 3), (112, 3, 1, 5), (192, 4, 2, 5)]
    return inverted_residuals(
        [(1, 16, 1, 1, 3), *((6, *s) for s in stages), (6, 320, 1, 1, 3)], True
    )


def densenet121() -> Net:
    net = Net(3, (224, 224)).conv(64, 7, 2).pool()
    for stage, layers in enumerate((6, 12, 24, 16)):
        if stage:
            net.conv(net.channels // 2, 1).pool()
        for _ in range(layers):
            net.branch().conv(128, 1).conv(32)
            net.channels += 32
    return net


def convnext_tiny() -> Net:
    net = Net(3, (224, 224))
    for stage, blocks in enumerate((3, 3, 9, 3)):
        width, step = 96 << stage, 2 if stage else 4
        net.conv(width, step, step, pad=0)
        for _ in range(blocks):
            net.depthwise(7).conv(4 * width, 1).conv(width, 1)
    return net


def yolov3() -> Net:
    net = Net(3, (416, 416)).conv(32)
    for stage, blocks in enumerate((1, 2, 8, 8, 4)):
        net.conv(64 << stage, 3, 2)
        for _ in range(blocks):
            net.conv(32 << stage, 1).conv(64 << stage)
    for width, inputs, side in ((512, 1024, 13), (256, 768, 26), (128, 384, 52)):
        head = net.branch(inputs, (side, side))
        for _ in range(3):
            head.conv(width, 1).conv(2 * width)
        head.conv(255, 1)
    return net


def yolov8s() -> Net:
    def split_block(net: Net, filters: int, repeats: int) -> Net:
        net.conv(filters, 1)
        for _ in range(2 * repeats):
            net.branch(filters // 2).conv(filters // 2)
        net.channels = (2 + repeats) * filters // 2
        return net.conv(filters, 1)

    net = Net(3, (640, 640)).conv(32, 3, 2)
    for stage, repeats in enumerate((1, 2, 2, 1)):
        split_block(net.conv(64 << stage, 3, 2), 64 << stage, repeats)
    net.branch().conv(256, 1).branch(1024).conv(512, 1)
    for inputs, filters, side in ((768, 256, 40), (384, 128, 80), (384, 256, 40), (768, 512, 20)):
        split_block(net.branch(inputs, (side, side)), filters, 1)
    for channels, side in ((128, 80), (256, 40), (512, 20)):
        level = net.branch(channels, (side, side))
        level.branch().conv(64).conv(64).conv(64, 1)
        level.branch().conv(128).conv(128).conv(80, 1)
        if side > 20:
            level.conv(channels, 3, 2)
    return net


def retinanet() -> Net:
    net = resnet50(640)
    for channels, side in ((512, 80), (1024, 40), (2048, 20)):
        net.branch(channels, (side, side)).conv(256, 1).conv(256)
    net.branch(256).conv(256, 3, 2).conv(256, 3, 2)
    for side in (80, 40, 20, 10, 5):
        for outputs in (9 * 80, 9 * 4):
            net.branch(256, (side, side)).conv(256).conv(256).conv(256).conv(256).conv(outputs)
    return net


def ssd300() -> Net:
    net = vgg16(300)
    net.branch(512, (38, 38)).conv(4 * 81)
    net.conv(1024, dilation=6).conv(1024, 1).branch().conv(6 * 81)
    for width, stride, boxes in ((256, 2, 6), (128, 2, 6), (128, 1, 4), (128, 1, 4)):
        net.conv(width, 1).conv(2 * width, 3, stride, pad=stride - 1).branch().conv(boxes * 81)
    return net


def unet(size: Sizes, widths: Sizes, classes: int, strided: bool) -> Net:
    net = Net(1, size)
    for level, width in enumerate(widths):
        step = 2 if level else 1
        (net.conv(width, 3, step) if strided else net.pool(step).conv(width)).conv(width)
    for width in reversed(widths[:-1]):
        net.up(width).channels = 2 * width
        net.conv(width).conv(width)
    return net.conv(classes, 1)


def monai_unet3d() -> Net:
    net = Net(1, (96, 96, 96))
    for width, stride in ((16, 2), (32, 2), (64, 2), (128, 2), (256, 1)):
        net.branch().conv(width, 3 if stride > 1 else 1, stride)
        net.conv(width, 3, stride).conv(width)
    for skipped, width in ((128, 64), (64, 32), (32, 16), (16, 2)):
        net.channels += skipped
        net.up(width, 3, 2, output_pad=1).conv(width)
    return net


def deeplabv3() -> Net:
    net = resnet50(257, dilations=(1, 1, 2, 4))
    net.branch().conv(256, 1)
    for rate in (12, 24, 36):
        net.branch().conv(256, dilation=rate)
    return net.branch(5 * 256).conv(256, 1).conv(256).conv(21, 1)


def pix2pix() -> Net:
    net, widths = Net(3, (256, 256)), (64, 128, 256, 512, 512, 512, 512)
    for width in (*widths, 512):
        net.conv(width, 4, 2)
    for width in reversed(widths):
        net.up(width, 4).channels = 2 * width
    return net.up(3, 4)


def wav2vec2() -> Net:
    """The feature encoder on 5 seconds, and the positional embedding."""
    net = Net(1, (80000,))
    for taps, stride in ((10, 5), *[(3, 2)] * 4, (2, 2), (2, 2)):
        net.conv(512, taps, stride, pad=0)
    return net.branch(768).conv(768, 128, pad=64, groups=16)


def hifigan() -> Net:
    """The generator, on a training segment of 32 frames."""
    net = Net(80, (32,)).conv(512, 7)
    for stride in (8, 8, 2, 2):
        net.up(net.channels // 2, 2 * stride, stride)
        for taps in (3, 7, 11):
            for dilation in (1, 3, 5):
                net.conv(net.channels, taps, dilation=dilation).conv(net.channels, taps)
    return net.conv(1, 7)


def conv_tasnet() -> Net:
    net = Net(1, (32000,)).conv(512, 16, 8, pad=0).conv(128, 1)
    for block in range(24):
        net.conv(512, 1).depthwise(3, dilation=1 << block % 8).conv(128, 1)
    return net.conv(1024, 1).branch(512).conv(1, 16, 8, pad=0, output_pad=0)


def cnn14() -> Net:
    """PANNs' tagger, on the log-mel spectrogram of 10 seconds."""
    net = Net(1, (1000, 64))
    for stage in range(6):
        net.conv(64 << stage).conv(64 << stage).pool()
    return net


def c3d() -> Net:
    net = Net(3, (16, 112, 112)).conv(64).pool((1, 2, 2)).conv(128)
    for width in (256, 512, 512):
        net.pool().conv(width).conv(width)
    return net


def r2plus1d_18() -> Net:
    net = Net(3, (16, 112, 112)).conv(45, (1, 7, 7), (1, 2, 2)).conv(64, (3, 1, 1))
    for block in range(8):
        width, first_stride = 64 << block // 2, 2 if block and block % 2 == 0 else 1
        middle = 27 * net.channels * width // (9 * net.channels + 3 * width)
        residual_block(net, width, first_stride)
        for s in (first_stride, 1):
            net.conv(middle, (1, 3, 3), (1, s, s)).conv(width, (3, 1, 1), (s, 1, 1))
    return net


def x3d_s() -> Net:
    net = Net(3, (13, 160, 160)).conv(24, (1, 3, 3), (1, 2, 2)).depthwise((5, 1, 1))
    for stage, blocks in enumerate((3, 5, 11, 7)):
        net.branch().conv(24 << stage, 1, (1, 2, 2))
        for block in range(blocks):
            net.conv(54 << stage, 1).depthwise(3, 1 if block else (1, 2, 2)).conv(24 << stage, 1)
    return net.conv(432, 1)


WIDTHS = (64, 128, 256, 512)
FAMILIES: dict[str, dict[str, Callable[[], Net]]] = {
    "classifiers": {
        "resnet18": lambda: basic_stages(Net(3, (224, 224)).conv(64, 7, 2).pool(), WIDTHS, 2),
        "resnet20": lambda: basic_stages(Net(3, (32, 32)).conv(16), (16, 32, 64), 3),
        "resnet50": resnet50,
        "resnext50": partial(resnet50, groups=32),
        "vgg16": vgg16,
        "mobilenet_v2": mobilenet_v2,
        "efficientnet_b0": efficientnet_b0,
        "densenet121": densenet121,
        "convnext_tiny": convnext_tiny,
    },
    "detectors": {"yolov3": yolov3, "yolov8s": yolov8s, "retinanet": retinanet, "ssd300": ssd300},
    "segmenters": {
        "unet": partial(unet, (256, 256), (*WIDTHS, 1024), 2, strided=False),
        "nnunet2d": partial(unet, (384, 384), (32, *WIDTHS), 3, strided=True),
        "nnunet3d": partial(unet, (64, 96, 96), (32, 64, 128, 256, 320), 4, strided=True),
        "monai_unet3d": monai_unet3d,
        "deeplabv3": deeplabv3,
        "pix2pix": pix2pix,
    },
    "audio": {"wav2vec2": wav2vec2, "hifigan": hifigan, "conv_tasnet": conv_tasnet, "cnn14": cnn14},
    "video": {
        "c3d": c3d,
        "r3d_18": lambda: basic_stages(
            Net(3, (16, 112, 112)).conv(64, (3, 7, 7), (1, 2, 2)), WIDTHS, 2
        ),
        "r2plus1d_18": r2plus1d_18,
        "x3d_s": x3d_s,
    },
}
