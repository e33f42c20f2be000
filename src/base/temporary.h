/* Temporary files whose names never recur, and that the next writer clears after a kill.
 *
 * .pleat-SYSTEM-RANDOM.tmp is in use while its writer holds a lock on .pleat-SYSTEM-RANDOM.lock.
 * That is a file of its own because MPI-IO locks the data on NFS. */
#pragma once

#include <limits.h>

typedef struct {
    char path[PATH_MAX + 48];
    int lock; /* a descriptor, or -1 */
} temporary_file;

/* `folder` is empty or ends in a slash. Returns a descriptor, or -1 with errno set. */
int temporary_create(const char *folder, temporary_file *file);

/* Call it once the file has been renamed or removed. */
void temporary_release(temporary_file *file);
