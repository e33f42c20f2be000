/* Handing one rank's choices of algorithms to the others. */
#pragma once

#include "base/names.h"
#include "comm/comm.h"

/* Collective. The other ranks' lists, which start empty, become copies of rank 0's. */
pleat_status share_choices(const comm *world, name_list *choices, pleat_error *error);
