/* The guard: what keeps a result of Winograd or FFT true to its own window.
 *
 * Let S be the sum of |w||x| over a result's window. A transform's rounding errors grow with the
 * largest values of a whole tile, and a NaN spoils all of it. So the guard surveys the inputs as
 * the algorithm reads them, estimates each tile's error, and has direct convolution redo the
 * results where that may pass a tolerance times the greater of S and the median of the non-zero S.
 * The estimates are statistical: they take rounding errors to be independent. */
#pragma once

#include "conv/algorithm.h"

/* Fills in plan->exact if the plan needs a guard and can have one. */
void guard_prepare(conv_plan *plan);

/* Whether `other`, a plan of the same task, is so much more accurate that it can be plan->careful.
 */
bool guard_can_use(const conv_plan *plan, const conv_plan *other);

/* Whether the plan is safe, and would leave ordinary data to its own algorithm. */
bool guard_approves(const conv_plan *plan);

static inline bool has_guard(const conv_plan *plan)
{
    return plan->exact.variant.algorithm;
}

/* The algorithm's scratch, with all that the guard adds. */
int64_t guard_scratch_floats(const conv_plan *plan);

/* What the guard keeps of filters that are packed ahead of time. It follows the algorithm's. */
static inline int64_t guard_packed_offset(const conv_plan *plan)
{
    return round_up(algorithm_packed_floats(plan), LINE);
}

int64_t guard_packed_floats(const conv_plan *plan);
void guard_pack(const conv_plan *plan, const float *w, float *packed, float *scratch);

/* Whether the filters of a call, or the gradient that it has written, are all finite. Of large
 * values it may say no. */
bool guard_weights_are_finite(const conv_plan *plan, const conv_call *call);

/* The guard's direct convolution, to run in place of the plan. It sets call->packed, and moves
 * *scratch past the filters if it has to pack them there. */
conv_plan guard_direct_plan(const conv_plan *plan, conv_call *call, float **scratch);

/* Runs the algorithm on tensors in NHWC. `whole` is the call that this one is a slab of, or itself;
 * the first slab must be run first, and the scratch left alone between slabs. */
void guard_run(const conv_plan *plan, const conv_call *whole, const conv_call *call, bool first,
               float *scratch);
