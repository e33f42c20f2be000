#include "formats/opened_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"

pleat_status read_at(int fd, const char *path, int64_t offset, void *to, int64_t bytes,
                     pleat_error *error)
{
    for (int64_t done = 0; done < bytes;) {
        const ssize_t got = pread(fd, (char *)to + done, (size_t)(bytes - done), offset + done);
        if (got == 0)
            return FAIL(error, PLEAT_ERROR_DATA, "%s: truncated while it was being read", path);
        if (got < 0 && errno != EINTR)
            return FAIL_ERRNO(error, errno, "read", path);
        done += max64(got, 0);
    }
    return PLEAT_OK;
}

/* A read that comes short has told the size. */
static pleat_status read_ends(opened_file *file, pleat_error *error)
{
    const int64_t got = pread(file->fd, file->ends, sizeof file->ends, 0);
    file->size = got < COUNT_OF(file->ends) ? got : lseek(file->fd, 0, SEEK_END);
    if (file->size < 0)
        return FAIL_ERRNO(error, errno, "read", file->path);
    return file->size > got ? read_at(file->fd, file->path, file->size - FILE_END_BYTES,
                                      file->ends + FILE_END_BYTES, FILE_END_BYTES, error)
                            : PLEAT_OK;
}

pleat_status opened_file_open(const char *path, opened_file *file, pleat_error *error)
{
    file->path = path;
    file->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (file->fd < 0)
        return FAIL_ERRNO(error, errno, "open", path);
    const pleat_status status = read_ends(file, error);
    if (status != PLEAT_OK)
        opened_file_close(file);
    return status;
}

void opened_file_close(opened_file *file)
{
    close(file->fd);
}

pleat_status opened_file_read(const opened_file *file, int64_t at, void *to, int64_t count,
                              pleat_error *error)
{
    const int64_t gap = file->size - opened_file_held(file); /* between the two ends */
    const bool in_head = at + count <= FILE_END_BYTES || gap == 0,
               in_tail = at >= FILE_END_BYTES + gap;
    if (at < 0 || at + count > file->size || !(in_head || in_tail))
        return read_at(file->fd, file->path, at, to, count, error);
    memcpy(to, file->ends + (in_head ? at : at - gap), (size_t)count);
    return PLEAT_OK;
}
