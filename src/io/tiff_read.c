#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/memory.h"
#include "io/tiff.h"
#include "io/tiff_stream.h"

typedef struct {
    uint32_t h, w, block_h, block_w; /* a block is a tile or a strip */
    uint16_t samples, bits, format;
    bool tiled, interleaved;
    int64_t unit_bytes;   /* of what is decoded at once: a tile, or a row */
    int64_t packed_bytes; /* of the largest block in the file, which libtiff holds */
} tiff_page;

typedef struct tiff_reader {
    const char *path;
    tiff_stream stream;
    TIFF *tiff;
    uint64_t *directories; /* the offset of each page's */
    int64_t current;       /* the page that libtiff is at, or -1 */
    tiff_page page;
    int64_t next_row, sample; /* where the decoder of strips stands */
    char *unit;
} tiff_reader;

static pleat_status failure(const tiff_reader *t, pleat_error *error)
{
    if (t->stream.code)
        return FAIL_ERRNO(error, t->stream.code, "read", t->path);
    return FAIL(error, PLEAT_ERROR_DATA, "%s: damaged or truncated TIFF (%s)", t->path,
                t->stream.complaint[0] ? t->stream.complaint : "it makes no sense");
}

static pleat_status check_encoding(const tiff_reader *t, pleat_error *error)
{
    const tiff_page *p = &t->page;
    uint16_t compression = COMPRESSION_NONE, colours = PHOTOMETRIC_MINISBLACK, across, down;
    TIFFGetField(t->tiff, TIFFTAG_COMPRESSION, &compression);
    TIFFGetField(t->tiff, TIFFTAG_PHOTOMETRIC, &colours);
    if (!TIFFIsCODECConfigured(compression))
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "%s: libtiff cannot undo TIFF compression %d",
                    t->path, compression);
    if (colours == PHOTOMETRIC_YCBCR && compression == COMPRESSION_JPEG && p->interleaved)
        TIFFSetField(t->tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    else if (colours == PHOTOMETRIC_YCBCR &&
             TIFFGetFieldDefaulted(t->tiff, TIFFTAG_YCBCRSUBSAMPLING, &across, &down) &&
             across * down != 1)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "%s: is subsampled YCbCr; save it as RGB",
                    t->path);
    const bool whole_bytes = p->bits == 16 || p->bits == 32 || p->bits == 64 ||
                             (p->bits == 8 && p->format != SAMPLEFORMAT_IEEEFP);
    if (!whole_bytes || p->format > SAMPLEFORMAT_VOID)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: has %d-bit%s samples; save it with real ones of 8, 16, 32 or 64 bits",
                    t->path, p->bits, p->format > SAMPLEFORMAT_VOID ? " complex" : "");
    return PLEAT_OK;
}

/* Of the directory that libtiff has just read. */
static pleat_status describe_page(tiff_reader *t, pleat_error *error)
{
    TIFF *const tiff = t->tiff;
    tiff_page *p = &t->page;
    *p = (tiff_page){.tiled = TIFFIsTiled(tiff)};
    uint16_t planar;
    uint32_t depth;
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &p->h);
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &p->w);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_IMAGEDEPTH, &depth);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLESPERPIXEL, &p->samples);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_BITSPERSAMPLE, &p->bits);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLEFORMAT, &p->format);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_PLANARCONFIG, &planar);
    TIFFGetFieldDefaulted(tiff, p->tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, &p->block_h);
    TIFFGetField(tiff, p->tiled ? TIFFTAG_TILEWIDTH : TIFFTAG_IMAGEWIDTH, &p->block_w);
    p->interleaved = planar == PLANARCONFIG_CONTIG;
    if (depth > 1)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "%s: is a volume; save it as a stack of pages",
                    t->path);
    TRY(check_encoding(t, error));

    if (max64(p->h, p->w) > MAX_DIMENSION)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: a TIFF over the limit of %d pixels on a side",
                    t->path, (int)MAX_DIMENSION);
    p->unit_bytes = p->tiled ? TIFFTileSize(tiff) : TIFFScanlineSize(tiff);
    const int64_t unit[] = {p->tiled ? p->block_h : 1, p->block_w, p->interleaved ? p->samples : 1,
                            p->bits / 8};
    int64_t expected;
    if (!checked_product(unit, COUNT_OF(unit), &expected) || expected != p->unit_bytes ||
        expected == 0 || p->block_h == 0 || p->h == 0 || p->w == 0)
        return failure(t, error);
    return PLEAT_OK;
}

/* Finds truncation before any work is done. */
static pleat_status measure_blocks(tiff_reader *t, pleat_error *error)
{
    const uint32_t count = t->page.tiled ? TIFFNumberOfTiles(t->tiff) : TIFFNumberOfStrips(t->tiff);
    const uint64_t size = (uint64_t)t->stream.size;
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t bytes = TIFFGetStrileByteCount(t->tiff, i);
        if (bytes > size || TIFFGetStrileOffset(t->tiff, i) > size - bytes)
            return FAIL(error, PLEAT_ERROR_DATA, "%s: truncated TIFF; fetch the file again",
                        t->path);
        t->page.packed_bytes = max64(t->page.packed_bytes, (int64_t)bytes);
    }
    return PLEAT_OK;
}

static pleat_status go_to_page(tiff_reader *t, int64_t page, pleat_error *error)
{
    if (t->current == page)
        return PLEAT_OK;
    t->current = t->sample = -1;
    if (!TIFFSetSubDirectory(t->tiff, t->directories[page]))
        return failure(t, error);
    TRY(describe_page(t, error));
    free(t->unit);
    t->unit = memory_alloc(t->page.unit_bytes);
    if (!t->unit)
        return FAIL_MEMORY(error, t->page.unit_bytes, t->path);
    t->current = page;
    return PLEAT_OK;
}

/* Takes a channel of `count` pixels of the decoded unit, from pixel `first` on. */
static void take_channel(const raster *image, int64_t channel, int64_t first, char *to,
                         int64_t count)
{
    const tiff_page *p = &image->tiff->page;
    const int64_t at = p->interleaved ? first * p->samples + channel : first;
    raster_convert(image->type, image->tiff->unit + at * image->type.size,
                   p->interleaved ? p->samples : 1, to, count);
}

static pleat_status read_tiles(const raster *image, int64_t channel, range rows, char *to,
                               int64_t row_bytes, pleat_error *error)
{
    tiff_reader *t = image->tiff;
    const tiff_page *p = &t->page;
    for (int64_t top = rows.first - rows.first % p->block_h; top < rows.end; top += p->block_h) {
        for (int64_t x = 0; x < p->w; x += p->block_w) {
            const uint32_t tile = TIFFComputeTile(t->tiff, (uint32_t)x, (uint32_t)top, 0,
                                                  p->interleaved ? 0 : (uint16_t)channel);
            if (TIFFGetStrileByteCount(t->tiff, tile) == 0) /* a sparse file leaves out zeros */
                memset(t->unit, 0, (size_t)p->unit_bytes);
            else if (TIFFReadEncodedTile(t->tiff, tile, t->unit, p->unit_bytes) < 0)
                return failure(t, error);
            for (int64_t y = max64(top, rows.first); y < min64(top + p->block_h, rows.end); y++)
                take_channel(image, channel, (y - top) * p->block_w,
                             to + (y - rows.first) * row_bytes + x * image->shape.value_bytes,
                             min64(p->block_w, p->w - x));
        }
    }
    return PLEAT_OK;
}

/* A compressed strip can only be decoded from its start on. */
static pleat_status read_strips(const raster *image, int64_t channel, range rows, char *to,
                                int64_t row_bytes, pleat_error *error)
{
    tiff_reader *t = image->tiff;
    const int64_t sample = t->page.interleaved ? 0 : channel;
    const int64_t strip_start = rows.first - rows.first % t->page.block_h;
    if (t->sample != sample || t->next_row > rows.first || t->next_row < strip_start)
        t->next_row = strip_start;
    for (t->sample = sample; t->next_row < rows.end; t->next_row++) {
        if (TIFFReadScanline(t->tiff, t->unit, (uint32_t)t->next_row, (uint16_t)sample) < 0)
            return failure(t, error);
        if (t->next_row >= rows.first)
            take_channel(image, channel, 0, to + (t->next_row - rows.first) * row_bytes, t->page.w);
    }
    return PLEAT_OK;
}

static pleat_status read_rows(const raster *image, int64_t plane, range rows, char *to,
                              int64_t row_bytes, pleat_error *error)
{
    image->tiff->stream.complaint[0] = '\0';
    TRY(go_to_page(image->tiff, plane / image->shape.channels, error));
    return (image->tiff->page.tiled ? read_tiles : read_strips)(
        image, plane % image->shape.channels, rows, to, row_bytes, error);
}

static pleat_status add_page(tiff_reader *t, raster *image, pleat_error *error)
{
    TRY(describe_page(t, error));
    TRY(measure_blocks(t, error));
    const tiff_page *p = &t->page;
    const element_type type = {p->format == SAMPLEFORMAT_IEEEFP ? ELEMENT_FLOAT
                               : p->format == SAMPLEFORMAT_INT  ? ELEMENT_SIGNED
                                                                : ELEMENT_UNSIGNED,
                               p->bits / 8, false};
    raster_shape *s = &image->shape;
    if (s->pages == 0) {
        *s = (raster_shape){
            0, p->samples, p->h, p->w, false, p->samples > 1, raster_value_bytes(type)};
        image->type = type;
    }
    if (s->h != p->h || s->w != p->w || s->channels != p->samples ||
        image->type.kind != type.kind || image->type.size != type.size)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: page %" PRId64 " differs from page 1 in its size or pixel type; "
                    "save them as separate files",
                    t->path, s->pages + 1);
    uint64_t *grown = realloc(t->directories, (size_t)(s->pages + 1) * sizeof *grown);
    if (!grown)
        return FAIL_MEMORY(error, s->pages * 8, t->path);
    t->directories = grown;
    grown[s->pages++] = TIFFCurrentDirOffset(t->tiff);
    s->has_pages = s->pages > 1;
    image->buffer_bytes = max64(image->buffer_bytes, p->unit_bytes + p->packed_bytes);
    /* Tiles that two bands share are decoded twice. */
    image->good_rows = max64(image->good_rows, p->tiled ? 4 * (int64_t)p->block_h : 0);
    return PLEAT_OK;
}

/* ImageJ saves a stack of over 4 GB as one page, with the others' pixels behind it. */
static pleat_status check_imagej_count(const tiff_reader *t, pleat_error *error)
{
    const char *text, *count;
    if (TIFFLastDirectory(t->tiff) && TIFFGetField(t->tiff, TIFFTAG_IMAGEDESCRIPTION, &text) &&
        strncmp(text, "ImageJ=", 7) == 0 && (count = strstr(text, "\nimages=")) &&
        strtoll(count + 8, NULL, 10) > 1)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: an ImageJ stack that lists only its first page; save it as BigTIFF",
                    t->path);
    return PLEAT_OK;
}

pleat_status tiff_open(const char *path, raster *image, pleat_error *error)
{
    tiff_reader *t = malloc(sizeof *t);
    *image = (raster){.read = read_rows, .tiff = t};
    if (!t)
        return FAIL_MEMORY(error, sizeof *t, path);
    *t = (tiff_reader){.path = path, .stream.fd = open(path, O_RDONLY | O_CLOEXEC), .current = -1};
    if (t->stream.fd < 0)
        return FAIL_ERRNO(error, errno, "open", path);
    t->stream.size = lseek(t->stream.fd, 0, SEEK_END);
    t->tiff = tiff_stream_open(&t->stream, "rm");
    if (!t->tiff)
        return failure(t, error);
    TRY(check_imagej_count(t, error));
    for (;;) {
        uint32_t role = 0; /* thumbnails, pyramid levels and masks are not pages */
        TIFFGetField(t->tiff, TIFFTAG_SUBFILETYPE, &role);
        if (!(role & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)))
            TRY(add_page(t, image, error));
        if (TIFFLastDirectory(t->tiff))
            break;
        if (!TIFFReadDirectory(t->tiff))
            return failure(t, error);
    }
    return image->shape.pages > 0 ? PLEAT_OK : add_page(t, image, error);
}

void tiff_close(tiff_reader *t)
{
    if (!t)
        return;
    if (t->tiff)
        TIFFClose(t->tiff);
    if (t->stream.fd >= 0)
        close(t->stream.fd);
    free(t->directories);
    free(t->unit);
    free(t);
}
