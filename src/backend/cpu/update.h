/* An optimizer's step on the host's threads. */
#pragma once

#include "backend/cpu/team.h"
#include "backend/update.h"

void cpu_update(const cpu_team *cpu, const weight_update *update);
