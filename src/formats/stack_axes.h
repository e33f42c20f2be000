/* The axes along which the pages of a stack lie, such as time, depth and channel. */
#pragma once

#include <pleat/data.h>

#include "base/arith.h"

/* Axes are named by tifffile's letters: T, Z, C and so on. */
enum { MAX_STACK_RANK = PLEAT_MAX_RANK - 2, UNNAMED_AXIS = 'Q', DEPTH_AXIS = 'Z' };

typedef struct {
    int rank;
    int64_t sizes[MAX_STACK_RANK]; /* the last runs fastest */
    char names[MAX_STACK_RANK + 1];
} stack_axes;

/* For a rank under MAX_STACK_RANK. */
static inline void stack_add_axis(stack_axes *axes, int64_t size, char name)
{
    axes->sizes[axes->rank] = size;
    axes->names[axes->rank++] = name;
}

/* With a new axis in front, for a rank under MAX_STACK_RANK. */
static inline stack_axes stack_repeated(const stack_axes *axes, int64_t times)
{
    stack_axes all = {1, {times}, {UNNAMED_AXIS}};
    for (int i = 0; i < axes->rank; i++)
        stack_add_axis(&all, axes->sizes[i], axes->names[i]);
    return all;
}

/* Of pages; MAX_ELEMENTS if they are more. */
static inline int64_t stack_count(const stack_axes *axes)
{
    int64_t count;
    return checked_product(axes->sizes, axes->rank, &count) ? count : MAX_ELEMENTS;
}
