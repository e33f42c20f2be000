/* Vectors of `real`, for code that is compiled for both float and double. A file that defines
 * REAL_IS_DOUBLE first gets the latter. Products and sums contract to multiply-adds. */
#pragma once

#include "kernels/isa/isa.h"

#ifdef REAL_IS_DOUBLE
typedef double real;
typedef double rvec __attribute__((vector_size(sizeof(vec))));
enum { REAL_FLOATS = 2 };
#else
typedef float real;
typedef vec rvec;
enum { REAL_FLOATS = 1 };
#endif

enum { REAL_LANES = LANES / REAL_FLOATS };

INLINE rvec rvec_load(const real *from)
{
    return (rvec)vec_load((const float *)from);
}

INLINE rvec rvec_load_once(const real *from)
{
    return (rvec)vec_load_once((const float *)from);
}

INLINE void rvec_stream(real *to, rvec v)
{
    vec_stream((float *)to, (vec)v);
}

#ifdef REAL_IS_DOUBLE
/* The first min(n, REAL_LANES) lanes, for n > 0. Doubles must not be touched as lone floats. */
INLINE rvec rvec_load_n(const real *from, int64_t n)
{
    if (n >= REAL_LANES)
        return rvec_load(from);
    rvec v = {0};
    __builtin_memcpy(&v, from, (uint64_t)n * sizeof(real));
    return v;
}

INLINE void rvec_store_n(real *to, rvec v, int64_t n)
{
    if (n >= REAL_LANES) {
        vec_store((float *)to, (vec)v);
        return;
    }
    FOR_UNROLLED (i, REAL_LANES - 1)
        if (i < n)
            to[i] = v[i];
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `from` is a plain constant */
#if LANES == 16
#define ZIP(from) from, from + 8, from + 1, from + 9, from + 2, from + 10, from + 3, from + 11
#elif LANES == 8
#define ZIP(from) from, from + 4, from + 1, from + 5
#else
#define ZIP(from) from, from + 2
#endif
/* NOLINTEND(bugprone-macro-parentheses) */
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
typedef int64_t lane_choice __attribute__((vector_size(sizeof(vec))));
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (lane_choice){__VA_ARGS__})
#endif

/* Each round of interleaving rotates the bits of (row, lane) by one. */
INLINE void rvec_transpose(rvec v[REAL_LANES])
{
    enum { HALF = REAL_LANES / 2 };
    FOR_UNROLLED (round, __builtin_ctz(REAL_LANES)) {
        rvec mixed[REAL_LANES];
        FOR_UNROLLED (i, HALF) {
            mixed[2 * i] = SHUFFLE(v[i], v[i + HALF], ZIP(0));
            mixed[2 * i + 1] = SHUFFLE(v[i], v[i + HALF], ZIP(HALF));
        }
        FOR_UNROLLED (i, REAL_LANES)
            v[i] = mixed[i];
    }
}
#else
#define rvec_load_n vec_load_n
#define rvec_store_n vec_store_n
#define rvec_transpose vec_transpose
#endif

INLINE ivec lanes_under(int64_t count)
{
    rvec lanes;
    FOR_UNROLLED (lane, REAL_LANES)
        lanes[lane] = (real)lane;
    return count >= REAL_LANES ? ~(ivec){0} : (ivec)(lanes < (real)count);
}

/* `b` if either is NaN. */
INLINE rvec rvec_max(rvec a, rvec b)
{
    return (rvec)(REAL_FLOATS == 1 ? vec_max((vec)a, (vec)b)
                                   : vec_select((ivec)(a > b), (vec)a, (vec)b));
}

INLINE real largest_lane(rvec v)
{
    FOR_UNROLLED (round, __builtin_ctz(REAL_LANES))
        v = rvec_max(v, (rvec)vec_swap_lanes((vec)v, REAL_FLOATS << round));
    return v[0];
}
