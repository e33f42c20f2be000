/* Writing files so that a crash or a full disk never harms the one that was there. */
#pragma once

#include "base/error.h"

typedef struct {
    const void *bytes;
    size_t size;
} file_part;

/* Writes the parts under a temporary name, syncs, and renames. A symbolic link is followed; a
 * device or a pipe, such as /dev/null, is written in place. */
pleat_status save_file(const char *path, const file_part *parts, int64_t count, pleat_error *error);

/* Whether save_file could create `path`. */
pleat_status check_savable(const char *path, pleat_error *error);
