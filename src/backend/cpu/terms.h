#pragma once

#include "backend/backend.h"
#include "backend/term_loops.h"

void cpu_sweep(const compute_device *d, const term_loops *sweep);
