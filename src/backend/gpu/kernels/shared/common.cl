/* The rest of the dialect, and what several kernels share. */

/* An array is a buffer and an offset, since OpenCL's buffers are not pointers. A kernel starts by
 * locating its arrays. One that is not given is null. INOUT arrays may be the same as others. */
#define IN(name) const GLOBAL float *RESTRICT name, int64_t name##_at
#define OUT(name) GLOBAL float *RESTRICT name, int64_t name##_at
#define INOUT(name) GLOBAL float *name, int64_t name##_at
#define LOCATE(name) name += name##_at
#define PARAMS(type) const type p, const grid_origin origin

#define FOR_UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define FOR_ROLLED(i, count) _Pragma("unroll 1") for (int i = 0; i < (count); i++)
/* A long loop with a short body, whose loads should overlap. */
#define FOR_STEPS(i, first, end, step) _Pragma("unroll 4") for (int i = first; i < (end); i += step)

/* The values of this thread in an elementwise kernel. Neighbouring threads take neighbours. */
#define ITEM(j) ((GROUP_X * THREAD_ITEMS + (j)) * GROUP_THREADS + THREAD)
#define FOR_ITEMS(j, count)        \
    FOR_UNROLLED (j, THREAD_ITEMS) \
        if (ITEM(j) < (count))

DEVICE int quotient(int n, divisor d)
{
    return (int)((mul_hi((unsigned)n, d.multiplier) + (unsigned)n) >> d.shift);
}

/* Returns *n % d, and leaves *n / d. */
DEVICE int peel(int *n, divisor d)
{
    const int whole = quotient(*n, d), rest = *n - whole * d.value;
    *n = whole;
    return rest;
}

DEVICE bool within(int index, int size)
{
    return (unsigned)index < (unsigned)size;
}

/* Transformed points are floats, or where NARROW is 1, bf16. That has the range of a float, so
 * points need no scale. */
#if NARROW
typedef unsigned short stored;

DEVICE float widened(stored x)
{
    return as_float((unsigned)x << 16);
}

/* To nearest even. A NaN would carry into its sign. */
DEVICE stored narrowed(float x)
{
    const unsigned bits = as_uint(x);
    return (stored)(isnan(x) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
#else
typedef float stored;
#define widened(x) (x)
#define narrowed(x) (x)
#endif

/* Like the other activations, it keeps NaN. */
DEVICE float rectify(float x)
{
    return x < 0 ? 0 : x;
}

/* SplitMix64's value number `index`, from 1. */
DEVICE uint64_t random_bits(uint64_t state, uint64_t index)
{
    uint64_t bits = state + index * 0x9e3779b97f4a7c15UL;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9UL;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebUL;
    return bits ^ (bits >> 31);
}
