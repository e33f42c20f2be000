#include "definition.h"

/* Whether a pixel of the input shares some area with a cell of the result's even grid. */
static bool overlaps(position pixel, tensor_shape in, position cell, tensor_shape out)
{
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        if ((pixel.along[axis] + 1) * out.size[axis] <= cell.along[axis] * in.size[axis] ||
            pixel.along[axis] * out.size[axis] >= (cell.along[axis] + 1) * in.size[axis])
            return false;
    return true;
}

static void forward(const op_call *call)
{
    const fp64_tensor x = call->x[0], pixels = box_of(x.shape.d, x.shape.h, x.shape.w);
    FOR_EACH (cell, call->y) {
        double sum = 0, count = 0;
        FOR_EACH (p, pixels) {
            if (overlaps(p, x.shape, cell, call->y.shape)) {
                sum += *at(x, (position){cell.n, cell.c, .along = {p.d, p.h, p.w}});
                count++;
            }
        }
        *at(call->y, cell) = sum / count;
    }
}

static const op_example global[] = {{"19x9x5", "", .result = "19x1x1"},
                                    {"7", "", .result = "7"},
                                    {"3x11", "", .result = "3x1"},
                                    {"2x3x4x5", "", .result = "2x1x1x1"},
                                    {0}};

static const op_example adaptive[] = {{"5x9x10", "size=4x5", .result = "5x4x5"},
                                      {"19x8x6", "size=2x3", .result = "19x2x3"},
                                      {"3x4x5", "size=6x1", .result = "3x6x1"},
                                      {"3x4x5", "size=4x5", .result = "3x4x5"},
                                      {"7", "size=2", .result = "7x2x2"},
                                      {"3x11", "size=1x4", .result = "3x4"},
                                      {"2x3x4x5", "size=3x2x2", .result = "2x3x2x2"},
                                      {"2x3x4x5", "size=1x1x2", .result = "2x1x1x2"},
                                      {"2x4x4x4", "size=3x2x3", .result = "2x3x2x3"},
                                      {0}};

DEFINE_OP(global_avgpool, forward, global)
DEFINE_OP(adaptive_avgpool, forward, adaptive)
