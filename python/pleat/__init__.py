"""Fast convolution, filtering of large images, and image classifiers, for NumPy arrays."""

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
from ._library import lib as _lib

__version__: str = _lib.pleat_version().decode()

__all__ = [
    "ArgumentError",
    "DataError",
    "DeviceError",
    "DivergedError",
    "Error",
    "FileError",
    "OutOfMemoryError",
    "StoppedError",
    "UnsupportedError",
]
