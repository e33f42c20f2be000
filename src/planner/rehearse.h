/* Timing one rank's share of a training step, with no other ranks. */
#pragma once

#include "planner/planner.h"

/* Collective: the ranks take the split's stages in turn, and run the first part of each in step
 * with each other. All correct their planners by the same times. */
pleat_status rehearse(pleat_planner *p, rank_split split, pleat_error *error);
