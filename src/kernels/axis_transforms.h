/* Winograd's transforms along one axis, of many runs of channels at once. A tile with a size of its
 * own for each axis is one of these after another. */
#pragma once

#include "kernels/family.h"

/* With m = size - taps + 1, what is transformed and how many pixels it has. */
typedef enum {
    OF_DATA,     /* size of x */
    OF_FILTER,   /* taps of w */
    OF_GRADIENT, /* m of dy */
    TO_OUTPUT,   /* back to m of y */
    TO_WEIGHTS,  /* back to taps of dw */
    TRANSFORM_ROLES
} transform_role;

/* Pixels and points may be the same array, if their strides are the same. */
typedef struct {
    int64_t channels;
    strided_loop inner, outer; /* over runs of channels: a among the pixels, b among the points */
    int64_t pixel, point;      /* strides along the axis */
    int64_t size;              /* points */
    /* The positions that have pixels; others read as zero, and are not written. The pointer is at
     * the first, which is 0 in an inverse transform. */
    range real;
    const float *bias;     /* of an inverse transform, for each channel of a run; optional */
    bool relu, accumulate; /* likewise */
} axis_view;

/* Points are floats, with room for whole vectors. Pixels are values of the family's type. */
typedef void axis_function(const axis_view *view, const void *from, void *to);

typedef struct {
    int size, taps;
    axis_function *roles[TRANSFORM_ROLES]; /* only those of floats transform filters */
} axis_transform;

/* Row 0 is the plain sum of any number of taps, as a transform with one result and a point for each
 * tap. The list ends with the next row of size 0. */
enum { PLAIN_SUM };

typedef struct axis_transforms_kernels {
    const axis_transform *rows;
} axis_transforms_kernels;

static inline const axis_transform *axis_transforms_for(const kernel_table *table, value_type type)
{
    return ((const axis_transforms_kernels *)kernels_of_family(table, type, "axis_transforms"))
        ->rows;
}
