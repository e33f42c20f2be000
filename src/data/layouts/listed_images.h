/* Image files whose labels are in a table, or in their names. Class folders may be a second way to
 * read the same files, or may serve some of the splits. */
#pragma once

#include "data/layouts/layout.h"

/* Whether an option says that the labels are in a table or in names. */
bool asks_for_listing(const pleat_dataset_options *options);

/* Fills where->listed from the images under `root`, or leaves `where` without splits if the labels
 * are not in these tables. The options' table or pattern takes their place. */
pleat_status locate_listed_images(const char *root, const name_list *tables, data_location *where,
                                  pleat_error *error);
