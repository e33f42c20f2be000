#include "formats/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include "base/memory.h"
#include "base/save.h"
#include "formats/directory.h"
#include "formats/opened_file.h"

/* /tmp is often memory itself. */
static const char *temporary_folder(void)
{
    const char *const chosen = getenv("TMPDIR");
    return chosen && chosen[0] ? chosen : "/var/tmp";
}

static bool make_file(spool *s)
{
    path_text path = path_join(temporary_folder(), ".pleat-spool-XXXXXX");
    s->fd = mkstemp(path.chars);
    if (s->fd < 0)
        return false;
    unlink(path.chars);
    fcntl(s->fd, F_SETFD, FD_CLOEXEC);
    return true;
}

pleat_status spool_open(const char *owner, int64_t size, int64_t memory_bytes, spool *s,
                        pleat_error *error)
{
    *s = (spool){.owner = owner};
    s->has_file = size > memory_bytes && make_file(s);
    if (s->has_file)
        return PLEAT_OK;
    s->bytes = memory_alloc(size);
    return s->bytes ? PLEAT_OK : FAIL_MEMORY(error, size, owner);
}

void spool_close(spool *s)
{
    if (s->has_file)
        close(s->fd);
    free(s->bytes);
    *s = (spool){0};
}

pleat_status spool_write(const spool *s, int64_t offset, const void *from, int64_t size,
                         pleat_error *error)
{
    if (s->bytes) {
        memcpy(s->bytes + offset, from, (size_t)size);
        return PLEAT_OK;
    }
    const int code = write_all(s->fd, offset, from, size);
    if (code == 0)
        return PLEAT_OK;
    const pleat_status status = FAIL_ERRNO(error, code, "write", temporary_folder());
    error_prefix(error, "%s needs room in the folder that TMPDIR names", s->owner);
    return status;
}

pleat_status spool_read(const spool *s, int64_t offset, void *to, int64_t size, pleat_error *error)
{
    if (!s->bytes)
        return read_at(s->fd, s->owner, offset, to, size, error);
    memcpy(to, s->bytes + offset, (size_t)size);
    return PLEAT_OK;
}

static pleat_status compress_to(const spool *s, int64_t size, gzFile to, const char *path,
                                pleat_error *error)
{
    char chunk[64 * KIB];
    for (int64_t done = 0; done < size; done += COUNT_OF(chunk)) {
        const int64_t some = min64(COUNT_OF(chunk), size - done);
        TRY(spool_read(s, done, chunk, some, error));
        if (gzfwrite(chunk, (size_t)some, 1, to) != 1)
            return FAIL_ERRNO(error, errno ? errno : ENOMEM, "write", path);
    }
    return PLEAT_OK;
}

/* Looking only for runs of one byte is fastest, and floats have little else that repeats. */
pleat_status spool_save_gzipped(const spool *s, int64_t size, const char *path, pleat_error *error)
{
    pending_file file;
    TRY(pending_file_begin(path, &file, error));
    errno = 0;
    const int fd = fcntl(file.fd, F_DUPFD_CLOEXEC, 0);
    gzFile to = fd >= 0 ? gzdopen(fd, "w1R") : NULL;
    pleat_status status = to ? compress_to(s, size, to, path, error) : PLEAT_OK;
    if (gzclose(to) != Z_OK && status == PLEAT_OK)
        status = FAIL_ERRNO(error, errno ? errno : ENOMEM, "write", path);
    if (!to && fd >= 0)
        close(fd);
    if (status == PLEAT_OK)
        return pending_file_commit(&file, error);
    pending_file_discard(&file);
    return status;
}
