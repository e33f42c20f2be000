#pragma once

#include "graph/op.h"

extern const op op_scale;

/* A scale without a bias, whose weights start as `start`. */
node scale_after(int input, double start);
