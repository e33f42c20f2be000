/* NCHW for algorithms that know only NHWC. The tensors are cut into slabs of images, planes, rows
 * or columns, each an ordinary small problem, so the converted copies stay small however large the
 * whole. */
#pragma once

#include "conv/algorithm.h"

/* The NHWC task of one slab, whose buffers take about `bytes`, or the least that they can. */
conv_task nchw_slab_task(const conv_task *whole, int64_t bytes);

/* For the algorithms whose transformed filters would outweigh a smaller slab. */
#define LARGEST_SLAB_BYTES (48 * MIB)

/* The bytes that suit the others, where nothing limits them. */
int64_t nchw_slab_bytes(const conv_task *whole);

/* Sets the cycles and the rounding of a plan with slabs to those of the whole task. */
void nchw_prepare(conv_plan *plan);

int64_t nchw_buffer_floats(const conv_task *slab);

/* The algorithm's scratch, and the buffers if it is given slabs. */
static inline int64_t scratch_with_slabs(const conv_plan *plan)
{
    return plan->needs.scratch_floats +
           (plan_has_slabs(plan) ? nchw_buffer_floats(&plan->task) : 0);
}

/* Some pixels of the result (of dy, for the weight gradient). */
enum { BOX_IMAGES = SPATIAL_AXES, BOX_AXES };

typedef struct {
    range along[BOX_AXES];
} result_box;

static inline result_box all_results(const conv_task *task, int64_t n)
{
    const tensor_side side = result_side(task);
    return (result_box){{{0, side.d}, {0, side.h}, {0, side.w}, {0, n}}};
}

/* Only plain direct convolution may be given less than all results, and it may write a few more. */
void nchw_run(const conv_plan *plan, const conv_call *call, result_box box, float *scratch);
