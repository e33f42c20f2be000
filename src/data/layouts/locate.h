/* Finding out which layout a path has, and where its splits are. */
#pragma once

#include "data/layouts/layout.h"

/* `path` must outlive `where`. Call location_free even on failure. */
pleat_status locate_data(const char *path, data_location *where, pleat_error *error);

/* The split that `path` is of a data set in the folder above it, which has others too; or else
 * STORED_SPLITS. */
pleat_status split_among_neighbours(const char *path, stored_split *split, pleat_error *error);
