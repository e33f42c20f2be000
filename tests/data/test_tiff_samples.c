/* TIFF files among a classifier's images: beside other formats, with many bands, and as stacks. */
#include <math.h>
#include <png.h>

#include "../formats/tiff_files.h"
#include "picture_files.h"
#include "shell.h"

enum { SIDE = 8, PLANE = SIDE * SIDE, BANDS = 13 };

static void keep_as(const char *path)
{
    make_parents(path);
    assert_int_equal(rename("in.tif", path), 0);
}

/* The first image, scaled to `side`. Returns its channels. */
static int64_t read_first(const char *path, int64_t side, float *values)
{
    pleat_dataset *data;
    ASSERT_OK(open_images(path, &data));
    const int64_t channels = data->images.shape.c;
    const pleat_tensor image = {4, {1, channels, side, side}, values};
    ASSERT_OK(pleat_dataset_read(plain_context(), data, 0, &image, &last_error));
    pleat_dataset_destroy(data);
    return channels;
}

static void write_in_format(const char *stem, int format, const uint8_t rgb[3 * PLANE])
{
    static const char *const endings[] = {"png", "tif", "bmp", "webp"};
    char path[64];
    snprintf(path, sizeof path, "%s.%s", stem, endings[format]);
    uint32_t words[PLANE];
    for (int64_t i = 0; i < PLANE; i++)
        words[i] = (uint32_t)(rgb[3 * i] << 16 | rgb[3 * i + 1] << 8 | rgb[3 * i + 2]);
    if (format == 0) {
        write_png(path, SIDE, SIDE, PNG_COLOR_TYPE_RGB, 8, false, rgb);
    } else if (format == 1) {
        write_page(STYLE(SIDE, SIDE, 3, 8, PHOTOMETRIC_RGB, PLAIN), rgb);
        keep_as(path);
    } else if (format == 2) {
        write_bmp(path, SIDE, SIDE, (bmp_style){.bits = 24}, words);
    } else {
        write_webp(path, SIDE, SIDE, 3, false, rgb);
    }
}

static void four_formats_give_the_same_bits_and_all_count(void **state)
{
    uint8_t rgb[3 * PLANE];
    for (int i = 0; i < 3 * PLANE; i++)
        rgb[i] = (uint8_t)(i * 37);
    float first[3 * 25], other[3 * 25];
    for (int i = 0; i < 60; i++) {
        char stem[32];
        snprintf(stem, sizeof stem, "formats/%c/%d", "cdf"[i % 3], i);
        write_in_format(stem, i % 4, rgb);
        if (i >= 4)
            continue;
        snprintf(stem, sizeof stem, "alone%d/a", i);
        write_in_format(stem, i, rgb);
        stem[6] = '\0';
        assert_int_equal(read_first(stem, 5, i == 0 ? first : other), 3);
        assert_true(i == 0 || memcmp((void *)first, (void *)other, sizeof first) == 0);
    }
    assert_int_equal(split_size("formats", PLEAT_SPLIT_WHOLE_TRAIN), 60);
}

static void values_are_scaled_by_their_type(void **state)
{
    float value;
    const struct {
        page_style style;
        const void *stored;
        double expected;
    } kinds[] = {
        {GREY(1, 1, 1, PLAIN), "\x80", 1},
        {STYLE(1, 1, 1, 8, PHOTOMETRIC_MINISWHITE, PLAIN), "\x33", 0.8},
        {GREY(1, 1, 12, PLAIN), "\x55\x50", 1 / 3.0},
        {GREY(1, 1, 16, PLAIN), &(uint16_t){13107}, 0.2},
        {GREY(1, 1, 16, SAMPLEFORMAT_INT), &(int16_t){-13107}, -0.2},
        {GREY(1, 1, 32, SAMPLEFORMAT_INT), &(int32_t){13107}, 0.2},
        {GREY(1, 1, 32, SAMPLEFORMAT_IEEEFP), &(float){-300.5F}, -300.5},
        {GREY(1, 1, 32, SAMPLEFORMAT_IEEEFP), &(float){NAN}, 0},
    };
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        write_page(kinds[i].style, kinds[i].stored);
        assert_int_equal(read_first("in.tif", 1, &value), 1);
        ASSERT_NEAR(value, kinds[i].expected, 1e-6);
    }
}

/* The class shows in the last band alone. */
static void write_bands(const char *folder, int bands, bool as_pages)
{
    rng r = {(uint64_t)bands};
    for (int i = 0; i < 40; i++) {
        float values[BANDS * PLANE];
        for (int at = 0; at < bands * PLANE; at++)
            values[at] =
                (float)(rng_below(&r, 100) + (at / PLANE == bands - 1 && i % 2 ? 1900 : 1000));
        const page_style style = GREY(SIDE, SIDE, 32, SAMPLEFORMAT_IEEEFP);
        TIFF *tiff = as_pages ? begin_file(style) : NULL;
        for (int64_t page = 0; tiff && page < bands - 1; page++) {
            end_page(tiff, style, values + page * PLANE);
            begin_page(tiff, style);
        }
        if (tiff)
            end_file(tiff, style, values + (int64_t)(bands - 1) * PLANE);
        else
            write_page(STYLE(SIDE, SIDE, bands, 32, PHOTOMETRIC_MINISBLACK, SAMPLEFORMAT_IEEEFP,
                             .planar = true),
                       values);
        char path[64];
        snprintf(path, sizeof path, "%s/%s/%s/%d.tif", folder, i < 30 ? "train" : "test",
                 i % 2 ? "lake" : "field", i);
        keep_as(path);
    }
}

static void assert_learns(const char *input, const char *data)
{
    char text[256];
    snprintf(text, sizeof text,
             "pleat-model 2\ninput %s\nconv filters=4 kernel=1\nflatten\ndense outputs=2\n", input);
    write_text("net.txt", text);
    snprintf(
        text, sizeof text,
        "$P train net.txt --data %s --epochs 8 --batch 10 --out m.safetensors --overwrite --json",
        data);
    succeed(text);
    assert_true(number(result, "accuracy") == 1);
}

static void thirteen_bands_of_floats_are_learnt_and_predicted(void **state)
{
    write_bands("bands", BANDS, false);
    assert_learns("13x8x8", "bands");
    succeed("$P predict m.safetensors bands/test/lake/31.tif");
    ASSERT_CONTAINS(out, "\tlake\t");
    write_flat_png("bands/train/lake/odd.png", SIDE, SIDE, 0);
    assert_int_equal(shell("$P predict m.safetensors bands/train/lake/odd.png"), 1);
    ASSERT_CONTAINS(err, "grey or RGB, but the model takes 13x8x8");
    pleat_dataset *data;
    ASSERT_FAILS(open_split("bands", PLEAT_SPLIT_TRAIN, &data), PLEAT_ERROR_DATA,
                 "odd.png is 1x8x8, but bands/train/field/0.tif is 13x8x8");
}

static void pages_are_a_volume_or_else_channels(void **state)
{
    write_bands("pages", 5, true);
    assert_learns("1x5x8x8", "pages");
    ASSERT_CONTAINS(err, "pass --layout nchw to read them as images of 5 channels");
    assert_learns("5x8x8", "pages --layout nchw");
    assert_null(strstr(err, "volumes"));
    succeed("$P predict m.safetensors pages/test/lake/31.tif");
    ASSERT_CONTAINS(out, "\tlake\t");
}

static void write_rgba(const uint8_t rgba[4 * PLANE])
{
    const page_style style = STYLE(SIDE, SIDE, 4, 8, PHOTOMETRIC_RGB, PLAIN);
    TIFF *tiff = begin_file(style);
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &(uint16_t){EXTRASAMPLE_UNASSALPHA});
    end_file(tiff, style, rgba);
}

static void assert_asks_about_alpha(const char *arguments)
{
    char line[128];
    snprintf(line, sizeof line, "$P train %s --steps 1", arguments);
    assert_int_equal(shell(line), 1);
    ASSERT_CONTAINS(err, "pass --alpha drop to leave it out, or --alpha keep");
}

/* Whatever values it has. */
static void a_band_called_alpha_goes_only_to_a_model_with_a_channel_for_it(void **state)
{
    uint8_t rgba[4 * PLANE];
    float values[4 * PLANE];
    for (int i = 0; i < 4 * PLANE; i++)
        rgba[i] = (uint8_t)i;
    write_rgba(rgba);
    assert_int_equal(read_first("in.tif", SIDE, values), 3);
    ASSERT_NEAR(values[2 * PLANE + 2], 10 / 255.0, 1e-6);

    for (int i = 0; i < 4 * PLANE; i++)
        rgba[i] = i % 4 == 3 ? (uint8_t)i : 0;
    write_rgba(rgba);
    assert_int_equal(read_first("in.tif", SIDE, values), 3);
    ASSERT_NEAR(values[1], 1 - 7 / 255.0, 1e-6);

    /* The class shows in alpha alone, which in the test split is flat. */
    rng r = {1};
    for (int i = 0; i < 40; i++) {
        for (int at = 0; at < 4 * PLANE; at++)
            rgba[at] = (uint8_t)(at % 4 < 3 ? rng_below(&r, 50)
                                            : 20 + i % 2 * 200 + (i < 30 ? rng_below(&r, 9) : 4));
        write_rgba(rgba);
        char path[64];
        snprintf(path, sizeof path, "nir/%s/%s/%d.tif", i < 30 ? "train" : "test",
                 i % 2 ? "lake" : "field", i);
        keep_as(path);
    }
    write_text("any.txt", "pleat-model 2\nflatten\ndense outputs=2\n");
    assert_asks_about_alpha("any.txt --data nir");
    succeed("$P train any.txt --data nir --steps 1 --size 3x8x8 --out rgb");
    assert_asks_about_alpha("rgb --data nir");
    assert_asks_about_alpha("any.txt --init rgb --data nir");
    succeed("$P train rgb --data nir --steps 1 --alpha drop && $P eval rgb --data nir");
    succeed("$P train any.txt --data nir --steps 1 --size 4x8x8 --augment crop");
    succeed("$P train any.txt --data nir --epochs 8 --batch 10 --alpha keep --out all");
    succeed("$P eval all --data nir --json");
    assert_true(number(result, "accuracy") == 1);
    assert_int_not_equal(shell("$P train all --data nir --alpha drop"), 0);
    ASSERT_CONTAINS(err, "one channel fewer than the network");
    assert_learns("4x8x8", "nir");
    succeed("$P predict m.safetensors nir/test/lake/31.tif");
    ASSERT_CONTAINS(out, "\tlake\t");
    write_flat_png("nir/test/lake/odd.png", SIDE, SIDE, 0);
    assert_int_equal(shell("$P predict m.safetensors nir/test"), 1);
    ASSERT_CONTAINS(err, "odd.png: has no band of alpha");
}

static void write_cases(const char *folder, bool is_cut_out)
{
    for (int i = 0; i < 2; i++) {
        uint8_t rgba[4 * PLANE], mask[PLANE];
        for (int at = 0; at < 4 * PLANE; at++) {
            rgba[at] = (uint8_t)(is_cut_out && at % 4 == 3 ? at / 4 % 2 * 255 : at + i);
            mask[at / 4] = at / 4 % 3 == 0;
        }
        char path[64];
        write_rgba(rgba);
        snprintf(path, sizeof path, "%s/images/%d.tif", folder, i);
        keep_as(path);
        snprintf(path, sizeof path, "%s/masks/%d.png", folder, i);
        write_png(path, SIDE, SIDE, PNG_COLOR_TYPE_GRAY, 8, false, mask);
    }
}

static void scans_and_targets_lose_no_band_unasked(void **state)
{
    write_text("voxels.txt", "pleat-model 2\nconv filters=classes kernel=1\n");
    write_cases("cut", true);
    succeed("$P train voxels.txt --data cut --steps 1");
    ASSERT_CONTAINS(err, "marked as alpha is left out");
    write_cases("scenes", false);
    assert_asks_about_alpha("unet --data scenes");
    succeed("$P train voxels.txt --data scenes --steps 1 --alpha keep --out four && $P eval four "
            "--data scenes && $P predict four scenes/images/0.tif --out mask.png");
    assert_int_equal(shell("$P predict four scenes/masks/0.png --out mask.png"), 1);
    ASSERT_CONTAINS(err, "the model takes 4");
    succeed("$P train four --data cut --steps 1");
    assert_null(strstr(err, "marked as alpha is left out"));

    succeed("mkdir pairs && cp -r cut/masks pairs/input && cp -r scenes/images pairs/target");
    assert_asks_about_alpha("voxels.txt --data pairs");
    succeed("$P train voxels.txt --data pairs --steps 1 --alpha keep --out more && $P eval more "
            "--data pairs --all-images && $P predict more pairs/input/0.png --out bands.npy");
    pleat_tensor made;
    ASSERT_OK(pleat_tensor_load("bands.npy", &made, &last_error));
    assert_int_equal(made.shape[0] * made.shape[1] * made.shape[2], 4 * PLANE);
    pleat_free(made.values);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(four_formats_give_the_same_bits_and_all_count),
        cmocka_unit_test(values_are_scaled_by_their_type),
        cmocka_unit_test(thirteen_bands_of_floats_are_learnt_and_predicted),
        cmocka_unit_test(pages_are_a_volume_or_else_channels),
        cmocka_unit_test(a_band_called_alpha_goes_only_to_a_model_with_a_channel_for_it),
        cmocka_unit_test(scans_and_targets_lose_no_band_unasked),
    };
    return cmocka_run_group_tests(tests, enter_tiff_folder, leave_shell_folder);
}
