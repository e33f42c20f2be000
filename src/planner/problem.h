/* One convolution against its bounds; see pleat_conv_count_traffic. */
#pragma once

#include "planner/hardware.h"
#include "tensor/geometry.h"

pleat_status count_traffic(const cpu_team *cpu, const conv_geometry *g, int64_t fast_memory,
                           int64_t ranks, const pleat_hardware *hardware,
                           pleat_conv_traffic *traffic, pleat_error *error);
