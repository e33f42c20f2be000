/* Checks a result that is too large for the whole fp64 reference, at some seeded places. */
#pragma once

#include "tensor/geometry.h"
#include "tensor/layout.h"

enum { MOST_SPOTS = 400 };

typedef struct {
    int count;
    int64_t places[MOST_SPOTS];
    double expected[MOST_SPOTS];
} spot_check;

/* `tensors` are y, x and w, so that the pass indexes its result, which is not read. It takes as
 * many places as about `terms` multiplications pay for, and at least 8. */
spot_check spot_check_of(const conv_geometry *g, pleat_pass pass, tensor_layout layout,
                         float *const tensors[3], int64_t terms);

/* The relative L2 error at those places. */
double spot_check_error(const spot_check *check, const float *result);
