/* Convolution as it is defined: plain loops, in fp64, on NCDHW and KCTRS. */
#pragma once

#include "tensor/geometry.h"

/* Writes y, dx or dw, as the pass says, from the other two. `bias` may be NULL; it is added to
 * each channel of y or dx. */
void reference_conv(const conv_geometry *g, pleat_pass pass, double *x, double *w,
                    const double *bias, double *y);
