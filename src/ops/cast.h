/* The nodes that a pass puts between layers of different types. No description names them. */
#pragma once

#include "graph/op.h"

/* The result of `source`, which is at `place`, in another type; or a copy, in the same. */
node conversion_of(const node *source, int place, value_type type);

bool is_conversion(const node *n);
