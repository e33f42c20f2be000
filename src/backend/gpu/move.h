#pragma once

#include "backend/gpu/gpu.h"
#include "tensor/move.h"

void gpu_move(gpu *g, const strided_move *move, const float *from, float *to);
