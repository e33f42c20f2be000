/* The parameters of terms.cl. */
#ifndef PLEAT_KERNEL_TERMS
#define PLEAT_KERNEL_TERMS

#include "backend/gpu/kernels/params.h"

#define NEST_LOOPS 5

/* Loops, the innermost first, with a step in each of the three operands. */
typedef struct {
    int count, indices; /* of loops, and in all of them */
    divisor sizes[NEST_LOOPS];
    int steps[NEST_LOOPS][3];
} term_nest;

typedef struct {
    term_nest kept, folded;
    int term, fold;
    int lanes,
        lane_step; /* threads that share a fold, a power of two; and how far apart they are */
    float times, empty_total;
} terms_params;

#endif
