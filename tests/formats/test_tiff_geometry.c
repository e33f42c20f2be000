/* The orientation of TIFF files, and their places on Earth. */
#include <math.h>

#include "tiff_files.h"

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
            assert_true(loaded[at] == stored_index(orientation, at / w + 1, at % w));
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
        y = loaded[2] + loaded[7] * (0.5 * loaded[13] + 0.3 * loaded[14] + 2 * loaded[15]);
        x = loaded[3] + loaded[8] * (0.5 * loaded[53] + 0.3 * loaded[54] + 2 * loaded[55]);
        stored_x = 13;
        stored_y = 11;
    } else {
        double east, north;
        if (load_result_tag(TAG_TRANSFORMATION)) {
            east = loaded[0] * (x + centre) + loaded[1] * (y + centre) + loaded[3];
            north = loaded[4] * (x + centre) + loaded[5] * (y + centre) + loaded[7];
        } else if (load_result_tag(TAG_TIE_POINTS) == 12) {
            x = loaded[6] - centre;
            y = loaded[7] - centre;
            east = loaded[9];
            north = loaded[10];
        } else {
            east = loaded[3] + 30 * (x + centre - loaded[0]);
            north = loaded[4] - 20 * (y + centre - loaded[1]);
            assert_result_doubles(TAG_PIXEL_SCALE, DOUBLES(30, 20, 0));
        }
        stored_x = (east - 500000) / 30 - centre;
        stored_y = (4100000 - north) / 20 - centre;
    }
    load_result("out.tif");
    ASSERT_NEAR(x - round(x), 0, 1e-9);
    ASSERT_NEAR(y - round(y), 0, 1e-9);
    ASSERT_NEAR(loaded[lround(y) * report.shape[1] + lround(x)], stored_y * W + stored_x, 1e-6);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_orientation_comes_upright_in_bands),
        cmocka_unit_test(pixels_keep_their_place_on_earth),
        cmocka_unit_test(no_data_is_nan_and_the_result_has_the_tags),
    };
    return cmocka_run_group_tests(tests, enter_tiff_folder, leave_scratch_folder);
}
