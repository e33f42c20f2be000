/* One copy of an array data set for all the ranks of a host. */
#pragma once

#include "backend/context.h"
#include "data/dataset.h"

/* Fills a data set that has only its options and path. It makes no collective call. */
typedef pleat_status array_loader(const void *user, pleat_dataset *data, pleat_error *error);

/* Collective. Of the ranks that find the same thing at `path`, the first loads it, and all map its
 * result. Where they cannot, and for a NULL path, each loads its own. */
pleat_status dataset_load_shared(const pleat_context *context, const char *path, array_loader *load,
                                 const void *user, pleat_dataset *data, pleat_error *error);
