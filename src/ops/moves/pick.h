/* A *pick* stands for nodes that only move channels within each pixel: concats, slices and
 * shuffles. It reads the tensors before them all, so nothing in between is made. It has no backward
 * pass. */
#pragma once

#include "graph/graph.h"
#include "graph/op.h"

/* The node that gives the result of the one at `place` from the earliest tensors that it can: a
 * pick, a concat, or that node itself. Its inputs are places in `g`, which must outlive it. */
node shortest_pick(const graph *g, int place, const compute_device *device);
