"""pleat's built-in models in PyTorch, with the same tensor names."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from torch import nn


@dataclass(frozen=True)
class ModelSpec:
    build: Callable[[], nn.Module]
    input: tuple[int, int, int]
    classes: int


def lenet(squash: Callable[[], nn.Module], pool: Callable[[int], nn.Module]) -> nn.Module:
    return nn.Sequential(
        OrderedDict(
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
    )


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


MODELS = {
    "lenet5": ModelSpec(lambda: lenet(relu, nn.MaxPool2d), (1, 28, 28), 10),
    "lenet5-tanh": ModelSpec(lambda: lenet(nn.Tanh, nn.AvgPool2d), (1, 28, 28), 10),
}
