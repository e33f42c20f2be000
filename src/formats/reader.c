#include "formats/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>

#include "base/arith.h"
#include "base/memory.h"
#include "formats/signature.h"

/* The most that deflate can shrink its input. */
#define MAX_DEFLATE_RATIO 1032

/* Z_OK, unless reading has failed. */
static int read_code(const reader *in)
{
    if (in->member)
        return zip_error_code_zip(zip_file_get_error(in->member)) ? Z_DATA_ERROR : Z_OK;
    int code;
    gzerror(in->file, &code);
    return code;
}

static pleat_status read_error(const reader *in, pleat_error *error)
{
    const int code = read_code(in);
    if (code == Z_ERRNO)
        return FAIL_ERRNO(error, errno, "read", in->path);
    if (code == Z_MEM_ERROR)
        return FAIL_MEMORY(error, MIB, in->path);
    if (code == Z_DATA_ERROR)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: damaged %s data; fetch the file again", in->path,
                    in->member ? "zip" : "gzip");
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

pleat_status reader_open_member(struct zip *archive, const char *member, const char *shown_path,
                                reader *in, pleat_error *error)
{
    *in = (reader){.path = shown_path};
    zip_stat_t sizes;
    if (zip_stat(archive, member, 0, &sizes) != 0 || !(in->member = zip_fopen(archive, member, 0)))
        return FAIL(error, PLEAT_ERROR_DATA, "%s: cannot be unpacked: %s", shown_path,
                    zip_strerror(archive));
    in->most_bytes = sizes.size > INT64_MAX ? INT64_MAX : (int64_t)sizes.size;
    in->head_size = zip_fread(in->member, in->head, sizeof in->head);
    return in->head_size < 0 ? read_error(in, error) : PLEAT_OK;
}

void reader_close(reader *in)
{
    if (in->member)
        zip_fclose(in->member);
    in->member = NULL;
    if (in->file)
        gzclose(in->file);
    in->file = NULL;
}

int64_t reader_some(reader *in, uint8_t *to, int64_t bytes)
{
    int64_t done = clamp64(in->head_size - in->position, 0, bytes);
    if (done > 0)
        memcpy(to, in->head + in->position, (size_t)done);
    while (done < bytes) {
        const unsigned wanted = (unsigned)min64(bytes - done, 256 * MIB);
        const int64_t got = in->member ? zip_fread(in->member, to + done, wanted)
                                       : gzread(in->file, to + done, wanted);
        if (got <= 0)
            break;
        done += got;
    }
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
    return reader_some(in, to, bytes) == bytes ? PLEAT_OK : read_error(in, error);
}

pleat_status reader_floats(reader *in, element_type type, float *to, int64_t count,
                           pleat_error *error)
{
    enum { CHUNK = 4096 };
    if (type.kind == ELEMENT_FLOAT && type.size == sizeof(float) && !type.big_endian)
        return reader_bytes(in, to, float_bytes(count), error);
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
    if (reader_some(in, &extra, 1) > 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: longer than the %" PRId64 " bytes that its header describes", in->path,
                    in->position - 1);
    return read_code(in) == Z_OK ? PLEAT_OK : read_error(in, error);
}

pleat_status reader_pass_padding(reader *in, pleat_error *error)
{
    if (gzdirect(in->file))
        return PLEAT_OK;
    uint8_t unused[16384];
    for (const int64_t end = in->position + MIB; in->position < end;)
        if (reader_some(in, unused, sizeof unused) == 0)
            break;
    return reader_finish(in, error);
}

static pleat_status too_long(const reader *in, int64_t max_bytes, pleat_error *error)
{
    const bool huge = max_bytes >= GIB;
    return FAIL(error, PLEAT_ERROR_DATA, "%s: longer than the limit of %.0f %s", in->path,
                (double)max_bytes / (double)(huge ? GIB : MIB), huge ? "GiB" : "MiB");
}

static pleat_status check_expansion(const reader *in, pleat_error *error)
{
    if (in->member || in->position <= GZIP_RATIO_FREE_BYTES || gzdirect(in->file))
        return PLEAT_OK;
    const int64_t packed = gzoffset(in->file); /* negative in a pipe */
    if (packed < 0 || in->position / MAX_GZIP_RATIO <= packed)
        return PLEAT_OK;
    return FAIL(error, PLEAT_ERROR_DATA,
                "%s: unpacks to over the limit of %d times its size; if that is right, unpack it "
                "first",
                in->path, MAX_GZIP_RATIO);
}

pleat_status reader_rest(reader *in, int64_t max_bytes, text_buffer *bytes, pleat_error *error)
{
    const bool sized = in->most_bytes < INT64_MAX && (in->member || gzdirect(in->file));
    int64_t wanted = sized ? max64(in->most_bytes - in->position, 0) + 1 : 64 * KIB;
    if (sized && wanted - 1 > max_bytes - (int64_t)bytes->length)
        return too_long(in, max_bytes, error);
    /* Growing by half keeps the copying linear. A read that falls short has reached the end. */
    for (bool more = true; more; wanted = (int64_t)bytes->length / 2 + 64 * KIB) {
        const int64_t length = (int64_t)bytes->length;
        if (length > max_bytes)
            return too_long(in, max_bytes, error);
        TRY(check_expansion(in, error));
        wanted = min64(wanted, max_bytes + 1 - length);
        /* A first block gets huge pages, which take a large file in several times as fast. */
        char *grown = !bytes->chars ? memory_alloc(wanted + 1)
                      : memory_can_hold(wanted)
                          ? realloc(bytes->chars, (size_t)(length + wanted + 1))
                          : NULL;
        if (!grown)
            return FAIL_MEMORY(error, length + wanted, in->path);
        const int64_t got = reader_some(in, (uint8_t *)grown + length, wanted);
        grown[length + got] = '\0';
        *bytes = (text_buffer){grown, (size_t)(length + got), (size_t)(length + wanted + 1), false};
        more = got == wanted;
    }
    return reader_finish(in, error);
}

const char *reader_looks_like(const reader *in)
{
    return signature_of(in->head, in->head_size).name;
}

pleat_status reader_wrong_format(const reader *in, const char *expected, pleat_error *error)
{
    const char *actual = reader_looks_like(in);
    return FAIL(error, PLEAT_ERROR_DATA, "%s: not %s%s%s", in->path, expected,
                actual ? "; it looks like " : "", actual ? actual : "");
}
