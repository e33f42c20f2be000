#include "io/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/memory.h"

/* The most that deflate can shrink its input. */
#define MAX_DEFLATE_RATIO 1032

static pleat_status read_error(const reader *in, pleat_error *error)
{
    int code;
    gzerror(in->file, &code);
    if (code == Z_ERRNO)
        return FAIL_ERRNO(error, errno, "read", in->path);
    if (code == Z_MEM_ERROR)
        return FAIL_MEMORY(error, MIB, in->path);
    if (code == Z_DATA_ERROR)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: damaged gzip data; fetch the file again",
                    in->path);
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: truncated after %" PRId64 " bytes of content; fetch the file again", in->path,
                in->position);
}

pleat_status reader_open(const char *path, reader *in, pleat_error *error)
{
    *in = (reader){.path = path, .most_bytes = INT64_MAX};
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return FAIL_ERRNO(error, errno, "open", path);
    struct stat file;
    const bool sized = fstat(fd, &file) == 0 && S_ISREG(file.st_mode);
    in->file = gzdopen(fd, "rb");
    if (!in->file) {
        close(fd);
        return FAIL_MEMORY(error, MIB, path);
    }
    gzbuffer(in->file, 128 * KIB);
    in->head_size = gzread(in->file, in->head, sizeof in->head);
    if (in->head_size < 0)
        return read_error(in, error);
    if (sized)
        in->most_bytes = file.st_size * (gzdirect(in->file) ? 1 : MAX_DEFLATE_RATIO);
    return PLEAT_OK;
}

void reader_close(reader *in)
{
    if (in->file)
        gzclose(in->file);
    in->file = NULL;
}

/* Returns the bytes read, which are fewer at the end or on an error. */
static int64_t read_some(reader *in, uint8_t *to, int64_t bytes)
{
    int64_t done = clamp64(in->head_size - in->position, 0, bytes);
    if (done > 0)
        memcpy(to, in->head + in->position, (size_t)done);
    for (int got; done < bytes && (got = gzread(in->file, to + done,
                                                (unsigned)min64(bytes - done, 256 * MIB))) > 0;)
        done += got;
    in->position += done;
    return done;
}

pleat_status reader_expect(const reader *in, int64_t bytes, pleat_error *error)
{
    if (bytes <= in->most_bytes - in->position)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: truncated: its header promises %" PRId64
                " more bytes than the file can hold; fetch it again",
                in->path, bytes - (in->most_bytes - in->position));
}

pleat_status reader_bytes(reader *in, void *to, int64_t bytes, pleat_error *error)
{
    return read_some(in, to, bytes) == bytes ? PLEAT_OK : read_error(in, error);
}

pleat_status reader_floats(reader *in, element_type type, float *to, int64_t count,
                           pleat_error *error)
{
    enum { CHUNK = 4096 };
    uint8_t bytes[CHUNK * sizeof(double)];
    for (int64_t done = 0; done < count; done += CHUNK) {
        const int64_t some = min64(CHUNK, count - done);
        TRY(reader_bytes(in, bytes, some * type.size, error));
        elements_to_floats(type, bytes, to + done, some);
    }
    return PLEAT_OK;
}

pleat_status reader_skip(reader *in, int64_t bytes, pleat_error *error)
{
    for (uint8_t unused[16384]; bytes > 0; bytes -= (int64_t)sizeof unused)
        TRY(reader_bytes(in, unused, min64(bytes, sizeof unused), error));
    return PLEAT_OK;
}

pleat_status reader_finish(reader *in, pleat_error *error)
{
    uint8_t extra;
    if (read_some(in, &extra, 1) > 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: longer than the %" PRId64 " bytes that its header describes", in->path,
                    in->position - 1);
    int code;
    gzerror(in->file, &code);
    return code == Z_OK ? PLEAT_OK : read_error(in, error);
}

static void append_utf16(text_buffer *text, const uint8_t *bytes, int64_t size)
{
    const int high = bytes[0] == 0xff; /* which byte of a unit is the upper one */
    for (int64_t i = 2; i + 1 < size; i += 2) {
        const int unit = bytes[i + high] << 8 | bytes[i + 1 - high];
        if (unit < 0x80)
            text_append(text, "%c", unit);
        else if (unit < 0x800)
            text_append(text, "%c%c", 0xc0 | unit >> 6, 0x80 | (unit & 0x3f));
        else
            text_append(text, "%c%c%c", 0xe0 | unit >> 12, 0x80 | (unit >> 6 & 0x3f),
                        0x80 | (unit & 0x3f));
    }
}

static void append_utf8(text_buffer *text, const uint8_t *bytes, int64_t size)
{
    for (int64_t i = size >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0; i < size; i++) {
        /* Text pasted from a web page has no-break spaces. */
        const bool no_break_space = bytes[i] == 0xc2 && i + 1 < size && bytes[i + 1] == 0xa0;
        text_append(text, "%c", no_break_space ? ' ' : bytes[i]);
        i += no_break_space;
    }
}

pleat_status reader_text(reader *in, int64_t max_bytes, text_buffer *text, pleat_error *error)
{
    uint8_t *bytes = malloc((size_t)max_bytes + 1);
    if (!bytes)
        return FAIL_MEMORY(error, max_bytes, in->path);
    const int64_t size = read_some(in, bytes, max_bytes + 1);
    text_append(text, "%s", "");
    if (size >= 2 && bytes[0] >= 0xfe && (bytes[0] ^ bytes[1]) == 1)
        append_utf16(text, bytes, size);
    else
        append_utf8(text, bytes, size);
    free(bytes);
    if (size > max_bytes)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: longer than the limit of %" PRId64 " bytes",
                    in->path, max_bytes);
    return text->failed ? FAIL_MEMORY(error, size, in->path) : reader_finish(in, error);
}

const char *reader_looks_like(const reader *in)
{
    static const struct {
        const char *magic, *name;
    } formats[] = {
        {"<!doctype html", "HTML, such as a saved web page"},
        {"<html", "HTML, such as a saved web page"},
        {"<?xml", "XML, such as a server's error page"},
        {"version https://git-lfs", "a Git LFS pointer; run git lfs pull"},
        {"PK\3\4", "a zip archive"},
        {"\x1f\x8b", "gzip inside gzip; unpack it once"},
        {"\xfd"
         "7zXZ",
         "an xz archive"},
        {"BZh", "a bzip2 archive"},
        {"\x89PNG", "a PNG image"},
        {"\xff\xd8\xff", "a JPEG image"},
        {"\x93NUMPY", "a .npy array"},
    };
    const slice head = slice_trim((slice){(const char *)in->head, in->head_size});
    for (int64_t i = 0; i < COUNT_OF(formats); i++) {
        const size_t length = strlen(formats[i].magic);
        if (head.length >= (int64_t)length &&
            strncasecmp(head.start, formats[i].magic, length) == 0)
            return formats[i].name;
    }
    return in->head_size == 0 ? "an empty file" : NULL;
}

pleat_status reader_wrong_format(const reader *in, const char *expected, pleat_error *error)
{
    const char *actual = reader_looks_like(in);
    return FAIL(error, PLEAT_ERROR_DATA, "%s: not %s%s%s", in->path, expected,
                actual ? "; it looks like " : "", actual ? actual : "");
}
