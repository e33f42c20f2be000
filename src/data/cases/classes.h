/* Which classes a data set's masks have, and whether that is beyond doubt. */
#pragma once

#include "backend/context.h"
#include "data/cases/labels.h"

/* Takes the ignored label from dataset.json, unless the options have one. */
void adopt_ignored_label(case_set *set);

/* Refuses a mask with a label that dataset.json lacks, if that lists any. */
pleat_status check_declared_labels(const pleat_dataset *data, one_case *c, pleat_error *error);

/* Gives the data set its classes, from dataset.json or from all its masks. */
pleat_status settle_classes(const pleat_context *context, pleat_dataset *data, pleat_error *error);

known_labels labels_of_set(const pleat_dataset *data);

/* Makes the data set's classes a model's. */
void take_classes(const pleat_dataset *data, scan_preparation *how);

/* Sets the counts of data->cases->info. */
void count_classes(pleat_dataset *data);
