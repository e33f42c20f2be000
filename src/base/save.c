#include "base/save.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    int fd;
    bool in_place;
    char target[PATH_MAX], temporary[PATH_MAX + 48];
} output_file;

static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) + 1 : 0;
}

/* The functions below return 0 or an errno value. */

/* Creates the temporary file, unless the target has to be written in place. */
static int begin_output(const char *path, output_file *out)
{
    out->fd = -1;
    out->in_place = false;
    if (!path[0])
        return ENOENT;
    if (!realpath(path, out->target) && snprintf(out->target, PATH_MAX, "%s", path) >= PATH_MAX)
        return ENAMETOOLONG;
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
    for (int attempt = 0; out->fd < 0; attempt++) {
        snprintf(out->temporary, sizeof out->temporary, "%.*s.pleat-%ld-%d.tmp",
                 folder_length(out->target), out->target, (long)getpid(), attempt);
        out->fd = open(out->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (out->fd < 0 && errno != EEXIST)
            return errno;
    }
    if (exists)
        fchmod(out->fd, old.st_mode & 0777);
    return 0;
}

static int write_parts(int fd, const file_part *parts, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        for (size_t done = 0; done < parts[i].size;) {
            const ssize_t wrote =
                write(fd, (const char *)parts[i].bytes + done, parts[i].size - done);
            if (wrote < 0 && errno != EINTR)
                return errno;
            done += wrote > 0 ? (size_t)wrote : 0;
        }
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

static int finish_output(output_file *out, const file_part *parts, int64_t count)
{
    if (out->in_place)
        out->fd = open(out->target, O_WRONLY | O_CLOEXEC);
    if (out->fd < 0)
        return errno;
    int code = write_parts(out->fd, parts, count);
    if (!code && !out->in_place && fsync(out->fd))
        code = errno;
    if (close(out->fd) && !code)
        code = errno;
    if (out->in_place)
        return code;
    if (!code && rename(out->temporary, out->target))
        code = errno;
    if (code)
        unlink(out->temporary);
    else
        sync_folder(out->target);
    return code;
}

pleat_status save_file(const char *path, const file_part *parts, int64_t count, pleat_error *error)
{
    output_file out;
    int code = begin_output(path, &out);
    if (!code)
        code = finish_output(&out, parts, count);
    return code ? FAIL_ERRNO(error, code, "write", path) : PLEAT_OK;
}

pleat_status check_savable(const char *path, pleat_error *error)
{
    output_file out;
    const int code = begin_output(path, &out);
    if (code)
        return FAIL_ERRNO(error, code, "write", path);
    if (out.fd >= 0) {
        close(out.fd);
        unlink(out.temporary);
    }
    return PLEAT_OK;
}
