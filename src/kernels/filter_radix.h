/* The stages of the filter's FFT, which its kernels and the maker of their roots must agree on.
 *
 * A row of n values is n / lanes vectors. `rows_forward` transforms those as so many points, with
 * no transposition, and turns each lane of each point by a root of its own. Point i goes to strip
 * i. What is left of the row's transform runs across the lanes, and `filter_strip` does it. */
#pragma once

#include <stdint.h>

enum { LARGEST_ODD_FACTOR = 9 };

/* The radix of the first stage of n points, for n above 1. Vectors of 32 bytes come with only 16
 * registers and often 8 ways of L1, so there more stages of smaller radices take less time. */
static inline int first_radix(int64_t n, int64_t vector_bytes)
{
    const int twos = __builtin_ctzll((uint64_t)n);
    if (vector_bytes == 32 && n % 7 != 0)
        return n % 5 == 0 ? 5 : n % 3 == 0 ? (twos % 2 ? 6 : 3) : n == 2 || n == 8 ? (int)n : 4;
    if (n % 7 == 0 || n % 5 == 0)
        return n % 7 == 0 ? 7 : twos % 3 == 1 ? 10 : 5;
    if (n % 9 == 0)
        return 9;
    if (n % 3 == 0)
        return twos % 3 == 1 ? 6 : 3;
    return twos == 1 ? 2 : twos % 3 ? 4 : 8;
}

static inline int stage_count(int64_t n, int64_t vector_bytes)
{
    int stages = 0;
    for (; n > 1; n /= first_radix(n, vector_bytes))
        stages++;
    return stages;
}

/* The frequency that a forward transform of n points leaves at `place`. */
static inline int64_t frequency_at(int64_t place, int64_t n, int64_t vector_bytes)
{
    int64_t frequency = 0;
    for (int64_t step = 1; n > 1; place %= n) {
        const int radix = first_radix(n, vector_bytes);
        n /= radix;
        frequency += place / n * step;
        step *= radix;
    }
    return frequency;
}

/* The n roots of a row's axis are followed by those of its lanes, as [point][real,
 * imaginary][lane]: root number lane * frequency_at(point). They start so many values in, on a
 * cache line. */
static inline int64_t lane_roots_start(int64_t n)
{
    return 2 * n;
}
