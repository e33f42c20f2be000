/* One NaN or infinity would spoil a whole tile of an FFT, and so would a huge "no data" value. The
 * transform leaves such pixels out, and the results whose windows hold them are set afterwards. */
#pragma once

#include "filter/engine.h"

/* Sets the results of k filters whose windows hold a NaN. `scratch` holds an int64_t for each
 * column. Returns whether it saw an outlier of another kind, which needs direct sums. */
bool spread_nan(const filter_method *m, int64_t k, const filter_block *block, int64_t *scratch);

/* The columns of results, in some rows, whose windows may hold an outlier that is not NaN. */
range reach_of_huge(const filter_method *m, const filter_block *block, range rows);
