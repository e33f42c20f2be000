#include "tiff_files.h"

#include <math.h>
#include <unistd.h>

#include "formats/raster.h"

/* Making files. */

void begin_page(TIFF *tiff, page_style s)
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

TIFF *begin_file(page_style s)
{
    TIFF *tiff = TIFFOpen("in.tif", "w");
    assert_non_null(tiff);
    begin_page(tiff, s);
    return tiff;
}

void end_page(TIFF *tiff, page_style s, const void *pixels)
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

void end_file(TIFF *tiff, page_style s, const void *pixels)
{
    end_page(tiff, s, pixels);
    TIFFClose(tiff);
}

void write_page(page_style s, const void *pixels)
{
    end_file(begin_file(s), s, pixels);
}

void set_doubles(TIFF *tiff, uint32_t tag, const double *numbers, int64_t count)
{
    assert_true(tiff_set_tag(tiff, tag, TIFF_DOUBLE, (tag_values){numbers, count}));
}

void write_stack(uint8_t pages, const char *description, int orientation)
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

pleat_filter_report report;

pleat_status filter_with(const char *image, const char *kernel, const char *result,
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

pleat_status filter(const char *kernel, const char *result)
{
    return filter_with("in.tif", kernel, result, (pleat_filter_options){0});
}

double loaded[MOST_VALUES];

void load_result(const char *path)
{
    raster image;
    ASSERT_OK(raster_open(path, PLEAT_CHANNELS_AUTO, &image, &last_error));
    const raster_shape s = image.shape;
    const int64_t plane = s.h * s.w;
    double stored[COUNT_OF(loaded)] = {0};
    assert_true(raster_planes(&s) * plane <= COUNT_OF(loaded));
    for (int64_t i = 0; i < raster_planes(&s); i++)
        ASSERT_OK(image.read(&image, i, (range){0, s.h}, (char *)stored + i * plane * s.value_bytes,
                             s.w * s.value_bytes, &last_error));
    for (int64_t i = 0; i < raster_planes(&s) * plane; i++)
        loaded[i] = real_at(stored, s.value_bytes, i);
    raster_close(&image);
}

void assert_shape(const char *shape)
{
    assert_string_equal(format_sizes(report.shape, (int)report.rank).chars, shape);
}

void assert_values(double tolerance, const double *expected, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (isnan(expected[i]) ? !isnan(loaded[i]) : !(fabs(loaded[i] - expected[i]) <= tolerance))
            fail_msg("value %d is %.17g, not %.17g", (int)i, loaded[i], expected[i]);
}

void assert_reads_as(const char *shape, double tolerance, const double *expected, int64_t count)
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

void assert_refused(pleat_status status, const char *words)
{
    unlink("out.npy");
    ASSERT_FAILS(filter("box:1", "out.npy"), status, words);
    assert_int_not_equal(access("out.npy", F_OK), 0);
}

TIFF *open_result(void)
{
    TIFF *tiff = TIFFOpen("out.tif", "r");
    assert_non_null(tiff);
    return tiff;
}

void assert_result_short(uint32_t tag, int expected)
{
    TIFF *tiff = open_result();
    uint16_t value;
    assert_true(TIFFGetFieldDefaulted(tiff, tag, &value));
    assert_int_equal(value, expected);
    TIFFClose(tiff);
}

const char *result_text(uint32_t tag)
{
    static char text[2048];
    TIFF *tiff = open_result();
    const slice found = tiff_get_text(tiff, tag);
    snprintf(text, sizeof text, "%.*s", (int)found.length, found.start ? found.start : "");
    TIFFClose(tiff);
    return text;
}

int64_t load_result_tag(uint32_t tag)
{
    TIFF *tiff = open_result();
    const tag_values found = tiff_get_tag(tiff, tag, TIFF_DOUBLE);
    if (found.count > 0)
        memcpy(loaded, found.values, (size_t)found.count * sizeof(double));
    TIFFClose(tiff);
    return found.count;
}

void assert_result_doubles(uint32_t tag, const double *expected, int64_t count)
{
    assert_int_equal(load_result_tag(tag), count);
    assert_values(0, expected, count);
}

int enter_tiff_folder(void **state)
{
    TIFFSetWarningHandler(NULL); /* of tags that libtiff does not know */
    return enter_scratch_folder(state);
}
