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
    int least;
    bool required;
} problem_field;

#define AT(member) offsetof(pleat_conv_problem, member)
static const problem_field fields[] = {
    {"n", AT(n), 1, 1, true},
    {"c", AT(c), 1, 1, true},
    {"h", AT(h), 1, 1, true},
    {"w", AT(w), 1, 1, true},
    {"k", AT(k), 1, 1, true},
    {"r", AT(r), 1, 1, true},
    {"s", AT(s), 1, 1, true},
    {"stride", AT(stride_h), 2, 1, false},
    {"pad", AT(pad_top), 4, 0, false},
    {"dilation", AT(dilation_h), 2, 1, false},
    {"groups", AT(groups), 1, 1, false},
};

static int64_t field_value(const pleat_conv_problem *problem, const problem_field *field, int i)
{
    return ((const int64_t *)((const char *)problem + field->offset))[i];
}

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

static pleat_status count_outputs(conv_axis *a, int64_t trailing_pad, const char *what,
                                  pleat_error *error)
{
    const int64_t padded = a->pad + a->in + trailing_pad;
    if (axis_reach(a) > padded)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "the filter spans %" PRId64 " %s, but the padded input has only %" PRId64,
                    axis_reach(a), what, padded);
    a->out = (padded - axis_reach(a)) / a->stride + 1;
    return PLEAT_OK;
}

pleat_status geometry_from_problem(const pleat_conv_problem *p, conv_geometry *geometry,
                                   pleat_error *error)
{
    for (const problem_field *field = fields; field < fields + COUNT_OF(fields); field++) {
        for (int i = 0; i < field->count; i++) {
            const int64_t value = field_value(p, field, i);
            if (value < field->least || value > MAX_DIMENSION)
                return FAIL(error, PLEAT_ERROR_ARGUMENT,
                            "%s is %" PRId64 ", but must be from %d to %" PRId64, field->key, value,
                            field->least, MAX_DIMENSION);
        }
    }
    if (p->c % p->groups || p->k % p->groups)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "groups=%" PRId64 " must divide both the %" PRId64
                    " input channels and the %" PRId64 " filters",
                    p->groups, p->c, p->k);
    conv_geometry g = {
        .n = p->n,
        .c = p->c,
        .k = p->k,
        .groups = p->groups,
        .rows = {p->h, 0, p->r, p->stride_h, p->dilation_h, p->pad_top},
        .cols = {p->w, 0, p->s, p->stride_w, p->dilation_w, p->pad_left},
    };
    TRY(count_outputs(&g.rows, p->pad_bottom, "rows", error));
    TRY(count_outputs(&g.cols, p->pad_right, "columns", error));

    /* A stride counts like padding, since kernels form the address of the step after the last. */
    const int64_t tensors[3][4] = {
        {g.n, g.c, p->pad_top + p->h + p->pad_bottom + p->stride_h,
         p->pad_left + p->w + p->pad_right + p->stride_w},
        {g.n, g.k, g.rows.out, g.cols.out},
        {g.k, g.c / g.groups, p->r, p->s},
    };
    int64_t elements;
    for (int i = 0; i < 3; i++)
        if (!checked_product(tensors[i], 4, &elements))
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "a tensor of %s is too large; the limit is 2^42 elements",
                        format_sizes(tensors[i], 4).chars);
    *geometry = g;
    return PLEAT_OK;
}

/* Of the trailing paddings that give this many outputs, the one nearest to the leading one. */
static int64_t trailing_pad(const conv_axis *a)
{
    const int64_t least = (a->out - 1) * a->stride + axis_reach(a) - a->pad - a->in;
    return clamp64(a->pad, least, least + a->stride - 1);
}

geometry_text geometry_format(const conv_geometry *g)
{
    const conv_axis *rows = &g->rows, *cols = &g->cols;
    const pleat_conv_problem problem = {.n = g->n,
                                        .c = g->c,
                                        .h = rows->in,
                                        .w = cols->in,
                                        .k = g->k,
                                        .r = rows->taps,
                                        .s = cols->taps,
                                        .stride_h = rows->stride,
                                        .stride_w = cols->stride,
                                        .pad_top = rows->pad,
                                        .pad_left = cols->pad,
                                        .pad_bottom = trailing_pad(rows),
                                        .pad_right = trailing_pad(cols),
                                        .dilation_h = rows->dilation,
                                        .dilation_w = cols->dilation,
                                        .groups = g->groups};
    geometry_text text = {""};
    for (const problem_field *field = fields; field < fields + COUNT_OF(fields); field++) {
        int64_t values[4] = {0};
        bool alike = true;
        for (int i = 0; i < field->count; i++) {
            values[i] = field_value(&problem, field, i);
            alike = alike && values[i] == values[0];
        }
        const size_t length = strlen(text.chars);
        if (field->required || !alike || values[0] != field->least)
            snprintf(text.chars + length, sizeof text.chars - length, "%s%s=%s", length ? "," : "",
                     field->key, format_sizes(values, alike ? 1 : field->count).chars);
    }
    return text;
}
