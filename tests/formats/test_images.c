/* PNG and JPEG files, and folders of them. */
#include <png.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/save.h"
#include "data_files.h"
#include "formats/image.h"

/* Decodes a file that must have this shape, to CHW values from 0 to 1. */
static void decode(const char *path, tensor_shape shape, float *values)
{
    pleat_dataset *data;
    ASSERT_OK(open_images(path, &data));
    assert_true(data->images.count == 1 && same_shape(data->images.shape, shape));
    pleat_context *context = test_context(1, false);
    const pleat_tensor image = {4, {1, shape.c, shape.h, shape.w}, values};
    ASSERT_OK(pleat_dataset_read(context, data, 0, &image, &last_error));
    ASSERT_FAILS(pleat_dataset_read(context, data, 1, &image, &last_error), PLEAT_ERROR_ARGUMENT,
                 "has 1 images");
    pleat_context_destroy(context);
    pleat_dataset_destroy(data);
}

static void check_png(int type, int depth, bool interlaced)
{
    enum { H = 5, W = 9, PLANE = H * W };
    const bool palette = type == PNG_COLOR_TYPE_PALETTE;
    const int colours = type & PNG_COLOR_MASK_COLOR ? 3 : 1, top = (1 << depth) - 1;
    const int samples = palette ? 1 : colours + (type & PNG_COLOR_MASK_ALPHA ? 1 : 0);
    uint16_t wide[4 * PLANE];
    uint8_t narrow[4 * PLANE];
    for (int i = 0; i < 4 * PLANE; i++)
        narrow[i] = (uint8_t)(wide[i] = (uint16_t)((40000 + i * 7919) & top));
    write_png("one.png", H, W, type, depth, interlaced, depth == 16 ? (void *)wide : narrow);
    float values[3 * PLANE];
    decode("one.png", image_shape(colours, H, W), values);
    /* A palette of two has only black, so its transparent entry shows the white background. */
    for (int64_t c = 0; c < colours; c++)
        for (int64_t i = 0; i < PLANE; i++)
            ASSERT_NEAR(values[c * PLANE + i],
                        palette && depth == 1 && wide[i] == 0 ? 1
                        : palette                             ? (uint8_t)((c + 1) * wide[i]) / 255.0
                                                              : wide[i * samples + c] / (double)top,
                        1e-6);
    if (depth == 16)
        ASSERT_NEAR(values[0], 0.61, 0.001);
}

static void png_of_every_colour_type_and_depth(void **state)
{
    static const int kinds[][3] = {/* the type, and its least and greatest depth */
                                   {PNG_COLOR_TYPE_GRAY, 1, 16},
                                   {PNG_COLOR_TYPE_PALETTE, 1, 8},
                                   {PNG_COLOR_TYPE_GRAY_ALPHA, 8, 16},
                                   {PNG_COLOR_TYPE_RGB, 8, 16},
                                   {PNG_COLOR_TYPE_RGB_ALPHA, 8, 16}};
    for (int i = 0; i < COUNT_OF(kinds); i++)
        for (int depth = kinds[i][1]; depth <= kinds[i][2]; depth *= 2) {
            check_png(kinds[i][0], depth, false);
            check_png(kinds[i][0], depth, true);
        }
}

static void a_drawing_in_alpha_alone_is_not_blank(void **state)
{
    float values[3 * 3];
    write_png("ink.png", 1, 3, PNG_COLOR_TYPE_RGB_ALPHA, 8, false,
              (uint8_t[]){0, 0, 0, 0, 0, 0, 0, 51, 0, 0, 0, 255});
    decode("ink.png", image_shape(3, 1, 3), values);
    for (int i = 0; i < 9; i++)
        ASSERT_NEAR(values[i], ((double[]){1, 0.8, 0})[i % 3], 1e-6);
    write_png("chalk.png", 1, 3, PNG_COLOR_TYPE_GRAY_ALPHA, 16, false,
              (uint16_t[]){65535, 0, 65535, 13107, 65535, 65535});
    decode("chalk.png", image_shape(1, 1, 3), values);
    for (int i = 0; i < 3; i++)
        ASSERT_NEAR(values[i], ((double[]){0, 0.2, 1})[i], 1e-6);
}

static void jpeg_of_every_colour_space(void **state)
{
    static const struct {
        jpeg_style style;
        int samples;
        uint8_t given[4], rgb[3];
    } cases[] = {
        {{JCS_GRAYSCALE, JCS_GRAYSCALE, false, 0}, 1, {90}, {90}},
        {{JCS_RGB, JCS_YCbCr, false, 0}, 3, {200, 100, 50}, {200, 100, 50}},
        {{JCS_RGB, JCS_YCbCr, true, 0}, 3, {200, 100, 50}, {200, 100, 50}},
        {{JCS_RGB, JCS_RGB, false, 0}, 3, {200, 100, 50}, {200, 100, 50}},
        {{JCS_CMYK, JCS_CMYK, false, 0}, 4, {250, 100, 50, 204}, {200, 80, 40}},
        {{JCS_CMYK, JCS_YCCK, true, 0}, 4, {250, 100, 50, 204}, {200, 80, 40}},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        uint8_t pixels[4 * 64];
        for (int j = 0; j < COUNT_OF(pixels); j++)
            pixels[j] = cases[i].given[j % cases[i].samples];
        write_jpeg("jpeg-named.png", 8, 8, cases[i].style, pixels);
        const tensor_shape shape = image_shape(min64(cases[i].samples, 3), 8, 8);
        float values[3 * 64];
        decode("jpeg-named.png", shape, values);
        for (int64_t j = 0; j < shape_values(shape); j++)
            ASSERT_NEAR(values[j] * 255, cases[i].rgb[j >> 6], 1.5);
    }
}

static void exif_orientations_come_upright(void **state)
{
    /* Six blocks, stored as 123 over 456, and how they read once upright. */
    static const char *const upright[] = {"123456", "321654", "654321", "456123",
                                          "142536", "415263", "635241", "362514"};
    uint8_t pixels[16 * 24];
    for (int i = 0; i < COUNT_OF(pixels); i++)
        pixels[i] = (uint8_t)(40 * (1 + i / 24 / 8 * 3 + i % 24 / 8));
    for (int turn = 1; turn <= 8; turn++) {
        write_jpeg("turned.jpg", 16, 24, (jpeg_style){JCS_GRAYSCALE, JCS_GRAYSCALE, false, turn},
                   pixels);
        const int w = turn > 4 ? 16 : 24;
        float values[16 * 24];
        decode("turned.jpg", image_shape(1, 40 - w, w), values);
        for (int i = 0; i < COUNT_OF(values); i++)
            ASSERT_NEAR(values[i] * 255,
                        40 * (upright[turn - 1][(i / w >> 3) * (w >> 3) + (i % w >> 3)] - '0'), 1);
    }
}

/* Adds an eXIf chunk that says "turn right", before the pixels or after them. */
static void add_exif(const char *path, bool after)
{
    enum { HEADER_END = 33, END_SIZE = 12, EXIF_SIZE = 26 };
    uint8_t chunk[12 + EXIF_SIZE] = "\0\0\0\x1a"
                                    "eXIfMM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6";
    png_save_uint_32(chunk + 8 + EXIF_SIZE, (png_uint_32)crc32(0, chunk + 4, 4 + EXIF_SIZE));
    size_t size;
    char *bytes = read_file(path, &size);
    const size_t at = after ? size - END_SIZE : HEADER_END;
    const file_part parts[] = {{bytes, at}, {chunk, sizeof chunk}, {bytes + at, size - at}};
    ASSERT_OK(save_file(path, parts, COUNT_OF(parts), &last_error));
    free(bytes);
}

static void a_png_comes_upright_wherever_its_exif_lies(void **state)
{
    for (int after = 0; after < 2; after++) {
        write_png("turned.png", 2, 3, PNG_COLOR_TYPE_GRAY, 8, false, (uint8_t[]){1, 2, 3, 4, 5, 6});
        add_exif("turned.png", after);
        float values[6];
        decode("turned.png", image_shape(1, 3, 2), values);
        for (int i = 0; i < COUNT_OF(values); i++)
            ASSERT_NEAR(values[i] * 255, "415263"[i] - '0', 1e-4);
    }
}

static void write_noise(const char *path, bool png)
{
    uint8_t pixels[3 * 256];
    for (int i = 0; i < COUNT_OF(pixels); i++)
        pixels[i] = (uint8_t)(i * i / 3);
    if (png)
        write_png(path, 16, 16, PNG_COLOR_TYPE_RGB, 8, false, pixels);
    else
        write_jpeg(path, 16, 16, (jpeg_style){JCS_RGB, JCS_YCbCr, false, 6}, pixels);
}

static void every_cut_of_an_image_is_found_on_opening(void **state)
{
    decoded_image image;
    for (int png = 0; png < 2; png++) {
        write_noise("whole", png);
        size_t size;
        char *bytes = read_file("whole", &size);
        for (size_t cut = 4; cut < size; cut++) {
            write_file("cut", bytes, cut);
            ASSERT_FAILS(image_read("cut", true, false, &image, NULL, &last_error),
                         PLEAT_ERROR_DATA, png ? "cut: truncated PNG" : "cut: truncated JPEG");
        }
        write_file("padded", bytes, size + 1);
        ASSERT_OK(image_read("padded", true, false, &image, NULL, &last_error));
        assert_true(same_shape(image.shape, image_shape(3, 16, 16)));
        free(image.pixels);
        free(bytes);
    }
}

/* Decodes the file "whole" with `filler` in place of `lost` bytes that end `back` before its end.
 */
static pleat_status decode_patched(size_t back, size_t lost, const void *filler, size_t count,
                                   decoded_image *image)
{
    enum { JFIF_END = 20 };
    size_t size;
    char *bytes = read_file("whole", &size);
    const size_t end = back < size ? size - back : JFIF_END;
    const file_part parts[] = {{bytes, end - lost}, {filler, count}, {bytes + end, size - end}};
    ASSERT_OK(save_file("patched", parts, COUNT_OF(parts), &last_error));
    free(bytes);
    return image_decode("patched", image, &last_error);
}

static void padding_in_a_jpeg_passes_and_leftover_pixels_do_not(void **state)
{
    static const uint8_t zeros[5000];
    static const char junk[] = "bytes that a decoder was never asked to read";
    const size_t in_header = SIZE_MAX, end_marker = 2;
    const struct {
        size_t back, count;
        const void *filler;
    } padded[] = {{in_header, 40, junk},
                  {end_marker, 7, junk},
                  {end_marker, 16, zeros},
                  {end_marker, 5000, zeros}};
    decoded_image whole, image;
    write_noise("whole", false);
    ASSERT_OK(image_decode("whole", &whole, &last_error));
    for (int i = 0; i < COUNT_OF(padded); i++) {
        ASSERT_OK(decode_patched(padded[i].back, 0, padded[i].filler, padded[i].count, &image));
        assert_memory_equal(image.pixels, whole.pixels, (size_t)shape_values(whole.shape));
        free(image.pixels);
    }
    free(whole.pixels);
    ASSERT_FAILS(decode_patched(100, 0, junk, 40, &image), PLEAT_ERROR_DATA, "extraneous bytes");
    ASSERT_FAILS(decode_patched(end_marker, 250, zeros, 5000, &image), PLEAT_ERROR_DATA,
                 "extraneous bytes");
}

static void a_huge_size_is_refused_from_the_header(void **state)
{
    write_flat_png("huge.png", 2, 2, 0);
    size_t size;
    uint8_t *bytes = (uint8_t *)read_file("huge.png", &size);
    png_save_uint_32(bytes + 16, 100000);
    png_save_uint_32(bytes + 20, 100000);
    png_save_uint_32(bytes + 29, (png_uint_32)crc32(0, bytes + 12, 17));
    write_file("huge.png", bytes, size);
    free(bytes);
    decoded_image image;
    ASSERT_FAILS(image_decode("huge.png", &image, &last_error), PLEAT_ERROR_DATA,
                 "100000x100000 pixels are over the limit");
}

static void clutter_is_skipped_and_the_rest_is_read(void **state)
{
    write_flat_png("pets/cat/b.PNG", 4, 4, 1);
    write_flat_png("pets/cat/a kitten/café.png", 4, 4, 2);
    write_flat_png("pets/cat/no-ending", 4, 4, 3);
    write_noise("pets/Dog/1.JPEG", false);
    write_flat_png("pets/train/a-class-like-any-other.png", 4, 4, 4);
    write_flat_png("pets/.thumbnails/1.png", 4, 4, 5);
    write_flat_png("pets/__MACOSX/cat/1.png", 4, 4, 6);
    static const char *const clutter[] = {"pets/.DS_Store", "pets/cat/._b.PNG",
                                          "pets/cat/Thumbs.db", "pets/cat/notes.txt",
                                          "pets/docs/README"};
    for (int i = 0; i < COUNT_OF(clutter); i++)
        write_text(clutter[i], "clutter");
    assert_int_equal(symlink("..", "pets/cat/up") | symlink("../cat/b.PNG", "pets/Dog/2.png"), 0);
    assert_int_equal(mkfifo("pets/cat/pipe.png", 0666), 0);

    pleat_dataset *data;
    ASSERT_OK(open_split("pets/", PLEAT_SPLIT_WHOLE_TRAIN, &data));
    assert_labels(data, "Dog Dog cat cat cat train");
    assert_string_equal(pleat_dataset_file(data, 2), "pets/cat/a kitten/café.png");
    assert_null(pleat_dataset_file(data, 6));
    assert_true(same_shape(data->images.shape, image_shape(3, 0, 0)) && data->classes.count == 3);
    assert_null(data->images.pixels);
    pleat_dataset_destroy(data);
    ASSERT_OK(open_images("pets", &data));
    assert_true(data->images.count == 6 && !data->labels);
    pleat_dataset_destroy(data);
}

static void links_in_a_ring_end(void **state)
{
    write_flat_png("ring/a/1.png", 4, 4, 1);
    write_flat_png("ring/b/1.png", 4, 4, 1);
    assert_int_equal(symlink("../b", "ring/a/next") | symlink("../a", "ring/b/next"), 0);
    assert_int_equal(split_size("ring", PLEAT_SPLIT_WHOLE_TRAIN), 4);
}

static void splits_are_found_under_their_usual_names(void **state)
{
    pleat_dataset *data;
    write_flat_png("set/valid/dog/1.png", 4, 6, 1);
    ASSERT_OK(open_split("set", PLEAT_SPLIT_HELD_OUT, &data));
    assert_labels(data, "dog");
    assert_true(same_shape(data->images.shape, image_shape(1, 4, 6)) && !data->is_part);
    pleat_dataset_destroy(data);
    ASSERT_FAILS(open_split("set", PLEAT_SPLIT_TRAIN, &data), PLEAT_ERROR_DATA,
                 "no training images");

    write_flat_png("set/Training/cat/1.png", 4, 6, 1);
    write_flat_png("set/Training/dog/1.png", 4, 6, 1);
    for (int i = 0; i < 3; i++)
        write_flat_png((const char *[]){"set/test/1.png", "set/test/2.png", "set/test/3.png"}[i], 4,
                       6, 1);
    assert_int_equal(split_size("set", PLEAT_SPLIT_TRAIN), 2);
    assert_int_equal(split_size("set", PLEAT_SPLIT_HELD_OUT), 1);
    ASSERT_CONTAINS(notices, "set/test is not used");
    assert_int_equal(rename("set/test", "set/Training/bird"), 0);
    assert_int_equal(symlink("Training", "set/testing"), 0);
    assert_int_equal(split_size("set", PLEAT_SPLIT_EVALUATION), 5);
    assert_int_equal(split_size("set", PLEAT_SPLIT_HELD_OUT), 1);
    assert_int_equal(split_size("set", PLEAT_SPLIT_VALIDATION), 1);
}

static void unclear_layouts_are_refused(void **state)
{
    static const char *const cases[][4] = {
        {"flat", "flat/train/1.png", "flat/test/1.png", "the images have no classes"},
        {"loose", "loose/1.png", "loose/2.png", "no data set here"},
        {"mix", "mix/train/steam/1.png", "mix/bus/1.png", "could be a split, or a class"},
        {"deep", "deep/x/a/1.png", "deep/x/b/1.png", "give deep/x instead"},
        {"two", "two/val/a/1.png", "two/valid/a/1.png", "both val and valid"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_flat_png(cases[i][1], 2, 2, 0);
        write_flat_png(cases[i][2], 2, 2, 0);
        pleat_dataset *data;
        ASSERT_FAILS(open_split(cases[i][0], PLEAT_SPLIT_TRAIN, &data), PLEAT_ERROR_DATA,
                     cases[i][3]);
    }
}

static void bad_files_are_named_or_skipped(void **state)
{
    pleat_dataset *data;
    write_noise("bad/cat/1.jpg", false);
    write_noise("bad/dog/1.png", true);
    write_file("bad/dog/3.jpg",
               "\0\0\0\x18"
               "ftypheic",
               12);
    ASSERT_FAILS(open_split("bad", PLEAT_SPLIT_WHOLE_TRAIN, &data), PLEAT_ERROR_DATA,
                 "bad/dog/3.jpg: not a PNG, JPEG, TIFF, BMP, GIF or WebP image; it looks like a "
                 "HEIC image; remove it");
    write_noise("bad/dog/12.jpg", false);
    assert_int_equal(truncate("bad/dog/12.jpg", 700), 0);
    ASSERT_FAILS(open_split("bad", PLEAT_SPLIT_WHOLE_TRAIN, &data), PLEAT_ERROR_DATA,
                 "bad/dog/12.jpg: truncated JPEG; remove it, or pass --skip-bad-files");

    /* Only decoding finds this one. */
    size_t size;
    char *bytes = read_file("bad/dog/1.png", &size);
    bytes[size / 2] ^= 1;
    write_file("bad/cat/2.png", bytes, size);
    free(bytes);
    ASSERT_OK(open_with("bad", PLEAT_SPLIT_WHOLE_TRAIN, true, &data));
    assert_labels(data, "cat dog");
    assert_int_equal(pleat_dataset_get_info(data)->skipped, 3);
    ASSERT_CONTAINS(pleat_dataset_get_info(data)->skipped_messages[0], "2.png: damaged PNG");
    ASSERT_CONTAINS(notices, "skipped 3 of 5 files");
    pleat_dataset_destroy(data);
}

static void the_tenth_is_the_same_wherever_the_folder_lies(void **state)
{
    for (int i = 0; i < 20; i++) {
        char path[32];
        snprintf(path, sizeof path, "here/%c/%d.png", 'a' + i % 5, i);
        write_flat_png(path, 2, 2, 0);
    }
    pleat_dataset *training, *held, *changed;
    ASSERT_OK(open_split("here", PLEAT_SPLIT_TRAIN, &training));
    assert_int_equal(rename("here", "away"), 0);
    ASSERT_OK(open_split("away/", PLEAT_SPLIT_HELD_OUT, &held));
    assert_true(training->images.count == 18 && held->images.count == 2 &&
                held->classes.count == 5);
    assert_true(training->is_part && held->is_part && training->source_id == held->source_id);
    for (int64_t i = 0; i < training->images.count * held->images.count; i++)
        assert_string_not_equal(training->images.files.items[i / 2] + 4,
                                held->images.files.items[i % 2] + 4);
    assert_int_equal(rename("away/a/0.png", "away/a/00.png"), 0);
    ASSERT_OK(open_split("away", PLEAT_SPLIT_WHOLE_TRAIN, &changed));
    assert_true(changed->source_id != held->source_id && !changed->is_part);
    pleat_dataset_destroy(training);
    pleat_dataset_destroy(held);
    pleat_dataset_destroy(changed);
}

static void the_held_out_tenth_is_even_and_stable(void **state)
{
    pleat_dataset *before = NULL, *after;
    for (int i = 0; i < 121; i++) {
        char path[32];
        snprintf(path, sizeof path, "growing/%c/%d.png", 'a' + i % 3, i);
        write_flat_png(path, 2, 2, 0);
        if (i == 119)
            ASSERT_OK(open_split("growing", PLEAT_SPLIT_HELD_OUT, &before));
    }
    assert_labels(before, "a a a a b b b b c c c c");
    ASSERT_OK(open_split("growing", PLEAT_SPLIT_HELD_OUT, &after));
    for (int64_t i = 0; i < before->images.count; i++)
        assert_true(names_find(&after->images.files, before->images.files.items[i], 0) >= 0);
    pleat_dataset_destroy(before);
    pleat_dataset_destroy(after);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(png_of_every_colour_type_and_depth),
        cmocka_unit_test(jpeg_of_every_colour_space),
        cmocka_unit_test(exif_orientations_come_upright),
        cmocka_unit_test(a_png_comes_upright_wherever_its_exif_lies),
        cmocka_unit_test(every_cut_of_an_image_is_found_on_opening),
        cmocka_unit_test(a_drawing_in_alpha_alone_is_not_blank),
        cmocka_unit_test(padding_in_a_jpeg_passes_and_leftover_pixels_do_not),
        cmocka_unit_test(a_huge_size_is_refused_from_the_header),
        cmocka_unit_test(clutter_is_skipped_and_the_rest_is_read),
        cmocka_unit_test(links_in_a_ring_end),
        cmocka_unit_test(splits_are_found_under_their_usual_names),
        cmocka_unit_test(unclear_layouts_are_refused),
        cmocka_unit_test(bad_files_are_named_or_skipped),
        cmocka_unit_test(the_tenth_is_the_same_wherever_the_folder_lies),
        cmocka_unit_test(the_held_out_tenth_is_even_and_stable),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
