/* Transforms along one axis, of many runs of channels at once. A tile with a size of its own for
 * each axis is one of these after another. */
#pragma once

#include "kernels/family.h"

/* With m results to a tile, what is transformed and how many pixels it has. */
typedef enum {
    OF_DATA,     /* size of x */
    OF_FILTER,   /* taps of w */
    OF_GRADIENT, /* m of dy */
    TO_OUTPUT,   /* back to m of y */
    TO_WEIGHTS,  /* back to taps of dw */
    /* Only an FFT along the rows has these two, which also multiply; see thin_sources. */
    THIN_OUTPUT,   /* from the filters' spectra to m of y */
    THIN_GRADIENT, /* from m of dy, adding to the spectra of dw */
    TRANSFORM_ROLES
} transform_role;

/* The spectra of a few channels, as OF_DATA leaves them: [outer][point][inner][channel]. The view's
 * own points are then [frequency][re, im][channel][LINE]. No product is scaled. */
typedef struct {
    const float *points;
    int64_t channels, point;
} thin_sources;

/* Pixels and points may be the same array, if their strides are the same. */
typedef struct {
    int64_t channels;
    strided_loop inner, outer; /* over runs of channels: a among the pixels, b among the points */
    int64_t pixel, point;      /* strides along the axis */
    int64_t imaginary;         /* from a complex pixel's real part */
    int64_t size; /* the points of a plain sum; at most 64 if it has that many pixels */
    /* The positions that have pixels; others read as zero, and are not written. The pointer is at
     * the first, which is 0 in an inverse transform. */
    range real;
    const float *bias; /* of an inverse transform, for each channel of a run; optional */
    bool relu;
    bool accumulate; /* in place of those two */
    bool streams;    /* it may write past the cache, in whole aligned lines */
    thin_sources thin;
} axis_view;

/* In a kernel. Vectors of less than a line would leave many lines half written. */
#define CAN_STREAM(type) (LANES * sizeof(type) == LINE * sizeof(float))

/* Points are floats, with room for whole cache lines. Pixels are values of the family's type. */
typedef void axis_function(const axis_view *view, const void *from, void *to);

typedef struct {
    int size, points;
    int taps;                              /* 0 if any filter that fits will do */
    axis_function *roles[TRANSFORM_ROLES]; /* only those of floats transform filters */
} axis_transform;

/* Row 0 of Winograd's list is the plain sum of any number of taps, as a transform with one result
 * and a point for each tap. */
enum { PLAIN_SUM };

/* Each list ends with a row of size 0, after row 0. */
typedef struct axis_transforms_kernels {
    const axis_transform *winograd;
    /* The FFT of a plane. Down the columns it makes complex numbers, each of which is two points.
     * Along the rows it takes those as its pixels, which must be floats in whole cache lines, and
     * makes three points of each frequency. The correlation is circular, but for its sign. */
    const axis_transform *fft_down, *fft_across;
} axis_transforms_kernels;

static inline const axis_transforms_kernels *axis_transforms_for(const kernel_table *table,
                                                                 value_type type)
{
    return kernels_of_family(table, type, "axis_transforms");
}
