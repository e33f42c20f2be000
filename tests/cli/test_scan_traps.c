/* Scans, names and flags that could give a wrong result or lose a file without a word. */
#include <math.h>
#include <png.h>

#include "blob_files.h"
#include "formats/tiff_tags.h"
#include "shell.h"

#define TINY " --width 2 --batch 2 --steps 2 --threads 1 "
#define PREDICT "$P predict --threads 1 "
#define SCAN "ct/imagesTr/c0_0000.nii.gz"
#define NAME_TWO(folder, first, second, one, other)                                               \
    "echo '{\"labels\": {\"" first "\": 3, \"" second "\": 7}, \"channel_names\": {\"0\": \"" one \
    "\", \"1\": \"" other "\"}}' >" folder "/dataset.json"

enum { SIDE = 16, GAP_ROWS = 3 };

/* It covers 160 m each way. Its first rows are 200, and the others have two levels. */
static void write_scene(const char *path, int side, int low, int high, double east,
                        const char *no_data)
{
    static const uint16_t keys[] = {1, 1, 0, 1, 1024, 0, 1, 1};
    TIFF *tiff = TIFFOpen(path, "w");
    assert_non_null(tiff);
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, side);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, side);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
    const double tie[] = {0, 0, 0, east, 4e6, 0}, scale[] = {160.0 / side, 160.0 / side, 0};
    assert_true(tiff_set_tag(tiff, TAG_TIE_POINTS, TIFF_DOUBLE, (tag_values){tie, 6}) &&
                tiff_set_tag(tiff, TAG_PIXEL_SCALE, TIFF_DOUBLE, (tag_values){scale, 3}) &&
                tiff_set_tag(tiff, TAG_GEO_KEYS, TIFF_SHORT, (tag_values){keys, 8}) &&
                tiff_set_text(tiff, TAG_GDAL_NO_DATA, no_data));
    for (int y = 0; y < side; y++) {
        uint8_t row[2 * SIDE];
        for (int x = 0; x < side; x++)
            row[x] = (uint8_t)(y < GAP_ROWS * side / SIDE ? 200 : x < side / 2 ? low : high);
        assert_int_equal(TIFFWriteScanline(tiff, row, (uint32_t)y, 0), 1);
    }
    TIFFClose(tiff);
}

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    write_blob_volumes("plain", 0, 3);
    succeed("mkdir -p ct/imagesTr geo/images geo/masks sr/lr sr/hr && cp -r plain/labels "
            "ct/labelsTr && "
            "for i in 0 1 2; do cp plain/images/c$i.nii.gz ct/imagesTr/c${i}_0000.nii.gz; done && "
            "echo '{\"channel_names\": {\"0\": \"CT\"}}' >ct/dataset.json");
    write_scene("geo/images/a.tif", SIDE, 20, 90, 5e5, "200");
    write_scene("geo/masks/a.tif", SIDE, 0, 1, 5e5, NULL);
    write_scene("sr/lr/a.tif", SIDE, 20, 90, 5e5, "200");
    write_scene("sr/hr/a.tif", 2 * SIDE, 20, 90, 5e5, "200");
    succeed("$P train unet --data plain --out m.safetensors" TINY);
    succeed("$P train unet --data geo --ignore-label 200 --out geo.safetensors" TINY);
    return 0;
}

static void assert_fails(const char *line, const char *words)
{
    assert_int_not_equal(shell(line), 0);
    ASSERT_CONTAINS(err, words);
}

static void a_lone_result_replaces_only_a_result(void **state)
{
    write_flat_png("photo.png", 4, 4, 9);
    succeed("cp plain/labels/c0.nii.gz truth.nii.gz");
    assert_fails(PREDICT "m.safetensors " SCAN " --out truth.nii.gz", "no earlier result");
    assert_fails(PREDICT "m.safetensors " SCAN " --out new.nii --overlay photo.png",
                 "--overlay would replace photo.png");
    succeed("cmp plain/labels/c0.nii.gz truth.nii.gz");
    succeed(PREDICT "m.safetensors " SCAN " --out truth.nii.gz --overlay photo.png --overwrite");
    succeed(PREDICT "m.safetensors " SCAN " --out truth.nii.gz --overlay photo.png");
}

static void assert_gap_in(const char *path, int zoom)
{
    scan image = open_scan(path, (scan_options){0});
    float *values = read_whole_scan(&image);
    for (int i = 0; i < SIDE * SIDE * zoom * zoom; i++)
        assert_int_equal(isnan(values[i]) != 0, i < GAP_ROWS * SIDE * zoom * zoom);
    free(values);
    scan_close(&image);
}

static void assert_gap_label(const char *path, int32_t label)
{
    scan mask = open_scan(path, (scan_options){.is_mask = true});
    int32_t *labels = read_whole_mask(&mask);
    for (int i = 0; i < GAP_ROWS * SIDE; i++)
        assert_int_equal(labels[i], label);
    free(labels);
    scan_close(&mask);
}

static void no_data_stays_no_data(void **state)
{
    succeed(PREDICT "geo.safetensors geo/images/a.tif --out mask.tif --overlay look.png && " PREDICT
                    "geo.safetensors geo/images/a.tif --out mask.png");
    assert_gap_in("mask.tif", 1);
    assert_gap_label("mask.tif", 200);
    assert_gap_label("mask.png", 0);
    succeed("$P train unet --task image --data sr --out sr.safetensors" TINY "&& " PREDICT
            "sr.safetensors sr/lr/a.tif --out large.tif && " PREDICT
            "sr.safetensors sr/lr/a.tif --out large.npy");
    assert_gap_in("large.tif", 2);
    assert_gap_in("large.npy", 2);

    float values[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++)
        values[i] = i < GAP_ROWS * SIDE ? NAN : (float)i;
    write_plain_nifti("nan.nii", 1, SIDE, SIDE, values);
    succeed(PREDICT "m.safetensors nan.nii --out nan.tif");
    assert_gap_in("nan.tif", 1);
    assert_gap_label("nan.tif", 255);
}

static void names_that_have_changed_places_are_refused(void **state)
{
    succeed(
        "cp -r ct two && for i in 0 1 2; do cp plain/images/c$i.nii.gz "
        "two/imagesTr/c${i}_0001.nii.gz; done && " NAME_TWO("two", "liver", "tumour", "T1", "T2"));
    succeed("$P train unet --data two --out two.safetensors" TINY);
    static const char *const swaps[][2] = {
        {NAME_TWO("two", "Tumour", "liver", "T1", "T2"), "is label 3 here, but label 7"},
        {NAME_TWO("two", "liver", "tumour", "t2", "T1"), "'T2' is channel 0 here, but channel 1"}};
    for (int i = 0; i < COUNT_OF(swaps); i++) {
        succeed(swaps[i][0]);
        assert_fails("$P eval two.safetensors --data two", swaps[i][1]);
        assert_fails("$P train two.safetensors --data two --steps 1", swaps[i][1]);
    }
    succeed(NAME_TWO("two", "liver", "tumor", "T1", "FLAIR"));
    succeed("$P eval two.safetensors --data two --threads 1");
    ASSERT_CONTAINS(err, "label 7 'tumor', but the model has learnt 'tumour'");
    ASSERT_CONTAINS(err, "channel 1 'FLAIR', but the model has learnt 'T2'");
}

static void a_mask_on_other_ground_is_refused(void **state)
{
    succeed("cp -r geo moved && $P data moved --ignore-label 200");
    ASSERT_CONTAINS(out, "10 x 10 m");
    write_scene("moved/masks/a.tif", SIDE, 0, 1, 5e5 + 30, NULL);
    assert_fails("$P train unet --data moved --ignore-label 200" TINY,
                 "moved/masks/a.tif: its geographic tags put a corner 3 pixels from");
}

static void fine_tuning_says_what_it_keeps(void **state)
{
    succeed("$P train m.safetensors --data ct --steps 1 --threads 1");
    ASSERT_CONTAINS(err, "keeping the preparation of m.safetensors: orientation RAS, spacing 1 x");
    ASSERT_CONTAINS(err, "with values that a new model would scale by fixed numbers");
    assert_fails("$P train m.safetensors --data ct --axes xyz", "leave out --axes");
}

static void advice_can_be_followed(void **state)
{
    succeed("$P export geo.safetensors --out geo.onnx");
    assert_null(strstr(out, "--preprocess"));
    uint8_t white[SIDE * SIDE * 3];
    memset(white, 0xff, sizeof white);
    succeed("cp -r geo white && rm white/masks/a.tif");
    write_png("white/masks/a.png", SIDE, SIDE, PNG_COLOR_TYPE_RGB, 8, false, white);
    assert_fails("$P eval geo.safetensors --data white --all-images",
                 "pass --ignore-label '#ffffff'");
    assert_fails("$P train unet --data sr", "pass --task image");
    assert_fails(
        "mkdir dn && cp -r sr/lr dn/noisy && cp -r sr/lr dn/clean && $P train unet --data dn",
        "pass --task image");
}

static void only_nnunets_layout_drops_a_lone_channels_number(void **state)
{
    succeed(PREDICT "m.safetensors ct/imagesTr --out named && ls named/c0.nii.gz && cp -r "
                    "ct/imagesTr . && " PREDICT
                    "m.safetensors imagesTr --out kept && ls kept/c0_0000.nii.gz");
}

static void a_resumed_run_recalls_its_network(void **state)
{
    succeed("$P train unet --data plain --patch 8x4 --axes xyz --out r.safetensors" TINY);
    assert_fails("$P train unet --data plain --out r.safetensors --resume --width 3",
                 "another network");
    succeed("$P train unet --data plain --out r.safetensors --resume --steps 3 --threads 1 --json");
    assert_int_equal(number(result, "resumed_from_step"), 2);
    succeed("$P export r.safetensors --out r.onnx");
    ASSERT_CONTAINS(out, "fastest axis first");
}

static void a_skipped_file_is_told_once(void **state)
{
    succeed("cp -r plain odd && cp " SCAN " odd/images/x.nii.gz && $P train unet --data odd "
            "--skip-bad-files" TINY "2>&1 | grep -c skipped");
    assert_string_equal(out, "1\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_result_replaces_only_a_result),
        cmocka_unit_test(no_data_stays_no_data),
        cmocka_unit_test(names_that_have_changed_places_are_refused),
        cmocka_unit_test(a_mask_on_other_ground_is_refused),
        cmocka_unit_test(fine_tuning_says_what_it_keeps),
        cmocka_unit_test(advice_can_be_followed),
        cmocka_unit_test(only_nnunets_layout_drops_a_lone_channels_number),
        cmocka_unit_test(a_resumed_run_recalls_its_network),
        cmocka_unit_test(a_skipped_file_is_told_once),
    };
    return cmocka_run_group_tests(tests, set_up, leave_shell_folder);
}
