/* Making a held-out split for data that have none. */
#pragma once

#include "data/dataset.h"

/* Keeps a fixed random tenth of each class, or the other nine tenths. */
pleat_status dataset_keep_part(pleat_dataset *data, pleat_split part, pleat_error *error);
