/* Some options are about one data set: which table it has, and which columns give its files and
 * splits. A model keeps them with a hash of the data's name, and they hold only for data of that
 * name. Without them, its own test images could pass for training ones. */
#pragma once

#include "backend/context.h"
#include "data/dataset.h"
#include "formats/directory.h"
#include "formats/json.h"

/* Returns `object`, with these options added if any is set; NULL for lack of memory. */
json_t *with_table_options(json_t *object, const pleat_dataset *data);

/* Fills what `options` leave open from such an object, which must outlive them, as must `table`.
 * Collective. */
pleat_status adopt_table_options(const pleat_context *context, const json_t *object,
                                 const char *path, pleat_dataset_options *options, path_text *table,
                                 pleat_error *error);

/* For a run that resumes on other data than it had: fails if an option that it had is left out.
 * `labelled_by` is the object's text, or NULL. */
pleat_status check_table_options(const char *labelled_by, const pleat_dataset *data,
                                 pleat_error *error);
