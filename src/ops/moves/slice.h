#pragma once

#include "ops/onnx/forms.h"
#include "ops/onnx/order.h"

/* first, first + step, and so on. The step may be negative. */
typedef struct {
    int64_t first, count, step;
} index_run;

/* Makes im->result these indices along one of ONNX's axes. */
pleat_status slice_image(importer *im, value x, int axis, index_run run, pleat_error *error);

/* Slice, Split and Gather, of images and of constants. */
extern const onnx_operator slicing_operators[];
extern const onnx_chain slicing_chains[];
