#include "definition.h"

/* Moves `p` from an input to the result under one tap of its window; false if the pads cut that. */
static bool move_to_result(const op_call *call, position *p, position tap)
{
    bool inside = true;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const axis_window *w = &node_windows(call->node)[axis];
        p->along[axis] = p->along[axis] * w->stride + tap.along[axis] * w->dilation - w->pad_before;
        inside = inside && p->along[axis] >= 0 && p->along[axis] < call->y.shape.size[axis];
    }
    return inside;
}

static void forward(const op_call *call)
{
    const fp64_tensor x = call->x[0], y = call->y;
    const axis_window *w = node_windows(call->node);
    const int64_t groups = (int64_t)setting_of(call, "groups"), filters = y.shape.c / groups;
    const fp64_tensor taps = {1, {filters, .size = {w[0].taps, w[1].taps, w[2].taps}}, NULL};
    FOR_EACH (p, y)
        *at(y, p) = call->params[BIAS] ? call->params[BIAS][p.c] : 0;
    FOR_EACH (p, x) {
        const double *weight = call->params[WEIGHT] + p.c * tensor_count(taps);
        FOR_EACH (tap, taps) {
            position to = p;
            to.c = p.c / (x.shape.c / groups) * filters + tap.c;
            if (move_to_result(call, &to, tap))
                *at(y, to) += *at(x, p) * *weight;
            weight++;
        }
    }
}

static const op_example examples[] = {
    {"3x9x3", "filters=4 kernel=3 stride=2 pad=1 output_pad=1", .result = "4x18x6"},
    {"5x5x2", "filters=17 kernel=2 stride=2 bias=no", .result = "17x10x4"},
    /* The stride leaves rows that only the bias reaches. */
    {"4x5x3", "filters=2 kernel=1x2 stride=3x1 output_pad=2x0 dilation=1x2 groups=2",
     .result = "2x15x5"},
    {"5", "filters=2 kernel=2", .result = "2x2x2"},
    {"3x7", "filters=2 kernel=4 stride=2 pad=1", .result = "2x14"},
    {"2x2x3x2", "filters=3 kernel=2x3x2 stride=2x1x2 pad=0x1x0", .result = "3x4x3x4"},
    {"3x4x4", "filters=2 kernel=3 stride=2 output_pad=2", .refusal = "under the stride"},
    {0}};

DEFINE_OP(conv_transpose, forward, examples)
