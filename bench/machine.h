/* The two rates that limit any op, on a context's threads. Each is the best of several tries. */
#pragma once

#include "backend/context.h"

/* FLOP/s of a bare loop of multiply-adds. */
double best_peak(const pleat_context *context);

/* Bytes a second of a += b, on arrays that no cache holds. */
double memory_bandwidth(const cpu_team *cpu);
