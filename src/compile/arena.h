/* The memory planner: buffers whose lifetimes do not overlap share addresses. */
#pragma once

#include "base/arith.h"

typedef struct {
    int64_t floats;
    int first, last; /* the steps that use it */
    int64_t offset;  /* the result */
} arena_buffer;

/* Sets every offset, to a multiple of a cache line. Returns the floats that the arena needs, or -1
 * if there is no memory to plan with. */
int64_t arena_place(arena_buffer *buffers, int count);

/* The most floats that are alive at once, or -1 likewise. No arena is smaller. It takes linear
 * time, where placing takes quadratic. */
int64_t arena_peak(const arena_buffer *buffers, int count);
