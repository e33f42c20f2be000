"""Fast convolution, filtering of large images, and networks for images and scans, for NumPy."""

from ._context import Compute
from ._conv import conv, conv_grad_input, conv_grad_weight
from ._errors import (
    ArgumentError,
    DataError,
    DeviceError,
    DivergedError,
    Error,
    FileError,
    OutOfMemoryError,
    StoppedError,
    UnsupportedError,
)
from ._filter import filter, filter_file
from ._library import lib as _lib
from ._model import Model
from ._train import train

__version__: str = _lib.pleat_version().decode()

__all__ = [
    "ArgumentError",
    "Compute",
    "DataError",
    "DeviceError",
    "DivergedError",
    "Error",
    "FileError",
    "Model",
    "OutOfMemoryError",
    "StoppedError",
    "UnsupportedError",
    "conv",
    "conv_grad_input",
    "conv_grad_weight",
    "filter",
    "filter_file",
    "train",
]
