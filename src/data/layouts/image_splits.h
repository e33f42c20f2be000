/* Telling CLASS/ from SPLIT/CLASS/. Names alone do not: "train" and "test tube" are classes too. */
#pragma once

#include "data/layouts/layout.h"

/* Leaves `where` as it is if no folder in `in` holds images. */
pleat_status locate_image_folders(const char *path, const directory *in, data_location *where,
                                  pleat_error *error);
