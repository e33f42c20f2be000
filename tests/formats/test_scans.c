/* Reading scans and masks of every format. */
#include <math.h>
#include <png.h>
#include <unistd.h>

#include "formats/spool.h"
#include "scan_files.h"
#include "tiff_files.h"

enum {
    OF_UINT8 = 2,
    OF_INT16 = 4,
    OF_INT32 = 8,
    OF_COMPLEX = 32,
    OF_FLOAT64 = 64,
    OF_RGB24 = 128,
    COUNT = 720
};
static const scan_options plain = {0}, as_mask = {.is_mask = true};
static float counting[COUNT];
static uint8_t counting_bytes[COUNT];
static int32_t counting_labels[COUNT];

/* What [voxels][channels] of those are as [channels][voxels]. */
static const float *by_channel(int voxels, int stored, int channels)
{
    static float values[COUNT];
    for (int i = 0; i < voxels * channels; i++)
        values[i] = counting[i % voxels * stored + i / voxels];
    return values;
}

/* When it is opened, or at the latest when it is read. */
static void assert_unreadable(const char *path, scan_options options, const char *words)
{
    scan image;
    float values[COUNT];
    pleat_status status = scan_open(path, &options, &image, &last_error);
    if (status == PLEAT_OK)
        status = options.is_mask
                     ? scan_read_labels(&image, whole_region(image.shape), (int32_t *)values,
                                        &last_error)
                     : scan_read(&image, whole_region(image.shape), values, &last_error);
    scan_close(&image);
    assert_int_not_equal(status, PLEAT_OK);
    ASSERT_CONTAINS(last_error.message, words);
}

static void assert_geometry(const char *path, const char *toward, double d, double h, double w)
{
    scan image = open_scan(path, plain);
    assert_string_equal(image.geometry.orientation.toward, toward);
    for (int axis = 0; axis < 3; axis++) {
        const double expected = (double[]){d, h, w}[axis];
        ASSERT_NEAR(image.geometry.spacing[axis], expected, 1e-6 * expected);
    }
    scan_close(&image);
}

static void nifti_in_every_form(void **state)
{
    const char *const paths[] = {"a.nii", "a.nii.gz", "a.hdr", "b.hdr.gz"};
    int16_t shorts[60];
    double doubles[60];
    float expected[60];
    for (int i = 0; i < 60; i++) {
        doubles[i] = shorts[i] = (int16_t)(1000 * i - 30000);
        expected[i] = (float)(shorts[i] * 0.25 - 1024);
    }
    for (int form = 0; form < 32; form++) {
        const bool wide = form & 16;
        write_nifti(paths[form % 4],
                    (nifti_style){{5, 4, 3},
                                  wide ? OF_FLOAT64 : OF_INT16,
                                  wide ? 8 : 2,
                                  form & 4,
                                  form & 8,
                                  0.25,
                                  -1024,
                                  .sform_code = 2,
                                  .sform = {{0, 0, -3, 7}, {2, 0, 0, 8}, {0, -1, 0, 9}},
                                  .padding = 16 * (form % 3)},
                    wide ? (void *)doubles : shorts);
        assert_scan(paths[form % 4], plain, "1x3x4x5", expected);
        assert_geometry(paths[form % 4], "LIA", 3, 1, 2);
    }
    write_nifti("a.nii", (nifti_style){{5, 4}, .slope = NAN, .intercept = 3}, counting);
    assert_scan("a.nii", plain, "1x4x5", counting);
    write_nifti("a.nii.gz", (nifti_style){.sizes = {5, 4, 3, 2}}, counting);
    assert_scan("a.nii.gz", plain, "2x3x4x5", counting);
    write_nifti("a.nii", (nifti_style){.sizes = {5, 4, 3, 1, 2}}, counting);
    assert_scan("a.nii", plain, "2x3x4x5", counting);
    write_nifti("a.nii", (nifti_style){{5, 4, 3}, OF_RGB24, 3, .slope = 2}, counting_bytes);
    assert_scan("a.nii", plain, "3x3x4x5", by_channel(60, 3, 3));
}

static void nifti_geometry(void **state)
{
    nifti_style s = {{5, 4, 3},
                     .pixdim = {-1, 0.5, 2, 3},
                     .quaternion = {0, 0, 1},
                     .sform = {{0, 4, 0, 0}, {5, 0, 0, 0}, {0, 0, 6, 0}}};
    write_nifti("a.nii", s, counting);
    assert_geometry("a.nii", "", 3, 2, 0.5);
    s.qform_code = 1;
    s.units = 1;
    write_nifti("a.nii", s, counting);
    assert_geometry("a.nii", "IPL", 3000, 2000, 500);
    s.sform_code = 1;
    s.units = 3 | 8;
    write_nifti("a.nii", s, counting);
    assert_geometry("a.nii", "SRA", 0.006, 0.004, 0.005);
    s.sform[2][2] = 0;
    write_nifti("a.nii", s, counting);
    assert_geometry("a.nii", "IPL", 0.003, 0.002, 0.0005);
    s.qform_code = 0;
    write_nifti("a.nii", s, counting);
    assert_unreadable("a.nii", plain, "a.nii: its sform is flat");
    s.sizes[2] = 1;
    write_nifti("a.nii", s, counting);
    assert_scan("a.nii", plain, "1x4x5", counting);
}

static void bad_nifti_is_named(void **state)
{
    const char *const paths[] = {"cut.nii", "cut.nii.gz"};
    for (int i = 0; i < 2; i++) {
        write_plain_nifti(paths[i], 2, 3, 4, counting);
        size_t size;
        char *bytes = read_file(paths[i], &size);
        for (size_t cut = 0; cut<size; cut += size - cut> 12 ? 7 : 1) {
            write_file(paths[i], bytes, cut);
            assert_unreadable(paths[i], plain, paths[i]);
        }
        ASSERT_CONTAINS(last_error.message, "truncated");
        bytes[i ? size - 6 : 344] ^= 1; /* the checksum, or the magic */
        write_file(paths[i], bytes, size);
        assert_unreadable(paths[i], plain, i ? "damaged gzip" : "Analyze 7.5");
        free(bytes);
    }
    write_plain_nifti("pair.hdr", 2, 3, 4, counting);
    assert_int_equal(truncate("pair.img", 95), 0);
    assert_unreadable("pair.hdr", plain, "pair.img: truncated");
    unlink("pair.img");
    assert_unreadable("pair.hdr", plain, "pair.img: cannot open");
    write_nifti("a.nii", (nifti_style){.sizes = {2, 2, 2, 2, 2}}, counting);
    assert_unreadable("a.nii", plain, "more than one axis");
    write_nifti("a.nii", (nifti_style){{2, 2}, OF_COMPLEX, .bytes = 8}, counting);
    assert_unreadable("a.nii", plain, "COMPLEX64");
    write_nifti("a.nii", (nifti_style){.sizes = {-2, -2}}, counting);
    assert_unreadable("a.nii", plain, "impossible dim");
    write_text("a.nii", "NRRD0004\n");
    assert_unreadable("a.nii", plain, "a NRRD scan");
}

static void masks_hold_whole_numbers(void **state)
{
    const int32_t large[] = {0, 614454277, -5, 16777217};
    write_nifti("m.nii", (nifti_style){{2, 2}, OF_INT32, .bytes = 4}, large);
    assert_mask("m.nii", "1x2x2", large);
    write_plain_nifti("m.nii.gz", 3, 4, 5, counting);
    assert_mask("m.nii.gz", "1x3x4x5", counting_labels);
    write_nifti("m.nii", (nifti_style){{3}, OF_UINT8, 1, .slope = 2.0 / 255},
                (uint8_t[]){0, 128, 255});
    assert_mask("m.nii", "1x1x3", counting_labels);
    write_nifti("m.nii", (nifti_style){{2}, OF_UINT8, 1, .slope = 2.0 / 255}, (uint8_t[]){0, 124});
    assert_unreadable("m.nii", as_mask, "m.nii: has the value 0.972");
    write_plain_nifti("m.nii", 1, 1, 3, (float[]){-1e-7F, 1.0039F, 1.9999999F});
    assert_mask("m.nii", "1x1x3", counting_labels);
    write_plain_nifti("m.nii", 1, 1, 2, (float[]){1, NAN});
    assert_unreadable("m.nii", as_mask, "whole numbers");
    write_nifti("m.nii", (nifti_style){.sizes = {2, 2, 2, 3}}, counting);
    assert_unreadable("m.nii", as_mask, "has 3 channels");
}

static void npy_axes_follow_what_is_known(void **state)
{
    write_npy("a.npy", "|u1", "False", "(3, 5, 6)", counting_bytes, 90);
    assert_scan("a.npy", plain, "1x3x5x6", counting);
    assert_scan("a.npy", (scan_options){.expected.c = 3}, "3x5x6", counting);
    assert_scan("a.npy", (scan_options){.expected.d = 1}, "3x5x6", counting);
    assert_scan("a.npy", (scan_options){.expected = {1, .size = {1}}}, "1x3x5x6", counting);
    assert_scan("a.npy", (scan_options){.expected.size = {1, 3, 5}}, "6x3x5", by_channel(15, 6, 6));
    write_npy("a.npy", "|u1", "False", "(5, 6, 3)", counting_bytes, 90);
    assert_unreadable("a.npy", plain, "--layout");
    assert_scan("a.npy", (scan_options){.order = PLEAT_CHANNELS_LAST}, "3x5x6",
                by_channel(30, 3, 3));
    assert_scan("a.npy", (scan_options){.expected.c = 1}, "1x5x6x3", counting);
    write_npy("a.npy", "|u1", "False", "(3, 6, 3)", counting_bytes, 54);
    assert_unreadable("a.npy", (scan_options){.expected.c = 3}, "--layout");
    write_npy("a.npy", "|u1", "False", "(5, 6, 1)", counting_bytes, 30);
    assert_mask("a.npy", "1x5x6", counting_labels);
    write_npy("a.npy", "|u1", "False", "(1, 2, 3, 4, 5)", counting_bytes, 120);
    assert_scan("a.npy", plain, "2x3x4x5", counting);
    write_npy("a.npy", "|u1", "False", "(2, 1, 3, 4, 5)", counting_bytes, 120);
    assert_unreadable("a.npy", plain, "not one image or volume");
    write_npy("a.npy", "|u1", "False", "(3, 4, 5)", counting_bytes, 59);
    assert_unreadable("a.npy", plain, "a.npy: truncated");

    float expected[60];
    for (int i = 0; i < 60; i++)
        expected[i] = counting[i / 20 + i / 5 % 4 * 3 + i % 5 * 12];
    write_npy("a.npy", "<f4", "True", "(3, 4, 5)", counting, 240);
    assert_scan("a.npy", plain, "1x3x4x5", expected);

    scan image;
    const pleat_array array = {sizeof array, counting_bytes, "|u1", 3, {5, 6, 3}};
    ASSERT_OK(
        scan_of_npy_array("x", &array, &(scan_options){.expected.c = 3}, &image, &last_error));
    float *values = read_whole_scan(&image);
    assert_memory_equal(values, by_channel(30, 3, 3), 90 * sizeof(float));
    free(values);
    scan_close(&image);
}

static void png_masks_keep_their_values(void **state)
{
    write_png("m.png", 2, 3, PNG_COLOR_TYPE_PALETTE, 4, false, counting_bytes);
    assert_mask("m.png", "1x2x3", counting_labels);
    scan mask = open_scan("m.png", as_mask);
    assert_int_equal(mask.palette.colours[5], 0x050a0f);
    scan_close(&mask);
    write_png("m.png", 1, 3, PNG_COLOR_TYPE_GRAY, 1, false, (uint8_t[]){0, 1, 1});
    assert_mask("m.png", "1x1x3", (int32_t[]){0, 1, 1});
    write_png("m.png", 1, 2, PNG_COLOR_TYPE_GRAY, 16, false, (uint16_t[]){300, 65535});
    assert_mask("m.png", "1x1x2", (int32_t[]){300, 65535});
    write_png("m.png", 1, 3, PNG_COLOR_TYPE_RGB, 8, false, (uint8_t[]){9, 9, 9, 0, 0, 9, 1, 2, 3});
    assert_mask("m.png", "1x1x3", (int32_t[]){9, LABEL_IS_COLOUR | 9, LABEL_IS_COLOUR | 0x10203});
    write_png("m.png", 1, 2, PNG_COLOR_TYPE_RGBA, 8, false, (uint8_t[]){9, 0, 0, 0, 9, 0, 0, 99});
    assert_mask("m.png", "1x1x2", (int32_t[]){0, LABEL_IS_COLOUR | 0x90000});
    write_png("m.png", 1, 2, PNG_COLOR_TYPE_GRAY_ALPHA, 8, false, (uint8_t[]){0, 0, 0, 255});
    assert_mask("m.png", "1x1x2", (int32_t[]){0, 255});
    write_png("m.png", 1, 2, PNG_COLOR_TYPE_GRAY_ALPHA, 8, false, (uint8_t[]){0, 255, 0, 255});
    assert_mask("m.png", "1x1x2", (int32_t[]){0, 0});
    assert_int_equal(truncate("m.png", 50), 0);
    assert_unreadable("m.png", as_mask, "m.png: truncated PNG");
}

static void grey_and_rgb_stand_in_for_each_other(void **state)
{
    write_png("a.png", 1, 2, PNG_COLOR_TYPE_RGB, 8, false, (uint8_t[]){7, 7, 7, 100, 0, 0});
    write_png("b.png", 1, 2, PNG_COLOR_TYPE_GRAY, 8, false, (uint8_t[]){7, 8});
    const float expected[][6] = {{7, 29.9F}, {7, 8, 7, 8, 7, 8}};
    for (int i = 0; i < 2; i++) {
        scan image = open_scan(i ? "b.png" : "a.png", plain);
        assert_false(scan_adapt_channels(&image, 2));
        assert_true(scan_adapt_channels(&image, i ? 3 : 1));
        float *values = read_whole_scan(&image);
        assert_memory_equal(values, expected[i], (size_t)float_bytes(shape_values(image.shape)));
        free(values);
        scan_close(&image);
    }
}

static void channel_files_make_one_scan(void **state)
{
    const char *const paths[] = {"c_0000.nii", "c_0001.nii.gz"};
    write_plain_nifti(paths[0], 3, 4, 5, counting);
    write_nifti(paths[1], (nifti_style){{5, 4, 3, 2}, .qform_code = 1}, counting + 60);
    scan image;
    ASSERT_OK(scan_open_channels(paths, 2, &plain, &image, &last_error));
    assert_string_equal(image.geometry.orientation.toward, "SAR");
    rng r = rng_stream(2, 0, 0);
    for (int i = 0; i < 12; i++) {
        float values[180];
        const tensor_region region = random_region(image.shape, &r);
        ASSERT_OK(scan_read(&image, region, values, &last_error));
        assert_is_part(values, region, counting, (tensor_shape){3, .size = {3, 4, 5}});
    }
    scan_close(&image);
    for (int shifted = 0; shifted < 2; shifted++) {
        write_nifti(paths[1], (nifti_style){{5, 4, 2 + shifted}, .qform_code = 1, .offset = {1}},
                    counting);
        ASSERT_FAILS(scan_open_channels(paths, 2, &plain, &image, &last_error), PLEAT_ERROR_DATA,
                     shifted ? "c_0001.nii.gz: lies elsewhere" : "c_0001.nii.gz: is 1x2x4x5");
        scan_close(&image);
    }
}

static void tiff_samples_are_channels(void **state)
{
    const page_style styles[] = {
        STYLE(9, 20, 3, 8, PHOTOMETRIC_RGB, .tile = 16),
        STYLE(9, 20, 3, 8, PHOTOMETRIC_RGB, .strip_rows = 4, .compression = COMPRESSION_LZW),
        STYLE(9, 20, 3, 8, PHOTOMETRIC_RGB, .planar = true)};
    for (int i = 0; i < COUNT_OF(styles); i++) {
        write_page(styles[i], counting_bytes);
        assert_scan("in.tif", plain, "3x9x20", styles[i].planar ? counting : by_channel(180, 3, 3));
    }
    const page_style rgba = STYLE(3, 4, 4, 8, PHOTOMETRIC_RGB, PLAIN);
    TIFF *tiff = begin_file(rgba);
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, (uint16_t[]){EXTRASAMPLE_UNASSALPHA});
    end_file(tiff, rgba, counting_bytes);
    assert_scan("in.tif", plain, "3x3x4", by_channel(12, 4, 3));
    assert_scan("in.tif", (scan_options){.expected.c = 4}, "4x3x4", by_channel(12, 4, 4));

    /* A quarter turn clockwise. */
    tiff = begin_file(GREY(2, 3, 8, PLAIN));
    TIFFSetField(tiff, TIFFTAG_ORIENTATION, ORIENTATION_RIGHTTOP);
    end_file(tiff, GREY(2, 3, 8, PLAIN), counting_bytes);
    assert_scan("in.tif", plain, "1x3x2", (float[]){3, 0, 4, 1, 5, 2});
}

static void assert_pages(scan_options options, const char *shape, const char *pages)
{
    float values[36];
    for (size_t i = 0; i < 6 * strlen(pages); i++)
        values[i] = counting[pages[i / 6] - '0'];
    assert_scan("in.tif", options, shape, values);
}

static void tiff_pages_are_planes_or_channels(void **state)
{
    write_stack(6, "", 1);
    assert_pages(plain, "1x6x2x3", "012345");
    assert_pages((scan_options){.expected.c = 6}, "6x2x3", "012345");
    float rows[36];
    for (int i = 0; i < 36; i++)
        rows[i] = counting[i / 2 % 6];
    assert_scan("in.tif", (scan_options){.expected.size = {1, 6, 2}}, "3x6x2", rows);
    write_stack(6, "ImageJ=1.54f\nimages=6\nchannels=2\nslices=3\n", 1);
    assert_pages(plain, "2x3x2x3", "024135");
    write_stack(6, "{\"shape\": [2, 3, 2, 3], \"axes\": \"CZYX\"}", 1);
    assert_pages(plain, "2x3x2x3", "012345");
    write_stack(6, "ImageJ=1.11a\nimages=6\nchannels=6\nhyperstack=true\nmode=grayscale\n", 1);
    assert_pages(plain, "6x2x3", "012345");
    assert_pages((scan_options){.expected.c = 1}, "1x6x2x3", "012345");
    write_stack(6, "ImageJ=1.54f\nimages=6\nframes=2\nslices=3\n", 1);
    assert_unreadable("in.tif", plain, "axes TZ (2x3)");
    write_stack(
        2,
        "<OME><Image><Pixels DimensionOrder='XYZCT' SizeX='3' SizeY='2' SizeZ='2' SizeC='1' "
        "SizeT='1' PhysicalSizeX='3' PhysicalSizeY='40' PhysicalSizeYUnit='nm' "
        "PhysicalSizeZ='5' PhysicalSizeZUnit='\xc2\xb5m'><TiffData/>",
        1);
    assert_geometry("in.tif", "", 0.005, 0.00004, 0.003);
}

static void tiff_masks_keep_their_values(void **state)
{
    uint16_t ramp[256];
    for (int i = 0; i < 256; i++)
        ramp[i] = (uint16_t)(65535 - 257 * i);
    const page_style s = STYLE(2, 3, 1, 8, PHOTOMETRIC_PALETTE, PLAIN);
    TIFF *tiff = begin_file(s);
    TIFFSetField(tiff, TIFFTAG_COLORMAP, ramp, ramp, ramp);
    assert_true(tiff_set_text(tiff, TAG_GDAL_NO_DATA, "0"));
    end_file(tiff, s, counting_bytes);
    assert_mask("in.tif", "1x2x3", counting_labels);
    scan mask = open_scan("in.tif", as_mask);
    assert_int_equal(mask.palette.colours[1], 0xfefefe);
    scan_close(&mask);
    write_page(STYLE(1, 3, 1, 1, PHOTOMETRIC_MINISWHITE, PLAIN), (uint8_t[]){0x60});
    assert_mask("in.tif", "1x1x3", (int32_t[]){0, 1, 1});
}

static void a_slide_is_its_first_page(void **state)
{
    const page_style s = GREY(9, 20, 8, .tile = 16), thumbnail = GREY(2, 3, 8, PLAIN);
    TIFF *tiff = begin_file(s);
    TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION,
                 "Aperio Image Library\n20x9|AppMag = 20|MPP = 0.5");
    end_page(tiff, s, counting_bytes);
    begin_page(tiff, thumbnail);
    end_file(tiff, thumbnail, counting_bytes);
    assert_scan("in.tif", plain, "1x9x20", counting);
    assert_geometry("in.tif", "", 0, 0.0005, 0.0005);
}

/* Parts of it are read from an unpacked copy, and so outlive the file's content. */
static void one_long_strip_is_decoded_once(void **state)
{
    enum { H = 2100, W = 2000 };
    uint8_t *pixels = memory_zeroed((int64_t)H * W, 1);
    for (int64_t y = 0; y < H; y++)
        pixels[y * W + 7] = (uint8_t)y;
    write_page(GREY(H, W, 8, .compression = COMPRESSION_PACKBITS), pixels);
    free(pixels);
    scan image = open_scan("in.tif", plain);
    for (int64_t y = H - 1; y >= 0; y -= 500) {
        float value;
        ASSERT_OK(scan_read(&image, (tensor_region){{0, 1}, {{0, 1}, {y, y + 1}, {7, 8}}}, &value,
                            &last_error));
        assert_true(value == (float)(y % 256));
        assert_int_equal(truncate("in.tif", 0), 0);
    }
    scan_close(&image);
}

static void large_spools_are_files_without_names(void **state)
{
    const char *const folders[] = {".", "absent"};
    const int files = count_files(".");
    for (int i = 0; i < 2; i++) {
        spool s;
        char text[4] = "";
        setenv("TMPDIR", folders[i], 1);
        ASSERT_OK(spool_open("a.nii", 100, 99, &s, &last_error));
        assert_int_equal(s.has_file, i == 0);
        ASSERT_OK(spool_write(&s, 90, "abcdef", 6, &last_error));
        ASSERT_OK(spool_read(&s, 92, text, 3, &last_error));
        assert_string_equal(text, "cde");
        assert_int_equal(count_files("."), files);
        spool_close(&s);
    }
    unsetenv("TMPDIR");
}

static void names_of_scans(void **state)
{
    assert_int_equal(scan_ending_length("a.b.NII.GZ"), 7);
    assert_int_equal(scan_ending_length("a.ome.tif"), 8);
    assert_int_equal(scan_ending_length("a.img"), 0);
    assert_int_equal(scan_ending_length("gz"), 0);
}

int main(void)
{
    for (int i = 0; i < COUNT; i++)
        counting[i] = (float)(counting_labels[i] = counting_bytes[i] = (uint8_t)i);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nifti_in_every_form),
        cmocka_unit_test(nifti_geometry),
        cmocka_unit_test(bad_nifti_is_named),
        cmocka_unit_test(masks_hold_whole_numbers),
        cmocka_unit_test(npy_axes_follow_what_is_known),
        cmocka_unit_test(png_masks_keep_their_values),
        cmocka_unit_test(grey_and_rgb_stand_in_for_each_other),
        cmocka_unit_test(channel_files_make_one_scan),
        cmocka_unit_test(tiff_samples_are_channels),
        cmocka_unit_test(tiff_pages_are_planes_or_channels),
        cmocka_unit_test(tiff_masks_keep_their_values),
        cmocka_unit_test(a_slide_is_its_first_page),
        cmocka_unit_test(one_long_strip_is_decoded_once),
        cmocka_unit_test(large_spools_are_files_without_names),
        cmocka_unit_test(names_of_scans),
    };
    return cmocka_run_group_tests(tests, enter_tiff_folder, leave_scratch_folder);
}
