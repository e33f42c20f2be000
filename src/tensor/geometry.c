#include "tensor/geometry.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* What messages and the text form call the parts of each axis. */
static const struct {
    const char *size, *taps, *unit;
} axis_names[SPATIAL_AXES] = {{"d", "t", "planes"}, {"h", "r", "rows"}, {"w", "s", "columns"}};

static pleat_status check_size(const char *name, int64_t value, int least, pleat_error *error)
{
    if (value < least || value > MAX_DIMENSION)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s is %" PRId64 ", but must be from %d to %" PRId64, name, value, least,
                    MAX_DIMENSION);
    return PLEAT_OK;
}

static pleat_status check_axis(int axis, int64_t in, const axis_window *w, pleat_error *error)
{
    TRY(check_size(axis_names[axis].size, in, 1, error));
    TRY(check_size(axis_names[axis].taps, w->taps, 1, error));
    TRY(check_size("stride", w->stride, 1, error));
    TRY(check_size("pad", w->pad_before, 0, error));
    TRY(check_size("pad", w->pad_after, 0, error));
    return check_size("dilation", w->dilation, 1, error);
}

static pleat_status create_axis(int axis, int64_t in, const axis_window *w, conv_axis *a,
                                pleat_error *error)
{
    TRY(check_axis(axis, in, w, error));
    *a = (conv_axis){in, 0, w->taps, w->stride, w->dilation, w->pad_before};
    const int64_t padded = w->pad_before + in + w->pad_after;
    if (axis_reach(a) > padded)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "the filter spans %" PRId64 " %s, but the padded input has only %" PRId64,
                    axis_reach(a), axis_names[axis].unit, padded);
    a->out = (padded - axis_reach(a)) / a->stride + 1;
    return PLEAT_OK;
}

static pleat_status check_tensor(int64_t count, tensor_shape shape, pleat_error *error)
{
    int64_t elements;
    if (!checked_product((const int64_t[]){count, shape.c, shape.d, shape.h, shape.w}, 5,
                         &elements))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "a tensor of %" PRId64 "x%s is too large; the limit is 2^42 elements", count,
                    format_shape(shape).chars);
    return PLEAT_OK;
}

static pleat_status check_channels(int64_t channels, int64_t filters, int64_t groups,
                                   pleat_error *error)
{
    TRY(check_size("c", channels, 1, error));
    TRY(check_size("k", filters, 1, error));
    TRY(check_size("groups", groups, 1, error));
    if (channels % groups || filters % groups)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "groups=%" PRId64 " must divide both the %" PRId64
                    " input channels and the %" PRId64 " filters",
                    groups, channels, filters);
    return PLEAT_OK;
}

pleat_status geometry_create(int64_t n, tensor_shape input, int64_t filters, int64_t groups,
                             const axis_window windows[SPATIAL_AXES], conv_geometry *geometry,
                             pleat_error *error)
{
    TRY(check_size("n", n, 1, error));
    TRY(check_channels(input.c, filters, groups, error));
    conv_geometry g = {.n = n, .c = input.c, .k = filters, .groups = groups};
    tensor_shape padded = input, filter = {.c = input.c / groups};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const axis_window *w = &windows[axis];
        TRY(create_axis(axis, input.size[axis], w, &g.axes[axis], error));
        /* A stride counts like padding, since kernels form the address of the step after the last.
         */
        padded.size[axis] += w->pad_before + w->pad_after + w->stride;
        filter.size[axis] = w->taps;
    }
    if (!geometry_has_depth(&g)) {
        g.planes = UNIT_AXIS;
        padded.d = 1;
    }
    TRY(check_tensor(n, padded, error));
    TRY(check_tensor(n, geometry_y_shape(&g), error));
    TRY(check_tensor(filters, filter, error));
    *geometry = g;
    return PLEAT_OK;
}

static pleat_status transposed_size(int axis, int64_t in, const axis_window *w, int64_t output_pad,
                                    int64_t *out, pleat_error *error)
{
    TRY(check_axis(axis, in, w, error));
    if (output_pad < 0 || output_pad >= max64(w->stride, w->dilation))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "output_pad is %" PRId64 " for the %s, but must be from 0 to %" PRId64
                    ": under the stride or the dilation",
                    output_pad, axis_names[axis].unit, max64(w->stride, w->dilation) - 1);
    const int64_t whole = (in - 1) * w->stride + w->dilation * (w->taps - 1) + 1 + output_pad;
    *out = whole - w->pad_before - w->pad_after;
    if (*out < 1)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "pad takes %" PRId64 " %s off a transposed convolution's output, which has "
                    "only %" PRId64,
                    w->pad_before + w->pad_after, axis_names[axis].unit, whole);
    if (*out > MAX_DIMENSION)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "an output of %" PRId64 " %s is too large; the limit is %" PRId64, *out,
                    axis_names[axis].unit, MAX_DIMENSION);
    return PLEAT_OK;
}

pleat_status geometry_create_mirror(int64_t n, tensor_shape input, int64_t channels, int64_t groups,
                                    const axis_window windows[SPATIAL_AXES],
                                    const int64_t output_pads[SPATIAL_AXES],
                                    conv_geometry *geometry, pleat_error *error)
{
    TRY(check_channels(input.c, channels, groups, error));
    tensor_shape output = {.c = channels};
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        TRY(transposed_size(axis, input.size[axis], &windows[axis], output_pads[axis],
                            &output.size[axis], error));
    TRY(geometry_create(n, output, input.c, groups, windows, geometry, error));
    /* An output padding of a stride or more leaves room for windows that are not wanted. */
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        geometry->axes[axis].out = input.size[axis];
    if (!geometry_has_depth(geometry))
        geometry->planes = UNIT_AXIS;
    return PLEAT_OK;
}

/* How far the last window reaches past the input. It is negative if it stops short. */
static int64_t overhang(const conv_axis *a)
{
    return (a->out - 1) * a->stride + axis_reach(a) - a->pad - a->in;
}

/* Of the trailing paddings that give this many outputs, the one nearest to the leading one. */
static int64_t trailing_pad(const conv_axis *a)
{
    return clamp64(a->pad, overhang(a), overhang(a) + a->stride - 1);
}

static void append_setting(geometry_text *text, const char *key, const int64_t *values, int count)
{
    const size_t length = strlen(text->chars);
    snprintf(text->chars + length, sizeof text->chars - length, "%s%s=%s", length ? "," : "", key,
             format_sizes(values, count).chars);
}

/* Equal values are written once, or not at all if they are the default. */
static void append_option(geometry_text *text, const char *key, const int64_t *values, int count,
                          int64_t usual)
{
    bool alike = true;
    for (int i = 1; i < count; i++)
        alike = alike && values[i] == values[0];
    if (!alike || values[0] != usual)
        append_setting(text, key, values, alike ? 1 : count);
}

geometry_text geometry_format_as(const conv_geometry *g, bool transposed)
{
    const int first = geometry_has_depth(g) ? AXIS_D : AXIS_H, count = SPATIAL_AXES - first;
    int64_t strides[SPATIAL_AXES], dilations[SPATIAL_AXES], pads[2 * SPATIAL_AXES],
        output_pads[SPATIAL_AXES];
    for (int i = 0; i < count; i++) {
        const conv_axis *a = &g->axes[first + i];
        strides[i] = a->stride;
        dilations[i] = a->dilation;
        pads[i] = a->pad;
        pads[count + i] = transposed ? max64(trailing_pad(a), 0) : trailing_pad(a);
        output_pads[i] = transposed ? pads[count + i] - overhang(a) : 0;
    }
    geometry_text text = {""};
    append_setting(&text, "n", &g->n, 1);
    append_setting(&text, "c", transposed ? &g->k : &g->c, 1);
    for (int axis = first; axis < SPATIAL_AXES; axis++)
        append_setting(&text, axis_names[axis].size,
                       transposed ? &g->axes[axis].out : &g->axes[axis].in, 1);
    append_setting(&text, "k", transposed ? &g->c : &g->k, 1);
    for (int axis = first; axis < SPATIAL_AXES; axis++)
        append_setting(&text, axis_names[axis].taps, &g->axes[axis].taps, 1);
    append_option(&text, "stride", strides, count, 1);
    append_option(&text, "pad", pads, 2 * count, 0);
    append_option(&text, "dilation", dilations, count, 1);
    append_option(&text, "groups", &g->groups, 1, 1);
    append_option(&text, "transposed", &(int64_t){transposed}, 1, 0);
    append_option(&text, "output_pad", output_pads, count, 0);
    return text;
}
