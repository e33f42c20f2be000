/* A libtiff handle on a file descriptor, which keeps its complaints instead of printing them. */
#pragma once

#include <stdbool.h>
#include <tiffio.h>

typedef struct {
    int fd;
    int64_t position, size;
    const void *gap; /* writing from this address only leaves room in the file */
    int code;        /* errno of the first failure, or 0 */
    char complaint[256];
} tiff_stream;

/* NULL on failure. TIFFClose leaves the descriptor open. */
TIFF *tiff_stream_open(tiff_stream *stream, const char *mode);
