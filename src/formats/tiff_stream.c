#include "formats/tiff_stream.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"

static tmsize_t transfer(tiff_stream *s, bool writing, char *bytes, tmsize_t size)
{
    tmsize_t done = writing && bytes == s->gap ? size : 0;
    while (done < size) {
        const size_t left = (size_t)(size - done);
        const int64_t at = s->position + s->shift + done;
        const ssize_t moved =
            writing ? pwrite(s->fd, bytes + done, left, at) : pread(s->fd, bytes + done, left, at);
        if (moved < 0 && errno == EINTR)
            continue;
        if (moved < 0 && !s->code)
            s->code = errno;
        if (moved <= 0)
            break;
        done += moved;
    }
    s->position += done;
    if (writing)
        s->size = max64(s->size, s->position);
    return done;
}

static tmsize_t read_bytes(thandle_t stream, void *bytes, tmsize_t size)
{
    return transfer(stream, false, bytes, size);
}

static tmsize_t write_bytes(thandle_t stream, void *bytes, tmsize_t size)
{
    return transfer(stream, true, bytes, size);
}

static toff_t seek(thandle_t stream, toff_t offset, int whence)
{
    tiff_stream *s = stream;
    offset += (toff_t)(whence == SEEK_END ? s->size : whence == SEEK_CUR ? s->position : 0);
    if (offset > INT64_MAX / 2)
        return (toff_t)-1;
    s->position = (int64_t)offset;
    return offset;
}

static int leave_open(thandle_t stream)
{
    return 0;
}

static toff_t size_of(thandle_t stream)
{
    return (toff_t)((tiff_stream *)stream)->size;
}

/* Of pixels, these warnings are about untidy files that lose nothing. Any other, such as libjpeg's
 * "Corrupt JPEG data", means that a decoder is guessing. */
static bool is_harmless(const char *format)
{
    static const char *const words[] = {"Old-style LZW", "old-style JPEG", "progressive mode",
                                        "size exceeds expected dimensions", "Subsampling"};
    for (int i = 0; i < COUNT_OF(words); i++)
        if (strstr(format, words[i]))
            return true;
    return false;
}

static void keep(tiff_stream *s, bool is_warning, const char *format, va_list args)
{
    /* Its words for a refused allocation vary, and it may go on as if the file were damaged. */
    if (!s->code && errno == ENOMEM)
        s->code = ENOMEM;
    const bool loses = s->in_pixels ? !is_warning || !is_harmless(format)
                                    : strstr(format, "IO error during reading") != NULL;
    if (!s->lost_data && (loses || (!is_warning && !s->complaint[0])))
        vsnprintf(s->complaint, sizeof s->complaint, format, args);
    s->lost_data |= loses;
}

#if TIFFLIB_VERSION >= 20221213
static int keep_error(TIFF *tiff, void *stream, const char *module, const char *format,
                      va_list args)
{
    keep(stream, false, format, args);
    return 1;
}

static int keep_warning(TIFF *tiff, void *stream, const char *module, const char *format,
                        va_list args)
{
    keep(stream, true, format, args);
    return 1;
}

TIFF *tiff_stream_open(tiff_stream *stream, const char *mode)
{
    errno = 0;
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options) {
        stream->code = ENOMEM;
        return NULL;
    }
    TIFFOpenOptionsSetErrorHandlerExtR(options, keep_error, stream);
    TIFFOpenOptionsSetWarningHandlerExtR(options, keep_warning, stream);
    TIFF *tiff = TIFFClientOpenExt("TIFF", mode, stream, read_bytes, write_bytes, seek, leave_open,
                                   size_of, NULL, NULL, options);
    TIFFOpenOptionsFree(options);
    return tiff;
}

static void listen_to(tiff_stream *stream)
{
}
#else
/* Before 4.5 libtiff's handlers are global. Those that print are not ours to change. Ours go beside
 * them, take what is said of the pixels being decoded, and pass on the rest. */
static _Thread_local tiff_stream *decoding;
static TIFFErrorHandlerExt other_errors, other_warnings;

static void keep_error(thandle_t stream, const char *module, const char *format, va_list args)
{
    if (decoding)
        keep(decoding, false, format, args);
    else if (other_errors)
        other_errors(stream, module, format, args);
}

static void keep_warning(thandle_t stream, const char *module, const char *format, va_list args)
{
    if (decoding)
        keep(decoding, true, format, args);
    else if (other_warnings)
        other_warnings(stream, module, format, args);
}

static void set_handlers(void)
{
    other_errors = TIFFSetErrorHandlerExt(keep_error);
    other_warnings = TIFFSetWarningHandlerExt(keep_warning);
}

TIFF *tiff_stream_open(tiff_stream *stream, const char *mode)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_handlers);
    errno = 0;
    return TIFFClientOpen("TIFF", mode, stream, read_bytes, write_bytes, seek, leave_open, size_of,
                          NULL, NULL);
}

static void listen_to(tiff_stream *stream)
{
    decoding = stream;
}
#endif

void tiff_stream_begin_pixels(tiff_stream *stream, int64_t shift)
{
    errno = 0;
    stream->in_pixels = true;
    stream->shift = shift;
    listen_to(stream);
}

bool tiff_stream_end_pixels(tiff_stream *stream)
{
    listen_to(NULL);
    stream->in_pixels = false;
    stream->shift = 0;
    return !stream->lost_data;
}

pleat_status tiff_stream_check_written(const tiff_stream *stream, const char *path, bool written,
                                       pleat_error *error)
{
    if (stream->code || errno == ENOMEM)
        return FAIL_ERRNO(error, stream->code ? stream->code : ENOMEM, "write", path);
    return written
               ? PLEAT_OK
               : FAIL(error, PLEAT_ERROR_IO, "%s: cannot write TIFF (%s)", path, stream->complaint);
}
