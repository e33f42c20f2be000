#pragma once

#include "conv/algorithm.h"
#include "conv/plan.h"

/* The plans of all a task's variants that fit in `limit` bytes, cheapest first; returns how many.
 */
int list_candidates(const cpu_team *cpu, const conv_task *task, int64_t limit,
                    conv_plan plans[MAX_VARIANTS]);
