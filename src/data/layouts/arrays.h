/* Images and labels as IDX or .npy arrays, in files of their own or in an archive. */
#pragma once

#include "data/layouts/layout.h"

/* Takes the arrays of `path` as the images and labels of splits, as their names say. */
pleat_status sort_arrays(const char *path, const name_list *arrays, data_location *where,
                         pleat_error *error);

/* `images` and `labels` are paths, or members of an .npz `archive` if that is not NULL. `labels`
 * may be NULL. */
pleat_status load_arrays(const char *archive, const char *images, const char *labels,
                         pleat_dataset *data, pleat_error *error);
pleat_status load_array_split(const split_request *request, pleat_dataset *data,
                              pleat_error *error);

/* Takes a caller's array as load_arrays takes a file of images, without a copy where it can. */
pleat_status adopt_images(const pleat_array *given, pleat_dataset *data, pleat_error *error);

/* The square grey or RGB image that has so many values; all 0 if there is none. */
tensor_shape square_image_of(int64_t values);
