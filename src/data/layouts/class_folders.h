/* Downloads often sort their images into folders by something other than class. */
#pragma once

#include "data/dataset.h"

/* Refuses such folders in `path`, and says what they seem to be. `data` has each folder's name as a
 * class, and its files in order, up to ends[class]. Beside the folders lie `strays` images. With
 * `has_folds`, they are one level further down. */
pleat_status check_class_folders(const char *path, const pleat_dataset *data, const int64_t *ends,
                                 bool has_folds, int64_t strays, pleat_error *error);
