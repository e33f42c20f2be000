/* An open file whose two ends are in memory. They hold its signature, its header and its ending,
 * and often all of a thumbnail, so checking a data set takes one or two reads for each file. */
#pragma once

#include <stdint.h>

#include "base/error.h"

enum { FILE_END_BYTES = 4096 };

typedef struct {
    int fd;
    const char *path;
    int64_t size;
    uint8_t ends[2 * FILE_END_BYTES]; /* the first bytes and then the last, or the whole file */
} opened_file;

/* `path` must outlive the file. There is nothing to close on failure. */
pleat_status opened_file_open(const char *path, opened_file *file, pleat_error *error);
void opened_file_close(opened_file *file);

/* How much of `ends` is filled. */
static inline int64_t opened_file_held(const opened_file *file)
{
    return file->size < (int64_t)sizeof file->ends ? file->size : (int64_t)sizeof file->ends;
}

/* All of `count` bytes, from `at` on. */
pleat_status opened_file_read(const opened_file *file, int64_t at, void *to, int64_t count,
                              pleat_error *error);

/* The same from any descriptor. */
pleat_status read_at(int fd, const char *path, int64_t offset, void *to, int64_t bytes,
                     pleat_error *error);
