/* NumPy's .npz: a zip archive of .npy files. */
#pragma once

#include "base/names.h"
#include "formats/array.h"

/* Adds the names of the arrays, such as "x_train.npy", in sorted order. */
pleat_status npz_list(const char *path, name_list *members, pleat_error *error);

/* As array_load. */
pleat_status npz_load(const char *path, const char *member, bool keep_bytes, file_array *array,
                      pleat_error *error);

/* Stores each tensor as NAME.npy, without compression. */
pleat_status npz_save(const char *path, const char *const *names, const pleat_tensor *tensors,
                      int64_t count, pleat_error *error);

/* "PATH[MEMBER]" for messages, or just the member if `path` is NULL. */
typedef struct {
    char chars[768];
} member_name;

member_name npz_name(const char *path, const char *member);
