#include "definition.h"
#include "reference_conv.h"

static void forward(const op_call *call)
{
    const fp64_tensor x = call->x[0], y = call->y;
    conv_geometry g = {
        .n = x.n, .c = x.shape.c, .k = y.shape.c, .groups = (int64_t)setting_of(call, "groups")};
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        g.axes[axis] = node_window_axis(call->node, x.shape, axis);
    reference_conv(&g, PLEAT_FORWARD, x.values, (double *)call->params[WEIGHT], call->params[BIAS],
                   y.values);
}

static const op_example examples[] = {
    /* Tall enough for a rank to compute while its halo is on the way. */
    {"4x25x4", "filters=6 kernel=3 pad=1", .result = "6x25x4"},
    {"3x9x10", "filters=5 kernel=3 pad=1", .result = "5x9x10"},
    {"5x9x6", "filters=20 kernel=5x3 pad=2x0x1x1 bias=no", .result = "20x8x5"},
    {"5x13x7", "filters=6 kernel=2x3 stride=2 dilation=2x1", .result = "6x6x3"},
    {"6x8x5", "filters=4 kernel=1 groups=2", .result = "4x8x5"},
    {"5x9x10", "filters=5 kernel=3 groups=5", .result = "5x7x8"},
    /* Depthwise layers take bf16 only if their channels fill a vector. */
    {"37x9x5", "filters=37 kernel=3 stride=2 pad=1 groups=37", .result = "37x5x3"},
    /* These three run as dense layers. */
    {"13x4x5", "filters=21 kernel=4x5", .result = "21x1x1"},
    {"7", "filters=3 kernel=1", .result = "3"},
    {"2x3x4x5", "filters=3 kernel=3x4x5", .result = "3x1x1x1"},
    {"3x11", "filters=4 kernel=1x3 pad=0x1", .result = "4x11"},
    {"2x3x4x5", "filters=3 kernel=2", .result = "3x2x3x4"},
    {"2x3x4x5", "filters=3 kernel=1x3x3", .result = "3x3x2x3"},
    {0}};

DEFINE_OP(conv, forward, examples)
