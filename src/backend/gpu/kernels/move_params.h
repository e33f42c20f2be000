/* The parameters of move.cl. */
#ifndef PLEAT_KERNEL_MOVE
#define PLEAT_KERNEL_MOVE

#include "backend/gpu/kernels/params.h"

#define MOVE_LOOPS 13

/* The loops come innermost first, and the first `summed` of them give the terms of one result. */
typedef struct {
    divisor sizes[MOVE_LOOPS];
    int from_steps[MOVE_LOOPS], to_steps[MOVE_LOOPS];
    int loops, summed;
    int from_start, to_start;
    int count, terms;
} move_params;

#endif
