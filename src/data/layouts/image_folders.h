/* Image files, with a folder for each class. They are only listed here, and inspected later. */
#pragma once

#include "data/layouts/layout.h"

/* Lists one file, or all under a folder, without labels. */
pleat_status list_image_files(const char *path, pleat_dataset *data, pleat_error *error);
