"""The structs of include/pleat/, field for field. ConvProblem is pleat_conv_problem, and so on."""

import ctypes
import re
from ctypes import (
    CFUNCTYPE,
    POINTER,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint64,
    c_void_p,
)
from typing import Any

MAX_RANK = 8
LABEL_COLOUR = 1 << 30

Notice = CFUNCTYPE(None, c_void_p, c_char_p)
FilterProgress = CFUNCTYPE(c_int, c_void_p, c_double)
WindowProgress = CFUNCTYPE(c_int, c_void_p, c_int64, c_int64)


def _fields(*runs: tuple[Any, str]) -> list[tuple[str, Any]]:
    """Each run is a type, and the names of consecutive fields that have it."""
    return [(name, kind) for kind, names in runs for name in names.split()]


class Struct(ctypes.Structure):
    """A struct that knows its name in C."""

    @classmethod
    def c_name(cls) -> str:
        return "pleat" + re.sub("[A-Z]", r"_\g<0>", cls.__name__).lower()


class Error(Struct):
    _fields_ = _fields((c_int, "status"), (c_char * 1020, "message"))


class ContextOptions(Struct):
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_int64, "threads deterministic verbose"),
        (c_char_p, "isa device precision"),
        (c_int64, "workspace_limit"),
        (c_double, "tune_seconds"),
        (c_char_p, "cache_dir"),
        (Notice, "notice"),
        (c_void_p, "user"),
    )


class ConvProblem(Struct):
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_int64, "n c h w k r s stride_h stride_w pad_top pad_left pad_bottom pad_right"),
        (c_int64, "dilation_h dilation_w groups d t stride_d pad_front pad_back dilation_d"),
        (c_int64, "transposed output_pad_d output_pad_h output_pad_w"),
    )


class ConvShapes(Struct):
    _fields_ = _fields((c_int64, "rank"), (c_int64 * 5, "x w y"))


class ConvOptions(Struct):
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_int64, "layout relu"),
        (c_char_p, "algo"),
        (c_int64, "filters_channels_last"),
        (c_void_p, "launcher"),
    )


class FilterOptions(Struct):
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_int64, "mode boundary flip verify"),
        (c_char_p, "algo parallel"),
        (c_int64, "memory"),
        (FilterProgress, "progress"),
        (c_void_p, "user"),
        (c_int64, "channel_order dims axis_order"),
        (c_char_p, "hdu"),
    )


class FilterImage(Struct):
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_void_p, "pixels"),
        (c_int64, "type planes h w plane_stride row_stride column_stride"),
        (c_char_p, "dtype"),
        (c_int64, "depth"),
    )


class Tensor(Struct):
    _fields_ = _fields((c_int64, "rank"), (c_int64 * MAX_RANK, "shape"), (c_void_p, "values"))


class Array(Struct):
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_void_p, "values"),
        (c_char_p, "dtype"),
        (c_int64, "rank"),
        (c_int64 * MAX_RANK, "shape"),
    )


class DatasetOptions(Struct):
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_int64, "split skip_bad_files folders_are_classes channel_order pixel_divisor"),
        (c_int64, "exact_labels task has_ignored_label ignored_label mask_threshold"),
        (c_char_p, "labels file_column label_column split_column group_column"),
        (c_char_p, "label_separator label_pattern"),
        (c_int64, "blanks uncertain alpha"),
    )


class DatasetInfo(Struct):
    """Only its first fields: the library owns it."""

    _fields_ = _fields((c_int64, "n c h w"))


class ModelOptions(Struct):
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_void_p, "data"),
        (c_uint64, "seed"),
        (c_int64, "standardize"),
        (c_int64 * 3, "input usual_input"),
        (c_char_p, "weights"),
        (c_int64, "fine_tune"),
        (c_char_p, "checkpoint parallel"),
        (c_int64, "batch gradient_dtype"),
        (c_int64 * 3, "image_size"),
        (c_int64, "input_depth"),
        (POINTER(Tensor), "examples"),
        (c_int64, "example_count"),
        (c_int64, "task"),
        (c_int64 * 3, "patch"),
        (c_int64, "width for_scans"),
        (c_int64, "micro_batches"),
        (c_char_p, "freeze"),
        (c_int64, "loss axis_order"),
    )


class ModelEnd(Struct):
    _fields_ = _fields(
        (c_char_p, "name"),
        (c_int64, "rank"),
        (c_int64 * MAX_RANK, "shape"),
        (c_int64, "values has_batch channels_last"),
    )


class ModelInfo(Struct):
    _fields_ = _fields(
        (c_int64 * 3, "input output"),
        (c_int64, "output_rank parameters classes"),
        (POINTER(c_char_p), "class_names"),
        (c_int64, "trained"),
        (c_uint64, "trained_on"),
        (c_int64, "step"),
        (c_double, "loss"),
        (c_char_p, "parallel"),
        (c_int64, "output_kind labels"),
        (POINTER(c_char_p), "label_names"),
        (c_int64, "files"),
        (POINTER(c_char_p), "file_paths"),
        (c_int64, "free_size"),
        (c_double * 2, "learning_rates weight_decays"),
        (c_int64, "input_depth output_depth input_count output_count"),
        (POINTER(ModelEnd), "inputs outputs"),
        (c_int64, "task"),
        (c_double * 3, "spacing"),
        (c_char * 4, "orientation"),
        (POINTER(c_int32), "label_values"),
        (c_int64 * 3, "upscale"),
        (c_int64, "best_epoch kept_step gain_epoch"),
    )


class WindowOptions(Struct):
    _fields_ = _fields(
        (c_size_t, "size"),
        (c_int64 * 3, "patch"),
        (c_double, "overlap"),
        (c_int64, "mirror always_blend axis_order channel_order memory_limit alone"),
        (WindowProgress, "progress"),
        (c_void_p, "user"),
    )


class Scan(Struct):
    _fields_ = _fields((POINTER(c_char_p), "files"), (c_int64, "file_count"), (c_char_p, "name"))
