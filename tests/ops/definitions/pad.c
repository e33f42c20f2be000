#include "definition.h"

enum { CONSTANT, REFLECT, EDGE, WRAP };

static const int64_t *margins_of(const op_call *call, const char *key, int axis)
{
    const setting *s = setting_named(call->node->op->settings, slice_of(key));
    return setting_number(s, call->node) + (size_t)axis * s->axis_step / sizeof(int64_t);
}

/* Walks from the pixel's place in what is kept until it is inside; false for the constant. */
static bool move_inside(int mode, int64_t size, int64_t *place)
{
    while (mode != CONSTANT && (*place < 0 || *place >= size)) {
        if (mode == EDGE || size == 1)
            *place = *place < 0 ? 0 : size - 1;
        else if (mode == WRAP)
            *place += *place < 0 ? size : -size;
        else
            *place = *place < 0 ? -*place : 2 * (size - 1) - *place;
    }
    return *place >= 0 && *place < size;
}

static void pad_pixels(const op_call *call)
{
    const int mode = (int)setting_of(call, "mode");
    const double fill = setting_of(call, "value");
    const int64_t *pads[SPATIAL_AXES], *crops[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        pads[axis] = margins_of(call, "pad", axis);
        crops[axis] = margins_of(call, "crop", axis);
    }
    FOR_EACH (p, call->y) {
        position from = p;
        bool inside = true;
        for (int axis = 0; axis < SPATIAL_AXES; axis++) {
            const int64_t kept = call->x[0].shape.size[axis] - crops[axis][0] - crops[axis][1];
            from.along[axis] -= pads[axis][0];
            inside &= move_inside(mode, kept, &from.along[axis]);
            from.along[axis] += crops[axis][0];
        }
        *at(call->y, p) = inside ? *at(call->x[0], from) : fill;
    }
}

static void pad_channels(const op_call *call)
{
    const int mode = (int)setting_of(call, "mode");
    const double fill = setting_of(call, "value"), before = setting_of(call, "before");
    FOR_EACH (p, call->y) {
        position from = p;
        from.c -= (int64_t)before;
        *at(call->y, p) =
            move_inside(mode, call->x[0].shape.c, &from.c) ? *at(call->x[0], from) : fill;
    }
}

static const op_example pixels[] = {
    {"3x9x4", "pad=2x1x0x3 mode=reflect", .result = "3x11x8"},
    {"17x9x2", "pad=1 value=0.5", .result = "17x11x4"},
    {"2x9x5", "pad=0x2x3x0 crop=1x0x0x2 mode=edge", .result = "2x11x5", .onnx_respells = true},
    {"2x4x5", "crop=1", .result = "2x2x3"},
    {"5", "pad=1x0", .result = "5x3x1"},
    /* The margins are longer than the signal. */
    {"2x3", "pad=7 mode=reflect", .result = "2x17"},
    {"2x2x3x2", "pad=1x2x3 mode=wrap", .result = "2x4x7x8"},
    {"2x4x5", "crop=2", .refusal = "leaves nothing"},
    {"2x4x5", "pad=1 mode=edge value=1", .refusal = "mode=constant"},
    {0}};

static const op_example channels[] = {{"17x9x2", "before=3 after=20 value=-1", .result = "40x9x2"},
                                      {"5", "after=2", .result = "7"},
                                      {"3x5", "before=4 mode=reflect", .result = "7x5"},
                                      {"2x2x3x2", "after=3 mode=wrap", .result = "5x2x3x2"},
                                      {0}};

DEFINE_OP(pad, pad_pixels, pixels)
DEFINE_OP(pad_channels, pad_channels, channels)
