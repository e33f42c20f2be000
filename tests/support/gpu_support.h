/* What the cmocka tests of a GPU share. */
#pragma once

#include "support.h"

/* One context for the whole program, since each would compile its own kernels. It plans as for a
 * large GPU, so that sums are split as they would be there. */
pleat_context *device_context(void);

/* Opens that context, or says why not. */
bool device_is_missing(void);

float *device_copy_of(const float *values, int64_t count);
