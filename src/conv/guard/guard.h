/* The guard: what keeps a result of Winograd or FFT true to its own window.
 *
 * Let S be the sum of |w||x| over a result's window. A transform's rounding errors grow with the
 * largest values of a whole tile, and a NaN spoils all of it. So the guard surveys the inputs as
 * the algorithm reads them, estimates each tile's error, and has direct convolution redo the
 * results where that may pass a tolerance times the greater of S and the median of the non-zero S.
 * It judges the whole task in the caller's layout, also where the algorithm is given slabs.
 * The estimates are statistical: they take rounding errors to be independent. */
#pragma once

#include "conv/algorithm.h"

/* Fills in plan->exact if the plan needs a guard and can have one. It is taken from `shared`,
 * which is filled in first if it is still {0}. */
void guard_prepare(conv_plan *plan, conv_standby *shared);

/* Whether `other`, a plan of the same task, is so much more accurate that it can be plan->careful.
 * `least_error` is that of the most accurate transform. */
bool guard_can_use(const conv_plan *plan, const conv_plan *other, double least_error);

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

/* Runs the algorithm, on slabs if the plan has them, and under the guard if it has one. */
void guard_run(const conv_plan *plan, const conv_call *call, float *scratch);
