/* Listing a data set's cases, and opening their files. */
#pragma once

#include "data/cases/case_set.h"
#include "data/dataset.h"

/* Gives a data set room for `most` cases, and none yet. */
pleat_status cases_create(pleat_dataset *data, pleat_task task, int64_t most, pleat_error *error);
pleat_status cases_add(pleat_dataset *data, char *const *files, int64_t count,
                       const char *answer_file, pleat_error *error);

/* `expected` is as in scan_options. Call scan_close even on failure. */
pleat_status case_open_scan(const pleat_dataset *data, const one_case *c, tensor_shape expected,
                            scan *image, pleat_error *error);
pleat_status case_open_answer(const pleat_dataset *data, const one_case *c, tensor_shape expected,
                              scan *answer, pleat_error *error);
