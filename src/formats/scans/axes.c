#include "formats/scans/axes.h"

#include <string.h>

#include "formats/array.h"

enum { MOST_AXES = 4 };

/* In the order of preference. */
static const char *const readings[] = {"HW", "DHW", "CHW", "HWC", "CDHW", "DCHW", "DHWC"};

static axes_reading read_as(const char *names, const int64_t *sizes, const int64_t *strides)
{
    static const char all[] = "CDHW";
    axes_reading r = {.shape = vector_shape(1)};
    for (int i = 0; names[i]; i++) {
        const int64_t axis = strchr(all, names[i]) - all;
        *(axis == 0 ? &r.shape.c : &r.shape.size[axis - 1]) = sizes[i];
        r.strides[axis] = strides[i];
        if (axis == 0)
            r.channel_axis = names[i + 1] ? CHANNELS_IN_FRONT : CHANNELS_BEHIND;
    }
    return r;
}

/* How badly a reading goes against what is known. Each term outweighs all of those after it. */
static int misfit(const axes_reading *r, const scan_options *options)
{
    const tensor_shape wanted = options->expected;
    const bool behind = r->channel_axis == CHANNELS_BEHIND;
    const bool could_be_mask = r->shape.c == 1 || (behind && r->shape.c == 3);
    const bool wrong_channels =
        options->is_mask ? !could_be_mask : wanted.c > 0 && wanted.c != r->shape.c;
    const bool against_order =
        r->channel_axis != NO_CHANNEL_AXIS && r->shape.c > 1 &&
        options->order == (behind ? PLEAT_CHANNELS_FIRST : PLEAT_CHANNELS_LAST);
    int wrong_sizes = 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        wrong_sizes += wanted.size[axis] > 0 && wanted.size[axis] != r->shape.size[axis];
    const bool ignores_order =
        options->order != PLEAT_CHANNELS_AUTO && r->channel_axis == NO_CHANNEL_AXIS;
    return 32 * against_order + 16 * wrong_channels + 4 * wrong_sizes + 2 * ignores_order +
           (r->shape.w == 1);
}

pleat_status choose_axes(const char *path, int rank, const int64_t *sizes, const int64_t *strides,
                         const scan_options *options, axes_reading *reading, pleat_error *error)
{
    const sizes_text text = format_sizes(sizes, rank);
    for (; rank > MOST_AXES && sizes[0] == 1; rank--, sizes++)
        strides++;
    if (rank < 2 || rank > MOST_AXES)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: an array of %s is not one image or volume; save it as [channels x] "
                    "[depth x] height x width",
                    path, rank > 0 ? text.chars : "no axes");
    file_array array = {.rank = rank};
    memcpy(array.shape, sizes, (size_t)rank * sizeof *sizes);
    int least = INT32_MAX;
    bool is_open = false;
    for (int i = 0; i < COUNT_OF(readings); i++) {
        if ((int)strlen(readings[i]) != rank)
            continue;
        const axes_reading r = read_as(readings[i], sizes, strides);
        const int cost = misfit(&r, options);
        if (cost < least)
            *reading = r;
        else if (cost == least && r.channel_axis == CHANNELS_BEHIND &&
                 !same_shape(r.shape, reading->shape))
            is_open = array_seems_channels_last(&array) ||
                      (r.shape.c > 1 && r.shape.c == options->expected.c);
        least = cost < least ? cost : least;
    }
    if (is_open)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: the last axis of %s could be channels or the width; pass --layout nhwc "
                    "for channels, or --layout nchw for the width",
                    path, text.chars);
    return PLEAT_OK;
}
