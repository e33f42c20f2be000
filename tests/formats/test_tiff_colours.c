/* The colours of TIFF files, as their tags mean them. */
#include "tiff_files.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(min_is_white_is_read_as_brightness),
        cmocka_unit_test(a_palette_is_applied_before_filtering),
        cmocka_unit_test(ycbcr_becomes_rgb),
        cmocka_unit_test(inks_and_lab_become_rgb),
        cmocka_unit_test(log_luv_becomes_linear_rgb),
        cmocka_unit_test(alpha_and_bands_keep_their_kind),
        cmocka_unit_test(colours_that_cannot_be_had_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, enter_tiff_folder, leave_scratch_folder);
}
