/* A bit for each pixel or result of a pair of tiles. A word holds 32 rows of one column. */
#pragma once

#include "filter/method.h"

enum { MARK_ROWS = 32 };

typedef struct {
    uint32_t *words;
    int64_t stride, groups; /* words in a row of them, and such rows; both have some to spare */
    int64_t planes;
} marks;

/* Room for the pixels of any pair, without the words. */
marks marks_for(const filter_method *m);
int64_t marks_bytes(marks some);

static inline uint32_t *marks_at(marks some, int64_t z, int64_t y, int64_t x)
{
    return some.words + (z * some.groups + y / MARK_ROWS) * some.stride + x;
}

static inline uint32_t mark_bit(int64_t y)
{
    return 1U << (y % MARK_ROWS);
}

void marks_clear(marks some);
void marks_add(const guard_kernels *kernels, marks to, marks more);

/* From marks of pixels to marks of the results whose windows hold one. */
void marks_to_reach(const guard_kernels *kernels, const filter_method *m, marks some);

/* Clears what lies outside a block's results, or is in `others`, which may have no words. Returns
 * whether any mark is left. */
bool marks_keep(marks some, const filter_block *block, marks others);
