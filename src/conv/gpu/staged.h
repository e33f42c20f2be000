/* Running a GPU's plan on arrays that may be the host's. */
#pragma once

#include "conv/types.h"

/* Arrays that are not the device's are copied there and back. It waits for the results. */
pleat_status conv_run_staged(const conv_plan *plan, const conv_call *call, float *workspace,
                             pleat_error *error);

/* conv_pack for such filters, into the device's memory. */
pleat_status conv_pack_staged(const conv_plan *plan, const float *w, float *packed,
                              pleat_error *error);
