/* The ONNX forms of the ops of ops/reduce.c. */
#pragma once

#include "kernels/terms.h"
#include "ops/onnx/forms.h"

extern const op op_reduce_sum, op_reduce_mean, op_reduce_max, op_reduce_min, op_reduce_prod,
    op_reduce_l2;

typedef struct {
    int64_t axes; /* the place among AXIS_SET_WORDS */
} reduce_settings;

static inline unsigned reduced_axes(const node *n)
{
    return (unsigned)SETTINGS_OF(n, reduce_settings)->axes + 1;
}

static inline fold_kind fold_of(const op *kind)
{
    return kind == &op_reduce_max    ? FOLD_MAX
           : kind == &op_reduce_min  ? FOLD_MIN
           : kind == &op_reduce_prod ? FOLD_PRODUCT
                                     : FOLD_SUM;
}

extern const onnx_operator reduction_operators[];

void write_reduction(layer_writer *l, const char *op_type);
