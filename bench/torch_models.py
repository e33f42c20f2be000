"""pleat's built-in models in PyTorch, with the same tensor names."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor, nn


@dataclass(frozen=True)
class ModelSpec:
    build: Callable[[], nn.Module]
    input: tuple[int, int, int]
    classes: int


def named(**layers: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict(layers))


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def lenet(squash: Callable[[], nn.Module], pool: Callable[[int], nn.Module]) -> nn.Module:
    return named(
        conv1=nn.Conv2d(1, 6, 5, padding=2),
        squash1=squash(),
        pool1=pool(2),
        conv2=nn.Conv2d(6, 16, 5),
        squash2=squash(),
        pool2=pool(2),
        conv3=nn.Conv2d(16, 120, 5),
        squash3=squash(),
        flatten=nn.Flatten(),
        fc=nn.Linear(120, 10),
    )


def classifier(features: Sequence[nn.Module], side: int, head: Sequence[nn.Module]) -> nn.Module:
    return named(
        features=nn.Sequential(*features),
        avgpool=nn.AdaptiveAvgPool2d(side),
        flatten=nn.Flatten(),
        classifier=nn.Sequential(*head),
    )


def alexnet() -> nn.Module:
    features = [nn.Conv2d(3, 64, 11, 4, 2), relu(), nn.MaxPool2d(3, 2)]
    features += [nn.Conv2d(64, 192, 5, 1, 2), relu(), nn.MaxPool2d(3, 2)]
    for channels, filters in pairwise([192, 384, 256, 256]):
        features += [nn.Conv2d(channels, filters, 3, 1, 1), relu()]
    head = [nn.Dropout(), nn.Linear(9216, 4096), relu()]
    head += [nn.Dropout(), nn.Linear(4096, 4096), relu(), nn.Linear(4096, 1000)]
    return classifier([*features, nn.MaxPool2d(3, 2)], 6, head)


def vgg16() -> nn.Module:
    features: list[nn.Module] = []
    channels = 3
    for filters, depth in [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]:
        for _ in range(depth):
            features += [nn.Conv2d(channels, filters, 3, 1, 1), relu()]
            channels = filters
        features.append(nn.MaxPool2d(2))
    head = [nn.Linear(25088, 4096), relu(), nn.Dropout()]
    head += [nn.Linear(4096, 4096), relu(), nn.Dropout(), nn.Linear(4096, 1000)]
    return classifier(features, 7, head)


def conv_and_norm(
    channels: int, filters: int, kernel: int, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    conv = nn.Conv2d(channels, filters, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(filters)]


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        if bottleneck:
            sizes = [(channels, width, 1, 1), (width, width, 3, stride), (width, 4 * width, 1, 1)]
        else:
            sizes = [(channels, width, 3, stride), (width, width, 3, 1)]
        self.depth, self.filters = len(sizes), sizes[-1][1]
        for number, size in enumerate(sizes, 1):
            for name, layer in zip(("conv", "bn"), conv_and_norm(*size), strict=True):
                self.add_module(f"{name}{number}", layer)
        projects = stride > 1 or channels != self.filters
        shortcut = conv_and_norm(channels, self.filters, 1, stride) if projects else []
        self.relu = relu()
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for number in range(1, self.depth + 1):
            y = getattr(self, f"bn{number}")(getattr(self, f"conv{number}")(y))
            y = self.relu(y) if number < self.depth else y.add_(self.downsample(x))
        return self.relu(y)


def resnet(depths: Sequence[int], bottleneck: bool = False, small: bool = False) -> nn.Module:
    channels = width = 16 if small else 64
    conv, norm = conv_and_norm(3, width, 3) if small else conv_and_norm(3, width, 7, 2)
    layers = {"conv1": conv, "bn1": norm, "relu": relu()}
    if not small:
        layers["maxpool"] = nn.MaxPool2d(3, 2, 1)
    for stage, depth in enumerate(depths):
        blocks = []
        for stride in [2 if stage else 1] + [1] * (depth - 1):
            blocks.append(ResidualBlock(channels, width << stage, stride, bottleneck))
            channels = blocks[-1].filters
        layers[f"layer{stage + 1}"] = nn.Sequential(*blocks)
    head = nn.Linear(channels, 10 if small else 1000)
    return named(**layers, avgpool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=head)


def with_relu6(layers: Sequence[nn.Module]) -> nn.Module:
    return nn.Sequential(*layers, nn.ReLU6(inplace=True))


class InvertedBlock(nn.Module):
    def __init__(self, channels: int, expansion: int, filters: int, stride: int) -> None:
        super().__init__()
        hidden = channels * expansion
        widen = [with_relu6(conv_and_norm(channels, hidden, 1))] if expansion > 1 else []
        depthwise = with_relu6(conv_and_norm(hidden, hidden, 3, stride, hidden))
        self.conv = nn.Sequential(*widen, depthwise, *conv_and_norm(hidden, filters, 1))
        self.residual = stride == 1 and channels == filters

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x) if self.residual else self.conv(x)


def mobilenet_v2() -> nn.Module:
    features = [with_relu6(conv_and_norm(3, 32, 3, 2)), InvertedBlock(32, 1, 16, 1)]
    channels = 16
    stages = [(24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for filters, depth, first_stride in stages:
        for stride in [first_stride] + [1] * (depth - 1):
            features.append(InvertedBlock(channels, 6, filters, stride))
            channels = filters
    features.append(with_relu6(conv_and_norm(320, 1280, 1)))
    return classifier(features, 1, [nn.Dropout(0.2), nn.Linear(1280, 1000)])


IMAGENET = (3, 224, 224), 1000
MODELS = {
    "lenet5": ModelSpec(lambda: lenet(relu, nn.MaxPool2d), (1, 28, 28), 10),
    "lenet5-tanh": ModelSpec(lambda: lenet(nn.Tanh, nn.AvgPool2d), (1, 28, 28), 10),
    "alexnet": ModelSpec(alexnet, *IMAGENET),
    "vgg16": ModelSpec(vgg16, *IMAGENET),
    "resnet18": ModelSpec(lambda: resnet([2, 2, 2, 2]), *IMAGENET),
    "resnet20": ModelSpec(lambda: resnet([3, 3, 3], small=True), (3, 32, 32), 10),
    "resnet50": ModelSpec(lambda: resnet([3, 4, 6, 3], bottleneck=True), *IMAGENET),
    "mobilenet_v2": ModelSpec(mobilenet_v2, *IMAGENET),
}
# The built-in models that timm defines, and its names for them.
TIMM_MODELS = {
    "efficientnet_b0": "efficientnet_b0",
    "mobilenet_v3_large": "mobilenetv3_large_100",
    "convnext_atto": "convnext_atto",
}
