/* What other libraries call the tensors of the built-in networks. */
#pragma once

#include "graph/graph.h"

enum { NAMINGS = 4 };

/* The name of parameter `index` of a node in one of the NAMINGS, of which pleat's own is the first;
 * empty if that has none for it. */
tensor_name weight_name(const node *n, int index, int naming);
