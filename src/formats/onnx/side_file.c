#include "formats/onnx/side_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arith.h"
#include "formats/sibling.h"

/* Leaves *number as it is if the tensor has no such key. */
static pleat_status read_number(const Onnx__Tensor *tensor, const char *key, int64_t *number,
                                pleat_error *error)
{
    const char *text = entry_value(tensor->external_data, tensor->n_external_data, key);
    if (!text)
        return PLEAT_OK;
    const size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 18 || text[digits])
        return FAIL(error, PLEAT_ERROR_DATA, "its %s, '%.40s', is not a number of bytes", key,
                    text);
    *number = strtoll(text, NULL, 10);
    return PLEAT_OK;
}

static bool climbs(const char *location)
{
    for (slice rest = slice_of(location); rest.start;)
        if (slice_equals(slice_cut(&rest, "/"), ".."))
            return true;
    return location[0] == '/';
}

static pleat_status outside(const char *location, pleat_error *error)
{
    return FAIL(error, PLEAT_ERROR_DATA,
                "its side file '%.200s' lies outside the model's folder; copy both into one folder",
                location);
}

/* Of two real paths. */
static bool in_one_folder(const char *a, const char *b)
{
    const ptrdiff_t length = path_last(a) - a;
    return length == path_last(b) - b && strncmp(a, b, (size_t)length) == 0;
}

pleat_status side_file_find(const Onnx__Tensor *tensor, const char *model_path, char path[PATH_MAX],
                            pleat_error *error)
{
    const char *location = entry_value(tensor->external_data, tensor->n_external_data, "location");
    if (!location || !location[0])
        return FAIL(error, PLEAT_ERROR_DATA, "it does not say which side file holds it");
    if (climbs(location))
        return outside(location, error);
    char folder[PATH_MAX], model[PATH_MAX];
    if (!realpath(folder_with_sibling(model_path, location).chars, folder) ||
        !realpath(model_path, model))
        return FAIL_ERRNO(error, errno, "open", model_path);
    const path_text joined = path_join(folder, location);
    if (!realpath(joined.chars, path))
        return FAIL_ERRNO(error, errno, "open the side file", joined.chars);
    const size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    const bool inside = strncmp(path, folder, length) == 0 && path[length] == '/';
    return inside || in_one_folder(path, model) ? PLEAT_OK : outside(location, error);
}

static pleat_status read_range(int fd, const char *path, range wanted, uint8_t *bytes,
                               pleat_error *error)
{
    struct stat file;
    if (fstat(fd, &file))
        return FAIL_ERRNO(error, errno, "read", path);
    if (!S_ISREG(file.st_mode))
        return FAIL(error, PLEAT_ERROR_DATA, "%s: not an ordinary file", path);
    bool whole = wanted.end <= file.st_size;
    for (int64_t at = wanted.first; bytes && whole && at < wanted.end;) {
        const ssize_t got = pread(fd, bytes + (at - wanted.first), (size_t)(wanted.end - at), at);
        if (got < 0 && errno != EINTR)
            return FAIL_ERRNO(error, errno, "read", path);
        whole = got != 0;
        at += max64(got, 0);
    }
    return whole ? PLEAT_OK
                 : FAIL(error, PLEAT_ERROR_DATA,
                        "%s: truncated before byte %" PRId64 "; fetch the file again", path,
                        wanted.end);
}

pleat_status side_file_read(const Onnx__Tensor *tensor, const char *model_path, void *bytes,
                            int64_t size, pleat_error *error)
{
    int64_t offset = 0, length = size;
    TRY(read_number(tensor, "offset", &offset, error));
    TRY(read_number(tensor, "length", &length, error));
    if (length != size)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "its length is %" PRId64 " bytes, but its shape needs %" PRId64, length, size);
    char path[PATH_MAX];
    TRY(side_file_find(tensor, model_path, path, error));
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return FAIL_ERRNO(error, errno, "open", path);
    const pleat_status status = read_range(fd, path, (range){offset, offset + size}, bytes, error);
    close(fd);
    return status;
}
