#include "tensor/problem.h"

#include <inttypes.h>

#include "base/error.h"

/* A key of the text form sets one field, one for each axis, or one for each end of each axis. */
typedef struct {
    const char *key;
    enum { REQUIRED, OF_DEPTH, OPTIONAL, SWITCH, PER_AXIS, PER_END } kind;
    size_t offsets[2 * SPATIAL_AXES];
} problem_key;

#define AT(member) offsetof(pleat_conv_problem, member)
static const problem_key keys[] = {
    {"n", REQUIRED, {AT(n)}},
    {"c", REQUIRED, {AT(c)}},
    {"d", OF_DEPTH, {AT(d)}},
    {"h", REQUIRED, {AT(h)}},
    {"w", REQUIRED, {AT(w)}},
    {"k", REQUIRED, {AT(k)}},
    {"t", OF_DEPTH, {AT(t)}},
    {"r", REQUIRED, {AT(r)}},
    {"s", REQUIRED, {AT(s)}},
    {"stride", PER_AXIS, {AT(stride_d), AT(stride_h), AT(stride_w)}},
    {"pad",
     PER_END,
     {AT(pad_front), AT(pad_top), AT(pad_left), AT(pad_back), AT(pad_bottom), AT(pad_right)}},
    {"dilation", PER_AXIS, {AT(dilation_d), AT(dilation_h), AT(dilation_w)}},
    {"groups", OPTIONAL, {AT(groups)}},
    {"transposed", SWITCH, {AT(transposed)}},
    {"output_pad", PER_AXIS, {AT(output_pad_d), AT(output_pad_h), AT(output_pad_w)}},
};

pleat_conv_problem problem_defaults(void)
{
    return (pleat_conv_problem){.size = sizeof(pleat_conv_problem),
                                .stride_d = 1,
                                .stride_h = 1,
                                .stride_w = 1,
                                .dilation_d = 1,
                                .dilation_h = 1,
                                .dilation_w = 1,
                                .groups = 1};
}

/* Puts each "key=value" of the text at the index of its key. */
static pleat_status sort_settings(const char *text, slice *settings, pleat_error *error)
{
    for (slice rest = slice_of(text); rest.start;) {
        const slice setting = slice_trim(slice_cut(&rest, ","));
        if (setting.length == 0)
            continue;
        slice value = setting;
        const slice key = slice_trim(slice_cut(&value, "="));
        int64_t index = 0;
        while (index < COUNT_OF(keys) && !slice_equals(key, keys[index].key))
            index++;
        if (index == COUNT_OF(keys))
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "'%.*s' is not one of n, c, d, h, w, k, t, r, s, stride, pad, dilation, "
                        "groups, transposed and output_pad",
                        SLICE_ARGS(key));
        if (settings[index].start)
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s is given twice", keys[index].key);
        settings[index] = setting;
    }
    return PLEAT_OK;
}

static const char *longer_forms(const problem_key *key, bool volume)
{
    if (key->kind == PER_AXIS)
        return volume ? ", or three as in 1x2x2 (depth, height, width)"
                      : ", or two as in 2x1 (height, width); three need d and t";
    if (key->kind == PER_END)
        return volume ? ", three as in 0x1x1 (depth, height, width), or six (front, top, left, "
                        "back, bottom, right)"
                      : ", two as in 0x1 (height, width), or four as in 0x0x1x1 (top, left, "
                        "bottom, right); three or six need d and t";
    return "";
}

static pleat_status apply_setting(const problem_key *key, slice setting, bool volume,
                                  pleat_conv_problem *problem, pleat_error *error)
{
    const int axes = key->kind < PER_AXIS ? 1 : volume ? 3 : 2;
    const int fields = key->kind == PER_END ? 2 * axes : axes,
              first = key->kind < PER_AXIS ? 0 : SPATIAL_AXES - axes;
    slice value = setting;
    slice_cut(&value, "=");
    int64_t sizes[2 * SPATIAL_AXES];
    const int count = slice_to_sizes(value, sizes, fields);
    if (count == 0 && key->kind == SWITCH)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "'%.*s': %s must be 0 or 1", SLICE_ARGS(setting),
                    key->key);
    if (count != 1 && count != axes && count != fields)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "'%.*s': %s takes a whole number under 2^31%s",
                    SLICE_ARGS(setting), key->key, longer_forms(key, volume));
    /* In the struct, a depth of 0 means an image. */
    if (key->kind == OF_DEPTH && sizes[0] == 0)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "%s is 0, but must be at least 1; for images, leave out d and t", key->key);
    for (int i = 0; i < fields; i++) {
        const size_t offset = key->offsets[i / axes * SPATIAL_AXES + first + i % axes];
        *(int64_t *)((char *)problem + offset) = sizes[i % count];
    }
    return PLEAT_OK;
}

pleat_status problem_parse(const char *text, pleat_conv_problem *problem, pleat_error *error)
{
    slice settings[COUNT_OF(keys)] = {0};
    *problem = problem_defaults();
    TRY(sort_settings(text, settings, error));
    bool volume = false;
    for (int64_t i = 0; i < COUNT_OF(keys); i++)
        volume = volume || (keys[i].kind == OF_DEPTH && settings[i].start);
    for (int64_t i = 0; i < COUNT_OF(keys); i++)
        if (settings[i].start)
            TRY(apply_setting(&keys[i], settings[i], volume, problem, error));
    for (int64_t i = 0; i < COUNT_OF(keys); i++)
        if (!settings[i].start &&
            (keys[i].kind == REQUIRED || (keys[i].kind == OF_DEPTH && volume)))
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s is missing; %s", keys[i].key,
                        volume ? "a 3-D problem looks like "
                                 "n=1,c=32,d=64,h=96,w=96,k=32,t=3,r=3,s=3,pad=1"
                               : "a problem looks like n=16,c=64,h=56,w=56,k=64,r=3,s=3,pad=1");
    return PLEAT_OK;
}

pleat_status geometry_from_problem(const pleat_conv_problem *p, conv_geometry *geometry,
                                   pleat_error *error)
{
    const bool volume = problem_is_volume(p);
    if (!volume && (p->pad_front || p->pad_back || p->output_pad_d))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "padding in depth needs the depths d and t");
    if (p->transposed != 0 && p->transposed != 1)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "transposed is %" PRId64 ", but must be 0 or 1",
                    p->transposed);
    const axis_window in_depth = {p->t, p->stride_d, p->dilation_d, p->pad_front, p->pad_back};
    const axis_window windows[SPATIAL_AXES] = {
        [AXIS_D] = volume ? in_depth : UNIT_WINDOW,
        [AXIS_H] = {p->r, p->stride_h, p->dilation_h, p->pad_top, p->pad_bottom},
        [AXIS_W] = {p->s, p->stride_w, p->dilation_w, p->pad_left, p->pad_right},
    };
    const tensor_shape input = {p->c, .size = {volume ? p->d : 1, p->h, p->w}};
    const int64_t output_pads[SPATIAL_AXES] = {p->output_pad_d, p->output_pad_h, p->output_pad_w};
    if (p->transposed)
        return geometry_create_mirror(p->n, input, p->k, p->groups, windows, output_pads, geometry,
                                      error);
    if (p->output_pad_d || p->output_pad_h || p->output_pad_w)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "output_pad belongs to a transposed convolution; add transposed=1");
    return geometry_create(p->n, input, p->k, p->groups, windows, geometry, error);
}
