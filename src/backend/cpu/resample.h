/* Resampling, shared among a team's threads. */
#pragma once

#include "backend/cpu/team.h"
#include "kernels/resample.h"

/* Whether cpu_resample can give the results of floats as *planes*, in NCDHW. */
bool resamples_to_planes(const resampling *r);

int64_t cpu_resample_scratch(const cpu_team *cpu, const resampling *r, bool to_planes);

void cpu_resample(const cpu_team *cpu, value_type type, const resampling *r, int64_t images,
                  const void *from, void *to, bool to_planes, float *scratch);
