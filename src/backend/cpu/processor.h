/* The name and the speed of the host's processor. */
#pragma once

#include "backend/cpu/team.h"

/* FLOP/s of the bare multiply-add loop on all threads. */
double cpu_measure_peak(const cpu_team *cpu, value_type arithmetic, double seconds);

/* Whether it can start two additions and two multiply-adds of vectors in every cycle. */
bool cpu_has_spare_adders(void);

/* The processor's model name, or "unknown". */
typedef struct {
    char chars[128];
} cpu_name;

cpu_name cpu_model_name(void);
