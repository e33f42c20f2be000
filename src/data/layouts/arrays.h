/* Images and labels as IDX or .npy arrays, in files of their own or in an archive. */
#pragma once

#include "data/layouts/layout.h"

/* Takes the arrays of `path` as the images and labels of splits, as their names say. */
pleat_status sort_arrays(const char *path, const name_list *arrays, data_location *where,
                         pleat_error *error);

/* `name` is a path, or a member of an .npz `archive` if that is not NULL. Images come first. */
pleat_status load_array_images(const pleat_context *context, const char *archive, const char *name,
                               pleat_dataset *data, pleat_error *error);
pleat_status load_array_labels(const char *archive, const char *name, pleat_dataset *data,
                               pleat_error *error);
pleat_status load_array_split(const split_request *request, pleat_dataset *data,
                              pleat_error *error);

/* Takes a caller's array as load_array_images takes a file of images, without a copy where it can.
 */
pleat_status adopt_images(const pleat_array *given, pleat_dataset *data, pleat_error *error);
