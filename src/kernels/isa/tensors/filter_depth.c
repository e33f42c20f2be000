/* These are compiled with the filter's other kernels, whose code they share. */
#include "kernels/filter_depth.h"

#include "kernels/isa/values.h"

extern const depth_kernels KERNEL(depth_fp32), KERNEL(depth_fp64);

const filter_depth_kernels TYPED(filter_depth) = {&KERNEL(depth_fp32), &KERNEL(depth_fp64)};
