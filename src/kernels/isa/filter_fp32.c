#include "kernels/isa/filter_direct.h"
#include "kernels/isa/filter_fft.h"

const filter_kernels KERNEL(filter_fp32) = {REAL_LANES,   LARGEST_PIXEL, correlate,
                                            rows_forward, strip_forward, strip_inverse,
                                            rows_inverse, scale};
