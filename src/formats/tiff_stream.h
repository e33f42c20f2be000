/* A libtiff handle on a file descriptor, which keeps its complaints instead of printing them. */
#pragma once

#include <stdbool.h>
#include <tiffio.h>

#include "base/error.h"

typedef struct {
    int fd;
    int64_t position, size;
    const void *gap; /* writing from this address only leaves room in the file */
    int code;        /* errno of the first failure, or 0 */
    char complaint[256];
    bool lost_data; /* libtiff has gone on without a tag, or has made up pixels */
    bool in_pixels;
    int64_t shift; /* of every read */
} tiff_stream;

/* NULL on failure. TIFFClose leaves the descriptor open. */
TIFF *tiff_stream_open(tiff_stream *stream, const char *mode);

/* Between these, libtiff reads `shift` bytes further on than it means to. The second returns false
 * if it complained of the pixels, even by a mere warning. */
void tiff_stream_begin_pixels(tiff_stream *stream, int64_t shift);
bool tiff_stream_end_pixels(tiff_stream *stream);

/* The outcome of calls that write, before which errno was cleared. */
pleat_status tiff_stream_check_written(const tiff_stream *stream, const char *path, bool written,
                                       pleat_error *error);
