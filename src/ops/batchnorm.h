/* What other layers need to know of batch norm. */
#pragma once

#include <math.h>

#include "graph/graph.h"

/* The order of its tensors. */
enum { NORM_WEIGHT, NORM_BIAS, NORM_MEAN, NORM_VARIANCE };

/* What the running statistics multiply channel `c` by. */
static inline double norm_running_scale(const node *norm, float *const *params, int64_t c)
{
    return params[NORM_WEIGHT][c] / sqrt(params[NORM_VARIANCE][c] + norm->attributes.epsilon);
}
