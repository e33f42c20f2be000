/* The time of each layer of a net, in the form that callers see. */
#pragma once

#include <pleat/train.h>

#include "compile/net.h"
#include "compile/print.h"

/* Rows are the net's inputs and layers, and in training then the loss and the optimizer. */
typedef struct {
    int rows, frames;
    bool is_timed;        /* if not, every time is NaN */
    int64_t pitch;        /* rows of one frame, so that frames share no cache line */
    double (*seconds)[2]; /* [frame][row][forward, backward] */
    pleat_layer_time *list;
    node_kind *kinds;
} profile;

/* Call profile_free even on failure. */
pleat_status profile_create(const net *network, int frames, profile *made, pleat_error *error);
void profile_free(profile *p);

/* Adds the time since `start`, for which every frame stood still, to a row. */
static inline void profile_charge(const profile *p, int row, int direction, double start)
{
    p->seconds[row][direction] += (clock_seconds() - start) * p->frames;
}

/* Frames run side by side, so each counts for its share. */
const pleat_layer_time *profile_list(const profile *p);
