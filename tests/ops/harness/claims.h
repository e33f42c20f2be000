/* What an op's row says about it, held to its definition. Each fails the test if the row is wrong.
 */
#pragma once

#include "trial.h"

/* The settings, the version, and whether the examples cover them and every kind of shape. */
void check_row(const op *kind);

/* input_region, sums_over_batch, is_identity, picks_values and result_range, for an example's
 * trial. */
void check_claims(const trial *t);
