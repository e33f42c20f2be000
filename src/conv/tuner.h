/* Measuring candidate plans. */
#pragma once

#include "backend/context.h"
#include "conv/types.h"

/* What turns the cost model's unit into time. */
#define CYCLES_PER_SECOND 2.5e9

/* The index of the fastest of `plans`, which are sorted by estimated cost, after about
 * context->tune_seconds. -1 if there was no memory to measure with. */
int tuner_fastest(const pleat_context *context, const conv_plan *plans, int count);

/* In verbose mode, lists the few plans that the cost model ranks first. */
void tuner_explain_estimates(const pleat_context *context, const conv_plan *plans, int count);
