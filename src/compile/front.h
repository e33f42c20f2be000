/* In inference on a batch, a network's first layers have tensors that outgrow every cache, and few
 * weights. They are its *front*: each thread takes one sample at a time through them, in memory of
 * its own. The other layers take the whole batch, which reads their weights only once. */
#pragma once

#include "compile/setup.h"
#include "graph/graph.h"

/* The place after the last layer of the front, or 0 if there is none. */
int front_end(const graph *g, const net_setup *setup);

static inline net_setup setup_of_front(net_setup whole)
{
    whole.device.cpu.threads = whole.device.cpu.workers = 1;
    whole.batch = 1;
    return whole;
}
