/* The choice of layout. */
#pragma once

#include "compile/setup.h"
#include "graph/graph.h"

/* Whether the graph runs faster in the lane layout, a chunk of images at a time. */
bool graph_suits_lanes(const graph *g, const compute_device *device, int64_t batch_images);

/* The setup of one such chunk, which one thread runs. */
static inline net_setup setup_in_lanes(net_setup whole)
{
    whole.device.cpu.threads = whole.device.cpu.workers = 1;
    whole.layout = LAYOUT_LANES;
    whole.batch = LANE_IMAGES;
    whole.arithmetic = VALUES_FP32;
    return whole;
}
