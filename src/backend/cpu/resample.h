/* Resampling, shared among a team's threads. */
#pragma once

#include "backend/cpu/team.h"
#include "kernels/resample.h"

int64_t cpu_resample_scratch(const cpu_team *cpu, const resampling *r);

void cpu_resample(const cpu_team *cpu, value_type type, const resampling *r, int64_t images,
                  const void *from, void *to, float *scratch);
