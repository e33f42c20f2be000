#include "definition.h"

static number_list list_of(const op_call *call, const char *key)
{
    return *(const number_list *)setting_number(
        setting_named(call->node->op->settings, slice_of(key)), call->node);
}

static void forward(const op_call *call)
{
    const tensor_shape in = call->x[0].shape;
    const number_list order = list_of(call, "order");
    number_list split = list_of(call, "split");
    if (!split.count) {
        split = (number_list){order.count, {in.c}};
        for (int64_t i = 1; i < order.count; i++)
            split.at[i] = in.size[SPATIAL_AXES - order.count + i];
    }
    for (int64_t i = 0; i < tensor_count(call->y); i++) {
        int64_t index[MAX_LIST_NUMBERS] = {0}, rest = i;
        for (int64_t j = order.count - 1; j >= 0; j--) {
            index[order.at[j] - 1] = rest % split.at[order.at[j] - 1];
            rest /= split.at[order.at[j] - 1];
        }
        for (int64_t j = 0; j < order.count; j++)
            rest = rest * split.at[j] + index[j];
        call->y.values[i] = call->x[0].values[rest];
    }
}

static const op_example examples[] = {
    {"19x9x20", "order=2x3x1", .result = "9x20x19", .onnx_respells = true},
    {"6x4x5", "split=2x3x2x10 order=3x1x4x2 shape=4x10x3", .result = "4x10x3"},
    /* These take two passes, and three. */
    {"3x2x5", "shape=2x3x5", .result = "2x3x5"},
    {"3x2x5", "split=5x6 order=2x1 shape=10x1x3", .result = "10x1x3"},
    {"36", "shape=4x9", .result = "4x9"},
    {"3x11", "split=3x11 order=2x1 shape=11x3", .result = "11x3"},
    {"2x3x4x5", "order=4x1x3x2", .result = "5x2x4x3", .onnx_respells = true},
    {"3x4x5", "order=1x2x2", .refusal = "each axis from 1 to 3 once"},
    {"3x4x5", "shape=7x8", .refusal = "the shape 7x8 has not as many values as 3x4x5"},
    {"4x4x4", "split=2x2x2x2x4", .refusal = "at most 4 axes"},
    {0}};

DEFINE_OP(rearrange, forward, examples)
