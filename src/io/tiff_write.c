#include <inttypes.h>

#include "base/memory.h"
#include "io/tiff.h"
#include "io/tiff_stream.h"

enum { STRIP_BYTES = 1 << 20, MAX_PAGES = 1 << 20 /* libtiff reads no more */ };

static bool describe_page(TIFF *tiff, const raster_shape *s, int64_t strip_rows)
{
    static const uint16_t unspecified[UINT16_MAX];
    const bool colour = s->channels == 3;
    const int extra = colour ? 0 : (int)s->channels - 1;
    return TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)s->h) &&
           TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)s->w) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, (int)s->channels) &&
           TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * s->value_bytes) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_IEEEFP) &&
           TIFFSetField(tiff, TIFFTAG_PLANARCONFIG,
                        s->channels > 1 ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG) &&
           TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC,
                        colour ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK) &&
           (!extra || TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, extra, unspecified)) &&
           TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, (uint32_t)strip_rows);
}

/* libtiff puts each strip at the end of the file, so those of a page follow each other. */
static bool lay_out_page(TIFF *tiff, tiff_stream *stream, const raster_shape *s, int64_t strip_rows,
                         int64_t *offset)
{
    if (!describe_page(tiff, s, strip_rows))
        return false;
    const int64_t strips = ceil_div(s->h, strip_rows), row_bytes = s->w * s->value_bytes;
    *offset = stream->size = round_up(stream->size, 64);
    for (int64_t i = 0; i < strips * s->channels; i++) {
        const int64_t bytes = range_size(block_range(i % strips, strip_rows, s->h)) * row_bytes;
        if (TIFFWriteRawStrip(tiff, (uint32_t)i, (void *)stream->gap, bytes) != bytes)
            return false;
    }
    return stream->size == *offset + s->channels * s->h * row_bytes && TIFFWriteDirectory(tiff);
}

pleat_status tiff_lay_out(const pending_file *file, const raster_shape *s, int64_t *offsets,
                          pleat_error *error)
{
    if (s->channels > UINT16_MAX || s->pages > MAX_PAGES || max64(s->h, s->w) > UINT32_MAX)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: %" PRId64 " pages of %" PRId64
                    " channels are too many or too large for TIFF; save as .npy",
                    file->path, s->pages, s->channels);
    const int64_t row_bytes = s->w * s->value_bytes;
    const int64_t strip_rows = clamp64(STRIP_BYTES / row_bytes, 1, s->h);
    const int64_t most_bytes =
        s->pages * (KIB + s->channels * (s->h * row_bytes + 16 * ceil_div(s->h, strip_rows)));
    /* Never read, but as long as what libtiff is told that it writes. */
    void *gap = malloc((size_t)(strip_rows * row_bytes));
    if (!gap)
        return FAIL_MEMORY(error, strip_rows * row_bytes, file->path);
    tiff_stream stream = {.fd = file->fd, .gap = gap};
    TIFF *tiff = tiff_stream_open(&stream, most_bytes > UINT32_MAX ? "w8" : "w");
    bool written = tiff;
    for (int64_t page = 0; written && page < s->pages; page++)
        written = lay_out_page(tiff, &stream, s, strip_rows, &offsets[page]);
    if (tiff)
        TIFFClose(tiff);
    free(gap);
    if (stream.code)
        return FAIL_ERRNO(error, stream.code, "write", file->path);
    return written ? PLEAT_OK
                   : FAIL(error, PLEAT_ERROR_IO, "%s: cannot write TIFF (%s)", file->path,
                          stream.complaint);
}
