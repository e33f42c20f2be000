#pragma once

#include "backend/cpu/team.h"
#include "tensor/move.h"

void cpu_move(const cpu_team *cpu, value_type type, const strided_move *move, const void *from,
              void *to);
