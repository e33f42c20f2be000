/* One loader for each format. Each fills a data set that starts as {0}; call dataset_clear even on
 * failure. */
#pragma once

#include "backend/context.h"
#include "data/dataset.h"

/* array_files.c. `images` and `labels` are paths, or members of an .npz `archive` if that is not
 * NULL. `labels` may be NULL. */
pleat_status load_arrays(const char *archive, const char *images, const char *labels,
                         pleat_dataset *data, pleat_error *error);

/* The square grey or RGB image that has so many values; all 0 if there is none. */
tensor_shape square_image_of(int64_t values);

/* cifar.c. Joins the files, and names the classes from the list that lies beside the first. */
pleat_status load_cifar(const name_list *paths, pleat_dataset *data, pleat_error *error);
bool is_cifar_size(int64_t bytes);

/* csv_table.c. Without `wants_labels`, a label column is passed over. */
pleat_status load_csv(const pleat_context *context, const char *path, bool wants_labels,
                      pleat_dataset *data, pleat_error *error);

/* image_files.c. These list files, and leave the shape to inspect_image_files. The first takes
 * each folder in `path` as a class, and checks that it is one unless `surely_classes`; the second
 * takes one file, or all under a folder. */
pleat_status list_class_folders(const pleat_context *context, const char *path, bool surely_classes,
                                pleat_dataset *data, pleat_error *error);
pleat_status list_image_files(const char *path, bool is_folder, pleat_dataset *data,
                              pleat_error *error);

/* Finds the shape from the files' headers, and fails at a bad one. With `skip_bad_files` it decodes
 * them all instead, and drops the bad ones. */
pleat_status inspect_image_files(const pleat_context *context, bool skip_bad_files,
                                 pleat_dataset *data, pleat_error *error);

/* Adds the way out to the failure of an image file, unless memory was the cause. */
pleat_status advise_on_bad_file(pleat_status status, pleat_error *error);
