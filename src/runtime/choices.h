/* Handing one rank's choices of algorithms to the others. */
#pragma once

#include "base/names.h"
#include "comm/comm.h"

/* Collective. Appends the root's `own` to `all`, on every rank. */
pleat_status share_choices(const comm *world, int root, const name_list *own, name_list *all,
                           pleat_error *error);
