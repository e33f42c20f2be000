/* A sweep of terms.h as the back ends take it: in the fewest loops. */
#pragma once

#include "kernels/terms.h"

enum { TERM_LOOPS = 5 };

/* The step is 0 in an operand that is broadcast, and in the result if the loop is folded. */
typedef struct {
    int64_t size, steps[TERM_ARRAYS];
} term_loop;

typedef struct {
    term_kind term;
    fold_kind fold;
    float times;
    void *arrays[TERM_ARRAYS];
    value_type types[TERM_ARRAYS];
    /* The innermost comes first, and has steps of 0 or 1. Spare ones have a size of 1. */
    term_loop loops[TERM_LOOPS];
} term_loops;

static inline bool is_folded(const term_loop *loop)
{
    return loop->size > 1 && loop->steps[TERM_RESULT] == 0;
}
