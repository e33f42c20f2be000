/* What held-out images share with training ones. <pleat/splits.h> describes this. */
#pragma once

#include "data/dataset.h"

pleat_status dataset_find_overlap(const pleat_dataset *data, const pleat_dataset *training,
                                  uint8_t *overlaps, pleat_error *error);
