#include <errno.h>
#include <inttypes.h>

#include "base/memory.h"
#include "formats/tiff.h"
#include "formats/tiff_gdal.h"
#include "formats/tiff_geometry.h"
#include "formats/tiff_reader.h"
#include "formats/tiff_tags.h"

enum { STRIP_BYTES = 1 << 20 };

typedef struct {
    const raster_result *result;
    const char *path;
    tiff_reader *source; /* NULL unless the image is a TIFF */
    int64_t strip_rows, page_bytes;
    tiff_stream stream;
    TIFF *tiff;
    text_buffer description;
    uint16_t *extra_kinds; /* a place for each channel */
} tiff_writer;

static pleat_status check(const tiff_writer *w, bool written, pleat_error *error)
{
    return tiff_stream_check_written(&w->stream, w->path, written, error);
}

/* Alpha stays alpha. The source lists the kinds of its last samples. */
static bool describe_extra_samples(const tiff_writer *w, int count)
{
    uint16_t listed = 0;
    const uint16_t *kinds;
    if (w->source)
        TIFFGetField(w->source->decoders->tiff, TIFFTAG_EXTRASAMPLES, &listed, &kinds);
    for (int i = 1; i <= count; i++)
        w->extra_kinds[count - i] = i <= listed ? kinds[listed - i] : EXTRASAMPLE_UNSPECIFIED;
    return count == 0 || TIFFSetField(w->tiff, TIFFTAG_EXTRASAMPLES, count, w->extra_kinds);
}

bool tiff_describe_pixels(TIFF *tiff, const raster_shape *s, int64_t strip_rows)
{
    const int format = s->integers.size == 0                ? SAMPLEFORMAT_IEEEFP
                       : s->integers.kind == ELEMENT_SIGNED ? SAMPLEFORMAT_INT
                                                            : SAMPLEFORMAT_UINT;
    return TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)s->h) &&
           TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)s->w) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, (int)s->channels) &&
           TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * s->value_bytes) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, format) &&
           TIFFSetField(tiff, TIFFTAG_PLANARCONFIG,
                        s->channels > 1 && !s->interleaved ? PLANARCONFIG_SEPARATE
                                                           : PLANARCONFIG_CONTIG) &&
           TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC,
                        raster_is_rgb(s)                      ? PHOTOMETRIC_RGB
                        : s->colours == COLOURS_INVERTED_GREY ? PHOTOMETRIC_MINISWHITE
                                                              : PHOTOMETRIC_MINISBLACK) &&
           TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, (uint32_t)strip_rows);
}

static bool describe_pixels(const tiff_writer *w)
{
    const raster_shape *s = &w->result->shape;
    return tiff_describe_pixels(w->tiff, s, w->strip_rows) &&
           describe_extra_samples(w, (int)s->channels - (raster_is_rgb(s) ? 3 : 1));
}

/* For the page that the source is at. */
static pixel_map map_of(const tiff_writer *w)
{
    const tiff_layout *p = w->source ? &w->source->decoders->layout : &(tiff_layout){0};
    pixel_map map = pixel_map_of(turn_of_orientation(p->orientation), p->h, p->w);
    map.down = w->result->down;
    map.across = w->result->across;
    map.behind = w->result->behind;
    return map;
}

/* A result's own no-data value is NaN, since a sum may come to any number. */
static bool carry_tags(const tiff_writer *w, const tiff_page *page)
{
    const tiff_decoder *d = w->source->decoders;
    const pixel_map map = map_of(w);
    const bool has_no_data = page->mask || tiff_no_data_text(w->source).length > 0;
    text_buffer metadata = {0};
    if (d->layout.samples == w->result->shape.channels)
        gdal_carry_metadata(tiff_metadata_text(w->source), &metadata);
    const bool carried = !metadata.failed && tiff_carry_geometry(d->tiff, w->tiff, &map) &&
                         tiff_set_text(w->tiff, TAG_GDAL_METADATA, metadata.chars) &&
                         tiff_set_text(w->tiff, TAG_GDAL_NO_DATA, has_no_data ? "nan" : NULL);
    free(metadata.chars);
    return carried;
}

/* libtiff puts strips and directories at the end of the file, so it is told that the file ends
 * where they belong: strips among the pixels, and directories behind them all. */
static bool place_page(tiff_writer *w, int64_t page)
{
    const raster_shape *s = &w->result->shape;
    const int64_t strips = ceil_div(s->h, w->strip_rows), row_bytes = s->w * s->value_bytes;
    const int64_t end = max64(w->stream.size, TIFF_PIXELS_START + s->pages * w->page_bytes);
    w->stream.size = TIFF_PIXELS_START + page * w->page_bytes;
    for (int64_t i = 0; i < strips * s->channels; i++) {
        const int64_t bytes = range_size(block_range(i % strips, w->strip_rows, s->h)) * row_bytes;
        if (TIFFWriteRawStrip(w->tiff, (uint32_t)i, (void *)w->stream.gap, bytes) != bytes)
            return false;
    }
    const bool placed = w->stream.size == TIFF_PIXELS_START + (page + 1) * w->page_bytes;
    w->stream.size = end;
    return placed && TIFFWriteDirectory(w->tiff);
}

static pleat_status lay_out_page(tiff_writer *w, int64_t page, pleat_error *error)
{
    const tiff_page *from = w->source ? &w->source->pages[page % w->source->page_count] : NULL;
    if (from)
        TRY(tiff_decoder_go_to(w->source->decoders, (tiff_place){from->place.directory, 0}, error));
    const char *const description = page == 0 ? w->description.chars : NULL;
    errno = 0;
    return check(
        w,
        describe_pixels(w) && (!from || carry_tags(w, from)) &&
            (!description || TIFFSetField(w->tiff, TIFFTAG_IMAGEDESCRIPTION, description)) &&
            place_page(w, page),
        error);
}

static pleat_status describe_stack(tiff_writer *w, pleat_error *error)
{
    if (w->source)
        TRY(tiff_decoder_go_to(w->source->decoders, w->source->pages->place, error));
    const pixel_map map = map_of(w);
    stack_write(w->source ? &w->source->stack : &(stack_description){0}, &w->result->shape, &map,
                &w->description);
    return w->description.failed ? FAIL_MEMORY(error, w->description.length + KIB, w->path)
                                 : PLEAT_OK;
}

/* With room for the tags that are carried, taking the first page's for those of all. */
static int64_t most_bytes(const tiff_writer *w)
{
    const raster_shape *s = &w->result->shape;
    int64_t tags = 4 * KIB + s->channels * (2 + 16 * ceil_div(s->h, w->strip_rows));
    if (w->source)
        tags += 2 * tiff_metadata_text(w->source).length +
                tiff_get_text(w->source->decoders->tiff, TAG_GEO_TEXTS).length +
                8 * tiff_get_tag(w->source->decoders->tiff, TAG_TIE_POINTS, TIFF_DOUBLE).count;
    return s->pages * (w->page_bytes + tags) + (int64_t)w->description.length;
}

static pleat_status lay_out_pages(tiff_writer *w, pleat_error *error)
{
    TRY(describe_stack(w, error));
    w->tiff = tiff_stream_open(&w->stream, most_bytes(w) > UINT32_MAX ? "w8" : "w");
    pleat_status status = check(w, w->tiff, error);
    for (int64_t page = 0; status == PLEAT_OK && page < w->result->shape.pages; page++)
        status = lay_out_page(w, page, error);
    if (w->tiff)
        TIFFClose(w->tiff);
    return status;
}

pleat_status tiff_lay_out(const pending_file *file, const raster_result *result, pleat_error *error)
{
    const raster_shape *s = &result->shape;
    if (s->channels > UINT16_MAX || s->pages > MAX_TIFF_PAGES || max64(s->h, s->w) > UINT32_MAX)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: %" PRId64 " pages of %" PRId64
                    " channels are too many or too large for TIFF; save as .npy",
                    file->path, s->pages, s->channels);
    const int64_t row_bytes = s->w * s->value_bytes;
    const int64_t strip_rows = clamp64(STRIP_BYTES / row_bytes, 1, s->h);
    /* Never read, but as long as what libtiff is told that it writes. */
    void *gap = malloc((size_t)(strip_rows * row_bytes));
    tiff_writer w = {result,
                     file->path,
                     result->source->tiff,
                     strip_rows,
                     s->channels * s->h * row_bytes,
                     {.fd = file->fd, .gap = gap},
                     .extra_kinds = memory_zeroed(s->channels, sizeof(uint16_t))};
    const pleat_status status = gap && w.extra_kinds
                                    ? lay_out_pages(&w, error)
                                    : FAIL_MEMORY(error, strip_rows * row_bytes, file->path);
    free(w.description.chars);
    free(w.extra_kinds);
    free(gap);
    return status;
}
