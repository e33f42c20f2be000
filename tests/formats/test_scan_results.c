/* Masks and images that are written like a scan. */
#include <math.h>
#include <png.h>
#include <signal.h>
#include <sys/resource.h>

#include "formats/scan_writer.h"
#include "scan_files.h"
#include "tiff_files.h"

enum { COUNT = 1440 };
static const scan_options plain = {0};
static uint16_t classes[COUNT];
static float interleaved[COUNT];
static const char *const paths[] = {"out.nii.gz", "out.nii", "out.tif", "out.npy", "out.png"};

/* In pieces of 1, 2, 3... rows. */
static pleat_status write_result(const char *path, scan *like, scan_result result)
{
    const tensor_shape s = result.shape;
    scan_writer *writer;
    pleat_status status = scan_writer_open(path, like, &result, &writer, &last_error);
    for (int64_t row = 0, some = 1; status == PLEAT_OK && row < s.d * s.h; row += some++)
        status = scan_writer_append(
            writer, result.classes ? (void *)(classes + row * s.w) : interleaved + row * s.w * s.c,
            min64(some, s.d * s.h - row), &last_error);
    if (status == PLEAT_OK)
        status = scan_writer_finish(writer, &last_error);
    scan_writer_close(writer);
    return status;
}

static scan small_picture(void)
{
    write_png("in.png", 4, 5, PNG_COLOR_TYPE_RGB, 8, false, (uint8_t[60]){0});
    return open_scan("in.png", plain);
}

static void assert_stored(const char *path, const int32_t *labels, int bytes)
{
    int32_t expected[20];
    for (int i = 0; i < 20; i++)
        expected[i] = labels ? labels[classes[i]] : classes[i];
    assert_mask(path, "1x4x5", expected);
    scan mask = open_scan(path, (scan_options){.is_mask = true});
    assert_int_equal(mask.type.size, bytes);
    scan_close(&mask);
}

static void masks_store_their_labels_in_the_smallest_type(void **state)
{
    static const int32_t labels[][3] = {{0, 255, 7},
                                        {0, 420, 65535},
                                        {0, LABEL_IS_COLOUR | 0x80ff01, 200},
                                        {-1, 0, 1},
                                        {0, 1, 614454277}};
    static const int bytes[] = {1, 2, 1, 2, 4};
    scan like = small_picture();
    assert_false(scan_is_result("in.png"));
    for (int p = 0; p < COUNT_OF(paths); p++) {
        for (int k = 0; k < COUNT_OF(labels); k++) {
            const scan_result result = {like.shape, 3, .labels = labels[k]};
            const bool is_png = strstr(paths[p], ".png");
            if (is_png && k > 2) {
                ASSERT_FAILS(write_result(paths[p], &like, result), PLEAT_ERROR_UNSUPPORTED,
                             "a PNG cannot hold labels");
                continue;
            }
            ASSERT_OK(write_result(paths[p], &like, result));
            const bool has_colours = is_png || strstr(paths[p], ".tif");
            assert_stored(paths[p], k == 2 && !has_colours ? NULL : labels[k], bytes[k]);
            assert_true(scan_is_result(paths[p]));
        }
    }
    const scan_palette palette = {3, {0, 0x102030, 0xff0000}};
    for (int p = 2; p < COUNT_OF(paths); p += 2) {
        ASSERT_OK(write_result(paths[p], &like, (scan_result){like.shape, 3, .palette = &palette}));
        assert_stored(paths[p], NULL, 1);
        scan mask = open_scan(paths[p], (scan_options){.is_mask = true});
        assert_memory_equal(mask.palette.colours, palette.colours, 3 * sizeof(int32_t));
        scan_close(&mask);
    }
    scan_close(&like);
}

static void assert_image(const char *path, tensor_shape s, float top)
{
    float expected[COUNT];
    for (int64_t i = 0; i < shape_values(s); i++) {
        const float value = interleaved[i % shape_pixels(s) * s.c + i / shape_pixels(s)];
        expected[i] = top > 0 ? fabsf(roundf(fminf(fmaxf(value, 0), top))) : value;
    }
    assert_scan(path, (scan_options){.expected = s}, format_shape(s).chars, expected);
}

static void images_keep_their_channels(void **state)
{
    write_plain_nifti("in.nii", 3, 4, 5, interleaved);
    assert_false(scan_is_result("in.nii"));
    write_page(STYLE(4, 5, 2, 8, PHOTOMETRIC_MINISBLACK, .planar = true), classes);
    assert_int_equal(rename("in.tif", "planar.tif"), 0);
    write_stack(6, "{\"shape\": [2, 3, 2, 3], \"axes\": \"CZYX\"}", 1);
    scan likes[] = {open_scan("in.nii", plain), open_scan("planar.tif", plain), small_picture(),
                    open_scan("in.tif", plain)};
    for (int k = 0; k < COUNT_OF(likes); k++) {
        tensor_shape s = likes[k].shape;
        for (s.c = 1; s.c <= 3; s.c++) {
            for (int p = 0; p < COUNT_OF(paths) - 1; p++) {
                ASSERT_OK(write_result(paths[p], &likes[k], (scan_result){.shape = s}));
                assert_image(paths[p], s, 0);
            }
        }
    }
    ASSERT_CONTAINS(result_text(TIFFTAG_IMAGEDESCRIPTION), "CZYX");
    for (int bits = 0; bits <= 16; bits += 8) {
        for (int p = bits ? 2 : 4; p < COUNT_OF(paths); p += 2) {
            ASSERT_OK(
                write_result(paths[p], &likes[2], (scan_result){likes[2].shape, .bits = bits}));
            assert_image(paths[p], likes[2].shape, bits == 16 ? 65535 : 255);
        }
    }
    for (int k = 0; k < COUNT_OF(likes); k++)
        scan_close(&likes[k]);
}

static void nifti_results_lie_where_the_scan_does(void **state)
{
    nifti_style style = {
        {5, 4, 3},           .slope = 3,
        .units = 3,          .pixdim = {-1, 0.5, 2, 3},
        .qform_code = 1,     .quaternion = {0.1, 0.2, 0.3},
        .offset = {4, 5, 6}, .sform = {{0.1, 4, 0, 7}, {5, 0, 0.2, 8}, {0, 0, -6, 9}}};
    for (int form = 0; form < 16; form++) {
        style.sform_code = form & 1;
        style.second = form & 2;
        style.big_endian = form & 4;
        const int64_t zoom[] = {1, form & 8 ? 2 : 1, form & 8 ? 3 : 1};
        write_nifti("in.nii", style, interleaved);
        scan like = open_scan("in.nii", plain);
        const tensor_shape s = {1, .size = {3, 4 * zoom[1], 5 * zoom[2]}};
        ASSERT_OK(write_result("out.nii.gz", &like, (scan_result){.shape = s}));
        assert_image("out.nii.gz", s, 0);
        scan got = open_scan("out.nii.gz", plain);
        const scan_geometry *a = &like.geometry, *b = &got.geometry;
        if (zoom[1] == 1)
            assert_memory_equal(a->origin, b->origin, sizeof a->origin);
        for (int i = 0; i < 3; i++) {
            double gap = a->origin[i] - b->origin[i]; /* between the outer corners */
            for (int axis = 0; axis < 3; axis++) {
                ASSERT_NEAR(b->steps[axis][i] * (double)zoom[axis], a->steps[axis][i], 1e-9);
                gap -= (a->steps[axis][i] - b->steps[axis][i]) / 2;
            }
            ASSERT_NEAR(gap, 0, 1e-9);
        }
        scan_close(&got);
        scan_close(&like);
    }
}

static void write_zoomed_mask(const char *from, int64_t zoom)
{
    scan like = open_scan(from, plain);
    const tensor_shape s = like.shape;
    const tensor_shape fine = {1, .size = {s.d > 1 ? s.d * zoom : 1, s.h * zoom, s.w * zoom}};
    ASSERT_OK(write_result("out.tif", &like, (scan_result){fine, .classes = 3}));
    scan got = open_scan("out.tif", plain);
    assert_true(same_shape(got.shape, fine));
    assert_true(like.geometry.spacing[AXIS_W] > 0);
    for (int axis = s.d > 1 ? AXIS_D : AXIS_H; axis < 3; axis++)
        ASSERT_NEAR(got.geometry.spacing[axis] * (double)zoom / like.geometry.spacing[axis], 1,
                    1e-6);
    scan_close(&got);
    scan_close(&like);
}

static void raster_results_keep_their_place_on_earth(void **state)
{
    for (int is_point = 0; is_point < 2; is_point++) {
        const uint16_t keys[] = {1, 1, 0, 2, 1024, 0, 1, 1, 1025, 0, 1, (uint16_t)(1 + is_point)};
        TIFF *tiff = begin_file(GREY(4, 5, 8, PLAIN));
        set_doubles(tiff, TAG_PIXEL_SCALE, DOUBLES(10, 20, 0));
        set_doubles(tiff, TAG_TIE_POINTS, DOUBLES(0, 0, 0, 5000, 9000, 0));
        assert_true(tiff_set_tag(tiff, TAG_GEO_KEYS, TIFF_SHORT, (tag_values){keys, 12}));
        end_file(tiff, GREY(4, 5, 8, PLAIN), classes);
        write_zoomed_mask("in.tif", 1);
        assert_result_doubles(TAG_TIE_POINTS, DOUBLES(0, 0, 0, 5000, 9000, 0));
        assert_result_short(TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
        write_zoomed_mask("in.tif", 2);
        assert_result_doubles(TAG_PIXEL_SCALE, DOUBLES(5, 10, 0));
        assert_result_doubles(TAG_TIE_POINTS,
                              DOUBLES(0, 0, 0, 5000 - 2.5 * is_point, 9000 + 5 * is_point, 0));
    }
}

static void raster_results_keep_their_spacing(void **state)
{
    write_stack(
        6,
        "<OME><Image><Pixels DimensionOrder='XYCZT' SizeX='3' SizeY='2' SizeZ='3' SizeC='2' "
        "SizeT='1' PhysicalSizeX='3' PhysicalSizeY='4' PhysicalSizeZ='5'>"
        "<Channel Name='DAPI'/><Channel Name='GFP'/><TiffData/>",
        1);
    write_zoomed_mask("in.tif", 2);
    ASSERT_CONTAINS(result_text(TIFFTAG_IMAGEDESCRIPTION), "Type=\"uint8\"");
    assert_null(strstr(result_text(TIFFTAG_IMAGEDESCRIPTION), "DAPI"));
    write_nifti("in.nii", (nifti_style){{5, 4, 3}, .pixdim = {1, 0.5, 2, 3}}, interleaved);
    write_zoomed_mask("in.nii", 1);
    assert_int_equal(rename("out.tif", "in.tif"), 0);
    write_zoomed_mask("in.tif", 2);
    ASSERT_CONTAINS(result_text(TIFFTAG_IMAGEDESCRIPTION), "slices=6\n");
}

static void assert_ending(const char *path, scan_result result, const char *expected)
{
    scan like = open_scan(path, plain);
    result.shape.h = result.shape.w = result.shape.d = 1;
    assert_string_equal(scan_result_ending(&like, &result), expected);
    scan_close(&like);
}

static void results_are_named_after_their_scans(void **state)
{
    const scan_result mask = {.shape.c = 1, .classes = 2};
    write_plain_nifti("a.NII", 1, 2, 2, interleaved);
    assert_ending("a.NII", mask, ".NII");
    write_plain_nifti("a.hdr", 1, 2, 2, interleaved);
    assert_ending("a.hdr", mask, ".nii.gz");
    write_jpeg("a.jpg", 8, 8, (jpeg_style){JCS_GRAYSCALE, .stored = JCS_GRAYSCALE},
               (uint8_t[64]){0});
    assert_ending("a.jpg", mask, ".png");
    assert_ending("a.jpg", (scan_result){.shape.c = 2}, ".tif");
    write_stack(1, "", 1);
    assert_int_equal(rename("in.tif", "a.ome.tiff"), 0);
    assert_ending("a.ome.tiff", mask, ".ome.tiff");
}

static void a_failure_leaves_the_old_file(void **state)
{
    scan like = small_picture();
    const scan_result mask = {like.shape, .classes = 3};
    ASSERT_FAILS(write_result("out.jpg", &like, mask), PLEAT_ERROR_ARGUMENT, "names no format");
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    for (int p = 0; p < COUNT_OF(paths); p++) {
        write_text(paths[p], "old");
        const int files = count_files(".");
        ASSERT_FAILS(write_result(paths[p], &like, (scan_result){like.shape, .classes = 2}),
                     PLEAT_ERROR_ARGUMENT, "class 2 is not among");
        scan_writer *writer;
        ASSERT_OK(scan_writer_open(paths[p], &like, &mask, &writer, &last_error));
        ASSERT_OK(scan_writer_append(writer, classes, 3, &last_error));
        ASSERT_FAILS(scan_writer_append(writer, classes, 2, &last_error), PLEAT_ERROR_ARGUMENT,
                     "5 rows");
        ASSERT_FAILS(scan_writer_finish(writer, &last_error), PLEAT_ERROR_ARGUMENT, "3 rows");
        scan_writer_close(writer);

        setrlimit(RLIMIT_FSIZE, &(struct rlimit){60, usual.rlim_max});
        const pleat_status status = write_result(paths[p], &like, mask);
        setrlimit(RLIMIT_FSIZE, &usual);
        ASSERT_FAILS(status, PLEAT_ERROR_IO, "File too large");
        char *text = read_file(paths[p], NULL);
        assert_string_equal(text, "old");
        free(text);
        assert_int_equal(count_files("."), files);
    }
    scan_close(&like);
}

int main(void)
{
    for (int i = 0; i < COUNT; i++) {
        classes[i] = (uint16_t)(i * i / 3 % 3);
        interleaved[i] = (float)i * 5.25F - 20;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(masks_store_their_labels_in_the_smallest_type),
        cmocka_unit_test(images_keep_their_channels),
        cmocka_unit_test(nifti_results_lie_where_the_scan_does),
        cmocka_unit_test(raster_results_keep_their_place_on_earth),
        cmocka_unit_test(raster_results_keep_their_spacing),
        cmocka_unit_test(results_are_named_after_their_scans),
        cmocka_unit_test(a_failure_leaves_the_old_file),
    };
    return cmocka_run_group_tests(tests, enter_tiff_folder, leave_scratch_folder);
}
