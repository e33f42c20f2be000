"""Finds libpleat, and declares the functions that the package calls. Each call releases the GIL."""

import ctypes
import os
import sys
import weakref
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, TypeVar

from . import _structs as c
from ._errors import ArgumentError, OutOfMemoryError, error_of


def _find() -> Path:
    # An editable install has one folder for the sources, and another for what was built.
    places = [Path(folder, "_native", "libpleat.so") for folder in sys.modules["pleat"].__path__]
    found = os.environ.get("PLEAT_LIBRARY") or max(places, key=Path.exists)
    return Path(found).absolute()


def _load(path: Path) -> ctypes.CDLL:
    cores = os.sched_getaffinity(0)
    try:
        return ctypes.CDLL(str(path))
    except OSError as cause:
        raise ImportError(
            f"cannot load pleat's library: {cause}; install the package with pip, "
            "or set PLEAT_LIBRARY to the libpleat.so that 'make' built"
        ) from cause
    finally:
        # Under OMP_PROC_BIND, OpenMP binds the thread that loads it, and so all that it starts.
        if os.sched_getaffinity(0) != cores:
            os.sched_setaffinity(0, cores)


PATH = _find()
lib = _load(PATH)

_made = POINTER(c_void_p)  # where a call puts a new handle
_size = POINTER(c_int64)
_pointers = [c_void_p] * 5

# The result, and then the parameters.
PLAIN: dict[str, list[Any]] = {
    "pleat_version": [c_char_p],
    "pleat_alloc": [c_void_p, c_int64],
    "pleat_free": [None, c_void_p],
    "pleat_context_destroy": [None, c_void_p],
    "pleat_context_threads": [c_int64, c_void_p],
    "pleat_context_isa": [c_char_p, c_void_p],
    "pleat_context_measure_peak": [ctypes.c_double, c_void_p, ctypes.c_double],
    "pleat_conv_plan_destroy": [None, c_void_p],
    "pleat_conv_plan_algo": [c_char_p, c_void_p],
    "pleat_conv_plan_workspace": [c_int64, c_void_p],
    "pleat_watch_stop_flag": [None, _size],
    "pleat_filter_bank_depth": [c_int64, c_void_p],
    "pleat_filter_bank_destroy": [None, c_void_p],
    "pleat_dataset_get_info": [POINTER(c.DatasetInfo), c_void_p],
    "pleat_dataset_file": [c_char_p, c_void_p, c_int64],
    "pleat_dataset_destroy": [None, c_void_p],
    "pleat_model_builtin_name": [c_char_p, c_int64],
    "pleat_model_get_info": [POINTER(c.ModelInfo), c_void_p],
    "pleat_model_probabilities": [None, *_pointers[:3]],
    "pleat_model_destroy": [None, c_void_p],
    "pleat_model_embedding_size": [c_int64, c_void_p],
    "pleat_predictor_usual_batch": [c_int64, c_void_p],
    "pleat_predictor_destroy": [None, c_void_p],
    "pleat_windows_destroy": [None, c_void_p],
}

# The parameters of those that return a status, without the pleat_error at the end.
FALLIBLE: dict[str, list[Any]] = {
    "pleat_context_create": [POINTER(c.ContextOptions), _made],
    "pleat_conv_get_shapes": [POINTER(c.ConvProblem), POINTER(c.ConvShapes)],
    "pleat_conv_plan_create": [
        c_void_p,
        POINTER(c.ConvProblem),
        c_int,
        POINTER(c.ConvOptions),
        _made,
    ],
    "pleat_conv_plan_with_filters": [c_void_p, c_void_p, _made],
    "pleat_conv_forward": [c_void_p, c_int64, *_pointers],
    "pleat_conv_grad_input": [c_void_p, c_int64, *_pointers[:4]],
    "pleat_conv_grad_weight": [c_void_p, c_int64, *_pointers],
    "pleat_filter_bank_create": [c_int64, c_int64, c_int64, c_void_p, _made],
    "pleat_filter_bank_create_3d": [c_int64, c_int64, c_int64, c_int64, c_void_p, _made],
    "pleat_filter_bank_open": [c_char_p, _made],
    "pleat_filter_output_size_3d": [
        c_void_p,
        c_int64,
        c_int64,
        c_int64,
        POINTER(c.FilterOptions),
        _size,
    ],
    "pleat_filter_array": [
        c_void_p,
        POINTER(c.FilterImage),
        c_void_p,
        c_void_p,
        POINTER(c.FilterOptions),
        c_void_p,
    ],
    "pleat_dataset_open_images": [c_void_p, c_char_p, POINTER(c.DatasetOptions), _made],
    "pleat_dataset_from_array": [POINTER(c.Array), POINTER(c.DatasetOptions), _made],
    "pleat_model_open": [c_void_p, c_char_p, POINTER(c.ModelOptions), _made],
    "pleat_model_name_classes": [c_void_p, POINTER(c_char_p), c_int64],
    "pleat_model_load_class_names": [c_void_p, c_char_p],
    "pleat_predictor_create": [c_void_p, c_void_p, c_int64, _made],
    "pleat_predictor_create_for_embeddings": [c_void_p, c_void_p, c_int64, _made],
    "pleat_predict_embeddings": [c_void_p] * 4,
    "pleat_predict_tensors": [c_void_p, POINTER(c.Tensor), POINTER(c_void_p)],
    "pleat_scans_find": [c_void_p, c_char_p, POINTER(POINTER(c.Scan)), _size],
    "pleat_windows_create": [c_void_p, c_void_p, POINTER(c.WindowOptions), _made],
    "pleat_windows_predict_file": [c_void_p, POINTER(c_char_p), c_int64, c_char_p],
    "pleat_windows_predict_array": [
        c_void_p,
        POINTER(c.Array),
        POINTER(ctypes.c_double),
        POINTER(c.Array),
    ],
    "pleat_windows_predict_raw": [c_void_p, POINTER(c.Tensor), POINTER(c.Tensor)],
}

PROTOTYPES = (
    PLAIN
    | {name: [c_int, *parameters, POINTER(c.Error)] for name, parameters in FALLIBLE.items()}
    | {
        f"{kind.c_name()}_init": [None, POINTER(kind), c_size_t]
        for kind in c.Struct.__subclasses__()
        if hasattr(kind, "size")
    }
)

for _name, (_result, *_parameters) in PROTOTYPES.items():
    try:
        _function = getattr(lib, _name)
    except AttributeError as cause:
        raise ImportError(f"{PATH} is older than this package: it has no {_name}") from cause
    _function.restype, _function.argtypes = _result, _parameters

_FIELD_TYPES = {
    kind: {field[0]: field[1] for field in kind._fields_} for kind in c.Struct.__subclasses__()
}

SomeStruct = TypeVar("SomeStruct", bound=c.Struct)


def call(function: Callable[..., int], *arguments: object) -> None:
    """Calls a function of FALLIBLE, and raises its failure."""
    error = c.Error()
    if status := function(*arguments, error):
        raise error_of(status, error.message.decode(errors="replace"))


def initialised(kind: type[SomeStruct], **fields: Any) -> SomeStruct:
    """A struct with the library's defaults, but for those `fields` that are not None."""
    struct = kind()
    getattr(lib, f"{kind.c_name()}_init")(struct, ctypes.sizeof(kind))
    for name, value in fields.items():
        # ctypes would take a misspelt field for an attribute, and a number for a text's address.
        is_text = _FIELD_TYPES[kind][name] is c_char_p
        if is_text and not isinstance(value, str | bytes | os.PathLike | None):
            raise TypeError(f"{name} takes a string, not {value!r}")
        if value is not None:
            setattr(struct, name, c_text(value) if is_text else value)
    return struct


def c_text(text: str | os.PathLike[str]) -> bytes:
    """A name or a path as C takes it."""
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ArgumentError(f"{text!r} holds a null character")
    return encoded


def _end(destroy: Callable[[c_void_p], None], pointer: c_void_p, maker: int, _: object) -> None:
    # What a fork's child inherited may hold its parent's GPU.
    if os.getpid() == maker:
        destroy(pointer)
    pointer.value = None


class Handle:
    """Something that the library made, which ends with this object. Calls take it as a pointer.

    The handles that it `needs` end after it, even where all are garbage at once.
    """

    def __init__(self, destroy: Callable[[c_void_p], None], *needs: "Handle") -> None:
        self._as_parameter_ = c_void_p()
        ending = weakref.finalize(self, _end, destroy, self._as_parameter_, os.getpid(), needs)
        ending.atexit = False  # a daemon thread may still be using it

    def create(self, function: Callable[..., int], *arguments: object) -> None:
        """Calls a function whose last parameters are the new handle and the error."""
        call(function, *arguments, self._as_parameter_)


class Memory(Handle):
    """`size` bytes at `address`, aligned, and on huge pages when they are many."""

    def __init__(self, size: int) -> None:
        super().__init__(lib.pleat_free)
        self.size = size
        self.address: int = lib.pleat_alloc(size)
        if not self.address:
            raise OutOfMemoryError(f"out of memory for {size} bytes of workspace")
        self._as_parameter_.value = self.address
