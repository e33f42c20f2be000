/* Ops that put all of a sample's values in another order. */
#pragma once

#include "ops/moves/move.h"

/* The simplest node that reads `source` through a view of at most MAX_LIST_NUMBERS loops, and holds
 * what it sees in this shape. */
node rearranging_node(const node *source, const tensor_view *view, tensor_shape shape,
                      int spatial_axes);
