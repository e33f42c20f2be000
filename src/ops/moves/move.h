/* What the ops that only move values share. */
#pragma once

#include "graph/op.h"
#include "tensor/move.h"

/* On the layer's device, in its type. */
void layer_move(const layer *l, strided_move move, const float *from, float *to);

/* Takes dy to dx[input] against a move of the forward pass. What that left unread gets zeros. */
void layer_move_back(const layer *l, const layer_call *call, int input, strided_move move);

/* A setting that names one of a layer's axes, as an index for shape_axis. */
#define AXIS_SETTING(type, member)                                                       \
    {                                                                                    \
        "axis", SETTING_WORD, SETTING_AT(type, member), .words = "c d h w", .version = 2 \
    }

/* Checks an axis, and gives the node one more if descriptions spell it. */
pleat_status check_axis(node *n, int64_t axis, pleat_error *error);

static inline range *region_axis(const tensor_region *r, int64_t axis)
{
    return (range *)(axis == LAYER_CHANNELS ? &r->channels : &r->axes[axis - LAYER_PIXELS]);
}

/* A layer's axis among those of an ONNX tensor of this rank. */
static inline int64_t onnx_axis(int64_t axis, int rank)
{
    return axis == LAYER_CHANNELS ? 1 : rank - (LAYER_AXES - axis);
}
