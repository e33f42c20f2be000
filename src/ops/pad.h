/* What windows need to know of a `pad` before them. */
#pragma once

#include "graph/op.h"

typedef struct {
    int64_t before, after;
} axis_margins;

/* The margins of each spatial axis, if the node does nothing but fill those with `fill`; else
 * NULL. */
const axis_margins *margins_filled_with(const node *n, double fill);
