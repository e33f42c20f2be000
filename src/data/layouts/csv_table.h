/* Images from a CSV file, one to a row. A row is read, or else the file is refused. */
#pragma once

#include "backend/context.h"
#include "data/dataset.h"

/* Without `wants_labels`, a label column is passed over. */
pleat_status load_csv(const pleat_context *context, const char *path, bool wants_labels,
                      pleat_dataset *data, pleat_error *error);
