/* What the runners and the ONNX forms of max and average pooling share. */
#pragma once

#include "graph/op.h"

typedef struct {
    axis_window window[SPATIAL_AXES]; /* a stride of 0 stands for the window's size */
    int64_t ceil, count_pad;
} pool_settings;

extern const op op_maxpool, op_avgpool;
extern const struct onnx_forms maxpool_in_onnx, avgpool_in_onnx;

static inline pool_settings *pool_of(const node *n)
{
    return SETTINGS_OF(n, pool_settings);
}

static inline bool takes_maxima(const node *n)
{
    return n->op == &op_maxpool;
}

/* No window starts in the trailing padding. */
int64_t window_count(const axis_window *w, int64_t size, bool ceil);
