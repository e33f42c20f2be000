#include "data/sources/content_hash.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/arith.h"
#include "model/training_record.h"

enum { END_BYTES = 4096 };

uint64_t fingerprint_bytes(uint64_t seed, const void *bytes, int64_t size)
{
    return hash_content(seed, bytes, (size_t)size) >> (64 - FINGERPRINT_BITS);
}

pleat_status fingerprint_open_file(int fd, const char *path, uint64_t *fingerprint,
                                   pleat_error *error)
{
    char ends[2 * END_BYTES] = {0};
    /* A small file comes whole with the first call. */
    const int64_t got = pread(fd, ends, sizeof ends, 0),
                  size = got < (int64_t)sizeof ends ? got : lseek(fd, 0, SEEK_END);
    if (size < 0 || (size > got && pread(fd, ends + END_BYTES, END_BYTES, size - END_BYTES) < 0))
        return FAIL_ERRNO(error, errno, "read", path);
    *fingerprint = fingerprint_bytes(hash_word(0, (uint64_t)size), ends, got);
    return PLEAT_OK;
}

pleat_status fingerprint_file(const char *path, uint64_t *fingerprint, pleat_error *error)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return FAIL_ERRNO(error, errno, "open", path);
    const pleat_status status = fingerprint_open_file(fd, path, fingerprint, error);
    close(fd);
    return status;
}
