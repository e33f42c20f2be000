/* Cases in the caller's own arrays. */
#pragma once

#include "data/dataset.h"

/* Lists them in a data set that has only its options. They are yet to be inspected. */
pleat_status cases_from_arrays(const pleat_cases *cases, pleat_dataset *data, pleat_error *error);
