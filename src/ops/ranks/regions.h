/* Copying between channels-last arrays that hold different regions of one tensor. */
#pragma once

#include "backend/context.h"
#include "tensor/region.h"

/* The same region of each of some samples. */
typedef struct {
    float *values;
    tensor_region held;
} region_array;

typedef enum { REGION_COPY, REGION_ADD } region_move_kind;

/* Both arrays must hold `moved`. */
void region_move(const cpu_team *cpu, int64_t samples, tensor_region moved, region_array from,
                 region_array to, region_move_kind kind);
void region_zero(const cpu_team *cpu, int64_t samples, tensor_region zeroed, region_array in);
