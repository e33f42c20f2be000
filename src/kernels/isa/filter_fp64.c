#define REAL_IS_DOUBLE
#include "kernels/isa/filter_direct.h"
#include "kernels/isa/filter_fft.h"
#include "kernels/isa/filter_guard.h"
#include "kernels/isa/filter_rows.h"

const filter_kernels KERNEL(filter_fp64) = {REAL_LANES,   correlate, rows_forward, filter_strip,
                                            rows_inverse, scale,     NULL,         &guard};
const depth_kernels KERNEL(depth_fp64) = {filter_stack, witness_in_planes};
