/* Bytes that are put aside for a while: in memory if they are few, and else in a temporary file
 * that has no name, in $TMPDIR or /var/tmp. */
#pragma once

#include "base/arith.h"
#include "base/error.h"

#define SPOOL_MEMORY_BYTES (256 * MIB)

typedef struct {
    const char *owner; /* the file that it is for, in messages */
    char *bytes;       /* NULL if they are in the file */
    bool has_file;
    int fd;
} spool;

/* Takes memory for up to `memory_bytes`, or where no file can be made. Close it even on failure. */
pleat_status spool_open(const char *owner, int64_t size, int64_t memory_bytes, spool *s,
                        pleat_error *error);
void spool_close(spool *s); /* accepts {0} */

pleat_status spool_write(const spool *s, int64_t offset, const void *from, int64_t size,
                         pleat_error *error);
pleat_status spool_read(const spool *s, int64_t offset, void *to, int64_t size, pleat_error *error);

/* Saves its first `size` bytes through gzip, as save_file would. */
pleat_status spool_save_gzipped(const spool *s, int64_t size, const char *path, pleat_error *error);
