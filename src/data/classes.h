/* Classes whose names people typed, as folders or as labels in a table. */
#pragma once

#include "data/dataset.h"
#include "device/context.h"

/* Tidies the names, joins the classes that then have the same, and gives notice of any that still
 * look alike. They end in the order of their bytes; with `keeps_order`, only if some were joined.
 */
pleat_status dataset_tidy_classes(const pleat_context *context, bool keeps_order,
                                  pleat_dataset *data, pleat_error *error);

/* One of `known` that differs from `name` only in case or width, or NULL. */
const char *find_lookalike(const name_list *known, const char *name);
