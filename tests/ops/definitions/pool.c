#include "definition.h"

typedef enum { IN_INPUT, IN_PADDING, PAST_PADDING } tap_place;

/* Moves `p` from a result to the input under one tap of its window. */
static tap_place move_to_tap(const op_call *call, position *p, position tap)
{
    tap_place place = IN_INPUT;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const axis_window *w = &node_windows(call->node)[axis];
        const int64_t size = call->x[0].shape.size[axis], i = p->along[axis] * w->stride +
                                                              tap.along[axis] * w->dilation -
                                                              w->pad_before;
        p->along[axis] = i;
        if (i >= size + w->pad_after)
            return PAST_PADDING;
        if (i < 0 || i >= size)
            place = IN_PADDING;
    }
    return place;
}

static fp64_tensor taps_of(const op_call *call)
{
    const axis_window *w = node_windows(call->node);
    return box_of(w[AXIS_D].taps, w[AXIS_H].taps, w[AXIS_W].taps);
}

static void maximum(const op_call *call)
{
    const fp64_tensor taps = taps_of(call);
    FOR_EACH (p, call->y) {
        double largest = -INFINITY;
        FOR_EACH (tap, taps) {
            position from = p;
            if (move_to_tap(call, &from, tap) == IN_INPUT)
                largest = fmax(largest, *at(call->x[0], from));
        }
        *at(call->y, p) = largest;
    }
}

static void average(const op_call *call)
{
    const fp64_tensor taps = taps_of(call);
    const bool counts_padding = setting_of(call, "count_pad") != 0;
    FOR_EACH (p, call->y) {
        double sum = 0, count = 0;
        FOR_EACH (tap, taps) {
            position from = p;
            const tap_place place = move_to_tap(call, &from, tap);
            sum += place == IN_INPUT ? *at(call->x[0], from) : 0;
            count += place == IN_INPUT || (place == IN_PADDING && counts_padding);
        }
        *at(call->y, p) = sum / count;
    }
}

static const op_example maxima[] = {
    {"3x25x4", "kernel=3 stride=1 pad=1", .result = "3x25x4"},
    {"5x9x10", "kernel=2", .result = "5x4x5"},
    {"35x9x5", "kernel=3 stride=2 pad=1", .result = "35x5x3"},
    {"5x9x10", "kernel=2x3 stride=3x2 pad=1 ceil=yes", .result = "5x4x6"},
    {"5x9x10", "kernel=2x3 stride=2 dilation=3x2 pad=1", .result = "5x4x4"},
    /* No window starts in the trailing padding. */
    {"1x5x5", "kernel=2 pad=1 ceil=yes", .result = "1x3x3", .onnx_respells = true},
    {"7", "kernel=1", .result = "7"},
    {"3x11", "kernel=1x3 stride=1", .result = "3x9"},
    {"2x3x4x5", "kernel=1x2x2", .result = "2x3x2x2"},
    {"2x4x4x4", "kernel=2", .result = "2x2x2x2"},
    {"3x5x3x2", "kernel=3x2x1 stride=2x1x1 pad=1x0x0", .result = "3x3x2x2"},
    {0}};

static const op_example averages[] = {
    {"37x9x5", "kernel=2", .result = "37x4x2"},
    {"5x9x10", "kernel=7 stride=3 pad=3 ceil=yes", .result = "5x4x4"},
    {"5x25x4", "kernel=3 stride=1 pad=1 count_pad=no", .result = "5x25x4"},
    {"7", "kernel=1", .result = "7"},
    /* The last window holds 3 pixels and 3 of padding, and its seventh tap is past both. */
    {"1x9", "kernel=1x7 stride=3 pad=0x3 ceil=yes", .result = "1x4"},
    {"3x11", "kernel=1x3 stride=2 pad=0x1", .result = "3x6"},
    {"2x3x4x5", "kernel=1x3x3 stride=1x2x2 pad=0x1x1", .result = "2x3x2x3"},
    {"2x4x3x2", "kernel=3x2x2 stride=2x1x2 pad=1x0x0 count_pad=no", .result = "2x2x2x1"},
    /* The last windows have the same taps in the image, but not in its padding. */
    {"2x6x8", "kernel=2x3 stride=2 dilation=3 pad=2 ceil=yes", .result = "2x4x4"},
    {0}};

DEFINE_OP(maxpool, maximum, maxima)
DEFINE_OP(avgpool, average, averages)
