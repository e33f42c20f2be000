#include "io/tiff_stream.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/arith.h"

static tmsize_t transfer(tiff_stream *s, bool writing, char *bytes, tmsize_t size)
{
    tmsize_t done = writing && bytes == s->gap ? size : 0;
    while (done < size) {
        const size_t left = (size_t)(size - done);
        const ssize_t moved = writing ? pwrite(s->fd, bytes + done, left, s->position + done)
                                      : pread(s->fd, bytes + done, left, s->position + done);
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

/* Before 4.5 libtiff's handlers are global, and so not ours to change: it prints its complaints. */
#if TIFFLIB_VERSION >= 20221213
static int keep_complaint(TIFF *tiff, void *stream, const char *module, const char *format,
                          va_list args)
{
    tiff_stream *s = stream;
    /* Its words for a refused allocation vary, and it may go on as if the file were damaged. */
    if (s && !s->code && errno == ENOMEM)
        s->code = ENOMEM;
    if (s && !s->complaint[0])
        vsnprintf(s->complaint, sizeof s->complaint, format, args);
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
    TIFFOpenOptionsSetErrorHandlerExtR(options, keep_complaint, stream);
    TIFFOpenOptionsSetWarningHandlerExtR(options, keep_complaint, NULL);
    TIFF *tiff = TIFFClientOpenExt("TIFF", mode, stream, read_bytes, write_bytes, seek, leave_open,
                                   size_of, NULL, NULL, options);
    TIFFOpenOptionsFree(options);
    return tiff;
}
#else
TIFF *tiff_stream_open(tiff_stream *stream, const char *mode)
{
    return TIFFClientOpen("TIFF", mode, stream, read_bytes, write_bytes, seek, leave_open, size_of,
                          NULL, NULL);
}
#endif
