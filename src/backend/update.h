/* One step of an optimizer, as a back end gets it. */
#pragma once

#include "comm/comm.h"
#include "kernels/kernels.h"

typedef enum { UPDATE_SGD, UPDATE_ADAMW } update_rule;

/* The gradient, the weights and the moments are arenas of one layout. Every array is the device's.
 */
typedef struct {
    update_rule rule;
    update_step step; /* the back end sets its gradient_scale */

    const range *blocks; /* the floats that learn, in pieces for one thread or group of threads */
    int64_t block_count;

    double clip_norm;      /* of the whole gradient; 0 for no clipping */
    int64_t normed_blocks; /* the first so many count in that norm */
    const comm *parts;     /* the ranks that hold the rest of the model */
    float *scratch;        /* block_count + 1 floats */

    const float *gradient;
    float *weights;
    float *moments[2]; /* SGD has one, the velocity */
} weight_update;
