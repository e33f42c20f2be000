/* The chains of layers that a row says it can fuse into one. */
#pragma once

#include "trial.h"

typedef void trial_check(const trial *t);

/* Makes a trial of the example with each such set of neighbours. */
void for_each_chain(const op *kind, const op_example *example, trial_check *check);
