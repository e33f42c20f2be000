/* A layer's arrays, as the sweeps of backend/terms.h take them. */
#pragma once

#include "backend/terms.h"
#include "graph/op.h"

/* An input, or its gradient. */
static inline swept_tensor like_input(const layer *l, int index, const float *values)
{
    return (swept_tensor){values, l->type, .shape = l->inputs[index]};
}

/* The result, or its gradient. */
static inline swept_tensor like_result(const layer *l, const float *values)
{
    return (swept_tensor){values, l->type, .shape = l->node->shape};
}

/* Array `index` of those in the scratch, which hold floats of this shape for each sample. */
static inline swept_tensor in_scratch(const layer *l, const layer_call *call, int index,
                                      tensor_shape shape)
{
    return (swept_tensor){call->scratch + index * l->batch * shape_values(shape), VALUES_FP32,
                          .shape = shape};
}

/* Floats that all samples share. */
static inline swept_tensor shared_floats(const float *values, tensor_shape shape)
{
    return (swept_tensor){values, VALUES_FP32, shape, .has_no_batch = true};
}

/* The arguments are the members of a term_sweep. */
#define SWEEP(l, call, ...) device_sweep(&(l)->device, (call)->n, (term_sweep){__VA_ARGS__})
