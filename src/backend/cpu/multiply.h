/* A multiplication with broadcasting, shared among the host's threads. */
#pragma once

#include "backend/cpu/team.h"
#include "kernels/multiply.h"

/* The bits of the result do not depend on the threads. */
void cpu_multiply(const cpu_team *cpu, value_type type, const multiplication *m);
