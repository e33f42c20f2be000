/* The sizes of a convolution, checked, and their text form. */
#pragma once

#include <pleat/conv.h>

#include "tensor/shape.h"

/* Output o reads the inputs o * stride - pad + t * dilation, for t from 0 to taps - 1. Those
 * outside [0, in) are zero, so the trailing padding needs no field. */
typedef struct {
    int64_t in, out, taps, stride, dilation, pad;
} conv_axis;

/* n samples of c channels meet k filters. */
typedef struct {
    int64_t n, c, k, groups;
    union {
        conv_axis axes[SPATIAL_AXES];
        struct {
            conv_axis planes, rows, cols;
        };
    };
} conv_geometry;

/* A filter along one axis, and the zeros at either end of the input. */
typedef struct {
    int64_t taps, stride, dilation, pad_before, pad_after;
} axis_window;

/* Along an axis that is not convolved, such as the depth of an image. */
#define UNIT_WINDOW ((axis_window){.taps = 1, .stride = 1, .dilation = 1})
#define UNIT_AXIS ((conv_axis){.in = 1, .out = 1, .taps = 1, .stride = 1, .dilation = 1})

/* A matrix product as a convolution: n vectors of c values give n of k. It checks nothing. */
static inline conv_geometry geometry_of_vectors(int64_t n, int64_t c, int64_t k, int64_t groups)
{
    return (conv_geometry){n, c, k, groups, .axes = {UNIT_AXIS, UNIT_AXIS, UNIT_AXIS}};
}

/* Inputs that one window spans. */
static inline int64_t axis_reach(const conv_axis *a)
{
    return a->dilation * (a->taps - 1) + 1;
}

/* Inputs that the windows of `outputs` span, clipped to the image. */
static inline range axis_inputs(const conv_axis *a, range outputs)
{
    const int64_t first = clamp64(outputs.first * a->stride - a->pad, 0, a->in);
    return (range){first,
                   clamp64((outputs.end - 1) * a->stride - a->pad + axis_reach(a), first, a->in)};
}

/* Outputs whose windows span any of `inputs`. */
static inline range axis_outputs(const conv_axis *a, range inputs)
{
    const int64_t first =
        clamp64(floor_div(inputs.first + a->pad - axis_reach(a), a->stride) + 1, 0, a->out);
    return (range){first, clamp64((inputs.end - 1 + a->pad) / a->stride + 1, first, a->out)};
}

static inline int64_t axis_input(const conv_axis *a, int64_t output, int64_t tap)
{
    return output * a->stride + tap * a->dilation - a->pad;
}

/* Outputs for which a tap is not in the padding. */
static inline range axis_outputs_of_tap(const conv_axis *a, int64_t tap)
{
    const int64_t shift = axis_input(a, 0, tap), first = max64(-floor_div(shift, a->stride), 0);
    return (range){first, clamp64(floor_div(a->in - 1 - shift, a->stride) + 1, first, a->out)};
}

static inline tensor_shape geometry_x_shape(const conv_geometry *g)
{
    return (tensor_shape){g->c, .size = {g->planes.in, g->rows.in, g->cols.in}};
}

static inline tensor_shape geometry_y_shape(const conv_geometry *g)
{
    return (tensor_shape){g->k, .size = {g->planes.out, g->rows.out, g->cols.out}};
}

static inline int64_t geometry_taps(const conv_geometry *g)
{
    return g->planes.taps * g->rows.taps * g->cols.taps;
}

/* Pixels of y, in all the samples. */
static inline int64_t geometry_outputs(const conv_geometry *g)
{
    return g->n * shape_pixels(geometry_y_shape(g));
}

/* Floats in one sample of x, in one sample of y, and in the filters. */
static inline int64_t geometry_x_size(const conv_geometry *g)
{
    return shape_values(geometry_x_shape(g));
}

static inline int64_t geometry_y_size(const conv_geometry *g)
{
    return shape_values(geometry_y_shape(g));
}

static inline int64_t geometry_w_size(const conv_geometry *g)
{
    return g->k * (g->c / g->groups) * geometry_taps(g);
}

/* Multiply-adds of one direct pass, counting those on padding. */
static inline double geometry_multiplies(const conv_geometry *g)
{
    return (double)geometry_outputs(g) * (double)geometry_w_size(g);
}

/* Whether it is more than a convolution of images. */
static inline bool geometry_has_depth(const conv_geometry *g)
{
    return g->planes.in > 1 || g->planes.out > 1 || g->planes.taps > 1 || g->planes.pad > 0;
}

static inline bool geometry_is_depthwise(const conv_geometry *g)
{
    return g->groups > 1 && g->groups == g->c && g->groups == g->k;
}

/* The convolution of n samples. It checks every size, and that no tensor's size can overflow. */
pleat_status geometry_create(int64_t n, tensor_shape input, int64_t filters, int64_t groups,
                             const axis_window windows[SPATIAL_AXES], conv_geometry *geometry,
                             pleat_error *error);

/* The mirror of the transposed convolution from `input` to `channels` channels: the convolution
 * whose input gradient that is. Its x is the transposed one's output. */
pleat_status geometry_create_mirror(int64_t n, tensor_shape input, int64_t channels, int64_t groups,
                                    const axis_window windows[SPATIAL_AXES],
                                    const int64_t output_pads[SPATIAL_AXES],
                                    conv_geometry *geometry, pleat_error *error);

typedef struct {
    char chars[384];
} geometry_text;

/* The shortest problem with this geometry; if `transposed`, with this geometry as its mirror. */
geometry_text geometry_format_as(const conv_geometry *g, bool transposed);

static inline geometry_text geometry_format(const conv_geometry *g)
{
    return geometry_format_as(g, false);
}
