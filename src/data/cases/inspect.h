/* Reading all cases once, with the work shared among threads and ranks. */
#pragma once

#include "backend/context.h"
#include "data/dataset.h"

/* Finds their sizes, statistics, fingerprints and classes. Fails at a bad case, or with
 * skip_bad_files drops it. */
pleat_status cases_inspect(const pleat_context *context, pleat_dataset *data, pleat_error *error);

/* Brings data->info up to date, as is needed once cases have been filtered. */
void cases_describe(pleat_dataset *data);
