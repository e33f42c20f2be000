/* Making a held-out split for data that have none. */
#pragma once

#include "data/dataset.h"

/* Marks a fixed random tenth of each class, or the other nine tenths. Groups stay whole. Free
 * *marks even on failure. */
pleat_status dataset_mark_part(const pleat_dataset *data, pleat_split part, bool **marks,
                               pleat_error *error);

/* Keeps those images. */
pleat_status dataset_keep_part(pleat_dataset *data, pleat_split part, pleat_error *error);
