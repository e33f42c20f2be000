/* ONNX has no adaptive pooling, but along one axis it is a product with a constant matrix. */
#pragma once

#include "base/arith.h"

/* Element `index`, by rows, of the matrix that averages `in` pixels into `out`. That for rows
 * (axis 0) is out x in, and goes on the left; that for columns is in x out, and goes on the right.
 * The windows are PyTorch's. */
static inline float averaging_matrix(int axis, int64_t in, int64_t out, int64_t index)
{
    const int64_t from = axis ? index / out : index % in, to = axis ? index % out : index / in;
    const range taps = {to * in / out, ceil_div((to + 1) * in, out)};
    return from >= taps.first && from < taps.end ? 1 / (float)range_size(taps) : 0;
}
