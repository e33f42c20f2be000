/* The small matrix products at the points of a transform. Unlike those of matmul.h, their operands
 * are in cache, in whole panels, and so the load ports are free to fetch what is needed next. */
#pragma once

#include "kernels/family.h"

typedef struct {
    const char *first, *end;
} byte_run;

/* Runs of memory to fetch into L2. At each *turn* of the products it moves on by `step` bytes. */
typedef struct {
    byte_run now;
    int64_t step;
    const byte_run *later;
    int64_t later_count;
} fetch_stream;

enum { FETCH_FILTERS, FETCH_STRIPS, FETCH_PIXELS, FETCH_STREAMS };

/* A turn is so many multiply-adds of vectors. It can fetch two lines of the filters and of the
 * pixels, and one of the strips. */
enum { TURN_MULTIPLIES = 48 };

static inline int64_t fetch_step(int stream, int64_t bytes, int64_t turns)
{
    return min64(ceil_div(bytes, max64(turns, 1)), stream == FETCH_STRIPS ? 64 : 128);
}

/* At each point, c[rows][width] = a[rows][depth] b[depth][width]. The rows are rounded up to an
 * even number, for which a and c must have room. */
typedef struct {
    int64_t points, rows, depth;
    int64_t width; /* whole cache lines, and at most one panel or one line */
    const float *a, *b;
    float *c; /* unless transposed, a point of c may take the place of an earlier one of a */
    int64_t a_point, b_point, c_point;
    int64_t a_stride;
    bool transposed; /* a is [depth][rows] */
    bool accumulate;
    fetch_stream *streams; /* FETCH_STREAMS of them */
} point_product;

typedef struct point_products_kernels {
    void (*multiply)(const point_product *p); /* only in the family of floats */
} point_products_kernels;

static inline const point_products_kernels *point_products_for(const kernel_table *table)
{
    return kernels_of_family(table, VALUES_FP32, "point_products");
}
