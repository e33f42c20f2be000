/* One sweep over a batch of channels-last tensors, which computes a term of kernels/terms.h at each
 * place, and folds the terms along the axes that the result lacks. */
#pragma once

#include "backend/backend.h"
#include "kernels/terms.h"

/* Along each axis it has the sweep's size, or 1. */
typedef struct {
    const void *values;
    value_type type;
    tensor_shape shape;
    bool has_no_batch; /* it is the same for all samples */
} swept_tensor;

typedef struct {
    term_kind term;
    swept_tensor a, b, c; /* those that the term reads */
    swept_tensor result;  /* may be an operand of its shape, if nothing is folded */
    fold_kind fold;
    float times; /* a factor of the result; 0 stands for 1 */
} term_sweep;

/* The order of a fold depends only on the shapes. */
void device_sweep(const compute_device *d, int64_t samples, term_sweep sweep);
