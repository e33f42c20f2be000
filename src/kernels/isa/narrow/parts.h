/* What the files of the narrow kernels share. */
#pragma once

#include "kernels/isa/isa.h"
#include "kernels/narrow.h"

/* Fetches what has fallen due with the work on so many pixels. */
INLINE void fetch_beside(fetch_list *list, int64_t pixels)
{
    if (!list)
        return;
    list->due += pixels * list->due_a_pixel;
    const int64_t end = min64(list->due >> FETCH_FRACTION_BITS, list->count);
    int64_t i = list->done;
    for (; i < end; i++)
        FOR_UNROLLED (line, FETCH_CHUNK_BYTES / 64)
            __builtin_prefetch(list->chunks[i] + 64 * line, 0, 2);
    list->done = i;
}

/* 0 to 3 times a step, in bytes. */
typedef struct {
    int64_t times[4];
} step_multiples;

INLINE step_multiples multiples_of(int64_t step)
{
    return (step_multiples){{0, step, 2 * step, 3 * step}};
}

/* Hidden from the compiler, they become index registers and not a chain of additions. */
INLINE step_multiples hidden_multiples_of(int64_t step)
{
    int64_t twice = 2 * step, thrice = 3 * step;
    OPAQUE(twice);
    OPAQUE(thrice);
    return (step_multiples){{0, step, twice, thrice}};
}

/* Place i of a walk over evenly spaced places, which must visit them in order. */
INLINE void *stepped(const char **walker, int64_t i, step_multiples step)
{
    if (i % 3 == 0) {
        *walker += i > 0 ? step.times[3] : 0;
        OPAQUE(*walker);
    }
    return (void *)(*walker + step.times[i % 3]);
}

/* Whether `vec` is an x86 register, which inline assembly can name. */
#if (LANES == 8 && defined(__AVX2__)) || (LANES == 16 && defined(__AVX512F__))
#define HAS_VECTOR_CONSTRAINT
#endif

/* A load that the compiler does not repeat as an operand of every instruction that uses it. Unlike
 * a volatile one, it needs no instruction of its own for its address. */
INLINE vec load_held(const float *from)
{
    vec v = vec_load(from);
#ifdef HAS_VECTOR_CONSTRAINT
    __asm__("" : "+v"(v));
#endif
    return v;
}

/* Keeps a factor's register until here. GCC otherwise moves sums into it, and later back again. */
INLINE void hold_until_here(vec v)
{
#ifdef HAS_VECTOR_CONSTRAINT
    __asm__("" : : "v"(v));
#endif
}

/* By the style of their tiles. */
typedef tile_kernel *tile_finder(int64_t taps, int64_t stride, int64_t width, bool gradient);
tile_finder KERNEL(find_general_tiles), KERNEL(find_dense_tiles), KERNEL(find_3x3_tiles),
    KERNEL(find_broadcast_tiles), KERNEL(find_spread_tiles), KERNEL(find_spread_broadcast_tiles),
    KERNEL(find_planar_tiles), KERNEL(find_planar_3x3_tiles), KERNEL(find_folded_tiles);

void KERNEL(planes_to_stage)(const stage_copy *copy);
void KERNEL(planes_from_stage)(const stage_copy *copy);
void KERNEL(stream_planes)(const stage_copy *copy);
void KERNEL(sum_lanes)(const float *vectors, float *sums, int64_t count);
