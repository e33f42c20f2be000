#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for renameat2 */
#include "base/save.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

/* The static functions return 0 or an errno value. */

/* Unlike realpath alone, this follows a link to a file that does not exist yet. */
static int find_target(const char *path, char target[PATH_MAX])
{
    enum { MAX_LINKS = 40 };
    if (realpath(path, target))
        return 0;
    struct stat pipe;
    if (snprintf(target, PATH_MAX, "%s", path) >= PATH_MAX)
        return ENAMETOOLONG;
    for (int links = 0; stat(target, &pipe) != 0; links++) {
        char next[PATH_MAX];
        const ssize_t length = readlink(target, next, sizeof next);
        if (length <= 0)
            return 0;
        const int kept = next[0] == '/' ? 0 : folder_length(target);
        if (links == MAX_LINKS || kept + length >= PATH_MAX)
            return links == MAX_LINKS ? ELOOP : ENAMETOOLONG;
        memcpy(target + kept, next, (size_t)length);
        target[kept + length] = '\0';
    }
    return 0;
}

/* Creates the temporary file, unless the target has to be written in place. */
static int create(const char *path, pending_file *out)
{
    *out = (pending_file){.path = path, .fd = -1, .temporary.lock = -1};
    const int code = path[0] ? find_target(path, out->target) : ENOENT;
    if (code)
        return code;
    struct stat old;
    const bool exists = stat(out->target, &old) == 0;
    if (!exists && errno != ENOENT)
        return errno;
    if (exists && S_ISDIR(old.st_mode))
        return EISDIR;
    if (exists && access(out->target, W_OK))
        return errno;
    out->in_place = exists && !S_ISREG(old.st_mode);
    if (out->in_place)
        return 0;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s", folder_length(out->target), out->target);
    out->fd = temporary_create(folder, &out->temporary);
    if (out->fd < 0)
        return errno;
    if (exists)
        fchmod(out->fd, old.st_mode & 0777);
    return 0;
}

int write_all(int fd, int64_t offset, const void *from, int64_t size)
{
    const char *bytes = from;
    for (int64_t done = 0; done < size;) {
        const size_t left = (size_t)(size - done);
        const ssize_t wrote = offset < 0 ? write(fd, bytes + done, left)
                                         : pwrite(fd, bytes + done, left, offset + done);
        if (wrote < 0 && errno != EINTR)
            return errno;
        done += wrote > 0 ? wrote : 0;
    }
    return 0;
}

/* Makes the rename itself durable, where the file system can. */
static void sync_folder(const char *path)
{
    char folder[PATH_MAX + 1];
    snprintf(folder, sizeof folder, "%.*s.", folder_length(path), path);
    const int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}

/* NFS lacks the first way, and FAT and object stores the second too. */
static int rename_unless_taken(const char *from, const char *to)
{
#ifdef RENAME_NOREPLACE
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
        return 0;
#endif
    if (link(from, to) == 0) {
        unlink(from);
        return 0;
    }
    if (errno == EEXIST || access(to, F_OK) == 0)
        return EEXIST;
    return rename(from, to) ? errno : 0;
}

static int give_name(const pending_file *file)
{
    if (file->keep_existing)
        return rename_unless_taken(file->temporary.path, file->target);
    return rename(file->temporary.path, file->target) ? errno : 0;
}

static pleat_status status_of(const pending_file *file, int code, pleat_error *error)
{
    return code ? FAIL_ERRNO(error, code, "write", file->path) : PLEAT_OK;
}

pleat_status pending_file_begin(const char *path, pending_file *file, pleat_error *error)
{
    TRY(status_of(file, create(path, file), error));
    if (file->in_place)
        file->fd = open(file->target, O_WRONLY | O_CLOEXEC);
    return status_of(file, file->fd < 0 ? errno : 0, error);
}

pleat_status pending_file_append(const pending_file *file, const void *bytes, int64_t size,
                                 pleat_error *error)
{
    return status_of(file, write_all(file->fd, -1, bytes, size), error);
}

pleat_status pending_file_write_at(const pending_file *file, int64_t offset, const void *bytes,
                                   int64_t size, pleat_error *error)
{
    return status_of(file, write_all(file->fd, offset, bytes, size), error);
}

pleat_status pending_file_commit(pending_file *file, pleat_error *error)
{
    int code = !file->in_place && fsync(file->fd) ? errno : 0;
    if (close(file->fd) && !code)
        code = errno;
    file->fd = -1;
    if (!code && !file->in_place)
        code = give_name(file);
    if (code) {
        pending_file_discard(file);
    } else if (!file->in_place) {
        temporary_release(&file->temporary);
        sync_folder(file->target);
    }
    return status_of(file, code, error);
}

void pending_file_discard(pending_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    if (!file->in_place) {
        unlink(file->temporary.path);
        temporary_release(&file->temporary);
    }
    file->fd = -1;
}

static pleat_status finish(pending_file *file, pleat_status status, pleat_error *error)
{
    if (status == PLEAT_OK)
        return pending_file_commit(file, error);
    pending_file_discard(file);
    return status;
}

pleat_status save_file(const char *path, const file_part *parts, int64_t count, pleat_error *error)
{
    pending_file file;
    TRY(pending_file_begin(path, &file, error));
    pleat_status status = PLEAT_OK;
    for (int64_t i = 0; i < count && status == PLEAT_OK; i++)
        status = pending_file_append(&file, parts[i].bytes, (int64_t)parts[i].size, error);
    return finish(&file, status, error);
}

static pleat_status fill(const pending_file *file, stream_writer *write, void *user,
                         pleat_error *error)
{
    const int fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    FILE *stream = fd >= 0 ? fdopen(fd, "w") : NULL;
    if (!stream) {
        const int code = errno;
        if (fd >= 0)
            close(fd);
        return status_of(file, code, error);
    }
    const pleat_status status = write(user, stream, error);
    const bool failed = ferror(stream), closed = fclose(stream) == 0;
    TRY(status);
    return closed && !failed ? PLEAT_OK : status_of(file, errno ? errno : EIO, error);
}

pleat_status save_stream(const char *path, stream_writer *write, void *user, pleat_error *error)
{
    pending_file file;
    TRY(pending_file_begin(path, &file, error));
    return finish(&file, fill(&file, write, user, error), error);
}

pleat_status check_savable(const char *path, pleat_error *error)
{
    pending_file file;
    TRY(status_of(&file, create(path, &file), error));
    pending_file_discard(&file);
    return PLEAT_OK;
}

void make_parent_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
}
