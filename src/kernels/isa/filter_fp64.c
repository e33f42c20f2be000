#define REAL_IS_DOUBLE
#include "kernels/isa/filter_direct.h"
#include "kernels/isa/filter_fft.h"

const filter_kernels KERNEL(filter_fp64) = {REAL_LANES,   correlate, rows_forward, filter_strip,
                                            rows_inverse, scale,     NULL};
