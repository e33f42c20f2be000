/* The members of the family `phases` that are compiled only for floats. */
#pragma once

#include "kernels/isa/isa.h"
#include "kernels/phases.h"

extern const line_transform KERNEL(winograd_lines)[], KERNEL(fft_lines)[];

void KERNEL(unroll_plane)(const unrolled_plane *u, const float *plane, float *copies);
void KERNEL(multiply_listed)(const listed_product *p);
void KERNEL(multiply_listed_dots)(const listed_product *p);
