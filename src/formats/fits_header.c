/* The header of a FITS result: its source's cards, but for those that told how its values were
 * stored, and with the reference pixels where the result has them. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "formats/fits_file.h"

enum { CARD = 80, KEYWORD = 8 };

/* A # stands for any digits. */
static const char *const of_values[] = {"SIMPLE",  "XTENSION", "BITPIX",  "NAXIS",   "NAXIS#",
                                        "EXTEND",  "PCOUNT",   "GCOUNT",  "NEXTEND", "BSCALE",
                                        "BZERO",   "BLANK",    "DATAMIN", "DATAMAX", "CHECKSUM",
                                        "DATASUM", NULL};
static const char *const of_compression[] = {
    "TFIELDS",  "TTYPE#",   "TFORM#",  "THEAP",   "ZIMAGE",   "ZCMPTYPE", "ZBITPIX",
    "ZNAXIS",   "ZNAXIS#",  "ZTILE#",  "ZNAME#",  "ZVAL#",    "ZSIMPLE",  "ZTENSION",
    "ZEXTEND",  "ZBLOCKED", "ZPCOUNT", "ZGCOUNT", "ZHECKSUM", "ZDATASUM", "ZQUANTIZ",
    "ZDITHER0", "ZMASKCMP", "ZBLANK",  "ZSCALE",  "ZZERO",    NULL};

static bool is_among(const char *keyword, const char *const *patterns)
{
    int matches = 0;
    for (; *patterns && !matches; patterns++)
        fits_compare_str((char *)*patterns, (char *)keyword, CASEINSEN, &matches, &(int){0});
    return matches;
}

static void add_card(text_buffer *text, const char *card)
{
    text_append(text, "%-*.*s", CARD, CARD, card);
}

static void add_value(text_buffer *text, const char *keyword, const char *value,
                      const char *comment)
{
    char card[FLEN_CARD] = "";
    fits_make_key(keyword, (char *)value, comment, card, &(int){0});
    add_card(text, card);
}

static void add_integer(text_buffer *text, const char *keyword, int64_t value)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, value);
    add_value(text, keyword, digits, "");
}

static void add_real(text_buffer *text, const char *keyword, double value, const char *comment)
{
    sizes_text digits = format_real(value);
    char *const exponent = strchr(digits.chars, 'e');
    if (exponent)
        *exponent = 'E';
    else if (!strchr(digits.chars, '.'))
        memcpy(digits.chars + strlen(digits.chars), ".0", sizeof ".0");
    add_value(text, keyword, digits.chars, comment);
}

static void end_header(text_buffer *text)
{
    add_card(text, "END");
    while (!text->failed && text->length % FITS_BLOCK != 0)
        add_card(text, "");
}

/* The source's pixel at which the result starts, by FITS's numbers for the axes. */
typedef struct {
    int64_t along[PLEAT_MAX_RANK + 1];
} first_pixel;

/* The axis of a keyword that is `stem`, a digit, and perhaps the letter of another WCS; else 0. */
static int axis_of(const char *keyword, const char *stem)
{
    const size_t length = strlen(stem);
    if (strncmp(keyword, stem, length) != 0)
        return 0;
    const char *const rest = keyword + length;
    const bool fits = rest[0] >= '1' && rest[0] <= '0' + PLEAT_MAX_RANK &&
                      (!rest[1] || (isupper((unsigned char)rest[1]) && !rest[2]));
    return fits ? rest[0] - '0' : 0;
}

/* LTV is IRAF's offset from the detector's pixels, and CNPIX the corner of a plate's scan. Returns
 * false if the card has no number that moves. */
static bool add_moved(text_buffer *text, const char *keyword, char *card, const first_pixel *first)
{
    const int64_t *const along = first->along, corner = along[axis_of(keyword, "CNPIX")];
    const int64_t shift =
        corner - along[axis_of(keyword, "CRPIX")] - along[axis_of(keyword, "LTV")];
    char value[FLEN_VALUE], comment[FLEN_COMMENT];
    if (shift == 0 || fits_parse_value(card, value, comment, &(int){0}))
        return false;
    char *const exponent = strpbrk(value, "Dd");
    if (exponent)
        *exponent = 'E';
    double number;
    if (!slice_to_real(slice_of(value), &number))
        return false;
    if (corner != 0 && number == (double)(int32_t)fmax(fmin(number, INT32_MAX), INT32_MIN))
        add_integer(text, keyword, (int64_t)number + shift);
    else
        add_real(text, keyword, number + (double)shift, comment);
    return true;
}

static bool has_key(fitsfile *file, const char *keyword)
{
    char card[FLEN_CARD];
    return fits_read_card(file, keyword, card, &(int){0}) == 0;
}

/* An axis that has a type and no reference pixel has that at 0. */
static void add_default_pixels(text_buffer *text, fitsfile *file, const first_pixel *first)
{
    for (int axis = 1; axis <= PLEAT_MAX_RANK; axis++) {
        char type[FLEN_KEYWORD], pixel[FLEN_KEYWORD];
        fits_make_keyn("CTYPE", axis, type, &(int){0});
        fits_make_keyn("CRPIX", axis, pixel, &(int){0});
        if (first->along[axis] != 0 && has_key(file, type) && !has_key(file, pixel))
            add_real(text, pixel, (double)-first->along[axis], "");
    }
}

static int copy_cards(text_buffer *text, const fits_image *f, int hdu, const first_pixel *first)
{
    int code = 0, count = 0;
    fits_movabs_hdu(f->file, hdu, NULL, &code);
    fits_get_hdrspace(f->file, &count, NULL, &code);
    const bool compressed = f->compressed && hdu == f->hdu;
    for (int i = 1; i <= count; i++) {
        char card[FLEN_CARD], keyword[KEYWORD + 1];
        if (fits_read_record(f->file, i, card, &code))
            break;
        snprintf(keyword, sizeof keyword, "%.*s", (int)strcspn(card, " ="), card);
        const bool dropped = is_among(keyword, of_values) ||
                             (compressed && (is_among(keyword, of_compression) ||
                                             strstr(card, "EXTNAME = 'COMPRESSED_IMAGE'") == card));
        if (!dropped && !add_moved(text, keyword, card, first))
            add_card(text, card);
    }
    add_default_pixels(text, f->file, first);
    return code;
}

static void add_sizes(text_buffer *text, const raster_shape *shape)
{
    int64_t sizes[PLEAT_MAX_RANK];
    const int rank = raster_sizes(shape, sizes);
    add_integer(text, "BITPIX", shape->value_bytes == 8 ? DOUBLE_IMG : FLOAT_IMG);
    add_integer(text, "NAXIS", rank);
    for (int axis = 1; axis <= rank; axis++) {
        char keyword[FLEN_KEYWORD];
        fits_make_keyn("NAXIS", axis, keyword, &(int){0});
        add_integer(text, keyword, sizes[rank - axis]);
    }
}

/* The source's primary header, without its data, in front of an extension. */
static int add_primary(text_buffer *text, const fits_image *f)
{
    add_integer(text, "BITPIX", BYTE_IMG);
    add_integer(text, "NAXIS", 0);
    add_value(text, "EXTEND", "T", "");
    const int code = copy_cards(text, f, 1, &(first_pixel){{0}});
    end_header(text);
    add_value(text, "XTENSION", "'IMAGE   '", "");
    return code;
}

pleat_status fits_result_header(const raster_result *result, const char *path, char **header,
                                int64_t *size, pleat_error *error)
{
    const raster *source = result->source;
    const fits_image *f = source->format == RASTER_FITS ? source->owned : NULL;
    /* fpack moves a primary image into an extension, and marks it so. */
    const bool is_extension = f && f->hdu > 1 && !(f->compressed && has_key(f->file, "ZSIMPLE"));
    first_pixel first = {{0, result->across, result->down}};
    const int depth = raster_depth(&source->shape).index;
    if (f && depth >= 0)
        first.along[source->shape.stack.rank + 2 - depth] = result->behind;

    text_buffer text = {0};
    add_value(&text, "SIMPLE", "T", "");
    const int primary_code = is_extension ? add_primary(&text, f) : 0;
    add_sizes(&text, &result->shape);
    if (is_extension) {
        add_integer(&text, "PCOUNT", 0);
        add_integer(&text, "GCOUNT", 1);
    }
    const int code = f ? copy_cards(&text, f, f->hdu, &first) : 0;
    end_header(&text);
    fits_clear_errmsg();
    *header = text.chars;
    *size = (int64_t)text.length;
    TRY(fits_check(primary_code ? primary_code : code, source->path, error));
    return text.failed ? FAIL_MEMORY(error, *size + KIB, path) : PLEAT_OK;
}
