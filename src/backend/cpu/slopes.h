/* A rectifier with slopes, shared among the host's threads. */
#pragma once

#include "backend/cpu/team.h"
#include "kernels/slopes.h"
#include "tensor/layout.h"

typedef struct {
    sloped_values values; /* channels-last, or in lanes */
    value_type type;
    tensor_layout layout;
    int64_t pixels;
    int64_t slope_count; /* 1, or one for each channel */
    const float *slopes;
    float *gradient; /* of the slopes; optional */
} cpu_slopes_task;

/* In floats. It reads no array, and is enough for fewer values too. */
int64_t cpu_slopes_scratch(const cpu_team *cpu, const cpu_slopes_task *task, bool with_gradient);

void cpu_apply_slopes(const cpu_team *cpu, const cpu_slopes_task *task, float *scratch);
