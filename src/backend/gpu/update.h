/* An optimizer's step on a GPU, which holds the whole model. */
#pragma once

#include "backend/gpu/gpu.h"
#include "backend/update.h"

void gpu_update(gpu *g, const weight_update *update);
