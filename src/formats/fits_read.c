/* Finding the image of a FITS file, and reading its rows. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <strings.h>

#include "base/memory.h"
#include "formats/fits_file.h"

enum { MOST_HDUS = 100000, MOST_LISTED = 8 };

bool is_fits(const reader *in)
{
    static const char start[] = "SIMPLE  =";
    return in->head_size >= (int64_t)strlen(start) && memcmp(in->head, start, strlen(start)) == 0;
}

pleat_status fits_check(int code, const char *path, pleat_error *error)
{
    if (code == 0)
        return PLEAT_OK;
    char cause[FLEN_STATUS];
    fits_get_errstatus(code, cause);
    fits_clear_errmsg();
    if (code == MEMORY_ALLOCATION)
        return FAIL_MEMORY(error, MIB, path);
    return FAIL(error, PLEAT_ERROR_DATA, "%s: %s FITS file (%s); fetch it again", path,
                code == END_OF_FILE || code == READ_ERROR ? "truncated" : "damaged", cause);
}

static void close_file(fits_image *f)
{
    if (f->file)
        fits_close_file(f->file, &(int){0});
    f->file = NULL;
}

static void release(void *owned)
{
    fits_image *f = owned;
    if (f) {
        close_file(f);
        free(f->bytes);
    }
    free(f);
}

/* Some programs leave out the padding at the end, without which CFITSIO cannot read the last block.
 */
static pleat_status open_in_memory(reader *in, fits_image *f, int64_t *size, pleat_error *error)
{
    text_buffer content = {0};
    const pleat_status status = reader_rest(in, MAX_LOADED_BYTES, &content, error);
    f->bytes = content.chars;
    TRY(status);
    *size = (int64_t)content.length;
    f->size = (size_t)round_up(*size, FITS_BLOCK);
    char *const padded = realloc(f->bytes, f->size);
    if (!padded)
        return FAIL_MEMORY(error, f->size, in->path);
    memset(padded + content.length, 0, f->size - content.length);
    f->bytes = padded;
    int code = 0;
    fits_open_memfile(&f->file, "image", READONLY, &f->bytes, &f->size, 0, NULL, &code);
    return fits_check(code, in->path, error);
}

/* CFITSIO would take a path's brackets for a filter, its start for a URL, and a ~ for a home. */
static pleat_status open_on_disk(const char *path, fits_image *f, pleat_error *error)
{
    char plain[FLEN_FILENAME];
    if (snprintf(plain, sizeof plain, "%s%s", path[0] == '/' ? "" : "./", path) >= FLEN_FILENAME)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "the path of a FITS file may have %d bytes; give it a shorter one",
                    FLEN_FILENAME - 3);
    int code = 0;
    fits_open_diskfile(&f->file, plain, READONLY, &code);
    return fits_check(code, path, error);
}

static bool is_at_image(fitsfile *file)
{
    int code = 0, type = 0, rank = 0;
    LONGLONG sizes[2] = {0};
    fits_get_hdu_type(file, &type, &code);
    if (type == IMAGE_HDU)
        fits_get_img_paramll(file, 2, &(int){0}, &rank, sizes, &code);
    return code == 0 && rank >= 2 && sizes[0] > 0;
}

typedef struct {
    int first, count;
} found_images;

static void note_image(found_images *found, int hdu)
{
    found->first = found->count++ ? found->first : hdu;
}

/* The image that is asked for; or else the primary one, the only one, or the only one named SCI. */
static pleat_status find_image(fits_image *f, const char *path, const char *wanted,
                               pleat_error *error)
{
    found_images all = {0}, named = {0};
    char list[MOST_LISTED * (FLEN_VALUE + 16)] = "";
    int code = 0;
    for (int hdu = 1; hdu <= MOST_HDUS && !fits_movabs_hdu(f->file, hdu, NULL, &code); hdu++) {
        char name[FLEN_VALUE] = "";
        if (!is_at_image(f->file))
            continue;
        fits_read_key_str(f->file, "EXTNAME", name, NULL, &(int){0});
        const sizes_text number = format_sizes(&(int64_t){hdu - 1}, 1);
        const bool matches = strcasecmp(name, wanted ? wanted : "SCI") == 0;
        note_image(&all, hdu);
        if (all.count <= MOST_LISTED)
            snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s%s%s%s",
                     all.count > 1 ? ", " : "", number.chars, name[0] ? " (" : "", name,
                     name[0] ? ")" : "");
        if (wanted ? strcmp(number.chars, wanted) == 0 : hdu == 1) {
            f->hdu = hdu;
            return PLEAT_OK;
        }
        if (matches)
            note_image(&named, hdu);
    }
    f->hdu = named.count == 1 ? named.first : !wanted && all.count == 1 ? all.first : 0;
    if (all.count == 0 && code != END_OF_FILE)
        TRY(fits_check(code, path, error));
    fits_clear_errmsg();
    if (all.count == 0)
        return FAIL(
            error, PLEAT_ERROR_DATA,
            "%s: holds no image of two or more axes, only tables or spectra, or it is truncated",
            path);
    if (f->hdu == 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: has images in HDU %s%s; pass --hdu with the number of one", path, list,
                    all.count > MOST_LISTED ? " and more" : "");
    return PLEAT_OK;
}

static pleat_status check_exact(const raster *image, const double *row, pleat_error *error)
{
    for (int64_t x = 0; x < image->shape.w; x++)
        if (fabs(row[x]) >= 0x1p53)
            return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                        "%s: the pixel %.17g may have more digits than fp64 holds; subtract the "
                        "image's offset, or save it as float64 to have it rounded",
                        image->path, row[x]);
    return PLEAT_OK;
}

static pleat_status read_rows(const raster *image, int64_t plane, range rows, char *to,
                              int64_t row_bytes, pleat_error *error)
{
    const fits_image *f = image->owned;
    const raster_shape *s = &image->shape;
    /* Where it looks for blanks, CFITSIO takes infinities for those, and denormals for 0. */
    double blank;
    set_real_at(&blank, s->value_bytes, 0, f->has_blanks ? NAN : 0);
    for (int64_t y = rows.first; y < rows.end; y++, to += row_bytes) {
        int code = 0;
        fits_read_img(f->file, s->value_bytes == 8 ? TDOUBLE : TFLOAT,
                      (plane * s->h + y) * s->w + 1, s->w, &blank, to, &(int){0}, &code);
        TRY(fits_check(code, image->path, error));
        if (f->has_long_integers)
            TRY(check_exact(image, (const double *)to, error));
    }
    return PLEAT_OK;
}

/* The depth is the first further axis that is longer than 1, as in a cube with one polarisation. */
static pleat_status describe(fits_image *f, const char *path, raster *image, pleat_error *error)
{
    int code = 0, rank = 0, bits = 0;
    LONGLONG stored[PLEAT_MAX_RANK];
    fits_movabs_hdu(f->file, f->hdu, NULL, &code);
    fits_get_img_paramll(f->file, PLEAT_MAX_RANK, &bits, &rank, stored, &code);
    f->compressed = fits_is_compressed_image(f->file, &code);
    TRY(fits_check(code, path, error));
    int64_t sizes[PLEAT_MAX_RANK] = {0}, count = 0;
    for (int i = 0; i < rank && i < PLEAT_MAX_RANK; i++)
        sizes[i] = stored[i];
    if (rank > PLEAT_MAX_RANK || sizes[0] < 1 || sizes[1] < 1 ||
        !checked_product(sizes, rank, &count) || count == 0)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: its image is empty, too large, or has over %d axes", path, PLEAT_MAX_RANK);
    image->type = (element_type){bits < 0    ? ELEMENT_FLOAT
                                 : bits == 8 ? ELEMENT_UNSIGNED
                                             : ELEMENT_SIGNED,
                                 abs(bits) / 8, true};
    image->shape = (raster_shape){count / sizes[0] / sizes[1],
                                  1,
                                  sizes[1],
                                  sizes[0],
                                  rank > 2,
                                  .value_bytes = raster_value_bytes(image->type)};
    int depth = 2;
    while (depth < rank - 1 && sizes[depth] == 1)
        depth++;
    for (int i = rank - 1; i >= 2; i--)
        stack_add_axis(&image->shape.stack, sizes[i], i == depth ? DEPTH_AXIS : UNNAMED_AXIS);
    const bool quantised =
        f->compressed && !fits_get_colnum(f->file, CASEINSEN, "ZSCALE", &(int){0}, &(int){0});
    f->has_blanks = bits > 0 || quantised;
    f->has_long_integers = bits == LONGLONG_IMG;
    fits_clear_errmsg();
    return PLEAT_OK;
}

/* Where the image's data ends in the file, without its padding. */
static int64_t data_end(const fits_image *f, const raster *image)
{
    LONGLONG header = 0, start = 0, end = 0;
    fits_get_hduaddrll(f->file, &header, &start, &end, &(int){0});
    const raster_shape *s = &image->shape;
    if (!f->compressed)
        return start + s->pages * s->h * s->w * image->type.size;
    static const char *const keys[] = {"NAXIS1", "NAXIS2", "PCOUNT"};
    double numbers[3] = {0};
    for (int i = 0; i < 3; i++)
        fits_read_key_dbl(f->file, keys[i], &numbers[i], NULL, &(int){0});
    return (int64_t)fmax(
        fmin((double)start + numbers[0] * numbers[1] + numbers[2], (double)MAX_ELEMENTS * 8), 0);
}

pleat_status fits_open_raster(reader *in, const char *hdu, raster *image, pleat_error *error)
{
    *image = (raster){.read = read_rows, .format = RASTER_FITS, release};
    fits_image *const f = image->owned = memory_zeroed(1, sizeof *f);
    if (!f)
        return FAIL_MEMORY(error, sizeof *f, in->path);
    const bool seekable = in->most_bytes < INT64_MAX && gzdirect(in->file);
    int64_t size = in->most_bytes;
    TRY(seekable ? open_on_disk(in->path, f, error) : open_in_memory(in, f, &size, error));
    TRY(find_image(f, in->path, hdu, error));
    TRY(describe(f, in->path, image, error));
    const int64_t end = data_end(f, image);
    if (size < end)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s: truncated FITS file, of %" PRId64 " bytes where its image ends at %" PRId64
                    "; fetch it again",
                    in->path, size, end);
    if (!seekable || size >= round_up(end, FITS_BLOCK))
        return PLEAT_OK;
    close_file(f);
    TRY(open_in_memory(in, f, &size, error));
    return describe(f, in->path, image, error);
}

void fits_swap_values(char *values, int64_t bytes, int value_bytes)
{
    for (int64_t i = 0; value_bytes == 4 && i < bytes / 4; i++)
        ((uint32_t *)values)[i] = __builtin_bswap32(((uint32_t *)values)[i]);
    for (int64_t i = 0; value_bytes == 8 && i < bytes / 8; i++)
        ((uint64_t *)values)[i] = __builtin_bswap64(((uint64_t *)values)[i]);
}
