/* Writing files so that a crash or a full disk never harms the one that was there. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/error.h"
#include "base/temporary.h"

/* Returns 0 or an errno value. A negative offset appends. */
int write_all(int fd, int64_t offset, const void *from, int64_t size);

/* A file that is written under a temporary name, then synced and renamed. A symbolic link is
 * followed; a device or a pipe, such as /dev/null, is written in place. */
typedef struct {
    const char *path;
    int fd;
    bool in_place;
    bool keep_existing; /* set it to have the commit fail rather than replace a file */
    char target[PATH_MAX];
    temporary_file temporary;
} pending_file;

/* Unless it fails, a commit or a discard must follow. */
pleat_status pending_file_begin(const char *path, pending_file *file, pleat_error *error);
pleat_status pending_file_append(const pending_file *file, const void *bytes, int64_t size,
                                 pleat_error *error);
pleat_status pending_file_write_at(const pending_file *file, int64_t offset, const void *bytes,
                                   int64_t size, pleat_error *error);
pleat_status pending_file_commit(pending_file *file, pleat_error *error);
void pending_file_discard(pending_file *file);

static inline const char *pending_file_name(const pending_file *file)
{
    return file->in_place ? file->target : file->temporary.path;
}

typedef struct {
    const void *bytes;
    size_t size;
} file_part;

/* All of the above, for a file that is at hand. */
pleat_status save_file(const char *path, const file_part *parts, int64_t count, pleat_error *error);

/* The same for one that `write` makes piece by piece. */
typedef pleat_status stream_writer(void *user, FILE *file, pleat_error *error);
pleat_status save_stream(const char *path, stream_writer *write, void *user, pleat_error *error);

/* Creates the folders on the way to `path`, as far as it can. It changes `path` meanwhile. */
void make_parent_folders(char *path);

/* Whether save_file could create `path`. */
pleat_status check_savable(const char *path, pleat_error *error);
