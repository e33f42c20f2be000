/* Integer helpers for sizes and ranges. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define COUNT_OF(array) ((int64_t)(sizeof(array) / sizeof((array)[0])))
#define KIB ((int64_t)1 << 10)
#define MIB ((int64_t)1 << 20)

/* Floats in a cache line. */
#define LINE 16

/* Input is refused past these, which leaves room to multiply any size by 2^18 unchecked. */
#define MAX_DIMENSION ((int64_t)INT32_MAX)
#define MAX_ELEMENTS ((int64_t)1 << 42)

static inline int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t clamp64(int64_t value, int64_t low, int64_t high)
{
    return max64(low, min64(value, high));
}

/* For a >= 0 and b > 0. */
static inline int64_t ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

/* For b > 0. C's own division rounds a negative quotient up. */
static inline int64_t floor_div(int64_t a, int64_t b)
{
    return a >= 0 ? a / b : -ceil_div(-a, b);
}

static inline int64_t round_up(int64_t value, int64_t multiple)
{
    return ceil_div(value, multiple) * multiple;
}

static inline int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    while (b != 0) {
        const int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* The block size, at most `limit`, that cuts `total` into equally large blocks. */
static inline int64_t even_block(int64_t total, int64_t limit)
{
    return ceil_div(total, ceil_div(total, max64(limit, 1)));
}

/* A stride of at least `floats` that is an odd number of lines, and so visits every cache set. */
static inline int64_t odd_lines(int64_t floats)
{
    return (ceil_div(floats, LINE) | 1) * LINE;
}

/* Multiplies sizes; false if one is negative or the product passes MAX_ELEMENTS. */
static inline bool checked_product(const int64_t *sizes, int64_t count, int64_t *product)
{
    *product = 1;
    for (int64_t i = 0; i < count; i++)
        if (sizes[i] < 0 || __builtin_mul_overflow(*product, sizes[i], product) ||
            *product > MAX_ELEMENTS)
            return false;
    return true;
}

/* The indices [first, end). */
typedef struct {
    int64_t first, end;
} range;

static inline int64_t range_size(range r)
{
    return r.end - r.first;
}

/* Block `index` of `total` items cut into blocks of `size`. */
static inline range block_range(int64_t index, int64_t size, int64_t total)
{
    return (range){index * size, min64((index + 1) * size, total)};
}

/* Part `index` of `total` items shared as evenly as possible among `parts`. */
static inline range share_range(int64_t index, int64_t parts, int64_t total)
{
    const int64_t each = total / parts, extra = total % parts;
    const int64_t first = index * each + min64(index, extra);
    return (range){first, first + each + (index < extra)};
}
