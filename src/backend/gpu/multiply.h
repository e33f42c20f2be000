/* A multiplication with broadcasting on a GPU. */
#pragma once

#include "backend/gpu/gpu.h"
#include "kernels/multiply.h"

/* Of floats, where n * pixels * channels is at most GPU_MAX_FLOATS. */
void gpu_multiply(gpu *g, const multiplication *m);
