/* Applying a call's ending: by an algorithm, to results that it still has in cache, or else in a
 * sweep of its own. */
#pragma once

#include "conv/types.h"

static inline bool has_ending(const conv_call *call)
{
    return call->ending.residual || call->ending.kind != ACTIVATION_NONE;
}

/* Whether the plan's algorithm is given endings. */
static inline bool ends_its_results(const conv_plan *plan)
{
    return plan->needs.ends_results && plan->whole.type == VALUES_FP32 &&
           plan->whole.layout == LAYOUT_NHWC;
}

/* Ends some channels of a run of finished pixels. `first` points to
 * the first of those values in the call's result. It does nothing if the call has no ending. */
void end_pixels(const conv_plan *plan, const conv_call *call, float *first, int64_t pixels,
                int64_t channels);

/* The same for all channels of whole rows, on all threads. */
void end_run_of_pixels(const conv_plan *plan, const conv_call *call, float *first, int64_t pixels);

/* For any device, type and layout. */
void end_all_results(const conv_plan *plan, const conv_call *call);
