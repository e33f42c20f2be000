"""An exception for each way in which the library can fail."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._model import Model


class Error(Exception):
    """Any failure that pleat reports. Its text names the thing and the cause."""


class ArgumentError(Error, ValueError):
    """The request makes no sense, such as an impossible shape."""


class UnsupportedError(Error, NotImplementedError):
    """The request makes sense, but this build or algorithm cannot do it."""


class OutOfMemoryError(Error, MemoryError):
    """Memory was refused."""


class FileError(Error, OSError):
    """The operating system refused a read or a write."""


class DataError(Error, ValueError):
    """A file or data set is damaged, or does not fit the model."""


class DivergedError(Error, ArithmeticError):
    """A network reached a NaN or an infinity, or a run diverged or collapsed."""

    best: "Model | None" = None  # of a run with no `out`: its best epoch, if that is of use


class StoppedError(Error):
    """A signal ended the work early."""


class DeviceError(Error, RuntimeError):
    """A GPU or its driver failed."""


BY_STATUS: dict[int, type[Error]] = {
    1: ArgumentError,
    2: UnsupportedError,
    3: OutOfMemoryError,
    4: FileError,
    5: DataError,
    6: DivergedError,
    7: StoppedError,
    8: DeviceError,
}

# Tracebacks show the names that users catch.
for _kind in (Error, *BY_STATUS.values()):
    _kind.__module__ = "pleat"


def error_of(status: int, message: str) -> Error:
    """The exception for a pleat_status."""
    return BY_STATUS.get(status, Error)(message)
