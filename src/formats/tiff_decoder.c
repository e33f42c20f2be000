#include "formats/tiff_decoder.h"

#include <errno.h>
#include <fcntl.h>
#include <float.h>
#include <math.h>
#include <unistd.h>

#include "base/memory.h"

static pleat_status failure(const tiff_decoder *d, pleat_error *error)
{
    if (d->stream.code)
        return FAIL_ERRNO(error, d->stream.code, "read", d->path);
    return FAIL(error, PLEAT_ERROR_DATA, "%s: damaged or truncated TIFF (%s)", d->path,
                d->stream.complaint[0] ? d->stream.complaint : "it makes no sense");
}

static void leave_page(tiff_decoder *d)
{
    if (d->rgba)
        TIFFRGBAImageEnd(d->rgba);
    free(d->rgba);
    free(d->unit);
    d->rgba = NULL;
    d->unit = NULL;
    d->place = (tiff_place){0};
    d->held.plane = -1;
    d->stream.complaint[0] = '\0';
    errno = 0;
}

/* libtiff goes on without a tag that it cannot read, or has no memory for. */
static pleat_status check_directory(tiff_decoder *d, bool read, pleat_error *error)
{
    if (errno == ENOMEM)
        d->stream.code = ENOMEM;
    return read && !d->stream.code && !d->stream.lost_data ? PLEAT_OK : failure(d, error);
}

pleat_status tiff_decoder_open(tiff_decoder *d, const char *path, pleat_error *error)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return FAIL_ERRNO(error, errno, "open", path);
    *d = (tiff_decoder){path, .stream = {.fd = fd, .size = lseek(fd, 0, SEEK_END)}};
    d->tiff = tiff_stream_open(&d->stream, "rm");
    return check_directory(d, d->tiff, error);
}

void tiff_decoder_close(tiff_decoder *d)
{
    leave_page(d);
    if (d->tiff)
        TIFFClose(d->tiff);
    if (d->path)
        close(d->stream.fd);
}

pleat_status tiff_decoder_advance(tiff_decoder *d, pleat_error *error)
{
    leave_page(d);
    return check_directory(d, TIFFReadDirectory(d->tiff), error);
}

pleat_status tiff_decoder_seek(tiff_decoder *d, uint64_t directory, pleat_error *error)
{
    leave_page(d);
    return check_directory(d, TIFFSetSubDirectory(d->tiff, directory), error);
}

/* Has libtiff undo the colour encodings that belong to a compression. */
static pleat_status choose_decoding(tiff_decoder *d, pleat_error *error)
{
    tiff_layout *p = &d->layout;
    uint16_t compression = COMPRESSION_NONE;
    TIFFGetField(d->tiff, TIFFTAG_COMPRESSION, &compression);
    if (!TIFFIsCODECConfigured(compression))
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "%s: libtiff cannot undo TIFF compression %d",
                    d->path, compression);
    if (!TIFFGetField(d->tiff, TIFFTAG_PHOTOMETRIC, &p->photometric))
        p->photometric = p->samples == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK;
    if (p->photometric == PHOTOMETRIC_LOGL || p->photometric == PHOTOMETRIC_LOGLUV) {
        if (compression != COMPRESSION_SGILOG && compression != COMPRESSION_SGILOG24)
            return failure(d, error);
        TIFFSetField(d->tiff, TIFFTAG_SGILOGDATAFMT, SGILOGDATAFMT_FLOAT);
    } else if (p->photometric == PHOTOMETRIC_YCBCR) {
        p->photometric = PHOTOMETRIC_RGB;
        p->through_rgba = compression != COMPRESSION_JPEG || !p->interleaved;
        p->interleaved = true;
        if (!p->through_rgba)
            TIFFSetField(d->tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    }
    return PLEAT_OK;
}

static bool is_packed(const tiff_layout *p)
{
    return p->bits != 8 * p->type.size;
}

static pleat_status find_type(tiff_decoder *d, pleat_error *error)
{
    tiff_layout *p = &d->layout;
    uint16_t format;
    TIFFGetFieldDefaulted(d->tiff, TIFFTAG_BITSPERSAMPLE, &p->bits);
    TIFFGetFieldDefaulted(d->tiff, TIFFTAG_SAMPLEFORMAT, &format);
    const bool whole_bytes = p->bits == 8 || p->bits == 16 || p->bits == 32 || p->bits == 64;
    p->type = (element_type){format == SAMPLEFORMAT_IEEEFP ? ELEMENT_FLOAT
                             : format == SAMPLEFORMAT_INT  ? ELEMENT_SIGNED
                                                           : ELEMENT_UNSIGNED,
                             whole_bytes ? p->bits / 8 : 2, false};
    const bool known = whole_bytes ? p->type.kind != ELEMENT_FLOAT || p->bits > 8
                                   : p->type.kind == ELEMENT_UNSIGNED && p->bits < 16;
    if (!known || format > SAMPLEFORMAT_VOID)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: has %d-bit%s samples; save it with real ones of 8, 16, 32 or 64 bits",
                    d->path, p->bits, format > SAMPLEFORMAT_VOID ? " complex" : "");
    if (p->through_rgba && (p->bits != 8 || p->samples != 3 || p->type.kind != ELEMENT_UNSIGNED))
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: its PhotometricInterpretation is YCbCr, but not of three unsigned 8-bit "
                    "samples; save it as RGB",
                    d->path);
    return PLEAT_OK;
}

/* In a row of the unit. */
static int64_t samples_per_pixel(const tiff_layout *p)
{
    return p->through_rgba ? 4 : p->interleaved ? p->samples : 1;
}

static int64_t unit_rows(const tiff_layout *p)
{
    return p->tiled ? p->block_h : p->through_rgba ? min64(p->block_h, p->h) : 1;
}

pleat_status tiff_decoder_describe(tiff_decoder *d, pleat_error *error)
{
    TIFF *const tiff = d->tiff;
    tiff_layout *p = &d->layout;
    *p = (tiff_layout){.tiled = TIFFIsTiled(tiff)};
    uint16_t planar, orientation;
    uint32_t depth;
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &p->h);
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &p->w);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_IMAGEDEPTH, &depth);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLESPERPIXEL, &p->samples);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_PLANARCONFIG, &planar);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_ORIENTATION, &orientation);
    TIFFGetFieldDefaulted(tiff, p->tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, &p->block_h);
    TIFFGetField(tiff, p->tiled ? TIFFTAG_TILEWIDTH : TIFFTAG_IMAGEWIDTH, &p->block_w);
    p->interleaved = planar == PLANARCONFIG_CONTIG;
    p->orientation = orientation;
    if (depth > 1)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: its ImageDepth makes it a volume; save it as a stack of pages", d->path);
    TRY(choose_decoding(d, error));
    TRY(find_type(d, error));

    if (max64(p->h, p->w) > MAX_DIMENSION)
        return FAIL(error, PLEAT_ERROR_DATA, "%s: a TIFF over the limit of %d pixels on a side",
                    d->path, (int)MAX_DIMENSION);
    const int64_t row_bytes = ceil_div(p->block_w * samples_per_pixel(p) * p->bits, 8);
    if (!checked_product((int64_t[]){unit_rows(p), row_bytes}, 2, &p->unit_bytes) ||
        p->unit_bytes == 0 || p->block_h == 0 || p->h == 0 || p->w == 0 ||
        (!p->through_rgba &&
         p->unit_bytes != (p->tiled ? TIFFTileSize(tiff) : TIFFScanlineSize(tiff))))
        return failure(d, error);
    return PLEAT_OK;
}

pleat_status tiff_decoder_measure(const tiff_decoder *d, int64_t *bytes, pleat_error *error)
{
    const tiff_layout *p = &d->layout;
    const uint32_t count = p->tiled ? TIFFNumberOfTiles(d->tiff) : TIFFNumberOfStrips(d->tiff);
    const uint64_t size = (uint64_t)d->stream.size;
    int64_t largest = 0; /* block in the file, which libtiff holds */
    for (uint32_t i = 0; i < count; i++) {
        const uint64_t stored = TIFFGetStrileByteCount(d->tiff, i);
        if (stored > size || TIFFGetStrileOffset(d->tiff, i) > size - stored)
            return FAIL(error, PLEAT_ERROR_DATA, "%s: truncated TIFF; fetch the file again",
                        d->path);
        largest = max64(largest, (int64_t)stored);
    }
    *bytes = largest + p->unit_bytes * (p->through_rgba ? 2 : 1);
    return PLEAT_OK;
}

static pleat_status begin_rgba(tiff_decoder *d, pleat_error *error)
{
    char cause[1024];
    TIFFRGBAImage *rgba = malloc(sizeof *rgba);
    if (!rgba)
        return FAIL_MEMORY(error, sizeof *rgba, d->path);
    if (!TIFFRGBAImageBegin(rgba, d->tiff, true, cause)) {
        free(rgba);
        return unless_out_of_memory(
            FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                 "%s: libtiff cannot undo its YCbCrSubSampling (%s); save it as RGB", d->path,
                 cause),
            d->path, error);
    }
    rgba->req_orientation = rgba->orientation;
    d->rgba = rgba;
    return PLEAT_OK;
}

pleat_status tiff_decoder_go_to(tiff_decoder *d, tiff_place place, pleat_error *error)
{
    if (d->place.directory == place.directory && d->place.shift == place.shift)
        return PLEAT_OK;
    TRY(tiff_decoder_seek(d, place.directory, error));
    TRY(tiff_decoder_describe(d, error));
    if (d->layout.through_rgba)
        TRY(begin_rgba(d, error));
    d->unit = memory_alloc(d->layout.unit_bytes);
    if (!d->unit)
        return FAIL_MEMORY(error, d->layout.unit_bytes, d->path);
    d->place = place;
    return PLEAT_OK;
}

/* A compressed strip can only be decoded from its start on. */
static bool decode_row(tiff_decoder *d, int64_t plane, int64_t y)
{
    int64_t next = y - y % d->layout.block_h;
    if (d->held.plane == plane && d->held.top >= next && d->held.top < y)
        next = d->held.top + 1;
    for (; next <= y; next++)
        if (TIFFReadScanline(d->tiff, d->unit, (uint32_t)next, (uint16_t)plane) < 0)
            return false;
    return true;
}

static bool decode_rgba(tiff_decoder *d, int64_t top, int64_t left)
{
    const tiff_layout *p = &d->layout;
    const int64_t h = min64(p->block_h, p->h - top), w = min64(p->block_w, p->w - left);
    d->rgba->row_offset = (int)top;
    d->rgba->col_offset = (int)left;
    d->held.row_bytes = 4 * w;
    return TIFFRGBAImageGet(d->rgba, (uint32_t *)d->unit, (uint32_t)w, (uint32_t)h);
}

/* Makes the unit hold pixel (y, x) of a plane of samples. */
static pleat_status hold(tiff_decoder *d, int64_t plane, int64_t y, int64_t x, pleat_error *error)
{
    const tiff_layout *p = &d->layout;
    if (d->held.plane == plane && y >= d->held.top && y - d->held.top < unit_rows(p) &&
        x >= d->held.left && x - d->held.left < p->block_w)
        return PLEAT_OK;
    const int64_t top = y - y % unit_rows(p), left = x - x % p->block_w;
    const uint32_t block =
        p->tiled ? TIFFComputeTile(d->tiff, (uint32_t)x, (uint32_t)y, 0, (uint16_t)plane)
                 : TIFFComputeStrip(d->tiff, (uint32_t)y, (uint16_t)plane);
    d->held.absent = TIFFGetStrileByteCount(d->tiff, block) == 0;
    d->held.row_bytes = p->unit_bytes / unit_rows(p);
    tiff_stream_begin_pixels(&d->stream, d->place.shift);
    const bool decoded =
        d->held.absent ||
        (p->through_rgba ? decode_rgba(d, top, left)
         : p->tiled      ? TIFFReadEncodedTile(d->tiff, block, d->unit, p->unit_bytes) >= 0
                         : decode_row(d, plane, y));
    const bool whole = tiff_stream_end_pixels(&d->stream) && decoded;
    d->held.plane = whole ? plane : -1;
    d->held.top = top;
    d->held.left = left;
    return whole ? PLEAT_OK : failure(d, error);
}

/* Samples of under 16 bits fill a row's bytes from the top bit down. */
static void unpack(const uint8_t *row, int bits, int64_t first, int64_t step, float *to,
                   int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        const int64_t start = (first + i * step) * bits, end = start + bits;
        uint32_t word = 0;
        for (int64_t byte = start / 8; byte < ceil_div(end, 8); byte++)
            word = word << 8 | row[byte];
        to[i] = (float)(word >> (-end & 7) & ((1U << bits) - 1));
    }
}

typedef struct {
    double low, high;
} value_span;

/* The pixels that a no-data value stands for. GDAL lets floats differ by four epsilons of fp32.
 * The largest float, the usual fill, is also spelled with as few digits as in -3.4e38. */
static value_span span_of_no_data(element_type type, double value)
{
    if (type.kind != ELEMENT_FLOAT || isinf(value))
        return (value_span){value, value};
    const double size = fabs(value), largest = type.size == 8 ? DBL_MAX : FLT_MAX;
    value_span sizes = {size * (1 - 4.0 * FLT_EPSILON),
                        fmin(size * (1 + 4.0 * FLT_EPSILON), largest)};
    if (size > 0.999 * largest)
        sizes = (value_span){0.999 * largest, largest};
    return value < 0 ? (value_span){-sizes.high, -sizes.low} : sizes;
}

static void mark_missing(void *values, int value_bytes, int64_t count, value_span missing)
{
    float *const floats = values;
    double *const doubles = values;
    if (value_bytes == 8) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            doubles[i] = doubles[i] >= missing.low && doubles[i] <= missing.high ? NAN : doubles[i];
    } else if (missing.low < missing.high || (float)missing.low == missing.low) {
        const float low = (float)missing.low, high = (float)missing.high;
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            floats[i] = floats[i] >= low && floats[i] <= high ? NAN : floats[i];
    }
}

pleat_status tiff_decoder_read(tiff_decoder *d, int64_t sample, int64_t y, range columns,
                               const double *no_data, void *to, pleat_error *error)
{
    const tiff_layout *p = &d->layout;
    const int value_bytes = raster_value_bytes(p->type);
    const int64_t count = range_size(columns), step = samples_per_pixel(p);
    TRY(hold(d, p->interleaved ? 0 : sample, y, columns.first, error));
    const char *const row = d->unit + (y - d->held.top) * d->held.row_bytes;
    const int64_t first = (columns.first - d->held.left) * step + (p->interleaved ? sample : 0);
    const double missing = no_data ? *no_data : NAN;
    if (d->held.absent) {
        for (int64_t i = 0; i < count; i++)
            set_real_at(to, value_bytes, i, no_data ? NAN : 0);
    } else if (is_packed(p)) {
        unpack((const uint8_t *)row, p->bits, first, step, to, count);
    } else {
        const char *const from = row + first * p->type.size;
        TRY(raster_check_exact(d->path, p->type, from, step, count, missing, error));
        raster_convert(p->type, from, step, to, count);
    }
    if (!isnan(missing))
        mark_missing(to, value_bytes, count, span_of_no_data(p->type, missing));
    return PLEAT_OK;
}
