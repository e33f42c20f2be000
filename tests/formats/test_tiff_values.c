/* The values of TIFF pixels: no data, scales, damage and wide integers. */
#include <math.h>

#include "formats/element.h"
#include "tiff_files.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_data_is_compared_in_the_type_of_the_pixels),
        cmocka_unit_test(a_mask_marks_no_data),
        cmocka_unit_test(blocks_that_a_sparse_file_leaves_out_are_no_data_or_zero),
        cmocka_unit_test(scales_and_offsets_are_applied),
        cmocka_unit_test(a_damaged_jpeg_block_is_an_error),
        cmocka_unit_test(integers_that_fp32_cannot_hold_are_filtered_in_fp64),
        cmocka_unit_test(integers_that_fp64_cannot_hold_are_refused),
    };
    return cmocka_run_group_tests(tests, enter_tiff_folder, leave_scratch_folder);
}
