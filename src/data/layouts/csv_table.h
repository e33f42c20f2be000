/* Images from a CSV file, one to a row. A row is read, or else the file is refused. */
#pragma once

#include "backend/context.h"
#include "data/dataset.h"
#include "data/layouts/survey.h"

/* Without `wants_labels`, a label column is passed over. `split` counts only if a column tells it.
 */
pleat_status load_csv(const pleat_context *context, const char *path, stored_split split,
                      bool wants_labels, pleat_dataset *data, pleat_error *error);
