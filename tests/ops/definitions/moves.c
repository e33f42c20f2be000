/* Slices, tiles, constants and shuffles. */
#include "definition.h"

static int64_t whole(const op_call *call, const char *key)
{
    return (int64_t)setting_of(call, key);
}

/* Axes count c, d, h, w. */
static int64_t *coordinate(position *p, int64_t axis)
{
    return axis ? &p->along[axis - 1] : &p->c;
}

static int64_t size_along(fp64_tensor t, int64_t axis)
{
    return axis ? t.shape.size[axis - 1] : t.shape.c;
}

static void join(const op_call *call)
{
    const int64_t axis = whole(call, "axis");
    FOR_EACH (p, call->y) {
        position from = p;
        const fp64_tensor *x = call->x;
        for (int64_t *i = coordinate(&from, axis); *i >= size_along(*x, axis); x++)
            *i -= size_along(*x, axis);
        *at(call->y, p) = *at(*x, from);
    }
}

static const op_example joins[] = {{"17x9x5,3x9x5,1x9x5", "", .result = "21x9x5"},
                                   {"3x8x7,3x8x7", "", .result = "6x8x7"},
                                   {"3x9x4,3x9x4", "axis=h", .result = "3x18x4"},
                                   {"9x9x1,9x9x4", "axis=w", .result = "9x9x5"},
                                   {"37,2", "", .result = "39"},
                                   {"3x11,2x11", "", .result = "5x11"},
                                   {"2x3x4x5,1x3x4x5", "", .result = "3x3x4x5"},
                                   {"2x3x2x2,2x1x2x2", "axis=d", .result = "2x4x2x2"},
                                   {"3x4x5,3x5x4", "", .refusal = "their sizes differ"},
                                   {"3x4x5,3x4x5", "axis=d", .refusal = "only a volume"},
                                   {0}};

DEFINE_OP(concat, join, joins)

static void take_slice(const op_call *call)
{
    const int64_t axis = whole(call, "axis"), last = size_along(call->y, axis) - 1;
    FOR_EACH (p, call->y) {
        position from = p;
        int64_t *i = coordinate(&from, axis);
        *i = whole(call, "start") + whole(call, "step") * (whole(call, "reverse") ? last - *i : *i);
        *at(call->y, p) = *at(call->x[0], from);
    }
}

static const op_example slices[] = {
    {"19x9x5", "start=2 count=11", .result = "11x9x5"},
    {"3x20x4", "axis=h start=1 step=2 reverse=yes", .result = "3x10x4"},
    {"37", "step=3 reverse=yes", .result = "13"},
    {"3x11", "axis=w start=4 count=2", .result = "3x2"},
    {"2x4x3x2", "axis=d start=1", .result = "2x3x3x2"},
    {"3x4x5", "axis=w start=2 step=2 count=3", .refusal = "passes the end of an axis of 5"},
    {0}};

DEFINE_OP(slice, take_slice, slices)

static void repeat(const op_call *call)
{
    const int64_t axis = whole(call, "axis");
    FOR_EACH (p, call->y) {
        position from = p;
        int64_t *i = coordinate(&from, axis);
        *i = whole(call, "each") ? *i / whole(call, "repeats") : *i % size_along(call->x[0], axis);
        *at(call->y, p) = *at(call->x[0], from);
    }
}

static const op_example tiles[] = {
    {"19x9x1", "axis=w repeats=5", .result = "19x9x5"},
    {"7", "repeats=3", .result = "21"},
    {"9x3x2", "axis=h repeats=3 each=yes", .result = "9x9x2", .onnx_respells = true},
    {"3x4", "axis=w repeats=2", .result = "3x8"},
    {"2x2x3x2", "axis=d repeats=2", .result = "2x4x3x2"},
    {0}};

DEFINE_OP(tile, repeat, tiles)

static void give_constant(const op_call *call)
{
    for (int64_t i = 0; i < tensor_count(call->y); i++)
        call->y.values[i] = call->params[WEIGHT][i % shape_values(call->y.shape)];
}

static const op_example constants[] = {{"1x9x2", "shape=3x9x4", .result = "3x9x4"},
                                       {"2", "shape=19", .result = "19"},
                                       {"1x3", "shape=2x3", .result = "2x3"},
                                       {"1x2x2x2", "shape=2x2x1x3", .result = "2x2x1x3"},
                                       {0}};

DEFINE_OP(constant, give_constant, constants)

static void shuffle_channels(const op_call *call)
{
    const int64_t groups = whole(call, "groups");
    FOR_EACH (p, call->y) {
        position from = p;
        from.c = p.c % groups * (call->y.shape.c / groups) + p.c / groups;
        *at(call->y, p) = *at(call->x[0], from);
    }
}

static const op_example shuffles[] = {{"38x9x3", "groups=2", .result = "38x9x3"},
                                      {"12", "groups=3", .result = "12"},
                                      {"6x5", "groups=2", .result = "6x5"},
                                      {"6x2x3x2", "groups=3", .result = "6x2x3x2"},
                                      {"7x2x2", "groups=2", .refusal = "2 equal groups"},
                                      {0}};

DEFINE_OP(shuffle, shuffle_channels, shuffles)

/* Where the deep tensor has a value of the shallow one. */
static double *deep_value(const op_call *call, fp64_tensor deep, fp64_tensor shallow, position p)
{
    int64_t place = 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int64_t block = shallow.shape.size[axis] / deep.shape.size[axis];
        place = place * block + p.along[axis] % block;
        p.along[axis] /= block;
    }
    p.c = whole(call, "mode") ? place * shallow.shape.c + p.c
                              : p.c * (deep.shape.c / shallow.shape.c) + place;
    return at(deep, p);
}

static void spread_blocks(const op_call *call)
{
    FOR_EACH (p, call->y)
        *at(call->y, p) = *deep_value(call, call->x[0], call->y, p);
}

static const op_example spreads[] = {{"18x9x4", "block=3", .result = "2x27x12"},
                                     {"36x2x3", "block=2 mode=dcr", .result = "9x4x6"},
                                     {"12", "block=2", .result = "3x2x2"},
                                     {"6x5", "block=1x3 mode=dcr", .result = "2x15"},
                                     {"8x2x2x3", "block=2x1x2", .result = "2x4x2x6"},
                                     {"6x2x2", "block=2", .refusal = "whole blocks"},
                                     {0}};

DEFINE_OP(depth_to_space, spread_blocks, spreads)

static void stack_blocks(const op_call *call)
{
    FOR_EACH (p, call->x[0])
        *deep_value(call, call->y, call->x[0], p) = *at(call->x[0], p);
}

static const op_example stacks[] = {{"3x18x4", "block=2", .result = "12x9x2"},
                                    {"9x3x6", "block=3 mode=dcr", .result = "81x1x2"},
                                    {"5", "block=2", .refusal = "whole blocks"},
                                    {"2x6", "block=1x2", .result = "4x3"},
                                    {"2x2x4x2", "block=2 mode=dcr", .result = "16x1x2x1"},
                                    {0}};

DEFINE_OP(space_to_depth, stack_blocks, stacks)
