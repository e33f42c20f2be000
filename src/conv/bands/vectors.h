/* A dense layer on a few vectors. Its weights are read once, as they lie. */
#pragma once

#include "backend/cpu/team.h"
#include "kernels/bands.h"

/* The product, and then the function. */
void multiply_vectors(const cpu_team *cpu, const matrix_vectors *product, band_function function);
