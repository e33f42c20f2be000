/* Some options are about one data set: which table it has, and which columns give its files and
 * splits. A model keeps them, since without them its test images could pass for training ones. */
#pragma once

#include "backend/context.h"
#include "data/dataset.h"
#include "formats/directory.h"
#include "formats/json.h"

/* Returns `object`, with these options added if any is set; NULL for lack of memory. */
json_t *with_table_options(json_t *object, const pleat_dataset *data);

/* Fills what `options` leave open with those of such an object that may fit the data at `path`, and
 * returns whether there were any. The object and `table` must outlive the options. Collective. */
bool adopt_table_options(const pleat_context *context, const json_t *object, const char *path,
                         pleat_dataset_options *options, path_text *table);

/* Gives a notice if the model's table may be another one for the same images. */
void tell_of_other_table(const pleat_context *context, const json_t *object,
                         const pleat_dataset *data);

/* For a run that resumes on other data than it had: fails if an option that it had is left out.
 * `labelled_by` is the object's text, or NULL. */
pleat_status check_table_options(const char *labelled_by, const pleat_dataset *data,
                                 pleat_error *error);
