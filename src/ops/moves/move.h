/* What the ops that only move values share. */
#pragma once

#include "graph/op.h"
#include "tensor/move.h"

/* On the layer's device, in its type. */
void layer_move(const layer *l, strided_move move, const float *from, float *to);

/* A setting that names one of a layer's axes, as an index for shape_axis. */
#define AXIS_SETTING(type, member)                                                       \
    {                                                                                    \
        "axis", SETTING_WORD, SETTING_AT(type, member), .words = "c d h w", .version = 2 \
    }
