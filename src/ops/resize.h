/* The settings of `resize`. Their words are ONNX's. */
#pragma once

#include "ops/onnx/forms.h"

enum { RESIZE_NEAREST, RESIZE_LINEAR, RESIZE_CUBIC };
enum { PREFER_FLOOR, PREFER_CEIL, ROUND_DOWN, ROUND_UP };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

enum {
    HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    PYTORCH_HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    TF_HALF_PIXEL,
    CROP_AND_RESIZE
};

typedef struct {
    int64_t size[SPATIAL_AXES]; /* 0 leaves an axis to its scale */
    double scale[SPATIAL_AXES];
    int64_t mode, coordinates, rounding, aspect, antialias, exclude_outside;
    double cubic_a;
    /* For CROP_AND_RESIZE: the places of the first and last result, from 0 to 1 in the input. */
    double crop_start[SPATIAL_AXES], crop_end[SPATIAL_AXES], outside;
    int64_t whole_input[SPATIAL_AXES];
} resize_settings;

extern const op op_resize;
extern const onnx_forms resize_in_onnx;

static inline resize_settings *resize_of(const node *n)
{
    return SETTINGS_OF(n, resize_settings);
}

static inline bool resizes_by_size(const resize_settings *s)
{
    return s->size[AXIS_D] || s->size[AXIS_H] || s->size[AXIS_W];
}
