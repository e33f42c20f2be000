#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for fallocate and O_PATH */
#include "comm/shared_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/arith.h"

static pleat_status blame(const shared_file *file, pleat_status status, pleat_error *error)
{
    if (status != PLEAT_OK)
        error_prefix(error, "%s: cannot write", file->path);
    return status;
}

/* MPI-IO takes what comes before a ':' for a kind of file system, and Open MPI overruns a buffer on
 * a long path. So it is given a short one, by way of an open folder, where the system has /proc. */
static pleat_status open_through_folder(shared_file *file, char *name, pleat_error *error)
{
    char alias[128] = "", *slash = strrchr(name, '/');
#ifdef O_PATH
    if (slash) {
        *slash = '\0';
        file->folder = open(slash == name ? "/" : name, O_PATH | O_DIRECTORY | O_CLOEXEC);
        *slash = '/';
        snprintf(alias, sizeof alias, "/proc/self/fd/%d%s", file->folder, slash);
    }
#endif
    const comm *group = file->group;
    return group->fabric->via->open(group->handle, access(alias, W_OK) == 0 ? alias : name,
                                    &file->handle, error);
}

static void close_folder(shared_file *file)
{
    if (file->folder >= 0)
        close(file->folder);
    file->folder = -1;
}

/* MPI_File_open may hang when only some ranks fail, so each looks first. */
static pleat_status open_together(shared_file *file, pleat_error *error)
{
    const comm *group = file->group;
    char name[sizeof file->pending.temporary.path] = "";
    if (group->rank == 0)
        memcpy(name, pending_file_name(&file->pending),
               strlen(pending_file_name(&file->pending)) + 1);
    comm_broadcast(group, name, sizeof name, 0);
    const pleat_status seen =
        access(name, W_OK) == 0
            ? PLEAT_OK
            : FAIL(error, PLEAT_ERROR_IO, "%s: cannot write: %s; all ranks must share its folder",
                   file->path, strerror(errno));
    TRY(comm_agree(group, seen, error));
    const pleat_status status =
        comm_agree(group, blame(file, open_through_folder(file, name, error), error), error);
    if (status != PLEAT_OK)
        close_folder(file);
    return status;
}

/* MPI-IO cannot sync a device such as /dev/null, so each rank writes to that by itself. */
static pleat_status open_apart(shared_file *file, pleat_error *error)
{
    const pleat_status status =
        file->has_pending ? PLEAT_OK : pending_file_begin(file->path, &file->pending, error);
    file->has_pending = status == PLEAT_OK;
    return comm_agree(file->group, status, error);
}

pleat_status shared_file_begin(const comm *group, const char *path, shared_file *file,
                               pleat_error *error)
{
    *file =
        (shared_file){.group = group, .path = path, .has_pending = group->rank == 0, .folder = -1};
    const bool leads = group->rank == 0;
    TRY(comm_agree(group, leads ? pending_file_begin(path, &file->pending, error) : PLEAT_OK,
                   error));
    const bool is_device = comm_any(group, leads && file->pending.in_place);
    file->through_mpi = group->size > 1 && !is_device;
    const pleat_status status =
        file->through_mpi ? open_together(file, error) : open_apart(file, error);
    if (status != PLEAT_OK && file->has_pending)
        pending_file_discard(&file->pending);
    return status;
}

/* Not posix_fallocate, which writes every block where the file system cannot reserve. */
pleat_status shared_file_reserve(const shared_file *file, int64_t size, pleat_error *error)
{
    /* A claim that fails fills the disk first, if only for a moment. */
    struct statvfs disk;
    if (!file->pending.in_place && fstatvfs(file->pending.fd, &disk) == 0 && disk.f_blocks > 0 &&
        (double)size > (double)disk.f_bfree * (double)disk.f_frsize)
        return FAIL(error, PLEAT_ERROR_IO, "%s: cannot write %.1f MiB: %s", file->path,
                    (double)size / MIB, strerror(ENOSPC));
#ifdef __linux__
    if (!file->pending.in_place && fallocate(file->pending.fd, 0, 0, size) != 0 &&
        (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
        return FAIL(error, PLEAT_ERROR_IO, "%s: cannot write %.1f MiB: %s", file->path,
                    (double)size / MIB, strerror(errno));
#endif
    return PLEAT_OK;
}

pleat_status shared_file_write(const shared_file *file, int64_t offset, const void *bytes,
                               int64_t size, pleat_error *error)
{
    const fabric *shared = file->group->fabric;
    if (!file->through_mpi)
        return pending_file_write_at(&file->pending, offset, bytes, size, error);
    for (int64_t done = 0; done < size; done += shared->chunk_bytes)
        TRY(blame(file,
                  shared->via->write(file->handle, offset + done, (const char *)bytes + done,
                                     (int)min64(size - done, shared->chunk_bytes), error),
                  error));
    return PLEAT_OK;
}

pleat_status shared_file_finish(shared_file *file, pleat_status status, pleat_error *error)
{
    const comm *group = file->group;
    if (file->through_mpi) {
        pleat_error *first_error = status == PLEAT_OK ? error : NULL;
        const pleat_status closed =
            blame(file, group->fabric->via->close(file->handle, first_error), first_error);
        status = status == PLEAT_OK ? closed : status;
        close_folder(file);
    }
    status = comm_agree(group, status, error);
    if (file->has_pending && status == PLEAT_OK)
        status = pending_file_commit(&file->pending, error);
    else if (file->has_pending)
        pending_file_discard(&file->pending);
    return comm_agree(group, status, error);
}
