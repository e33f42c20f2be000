/* A *joined* layer trains several nodes of an earlier graph as one, so that the tensors between
 * them never go to memory. It has all their parameters, in their order. */
#pragma once

#include "graph/op.h"

/* Two layers of weights, and a function after each. An mlp ends in a scale, and a gated norm starts
 * with its norm. */
typedef enum { JOINED_NORM, JOINED_FIRST, JOINED_SECOND, JOINED_SCALE, JOINED_STAGES } joined_stage;

typedef struct {
    activation kind;
    activation_settings settings;
} joined_function;

/* Its settings. */
typedef struct {
    const node *stages[JOINED_STAGES]; /* NULL for one that it lacks */
    joined_function functions[2];
} joined_nodes;

extern const op op_mlp, op_gated_norm;

static inline const joined_nodes *joined_in(const node *n)
{
    return SETTINGS_OF(n, const joined_nodes);
}

/* One of a stage's arrays among a call's `params` or `grads`, or NULL if it has none. */
static inline float *joined_array(const layer *l, float *const *arrays, joined_stage stage,
                                  int index)
{
    const node *const *stages = joined_in(l->node)->stages;
    for (joined_stage earlier = 0; earlier < stage; earlier++)
        arrays += stages[earlier] ? stages[earlier]->param_count : 0;
    return stages[stage] && index < stages[stage]->param_count ? arrays[index] : NULL;
}

/* Multiplies the gradient by the derivative of a function that has made y of x. */
static inline void derive_joined(const layer *l, joined_function f, const float *x, const float *y,
                                 float *gradient, int64_t count)
{
    l->device.cpu.kernels->activate_backward(
        f.kind, f.settings, ALWAYS_DERIVES_FROM_OUTPUT(f.kind) ? y : x, gradient, gradient, count);
}

/* The products of its two layers, and so many sweeps over its tensors. */
static inline op_cost cost_of_joined(const node *n, const tensor_shape *inputs, double sweeps)
{
    op_cost all = cost_of_sweeps(n, inputs, sweeps);
    for (joined_stage stage = JOINED_FIRST; stage <= JOINED_SECOND; stage++) {
        const op_cost own = cost_of_product(joined_in(n)->stages[stage], inputs);
        for (int pass = 0; pass < COUNT_OF(all.passes); pass++) {
            all.passes[pass].flops += own.passes[pass].flops;
            all.passes[pass].parameter_values += own.passes[pass].parameter_values;
        }
    }
    return all;
}
