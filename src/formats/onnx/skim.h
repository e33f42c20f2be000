/* A first walk over a file, before protobuf-c unpacks it. That library allocates for every field,
 * so the walk holds the file to the limits; and it copies all that it unpacks, so it is given an
 * *outline*, in which each tensor's raw data are only a raw_place. */
#pragma once

#include "base/text.h"

typedef struct {
    int64_t offset, size; /* in the file's bytes */
} raw_place;

/* Free *outline. It is NULL if a field runs past its end. */
pleat_status skim_file(const char *path, slice file, uint8_t **outline, int64_t *size,
                       pleat_error *error);
