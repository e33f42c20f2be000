/* Opening data sets of cases, and looking at them as a model would. */
#pragma once

#include "data/cases/fit.h"
#include "data/cases/prepared.h"
#include "scan_files.h"

/* The options need no size. It starts `notices` afresh. */
pleat_status open_cases(const char *path, pleat_dataset_options options, pleat_dataset **data);

/* All that is stored for training. */
pleat_dataset *open_whole(const char *path, pleat_dataset_options options);
void assert_cases_refused(const char *path, pleat_dataset_options options, const char *words);

/* That of a new 3-D model; it lasts until the next call. */
scan_preparation *fit_to(const pleat_dataset *data, pleat_standardize standardize);

/* `expected` has the names, joined by blanks. */
void assert_classes(const pleat_dataset *data, const char *expected);

/* Free the results. */
int32_t *read_classes(const pleat_dataset *data, int64_t index, const scan_preparation *how,
                      answer_grid grid);
float *read_prepared(const pleat_dataset *data, int64_t index, const scan_preparation *how);
