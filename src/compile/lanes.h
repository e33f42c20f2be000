/* The choice of layout. */
#pragma once

#include "backend/backend.h"
#include "graph/graph.h"

/* Whether the graph runs faster in the lane layout, a chunk of images at a time. */
bool graph_suits_lanes(const graph *g, const compute_device *device, int64_t batch_images);
