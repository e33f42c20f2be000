/* A file of which every rank writes its own parts: through MPI-IO, or for a lone process directly.
 * As with save_file, nothing has the file's name until all is on disk. */
#pragma once

#include "base/save.h"
#include "comm/comm.h"

typedef struct {
    const comm *group;
    const char *path;
    bool through_mpi, has_pending;
    pending_file pending; /* rank 0's, or for a device every rank's */
    transport_handle handle;
    int folder; /* the open folder by way of which MPI-IO names the file, or -1 */
} shared_file;

/* Collective. Unless it fails, shared_file_finish must follow. */
pleat_status shared_file_begin(const comm *group, const char *path, shared_file *file,
                               pleat_error *error);

/* For rank 0. Claims room on the disk where that can be done, so that a lack shows at once. */
pleat_status shared_file_reserve(const shared_file *file, int64_t size, pleat_error *error);

pleat_status shared_file_write(const shared_file *file, int64_t offset, const void *bytes,
                               int64_t size, pleat_error *error);

/* Collective. Keeps the file if `status`, of the work so far, is PLEAT_OK on every rank. */
pleat_status shared_file_finish(shared_file *file, pleat_status status, pleat_error *error);
