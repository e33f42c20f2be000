/* Filtering TIFF files as their tags mean them, and the tags of the result. */
#include <math.h>
#include <unistd.h>

#include "data_files.h"
#include "formats/raster.h"
#include "formats/tiff_tags.h"

/* Making files. */

typedef struct {
    int h, w, samples, bits, photometric;
    int format, compression; /* 0 for unsigned, and for none */
    int strip_rows, tile;    /* 0 for one strip */
    bool planar;
} page_style;

static void begin_page(TIFF *tiff, page_style s)
{
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, s.h);
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, s.w);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, s.samples);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, s.bits);
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, s.format ? s.format : SAMPLEFORMAT_UINT);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG,
                 s.planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_COMPRESSION, s.compression ? s.compression : COMPRESSION_NONE);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, s.photometric);
    if (s.tile) {
        TIFFSetField(tiff, TIFFTAG_TILELENGTH, s.tile);
        TIFFSetField(tiff, TIFFTAG_TILEWIDTH, s.tile);
    } else {
        TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, s.strip_rows ? s.strip_rows : s.h);
    }
}

static TIFF *begin_file(page_style s)
{
    TIFF *tiff = TIFFOpen("in.tif", "w");
    assert_non_null(tiff);
    begin_page(tiff, s);
    return tiff;
}

/* `pixels` are in the file's order: whole rows, and for a planar page one plane after another. */
static void end_page(TIFF *tiff, page_style s, const void *pixels)
{
    const int64_t row_bytes = ceil_div((int64_t)s.w * (s.planar ? 1 : s.samples) * s.bits, 8);
    char block[4096];
    for (int y = 0; !s.tile && y < s.h * (s.planar ? s.samples : 1); y++) {
        memcpy(block, (const char *)pixels + y * row_bytes, (size_t)row_bytes);
        assert_true(TIFFWriteScanline(tiff, block, (uint32_t)(y % s.h), (uint16_t)(y / s.h)) > 0);
    }
    for (int64_t top = 0, index = 0; s.tile && top < s.h; top += s.tile) {
        for (int64_t left = 0, size = row_bytes / s.w; left < s.w; left += s.tile) {
            memset(block, 0, sizeof block);
            for (int64_t y = top; y < min64(top + s.tile, s.h); y++)
                memcpy(block + (y - top) * s.tile * size,
                       (const char *)pixels + y * row_bytes + left * size,
                       (size_t)(min64(s.tile, s.w - left) * size));
            assert_true(TIFFWriteEncodedTile(tiff, (uint32_t)index++, block, -1) > 0);
        }
    }
    assert_true(TIFFWriteDirectory(tiff));
}

static void end_file(TIFF *tiff, page_style s, const void *pixels)
{
    end_page(tiff, s, pixels);
    TIFFClose(tiff);
}

static void write_page(page_style s, const void *pixels)
{
    end_file(begin_file(s), s, pixels);
}

#define STYLE(h, w, samples, bits, ...) \
    ((page_style){h, w, samples, bits, .photometric = __VA_ARGS__})
#define GREY(h, w, bits, ...) STYLE(h, w, 1, bits, PHOTOMETRIC_MINISBLACK, __VA_ARGS__)
#define PLAIN .format = 0
#define DOUBLES(...) (const double[]){__VA_ARGS__}, COUNT_OF(((const double[]){__VA_ARGS__}))

static void set_doubles(TIFF *tiff, uint32_t tag, const double *values, int64_t count)
{
    assert_true(tiff_set_tag(tiff, tag, TIFF_DOUBLE, (tag_values){values, count}));
}

/* Page i has 2x3 pixels of the value i. */
static void write_stack(uint8_t pages, const char *description, int orientation)
{
    const page_style s = GREY(2, 3, 8, PLAIN);
    TIFF *tiff = TIFFOpen("in.tif", "w");
    for (uint8_t i = 0; i < pages; i++) {
        begin_page(tiff, s);
        if (i == 0)
            TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, description);
        TIFFSetField(tiff, TIFFTAG_ORIENTATION, orientation);
        end_page(tiff, s, (uint8_t[]){i, i, i, i, i, i});
    }
    TIFFClose(tiff);
}

/* Filtering them. */

static pleat_filter_report report;

static pleat_status filter_with(const char *image, const char *kernel, const char *result,
                                pleat_filter_options options)
{
    pleat_filter_bank *bank;
    ASSERT_OK(pleat_filter_bank_open(kernel, &bank, &last_error));
    options.size = sizeof options;
    options.verify = true;
    report = (pleat_filter_report){.size = sizeof report};
    const pleat_status status =
        pleat_filter_file(plain_context(), image, bank, result, &options, &report, &last_error);
    pleat_filter_bank_destroy(bank);
    return status;
}

static pleat_status filter(const char *kernel, const char *result)
{
    return filter_with("in.tif", kernel, result, (pleat_filter_options){0});
}

static double values[4096];

/* Into `values`. */
static void load_result(const char *path)
{
    raster image;
    ASSERT_OK(raster_open(path, PLEAT_CHANNELS_AUTO, &image, &last_error));
    const raster_shape s = image.shape;
    const int64_t plane = s.h * s.w;
    double stored[COUNT_OF(values)] = {0};
    assert_true(raster_planes(&s) * plane <= COUNT_OF(values));
    for (int64_t i = 0; i < raster_planes(&s); i++)
        ASSERT_OK(image.read(&image, i, (range){0, s.h}, (char *)stored + i * plane * s.value_bytes,
                             s.w * s.value_bytes, &last_error));
    for (int64_t i = 0; i < raster_planes(&s) * plane; i++)
        values[i] = real_at(stored, s.value_bytes, i);
    raster_close(&image);
}

static void assert_shape(const char *shape)
{
    assert_string_equal(format_sizes(report.shape, (int)report.rank).chars, shape);
}

static void assert_values(double tolerance, const double *expected, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (isnan(expected[i]) ? !isnan(values[i]) : !(fabs(values[i] - expected[i]) <= tolerance))
            fail_msg("value %d is %.17g, not %.17g", (int)i, values[i], expected[i]);
}

/* A kernel of one 1 gives the image as it was read; so does the TIFF result, when that is read. */
static void assert_reads_as(const char *shape, double tolerance, const double *expected,
                            int64_t count)
{
    ASSERT_OK(filter("box:1", "out.tif"));
    for (int again = 0; again < 2; again++) {
        ASSERT_OK(filter_with(again ? "out.tif" : "in.tif", "box:1", "out.npy",
                              (pleat_filter_options){0}));
        assert_shape(shape);
        load_result("out.npy");
        assert_values(tolerance, expected, count);
    }
}

static void assert_refused(pleat_status status, const char *words)
{
    unlink("out.npy");
    ASSERT_FAILS(filter("box:1", "out.npy"), status, words);
    assert_int_not_equal(access("out.npy", F_OK), 0);
}

static TIFF *open_result(void)
{
    TIFF *tiff = TIFFOpen("out.tif", "r");
    assert_non_null(tiff);
    return tiff;
}

static void assert_result_short(uint32_t tag, int expected)
{
    TIFF *tiff = open_result();
    uint16_t value;
    assert_true(TIFFGetFieldDefaulted(tiff, tag, &value));
    assert_int_equal(value, expected);
    TIFFClose(tiff);
}

static const char *result_text(uint32_t tag)
{
    static char text[2048];
    TIFF *tiff = open_result();
    const slice found = tiff_get_text(tiff, tag);
    snprintf(text, sizeof text, "%.*s", (int)found.length, found.start ? found.start : "");
    TIFFClose(tiff);
    return text;
}

/* Into `values`. */
static int64_t load_result_tag(uint32_t tag)
{
    TIFF *tiff = open_result();
    const tag_values found = tiff_get_tag(tiff, tag, TIFF_DOUBLE);
    if (found.count > 0)
        memcpy(values, found.values, (size_t)found.count * sizeof(double));
    TIFFClose(tiff);
    return found.count;
}

static void assert_result_doubles(uint32_t tag, const double *expected, int64_t count)
{
    assert_int_equal(load_result_tag(tag), count);
    assert_values(0, expected, count);
}

/* Colours. */

static void min_is_white_is_read_as_brightness(void **state)
{
    write_page(STYLE(1, 3, 1, 8, PHOTOMETRIC_MINISWHITE), (uint8_t[]){0, 55, 255});
    assert_reads_as("1x3", 0, DOUBLES(255, 200, 0));
    assert_result_short(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
    write_page(STYLE(1, 2, 1, 12, PHOTOMETRIC_MINISWHITE), (uint8_t[]){0x00, 0x1f, 0xfd});
    assert_reads_as("1x2", 0, DOUBLES(4094, 2));
    write_page(STYLE(2, 3, 1, 1, PHOTOMETRIC_MINISWHITE, .compression = COMPRESSION_CCITTFAX4),
               (uint8_t[]){0xa0, 0x60});
    assert_reads_as("2x3", 0, DOUBLES(0, 1, 0, 1, 0, 0));

    write_page(STYLE(1, 2, 1, 32, PHOTOMETRIC_MINISWHITE, .format = SAMPLEFORMAT_IEEEFP),
               (float[]){-3, 7});
    assert_reads_as("1x2", 0, DOUBLES(-3, 7));
    assert_result_short(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISWHITE);
    ASSERT_OK(filter("box:1", "out.png"));
    load_result("out.png");
    assert_values(0, DOUBLES(255, 0));
}

static void write_palette(int widening)
{
    const page_style s = STYLE(1, 3, 1, 4, PHOTOMETRIC_PALETTE);
    uint16_t map[3][16];
    for (int i = 0; i < 48; i++)
        map[i / 16][i % 16] = (uint16_t)(widening * (255 - 5 * i));
    TIFF *tiff = begin_file(s);
    TIFFSetField(tiff, TIFFTAG_COLORMAP, map[0], map[1], map[2]);
    end_file(tiff, s, (uint8_t[]){0x0f, 0x20});
}

static void a_palette_is_applied_before_filtering(void **state)
{
    for (int widening = 256; widening <= 257; widening++) {
        write_palette(widening);
        assert_reads_as("3x1x3", 0, DOUBLES(255, 180, 245, 175, 100, 165, 95, 20, 85));
        assert_result_short(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB);
    }
    write_palette(1);
    assert_refused(PLEAT_ERROR_UNSUPPORTED, "ColorMap");
}

static void ycbcr_becomes_rgb(void **state)
{
    /* Blocks of 2x2 brightnesses, each with one Cb and Cr; the last row and column are padding. */
    const uint8_t blocks[] = {100, 110, 120, 130, 128, 128, 76, 0, 76, 0, 85,  255,
                              29,  29,  0,   0,   255, 107, 50, 0, 0,  0, 128, 128};
    for (int strips = 1; strips <= 2; strips++) {
        TIFF *tiff = begin_file(STYLE(3, 3, 3, 8, PHOTOMETRIC_YCBCR, .strip_rows = 4 / strips));
        for (int i = 0; i < strips; i++)
            TIFFWriteRawStrip(tiff, (uint32_t)i, (void *)&blocks[12L * i], 24 / strips);
        TIFFClose(tiff);
        assert_reads_as("3x3x3", 1,
                        DOUBLES(100, 110, 255, 120, 130, 255, 0, 0, 50, /* red */
                                100, 110, 0, 120, 130, 0, 0, 0, 50,     /* green */
                                100, 110, 0, 120, 130, 0, 255, 255, 50));
    }
    for (int planar = 0; planar < 2; planar++) {
        const page_style s = STYLE(1, 1, 3, 8, PHOTOMETRIC_YCBCR, .planar = planar);
        TIFF *tiff = begin_file(s);
        TIFFSetField(tiff, TIFFTAG_YCBCRSUBSAMPLING, 1, 1);
        end_file(tiff, s, (uint8_t[]){150, 44, 21});
        assert_reads_as("3x1x1", 1, DOUBLES(0, 255, 0));
    }
}

static void inks_and_lab_become_rgb(void **state)
{
    write_page(STYLE(1, 2, 4, 8, PHOTOMETRIC_SEPARATED),
               (uint8_t[]){5, 155, 205, 51, 0, 0, 255, 0});
    assert_reads_as("3x1x2", 0, DOUBLES(200, 255, 80, 255, 40, 0));
    write_page(STYLE(1, 2, 4, 8, PHOTOMETRIC_SEPARATED, .planar = true),
               (uint8_t[]){5, 0, 155, 0, 205, 255, 51, 0});
    assert_reads_as("3x1x2", 0, DOUBLES(200, 255, 80, 255, 40, 0));

    /* White, and what Little CMS makes of L* = 50.2, a* = -20, b* = 30. */
    write_page(STYLE(1, 2, 3, 8, PHOTOMETRIC_CIELAB), (uint8_t[]){255, 0, 0, 128, 236, 30});
    assert_reads_as("3x1x2", 1, DOUBLES(255, 98, 255, 128, 255, 66));
    write_page(STYLE(1, 2, 3, 16, PHOTOMETRIC_ICCLAB),
               (uint16_t[]){0xff00, 0x8000, 0x8000, 0x8000, 108 << 8, 158 << 8});
    assert_reads_as("3x1x2", 257, DOUBLES(65535, 98 * 257, 65535, 128 * 257, 65535, 66 * 257));
}

static void log_luv_becomes_linear_rgb(void **state)
{
    for (int samples = 1; samples <= 3; samples += 2) {
        const page_style s =
            STYLE(1, 2, samples, 32, samples == 1 ? PHOTOMETRIC_LOGL : PHOTOMETRIC_LOGLUV,
                  .format = SAMPLEFORMAT_IEEEFP, .compression = COMPRESSION_SGILOG);
        TIFF *tiff = begin_file(s);
        TIFFSetField(tiff, TIFFTAG_SGILOGDATAFMT, SGILOGDATAFMT_FLOAT);
        end_file(tiff, s, (float[]){10, 10, 10, 4.97F, 2.56F, 0.23F}); /* XYZ of white and red */
        if (samples == 1)
            assert_reads_as("1x2", 0.03, DOUBLES(10, 10));
        else
            assert_reads_as("3x1x2", 0.2, DOUBLES(10, 10, 10, 0, 10, 0));
    }
}

static void alpha_and_bands_keep_their_kind(void **state)
{
    const page_style s = STYLE(1, 1, 4, 8, PHOTOMETRIC_RGB);
    TIFF *tiff = begin_file(s);
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, (uint16_t[]){EXTRASAMPLE_UNASSALPHA});
    end_file(tiff, s, (uint8_t[]){10, 20, 61, 4});
    assert_reads_as("4x1x1", 0, DOUBLES(10, 20, 61, 4));
    assert_result_short(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB);
    uint16_t count, *kinds;
    assert_true(TIFFGetField(tiff = open_result(), TIFFTAG_EXTRASAMPLES, &count, &kinds));
    assert_true(count == 1 && kinds[0] == EXTRASAMPLE_UNASSALPHA);
    TIFFClose(tiff);
    ASSERT_OK(filter("box:1", "out.png")); /* the colour, a gap of two, and the alpha */
    load_result("out.png");
    assert_values(0, DOUBLES(0, 0, 0, 0, 50, 0, 0, 0, 255, 0, 0, 0));

    write_page(STYLE(1, 1, 3, 8, PHOTOMETRIC_MINISBLACK), (uint8_t[]){1, 2, 3});
    assert_reads_as("3x1x1", 0, DOUBLES(1, 2, 3));
    assert_result_short(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
}

static void colours_that_cannot_be_had_are_refused_by_name(void **state)
{
    static const int kinds[][2] = {{PHOTOMETRIC_CFA, 1},
                                   {PHOTOMETRIC_ITULAB, 3},
                                   {34892, 3},
                                   {PHOTOMETRIC_RGB, 2},
                                   {PHOTOMETRIC_SEPARATED, 3}};
    const uint8_t zeros[4] = {0};
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        write_page(STYLE(1, 1, kinds[i][1], 8, kinds[i][0]), zeros);
        assert_refused(PLEAT_ERROR_UNSUPPORTED, "in.tif: its PhotometricInterpretation is");
    }
    const page_style s = GREY(1, 1, 8, PLAIN);
    TIFF *tiff = begin_file(s);
    TIFFSetField(tiff, TIFFTAG_SUBFILETYPE, FILETYPE_REDUCEDIMAGE);
    TIFFSetField(tiff, TIFFTAG_SUBIFD, 1, (uint64_t[]){0});
    end_page(tiff, s, zeros);
    begin_page(tiff, s);
    end_file(tiff, s, zeros);
    assert_refused(PLEAT_ERROR_UNSUPPORTED, "only a thumbnail outside its SubIFDs");
}

/* Orientation, and places on Earth. */

enum { H = 50, W = 37 };

/* Each pixel is its own index. The caller adds tags, and then calls end_numbered. */
static TIFF *begin_numbered(page_style s, int orientation)
{
    TIFF *tiff = begin_file(s);
    TIFFSetField(tiff, TIFFTAG_ORIENTATION, orientation);
    return tiff;
}

static void end_numbered(TIFF *tiff, page_style s)
{
    uint16_t pixels[H * W];
    for (int i = 0; i < H * W; i++)
        pixels[i] = (uint16_t)i;
    end_file(tiff, s, pixels);
}

/* As the TIFF specification words it: the sides on which the stored row 0 and column 0 are seen. */
static int stored_index(int orientation, int y, int x)
{
    const int places[][2] = {{y, x}, {y, W - 1 - x}, {H - 1 - y, W - 1 - x}, {H - 1 - y, x},
                             {x, y}, {H - 1 - x, y}, {H - 1 - x, W - 1 - y}, {x, W - 1 - y}};
    return places[orientation - 1][0] * W + places[orientation - 1][1];
}

static void every_orientation_comes_upright_in_bands(void **state)
{
    const page_style styles[] = {GREY(H, W, 16, .compression = COMPRESSION_LZW, .strip_rows = 7),
                                 GREY(H, W, 16, .tile = 16)};
    write_text("below.txt", "0\n0\n1\n");
    for (int i = 0; i < 16; i++) {
        const int orientation = 1 + i / 2, w = orientation > 4 ? H : W;
        TIFF *tiff = begin_numbered(styles[i % 2], orientation);
        TIFFSetField(tiff, TIFFTAG_XRESOLUTION, 300.0);
        TIFFSetField(tiff, TIFFTAG_YRESOLUTION, 150.0);
        TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT, RESUNIT_CENTIMETER);
        end_numbered(tiff, styles[i % 2]);
        ASSERT_OK(filter_with("in.tif", "below.txt", "out.tif",
                              (pleat_filter_options){.memory = 12 * KIB, .algo = "direct"}));
        assert_shape(orientation > 4 ? "37x50" : "50x37");
        load_result("out.tif");
        for (int at = 0; at < H * W - w; at++)
            assert_true(values[at] == stored_index(orientation, at / w + 1, at % w));
        assert_result_short(TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
        assert_result_short(TIFFTAG_RESOLUTIONUNIT, RESUNIT_CENTIMETER);
        float across;
        assert_true(TIFFGetField(tiff = open_result(), TIFFTAG_XRESOLUTION, &across));
        assert_true(across == (orientation > 4 ? 150 : 300));
        TIFFClose(tiff);
    }
}

typedef enum { BY_GRID, BY_MATRIX, BY_CONTROL_POINTS, BY_CAMERA } locating;

/* All say that the stored point (x, y) is at (500000 + 30 x, 4100000 - 20 y). */
static void locate(TIFF *tiff, locating how, bool pixel_is_point)
{
    const uint16_t keys[] = {1, 1, 0, 2, 1025, 0, 1, 1 + pixel_is_point, 3072, 0, 1, 32633};
    assert_true(tiff_set_tag(tiff, TAG_GEO_KEYS, TIFF_SHORT, (tag_values){keys, COUNT_OF(keys)}));
    assert_true(tiff_set_text(tiff, TAG_GEO_TEXTS, "WGS 84|"));
    /* Row = 3 + 10 * (terms 1 + 2 / 1), column = 5 + 4 * (term 3 / 1). */
    const double camera[92] = {[2] = 3, 5, [7] = 10, 4, [13] = 1, 1, [32] = 1, [55] = 1, [72] = 1};
    if (how == BY_GRID) {
        set_doubles(tiff, TAG_TIE_POINTS, DOUBLES(1, 2, 0, 500030, 4099960, 0));
        set_doubles(tiff, TAG_PIXEL_SCALE, DOUBLES(30, 20, 0));
    } else if (how == BY_MATRIX) {
        set_doubles(tiff, TAG_TRANSFORMATION,
                    DOUBLES(30, 0, 0, 500000, 0, -20, 0, 4100000, 0, 0, 0, 0, 0, 0, 0, 1));
    } else if (how == BY_CONTROL_POINTS) {
        const double x = pixel_is_point ? 9 : 9.5, y = x + 2;
        set_doubles(
            tiff, TAG_TIE_POINTS,
            DOUBLES(0, 0, 0, 500000, 4100000, 0, x, y, 0, 500000 + 30 * x, 4100000 - 20 * y, 0));
    } else {
        set_doubles(tiff, TAG_RATIONAL_POLYNOMIALS, camera, COUNT_OF(camera));
    }
}

/* Finds a pixel of the result by its tags, and checks that it has the stored pixel of that place.
 */
static void check_location(locating how, double centre)
{
    double x = 6, y = 8, stored_x, stored_y;
    if (how == BY_CAMERA) { /* where terms 1 to 3 are 0.5, 0.3 and 2 */
        assert_int_equal(load_result_tag(TAG_RATIONAL_POLYNOMIALS), 92);
        y = values[2] + values[7] * (0.5 * values[13] + 0.3 * values[14] + 2 * values[15]);
        x = values[3] + values[8] * (0.5 * values[53] + 0.3 * values[54] + 2 * values[55]);
        stored_x = 13;
        stored_y = 11;
    } else {
        double east, north;
        if (load_result_tag(TAG_TRANSFORMATION)) {
            east = values[0] * (x + centre) + values[1] * (y + centre) + values[3];
            north = values[4] * (x + centre) + values[5] * (y + centre) + values[7];
        } else if (load_result_tag(TAG_TIE_POINTS) == 12) {
            x = values[6] - centre;
            y = values[7] - centre;
            east = values[9];
            north = values[10];
        } else {
            east = values[3] + 30 * (x + centre - values[0]);
            north = values[4] - 20 * (y + centre - values[1]);
            assert_result_doubles(TAG_PIXEL_SCALE, DOUBLES(30, 20, 0));
        }
        stored_x = (east - 500000) / 30 - centre;
        stored_y = (4100000 - north) / 20 - centre;
    }
    load_result("out.tif");
    ASSERT_NEAR(x - round(x), 0, 1e-9);
    ASSERT_NEAR(y - round(y), 0, 1e-9);
    ASSERT_NEAR(values[lround(y) * report.shape[1] + lround(x)], stored_y * W + stored_x, 1e-6);
}

static void pixels_keep_their_place_on_earth(void **state)
{
    const page_style s = GREY(H, W, 16, PLAIN);
    write_text("centre.txt", "0 0 0 0 0\n0 0 1 0 0\n0 0 0 0 0\n");
    for (int i = 0; i < 8 * 4 * 2; i++) {
        const locating how = (locating)(i / 8 % 4);
        const bool pixel_is_point = i / 32;
        TIFF *tiff = begin_numbered(s, 1 + i % 8);
        locate(tiff, how, pixel_is_point);
        end_numbered(tiff, s);
        for (int mode = PLEAT_FILTER_SAME; mode <= PLEAT_FILTER_FULL; mode++) {
            ASSERT_OK(filter_with("in.tif", "centre.txt", "out.tif",
                                  (pleat_filter_options){.mode = mode, .flip = i % 3}));
            check_location(how, pixel_is_point ? 0 : 0.5);
        }
    }
}

/* No data. */

static void no_data_is_nan_and_the_result_has_the_tags(void **state)
{
    const page_style s = GREY(1, 5, 32, .format = SAMPLEFORMAT_IEEEFP);
    TIFF *tiff = begin_file(s);
    locate(tiff, BY_GRID, false);
    assert_true(tiff_set_text(tiff, TAG_GDAL_NO_DATA, "-9999"));
    end_file(tiff, s, (float[]){-9999, 100, 110, 120, 130});
    write_text("sums.txt", "1 1 1\n");
    ASSERT_OK(filter("sums.txt", "out.tif"));
    load_result("out.tif");
    assert_values(0, DOUBLES(NAN, NAN, 330, 360, 250));
    assert_string_equal(result_text(TAG_GDAL_NO_DATA), "nan");
    assert_string_equal(result_text(TAG_GEO_TEXTS), "WGS 84|");
    assert_result_doubles(TAG_TIE_POINTS, DOUBLES(1, 2, 0, 500030, 4099960, 0));

    ASSERT_OK(filter("sobel", "out.tif"));
    assert_true(TIFFReadDirectory(tiff = open_result()));
    const tag_values keys = tiff_get_tag(tiff, TAG_GEO_KEYS, TIFF_SHORT);
    assert_true(keys.count == 12 && ((const uint16_t *)keys.values)[11] == 32633);
    TIFFClose(tiff);
}

static void write_with_text(page_style s, uint32_t tag, const char *text, const void *pixels)
{
    TIFF *tiff = begin_file(s);
    assert_true(tiff_set_text(tiff, tag, text));
    end_file(tiff, s, pixels);
}

static void no_data_is_compared_in_the_type_of_the_pixels(void **state)
{
    static const struct {
        const char *text;
        float value;
    } floats[] = {{"-3.40282346639e+38", -3.40282347e38F},
                  {"-3.40282e+38", -3.40282347e38F},
                  {"-3.40282e+38", -3.40282e38F},
                  {"3.403e38", 3.40282347e38F},
                  {"-3.4e38", -3.4e38F},
                  {"-9999.9", -9999.901F},
                  {" 0,1 ", 0.1F},
                  {"-inf", -INFINITY},
                  {"1.#QNAN", NAN},
                  {"0", -0.0F}};
    const page_style s = GREY(1, 2, 32, .format = SAMPLEFORMAT_IEEEFP);
    for (int i = 0; i < COUNT_OF(floats); i++) {
        write_with_text(s, TAG_GDAL_NO_DATA, floats[i].text, (float[]){floats[i].value, 5});
        assert_reads_as("1x2", 0, DOUBLES(NAN, 5));
    }
    write_with_text(s, TAG_GDAL_NO_DATA, "-9999", (float[]){-9999, -9999.015625F});
    assert_reads_as("1x2", 0, DOUBLES(NAN, -9999.015625));
    write_with_text(GREY(1, 2, 64, .format = SAMPLEFORMAT_IEEEFP), TAG_GDAL_NO_DATA,
                    "-1.79769e+308", (double[]){-1.7976931348623157e308, 5});
    assert_reads_as("1x2", 0, DOUBLES(NAN, 5));
    write_with_text(GREY(1, 2, 32, PLAIN), TAG_GDAL_NO_DATA, "4294967295",
                    (uint32_t[]){UINT32_MAX, UINT32_MAX - 1});
    assert_reads_as("1x2", 0, DOUBLES(NAN, UINT32_MAX - 1));
    write_with_text(GREY(1, 2, 16, .format = SAMPLEFORMAT_IEEEFP), TAG_GDAL_NO_DATA, "-9999",
                    (uint16_t[]){half_of_float(-9999), half_of_float(5)});
    assert_reads_as("1x2", 0, DOUBLES(NAN, 5));
    write_with_text(GREY(1, 2, 64, PLAIN), TAG_GDAL_NO_DATA, "18446744073709551615",
                    (uint64_t[]){UINT64_MAX, 5});
    assert_reads_as("1x2", 0, DOUBLES(NAN, 5));
    write_with_text(STYLE(1, 2, 1, 8, PHOTOMETRIC_MINISWHITE), TAG_GDAL_NO_DATA, "0",
                    (uint8_t[]){0, 255});
    assert_reads_as("1x2", 0, DOUBLES(NAN, 0));
    write_with_text(s, TAG_GDAL_NO_DATA, "none", (float[]){0, 5});
    assert_refused(PLEAT_ERROR_DATA, "its GDAL_NODATA is 'none'");
}

static void a_mask_marks_no_data(void **state)
{
    const page_style s = GREY(1, 3, 8, PLAIN), mask = STYLE(1, 3, 1, 1, PHOTOMETRIC_MASK);
    TIFF *tiff = begin_file(s);
    end_page(tiff, s, (uint8_t[]){7, 8, 9});
    begin_page(tiff, mask);
    TIFFSetField(tiff, TIFFTAG_SUBFILETYPE, FILETYPE_MASK);
    end_file(tiff, mask, (uint8_t[]){0xa0});
    assert_reads_as("1x3", 0, DOUBLES(7, NAN, 9));
    assert_string_equal(result_text(TAG_GDAL_NO_DATA), "nan");
}

static void blocks_that_a_sparse_file_leaves_out_are_no_data_or_zero(void **state)
{
    for (int i = 0; i < 4; i++) {
        const bool tiled = i % 2, has_no_data = i / 2;
        TIFF *tiff = begin_file(GREY(48, 16, 8, .tile = 16 * tiled, .strip_rows = 16));
        assert_true(tiff_set_text(tiff, TAG_GDAL_NO_DATA, has_no_data ? "255" : NULL));
        uint8_t block[256];
        memset(block, 9, sizeof block);
        (tiled ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip)(tiff, 1, block, sizeof block);
        TIFFClose(tiff);
        double expected[3 * 256];
        for (int at = 0; at < COUNT_OF(expected); at++)
            expected[at] = at / 256 == 1 ? 9 : has_no_data ? NAN : 0;
        assert_reads_as("48x16", 0, expected, COUNT_OF(expected));
    }
}

static void scales_and_offsets_are_applied(void **state)
{
    write_with_text(STYLE(1, 1, 2, 16, PHOTOMETRIC_MINISBLACK), TAG_GDAL_METADATA,
                    "<GDALMetadata>\n"
                    "<Item name=\"STATISTICS_MEAN\" sample=\"0\">8</Item>\n"
                    "<Item name=\"OFFSET\" sample=\"1\" role=\"offset\">-100</Item>\n"
                    "<Item name=\"SCALE\" sample=\"1\" role=\"scale\">0.25</Item>\n"
                    "<Item name=\"UNITTYPE\" sample=\"1\" role=\"unittype\">K</Item>\n"
                    "</GDALMetadata>",
                    (uint16_t[]){8, 8});
    assert_reads_as("2x1x1", 0, DOUBLES(8, -98));
    assert_string_equal(result_text(TAG_GDAL_METADATA),
                        "<GDALMetadata>\n  <Item name=\"UNITTYPE\" sample=\"1\" "
                        "role=\"unittype\">K</Item>\n</GDALMetadata>\n");
    write_with_text(GREY(1, 1, 16, PLAIN), TIFFTAG_IMAGEDESCRIPTION,
                    "ImageJ=1.54f\ncf=0\nc0=-32768.0\nc1=1.0\n", (uint16_t[]){32000});
    assert_reads_as("1x1", 0, DOUBLES(-768));
}

/* Stacks. */

static void assert_pages(const char *shape, const char *order)
{
    double expected[6 * 16];
    const int64_t count = 6 * (int64_t)strlen(order);
    for (int64_t i = 0; i < count; i++)
        expected[i] = (double)strtol((char[]){order[i / 6], '\0'}, NULL, 16);
    assert_reads_as(shape, 0, expected, count);
}

static void a_hyperstack_keeps_its_axes_and_spacing(void **state)
{
    write_stack(12,
                "ImageJ=1.54f\nimages=12\nchannels=2\nslices=3\nframes=2\nhyperstack=true\n"
                "unit=\xb5m\nyunit=mm\nspacing=0.3\nmin=0\nmax=11\nxorigin=1\n",
                ORIENTATION_RIGHTTOP);
    assert_pages("2x3x2x3x2", "0123456789ab");
    assert_string_equal(result_text(TIFFTAG_IMAGEDESCRIPTION),
                        "ImageJ=1.11a\nimages=12\nchannels=2\nslices=3\nframes=2\nhyperstack=true\n"
                        "unit=mm\nyunit=\\u00B5m\nspacing=0.3\nxorigin=2\nyorigin=1\n");
    /* ImageJ reads only the first directory, and then the pixels of all pages in one piece. */
    char *bytes = read_file("out.tif", NULL);
    TIFF *tiff = open_result();
    for (int i = 0; i < 12 * 6; i++)
        assert_int_equal(((float *)(bytes + TIFFGetStrileOffset(tiff, 0)))[i], i / 6);
    TIFFClose(tiff);
    free(bytes);

    ASSERT_OK(filter("sobel", "out.tif"));
    assert_shape("2x2x3x2x3x2");
    ASSERT_CONTAINS(result_text(TIFFTAG_IMAGEDESCRIPTION),
                    "{\"shape\":[2,2,3,2,3,2],\"axes\":\"QTZCYX\",");
    ASSERT_CONTAINS(result_text(TIFFTAG_IMAGEDESCRIPTION), "\"spacing\":0.2999");
}

static void a_shape_from_tifffile_is_kept(void **state)
{
    static const char *const cases[][2] = {
        {"{\"shape\": [2, 1, 3, 2, 3, 1], \"axes\": \"TCZYXS\", \"gain\": 2}", "2x1x3x2x3"},
        {"{\"shape\": [3, 2, 2, 3], \"mean\": NaN}", "3x2x2x3"},
        {"shape=(3, 2, 2, 3)", "3x2x2x3"},
        {"{\"shape\": [5, 2, 2, 3]}", "6x2x3"},
        {"{\"shape\": [2, 3, 9, 9]}", "6x2x3"},
        {"ImageJ=1.54f\nimages=8\nchannels=2\nslices=4\n", "6x2x3"},
        {"ImageJ=1.54f\nimages=6\nchannels=2\nslices=3\norder=zct\n", "2x3x2x3"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_stack(6, cases[i][0], 1);
        assert_pages(cases[i][1], "012345");
        if (i == 0)
            assert_string_equal(result_text(TIFFTAG_IMAGEDESCRIPTION),
                                "{\"shape\":[2,1,3,2,3],\"axes\":\"TCZYX\",\"gain\":2}");
    }
    write_stack(6, "{\"shape\": [6, 2, 3], \"axes\": \"YXC\"}", 1);
    assert_refused(PLEAT_ERROR_UNSUPPORTED, "in.tif: its ImageDescription has the axes YXC");
    write_stack(1, "{\"shape\": [1, 1, 1, 1, 1, 1, 2, 3]}", 1);
    ASSERT_FAILS(filter("sobel", "out.npy"), PLEAT_ERROR_UNSUPPORTED, "limit of 8 axes");
}

#define OME(images) "<?xml version='1.0'?><!-- <Pixels> --><ome:OME>" images "</ome:OME>"
#define OME_IMAGE(sizes, inside)                                                                \
    "<Image Name='a \"b\" > c'><Pixels DimensionOrder=\"XYZCT\" SizeX=\"3\" SizeY=\"2\" " sizes \
    " PhysicalSizeX=\"0.5\">" inside "</Pixels></Image>"

static void ome_planes_are_found_where_the_xml_says(void **state)
{
    write_stack(6,
                OME(OME_IMAGE("SizeZ='3' SizeC='2' SizeT='1'",
                              "<Channel Name='DAPI'><LightPath/></Channel><Channel Name='GFP'/>"
                              "<TiffData FirstC='1' PlaneCount='3'/><TiffData IFD='5'/>"
                              "<TiffData FirstZ='1' IFD='3' PlaneCount='2'/>")),
                ORIENTATION_LEFTTOP);
    assert_pages("2x3x3x2", "534012");
    ASSERT_CONTAINS(result_text(TIFFTAG_IMAGEDESCRIPTION),
                    "Name='a \"b\" > c'><Pixels ID=\"Pixels:0\" Type=\"float\"");
    ASSERT_CONTAINS(result_text(TIFFTAG_IMAGEDESCRIPTION),
                    "SizeT='1' PhysicalSizeY=\"0.5\"><Channel Name='DAPI'/><Channel Name='GFP'/>");

#define THREE "SizeZ='3' SizeC='1' SizeT='1'"
    write_stack(
        6,
        OME(OME_IMAGE(THREE, "<TiffData IFD='3' PlaneCount='3'/>") OME_IMAGE(THREE, "<TiffData/>")),
        1);
    assert_pages("2x3x2x3", "345012");
    /* One file of a set, whose XML tells of them all. */
    write_stack(3, OME(OME_IMAGE("SizeZ='3' SizeC='2' SizeT='1'", "<TiffData PlaneCount='3'/>")),
                1);
    assert_pages("3x2x3", "012");
}

/* With the directory first, as such stacks have it. */
static void write_one_header(const char *description, int metamorph_planes, uint8_t pages)
{
    const page_style s = GREY(2, 3, 8, .strip_rows = 1);
    TIFF *tiff = begin_file(s);
    TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, description);
    const double rationals[16] = {0};
    assert_true(tiff_set_tag(tiff, TAG_METAMORPH_PLANES, TIFF_RATIONAL,
                             (tag_values){rationals, metamorph_planes}));
    assert_true(TIFFDeferStrileArrayWriting(tiff) && TIFFWriteCheck(tiff, false, "") &&
                TIFFWriteDirectory(tiff) && TIFFSetDirectory(tiff, 0) &&
                TIFFForceStrileArrayWriting(tiff));
    for (uint32_t y = 0; y < 2; y++)
        TIFFWriteRawStrip(tiff, y, (uint8_t[3]){0}, 3);
    TIFFClose(tiff);
    FILE *file = fopen("in.tif", "ab");
    for (int i = 6; i < 6 * pages; i++)
        fputc(i / 6, file);
    fclose(file);
}

static void pages_behind_one_header_are_all_read(void **state)
{
    write_one_header("{\"shape\": [10, 2, 3], \"truncated\": true}", 0, 10);
    assert_pages("10x2x3", "0123456789");
    write_one_header("ImageJ=1.54f\nimages=10\nchannels=2\nframes=5\n", 0, 10);
    assert_pages("5x2x2x3", "0123456789");
    write_one_header("Exposure: 10 ms", 10, 10);
    assert_pages("10x2x3", "0123456789");
    write_one_header("ImageJ=1.54f\nimages=10\n", 0, 9);
    assert_refused(PLEAT_ERROR_DATA, "truncated TIFF, with 9 of the 10 pages");
    write_one_header("{\"shape\": [10, 3, 2], \"truncated\": true}", 0, 10);
    assert_refused(PLEAT_ERROR_DATA, "tells of unlisted pages");
    /* The directory follows the pixels, so the description is left over from another file. */
    write_stack(1, "ImageJ=1.54f\nimages=10\n", 1);
    assert_pages("2x3", "0");
}

/* Damage. */

static void a_damaged_jpeg_block_is_an_error(void **state)
{
    uint8_t pixels[32 * 32];
    for (int i = 0; i < COUNT_OF(pixels); i++)
        pixels[i] = (uint8_t)(i * i / 3);
    for (int tile = 0; tile <= 16; tile += 16) {
        write_page(GREY(32, 32, 8, .compression = COMPRESSION_JPEG, .tile = tile, .strip_rows = 16),
                   pixels);
        ASSERT_OK(filter("box:1", "out.npy"));
        TIFF *tiff = TIFFOpen("in.tif", "r");
        const uint64_t middle = TIFFGetStrileOffset(tiff, 1) + TIFFGetStrileByteCount(tiff, 1) / 2;
        TIFFClose(tiff);
        size_t size;
        char *bytes = read_file("in.tif", &size);
        memcpy(bytes + middle, (uint8_t[]){0xff, 0xd9}, 2);
        write_file("in.tif", bytes, size);
        free(bytes);
        assert_refused(PLEAT_ERROR_DATA, "in.tif: damaged or truncated TIFF (Corrupt JPEG data");
    }
}

/* Wide integers. */

static void check_offset_image(const char *path)
{
    write_text("second.txt", "1 -2 1\n");
    ASSERT_OK(filter_with(path, "second.txt", "out.npy",
                          (pleat_filter_options){.mode = PLEAT_FILTER_VALID}));
    assert_int_equal(report.value_bytes, 8);
    load_result("out.npy");
    assert_values(0, DOUBLES(-7, 45));
}

static void integers_that_fp32_cannot_hold_are_filtered_in_fp64(void **state)
{
    static const struct {
        const char *type;
        int64_t offset;
    } cases[] = {{"<i4", 1 << 30}, {"<i4", -(1 << 30)},  {"<u4", 3L << 30}, {">i4", -(1 << 30)},
                 {"<i4", 0},       {"<i8", -(1L << 52)}, {">u8", 1L << 52}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *const type = cases[i].type;
        const int size = type[2] - '0';
        uint8_t bytes[4 * 8];
        for (int at = 0; at < 4 * size; at++)
            bytes[at] = (uint8_t)((uint64_t)(cases[i].offset + (int[]){1, 5, 2, 44}[at / size]) >>
                                  8 * (type[0] == '<' ? at % size : size - 1 - at % size));
        write_npy("in.npy", type, "False", "(1, 4)", bytes, 4 * (size_t)size);
        check_offset_image("in.npy");
        if (type[0] == '<') {
            write_page(GREY(1, 4, 8 * size, .format = type[1] == 'i' ? SAMPLEFORMAT_INT : 0),
                       bytes);
            check_offset_image("in.tif");
        }
    }
}

static void integers_that_fp64_cannot_hold_are_refused(void **state)
{
    const page_style s = GREY(1, 2, 64, .format = SAMPLEFORMAT_INT);
    write_page(s, (int64_t[]){INT64_MIN, (1L << 53) + 2});
    assert_reads_as("1x2", 0, DOUBLES(-0x1p63, 0x1p53 + 2));
    const int64_t pixels[] = {0, -(1L << 53) - 1};
    write_page(s, pixels);
    assert_refused(PLEAT_ERROR_UNSUPPORTED, "the pixel -9007199254740993 has more digits");
    write_npy("in.tif", "<i8", "False", "(1, 2)", pixels, sizeof pixels);
    assert_refused(PLEAT_ERROR_UNSUPPORTED, "save it as float64");
}

static void arrays_of_many_axes_keep_them(void **state)
{
    uint8_t counting[12];
    for (uint8_t i = 0; i < 12; i++)
        counting[i] = i;
    write_npy("in.tif", "|u1", "True", "(2, 3, 2, 1, 1)", counting, sizeof counting);
    assert_reads_as("2x3x2x1x1", 0, DOUBLES(0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11));
}

int main(void)
{
    TIFFSetWarningHandler(NULL); /* of tags that libtiff does not know */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(min_is_white_is_read_as_brightness),
        cmocka_unit_test(a_palette_is_applied_before_filtering),
        cmocka_unit_test(ycbcr_becomes_rgb),
        cmocka_unit_test(inks_and_lab_become_rgb),
        cmocka_unit_test(log_luv_becomes_linear_rgb),
        cmocka_unit_test(alpha_and_bands_keep_their_kind),
        cmocka_unit_test(colours_that_cannot_be_had_are_refused_by_name),
        cmocka_unit_test(every_orientation_comes_upright_in_bands),
        cmocka_unit_test(pixels_keep_their_place_on_earth),
        cmocka_unit_test(no_data_is_nan_and_the_result_has_the_tags),
        cmocka_unit_test(no_data_is_compared_in_the_type_of_the_pixels),
        cmocka_unit_test(a_mask_marks_no_data),
        cmocka_unit_test(blocks_that_a_sparse_file_leaves_out_are_no_data_or_zero),
        cmocka_unit_test(scales_and_offsets_are_applied),
        cmocka_unit_test(a_hyperstack_keeps_its_axes_and_spacing),
        cmocka_unit_test(a_shape_from_tifffile_is_kept),
        cmocka_unit_test(ome_planes_are_found_where_the_xml_says),
        cmocka_unit_test(pages_behind_one_header_are_all_read),
        cmocka_unit_test(a_damaged_jpeg_block_is_an_error),
        cmocka_unit_test(integers_that_fp32_cannot_hold_are_filtered_in_fp64),
        cmocka_unit_test(integers_that_fp64_cannot_hold_are_refused),
        cmocka_unit_test(arrays_of_many_axes_keep_them),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
