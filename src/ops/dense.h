/* A convolution whose filters cover the whole image runs as this op. */
#pragma once

#include "graph/op.h"

extern const op op_dense;
