#include "tensor/geometry.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

/* A key of the text form sets `count` consecutive fields of the problem. */
typedef struct {
    const char *key;
    size_t offset;
    int count;
    bool required;
} problem_field;

#define AT(member) offsetof(pleat_conv_problem, member)
static const problem_field fields[] = {
    {"n", AT(n), 1, true},
    {"c", AT(c), 1, true},
    {"h", AT(h), 1, true},
    {"w", AT(w), 1, true},
    {"k", AT(k), 1, true},
    {"r", AT(r), 1, true},
    {"s", AT(s), 1, true},
    {"stride", AT(stride_h), 2, false},
    {"pad", AT(pad_top), 4, false},
    {"dilation", AT(dilation_h), 2, false},
    {"groups", AT(groups), 1, false},
};

pleat_conv_problem problem_defaults(void)
{
    return (pleat_conv_problem){.size = sizeof(pleat_conv_problem),
                                .stride_h = 1,
                                .stride_w = 1,
                                .dilation_h = 1,
                                .dilation_w = 1,
                                .groups = 1};
}

static pleat_status parse_setting(slice setting, pleat_conv_problem *problem, bool *seen,
                                  pleat_error *error)
{
    slice value = setting;
    const slice key = slice_trim(slice_cut(&value, "="));
    int64_t index = 0;
    while (index < COUNT_OF(fields) && !slice_equals(key, fields[index].key))
        index++;
    if (index == COUNT_OF(fields))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "'%.*s' is not one of n, c, h, w, k, r, s, stride, pad, dilation and groups",
                    SLICE_ARGS(key));
    const problem_field *field = &fields[index];
    if (seen[index])
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s is given twice", field->key);
    seen[index] = true;

    int64_t sizes[4];
    const int count = slice_to_sizes(value, sizes, field->count);
    if (count == 0 || field->count % count != 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "'%.*s': %s takes a whole number under 2^31%s",
                    SLICE_ARGS(setting), field->key,
                    field->count == 4   ? ", or four as in 0x0x1x1 (top, left, bottom, right)"
                    : field->count == 2 ? ", or two as in 2x1 (height, width)"
                                        : "");
    for (int i = 0; i < field->count; i++)
        ((int64_t *)((char *)problem + field->offset))[i] = sizes[i % count];
    return PLEAT_OK;
}

pleat_status problem_parse(const char *text, pleat_conv_problem *problem, pleat_error *error)
{
    bool seen[COUNT_OF(fields)] = {false};
    *problem = problem_defaults();
    for (slice rest = slice_of(text); rest.start;) {
        const slice setting = slice_trim(slice_cut(&rest, ","));
        if (setting.length > 0)
            TRY(parse_setting(setting, problem, seen, error));
    }
    for (int64_t i = 0; i < COUNT_OF(fields); i++)
        if (fields[i].required && !seen[i])
            return FAIL(
                error, PLEAT_ERROR_ARGUMENT,
                "%s is missing; a problem looks like n=16,c=64,h=56,w=56,k=64,r=3,s=3,pad=1",
                fields[i].key);
    return PLEAT_OK;
}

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

static pleat_status create_axis(int axis, int64_t in, const axis_window *w, conv_axis *a,
                                pleat_error *error)
{
    TRY(check_size(axis_names[axis].size, in, 1, error));
    TRY(check_size(axis_names[axis].taps, w->taps, 1, error));
    TRY(check_size("stride", w->stride, 1, error));
    TRY(check_size("pad", w->pad_before, 0, error));
    TRY(check_size("pad", w->pad_after, 0, error));
    TRY(check_size("dilation", w->dilation, 1, error));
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

pleat_status geometry_create(int64_t n, tensor_shape input, int64_t filters, int64_t groups,
                             const axis_window windows[SPATIAL_AXES], conv_geometry *geometry,
                             pleat_error *error)
{
    TRY(check_size("n", n, 1, error));
    TRY(check_size("c", input.c, 1, error));
    TRY(check_size("k", filters, 1, error));
    TRY(check_size("groups", groups, 1, error));
    if (input.c % groups || filters % groups)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "groups=%" PRId64 " must divide both the %" PRId64
                    " input channels and the %" PRId64 " filters",
                    groups, input.c, filters);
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

pleat_status geometry_from_problem(const pleat_conv_problem *p, conv_geometry *geometry,
                                   pleat_error *error)
{
    const axis_window windows[SPATIAL_AXES] = {
        [AXIS_D] = UNIT_WINDOW,
        [AXIS_H] = {p->r, p->stride_h, p->dilation_h, p->pad_top, p->pad_bottom},
        [AXIS_W] = {p->s, p->stride_w, p->dilation_w, p->pad_left, p->pad_right},
    };
    return geometry_create(p->n, image_shape(p->c, p->h, p->w), p->k, p->groups, windows, geometry,
                           error);
}

/* Of the trailing paddings that give this many outputs, the one nearest to the leading one. */
static int64_t trailing_pad(const conv_axis *a)
{
    const int64_t least = (a->out - 1) * a->stride + axis_reach(a) - a->pad - a->in;
    return clamp64(a->pad, least, least + a->stride - 1);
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

geometry_text geometry_format(const conv_geometry *g)
{
    const int first = geometry_has_depth(g) ? AXIS_D : AXIS_H, count = SPATIAL_AXES - first;
    int64_t strides[SPATIAL_AXES], dilations[SPATIAL_AXES], pads[2 * SPATIAL_AXES];
    for (int i = 0; i < count; i++) {
        const conv_axis *a = &g->axes[first + i];
        strides[i] = a->stride;
        dilations[i] = a->dilation;
        pads[i] = a->pad;
        pads[count + i] = trailing_pad(a);
    }
    geometry_text text = {""};
    append_setting(&text, "n", &g->n, 1);
    append_setting(&text, "c", &g->c, 1);
    for (int axis = first; axis < SPATIAL_AXES; axis++)
        append_setting(&text, axis_names[axis].size, &g->axes[axis].in, 1);
    append_setting(&text, "k", &g->k, 1);
    for (int axis = first; axis < SPATIAL_AXES; axis++)
        append_setting(&text, axis_names[axis].taps, &g->axes[axis].taps, 1);
    append_option(&text, "stride", strides, count, 1);
    append_option(&text, "pad", pads, 2 * count, 0);
    append_option(&text, "dilation", dilations, count, 1);
    append_option(&text, "groups", &g->groups, 1, 1);
    return text;
}
