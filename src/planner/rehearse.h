/* Timing one rank's share of a training step, with no other ranks. */
#pragma once

#include "planner/planner.h"

/* Collective: every rank runs the first part of the split, in step with the others, and all get the
 * same times. */
pleat_status rehearse(const pleat_planner *p, rank_split split, double seconds[PHASES],
                      pleat_error *error);
