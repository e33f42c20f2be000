/* What the values of cases become: classes, grids and scales. */
#include <math.h>
#include <png.h>
#include <tiffio.h>

#include "case_support.h"

#define PLAIN ((pleat_dataset_options){0})

enum { RED = 0xff0000, GREEN = 0x00ff00, WHITE = 0xffffff };

static char folder[16];

static void start_set(void)
{
    static int sets;
    snprintf(folder, sizeof folder, "set%d", sets++);
}

static const char *file_of(const char *kind, int index, const char *ending)
{
    static char path[64];
    snprintf(path, sizeof path, "%s/%s/%d.%s", folder, kind, index, ending);
    make_parents(path);
    return path;
}

/* Writes the scan of a case of one row, and gives the path of its mask. */
static const char *mask_for(int index, int width)
{
    write_flat_png(file_of("images", index, "png"), 1, width, (uint8_t)index);
    return file_of("masks", index, "png");
}

static void grey_mask(int index, int bits, const uint8_t values[4])
{
    write_png(mask_for(index, 4), 1, 4, PNG_COLOR_TYPE_GRAY, bits, false, values);
}

/* With no `indices`, the four colours are the pixels. */
static void colour_mask(int index, const uint8_t *indices, const int32_t *colours, unsigned count)
{
    uint8_t bytes[3 * 256];
    for (unsigned i = 0; i < 3 * count; i++)
        bytes[i] = (uint8_t)(colours[i / 3] >> (16 - i % 3 * 8));
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = 4,
                       .height = 1,
                       .format = indices ? PNG_FORMAT_RGB_COLORMAP : PNG_FORMAT_RGB,
                       .colormap_entries = count};
    assert_true(png_image_write_to_file(&image, mask_for(index, 4), 0, indices ? indices : bytes, 0,
                                        bytes));
}

/* `expected` has a digit for each voxel of each case, or - where it is ignored. */
static void assert_voxels(const pleat_dataset *data, const scan_preparation *how,
                          const char *expected)
{
    text_buffer found = {0};
    for (int64_t i = 0; i < data->info.n; i++) {
        int32_t *classes = read_classes(data, i, how, ON_FILE_GRID);
        text_append(&found, "%s", i > 0 ? " " : "");
        for (int x = 0; x < 4; x++)
            text_append(&found, "%c", classes[x] < 0 ? '-' : '0' + classes[x]);
        free(classes);
    }
    assert_string_equal(found.chars, expected);
    free(found.chars);
}

/* Returns what a new model would store. */
static const scan_preparation *assert_read(pleat_dataset_options options, const char *classes,
                                           const char *voxels)
{
    pleat_dataset *data = open_whole(folder, options);
    const scan_preparation *how = fit_to(data, PLEAT_STANDARDIZE_DEFAULT);
    assert_classes(data, classes);
    assert_voxels(data, how, voxels);
    pleat_dataset_destroy(data);
    return how;
}

static void assert_doubt(const char *words)
{
    pleat_dataset *data = open_whole(folder, PLAIN);
    scan_preparation how;
    ASSERT_FAILS(preparation_fit(NULL, data, PLEAT_STANDARDIZE_DEFAULT, false, &how, &last_error),
                 PLEAT_ERROR_DATA, words);
    pleat_dataset_destroy(data);
}

static void one_mask_saved_in_any_way_is_the_same(void **state)
{
    start_set();
    grey_mask(0, 8, (uint8_t[]){0, 255, 255, 0});
    grey_mask(1, 1, (uint8_t[]){0, 1, 1, 0});
    colour_mask(2, NULL, (int32_t[]){0, WHITE, WHITE, 0}, 4);
    colour_mask(3, (uint8_t[]){1, 0, 0, 1}, (int32_t[]){WHITE, 0}, 2);
    assert_read(PLAIN, "0 255", "0110 0110 0110 0110");

    start_set();
    grey_mask(0, 8, (uint8_t[]){0, 1, 1, 0});
    grey_mask(1, 1, (uint8_t[]){0, 1, 1, 0});
    assert_read(PLAIN, "0 1", "0110 0110");
}

static void sparse_values_palettes_and_colours_are_classes(void **state)
{
    start_set();
    write_png(mask_for(0, 4), 1, 4, PNG_COLOR_TYPE_GRAY, 16, false, (uint16_t[]){420, 0, 38, 38});
    grey_mask(1, 8, (uint8_t[]){255, 0, 0, 0});
    assert_read(PLAIN, "0 38 255 420", "3011 2000");

    start_set();
    colour_mask(0, (uint8_t[]){0, 2, 1, 1}, (int32_t[]){0, RED, GREEN}, 3);
    colour_mask(1, (uint8_t[]){2, 0, 0, 0}, (int32_t[]){0, RED, GREEN}, 3);
    assert_int_equal(assert_read(PLAIN, "0 1 2", "0211 2000")->palette.colours[1], RED);
    colour_mask(1, (uint8_t[]){1, 0, 0, 0}, (int32_t[]){0, GREEN}, 2); /* as optipng saves it */
    assert_read(PLAIN, "0 #00ff00 #ff0000", "0122 1000");

    start_set();
    colour_mask(0, NULL, (int32_t[]){RED, GREEN, RED, WHITE}, 4);
    assert_read(PLAIN, "#ff0000 255 #00ff00", "0201");
    assert_read((pleat_dataset_options){.has_ignored_label = 1,
                                        .ignored_label = PLEAT_LABEL_COLOUR | WHITE},
                "#ff0000 #00ff00", "010-");

    start_set();
    const int32_t voc[256] = {0, 0x800000, [255] = 0xe0e0c0};
    colour_mask(0, (uint8_t[]){0, 255, 1, 1}, voc, 256);
    assert_read(PLAIN, "0 1", "0-11");
}

static void declare(const char *json)
{
    char path[32];
    snprintf(path, sizeof path, "%s/dataset.json", folder);
    write_text(path, json);
}

static void palettes_that_could_be_read_two_ways_need_a_flag(void **state)
{
    const pleat_dataset_options exact = {.exact_labels = 1};
    start_set();
    colour_mask(0, (uint8_t[]){1, 1, 0, 1}, (int32_t[]){WHITE, 0}, 2);
    assert_doubt("0.png: its palette has only greys");
    colour_mask(0, (uint8_t[]){0, 1, 0, 0}, (int32_t[]){WHITE, 0}, 2);
    colour_mask(1, (uint8_t[4]){0}, (int32_t[]){WHITE}, 1);
    assert_doubt("0.png: its palette has only greys");
    assert_read(exact, "0 1", "0100 0000");
    assert_read((pleat_dataset_options){.mask_threshold = 128}, "0 255", "1011 1111");
    declare("{\"labels\": {\"background\": 0, \"lung\": 255}}");
    assert_read(PLAIN, "background lung", "1011 1111");

    start_set();
    colour_mask(0, (uint8_t[]){0, 1, 2, 0}, (int32_t[]){0, RED, GREEN}, 3);
    colour_mask(1, (uint8_t[]){0, 1, 0, 0}, (int32_t[]){GREEN, 0}, 2);
    assert_read((pleat_dataset_options){.mask_threshold = 1}, "0 1", "0110 1011");
    declare("{\"labels\": [\"background\", \"roof\", \"tree\"]}");
    assert_doubt("1.png: an index of its palette has another colour");
    assert_read(exact, "background roof tree", "0120 0100");
    declare("{\"labels\": {\"roof\": \"#ff0000\", \"tree\": \"#00ff00\"}}");
    assert_read(PLAIN, "background tree roof", "0210 1011");
}

static void a_model_knows_its_palette_in_masks_saved_anew(void **state)
{
    const int32_t voc[256] = {0, RED, GREEN, [255] = 0xe0e0c0};
    start_set();
    colour_mask(0, (uint8_t[]){0, 1, 2, 255}, voc, 256);
    const scan_preparation *how = assert_read(PLAIN, "0 1 2", "012-");
    start_set();
    colour_mask(0, (uint8_t[]){0, 1, 1, 2}, (int32_t[]){GREEN, 0, 0xe0e0c0}, 3);
    colour_mask(1, NULL, (int32_t[]){RED, 0, GREEN, 0xe0e0c0}, 4);
    colour_mask(2, (uint8_t[]){0, 1, 2, 0}, (int32_t[]){0, 0x000080, 0x008080}, 3);
    pleat_dataset *data = open_whole(folder, PLAIN);
    assert_voxels(data, how, "200- 102- 0120");
    pleat_dataset_destroy(data);
}

static void the_layout_settles_a_mask_of_colours_in_an_array(void **state)
{
    uint8_t pixels[8][8][3] = {{{0}, {255, 0, 0}, {0, 255, 0}}};
    start_set();
    write_flat_png(file_of("images", 0, "png"), 8, 8, 0);
    write_npy(file_of("masks", 0, "npy"), "|u1", "False", "(8, 8, 3)", pixels, sizeof pixels);
    assert_cases_refused(folder, PLAIN, "pass --layout nhwc");
    assert_read((pleat_dataset_options){.channel_order = PLEAT_CHANNELS_LAST}, "0 #00ff00 #ff0000",
                "0210");
}

static void doubtful_labels_need_a_flag(void **state)
{
    start_set();
    grey_mask(0, 8, (uint8_t[]){0, 1, 255, 0});
    assert_doubt("0.png: the label 255 stands apart from the others, 0 to 1; pass --ignore-label");
    assert_read((pleat_dataset_options){.exact_labels = 1}, "0 1 255", "0120");
    assert_read((pleat_dataset_options){.mask_threshold = 1}, "0 1", "0110");
    const scan_preparation *how = assert_read(
        (pleat_dataset_options){.has_ignored_label = 1, .ignored_label = 255}, "0 1", "01-0");
    pleat_dataset *data = open_whole(folder, PLAIN); /* the model remembers */
    assert_voxels(data, how, "01-0");
    pleat_dataset_destroy(data);

    uint16_t objects[400] = {0};
    uint8_t soft[400];
    for (int i = 0; i < 400; i++)
        soft[i] = (uint8_t)(i < 128 ? 2 * i : 255);
    start_set();
    write_png(mask_for(0, 400), 1, 400, PNG_COLOR_TYPE_GRAY, 8, false, soft);
    assert_doubt("--mask-threshold 128 if edges are soft");
    assert_read((pleat_dataset_options){.mask_threshold = 4}, "0 255", "0011");

    start_set();
    for (int i = 0; i < 3; i++) {
        for (int x = 0; x < 20 * (i + 1); x++)
            objects[x] = (uint16_t)x;
        write_png(mask_for(i, 400), 1, 400, PNG_COLOR_TYPE_GRAY, 16, false, objects);
    }
    assert_doubt("60 labels, which may not be classes");
    for (int x = 0; x < 400; x++)
        objects[x] = (uint16_t)x;
    write_png(mask_for(3, 400), 1, 400, PNG_COLOR_TYPE_GRAY, 16, false, objects);
    assert_doubt("3.png: with it, the masks have over the limit of 255 classes");
    how = assert_read((pleat_dataset_options){.mask_threshold = 1}, "0 1", "0111 0111 0111 0111");
    data = open_whole(folder, PLAIN);
    assert_voxels(data, how, "0111 0111 0111 0111");
    pleat_dataset_destroy(data);

    start_set();
    write_flat_png(file_of("images", 0, "png"), 1, 100, 0);
    write_png(file_of("targets", 0, "png"), 1, 100, PNG_COLOR_TYPE_GRAY, 8, false, soft);
    data = open_whole(folder, (pleat_dataset_options){.task = PLEAT_TASK_SEGMENT});
    ASSERT_CONTAINS(data->info.cases->doubt, "--task image");
    pleat_dataset_destroy(data);

    start_set();
    grey_mask(0, 8, (uint8_t[4]){0});
    assert_doubt("nothing to tell apart");
}

static void a_jpeg_mask_has_two_classes(void **state)
{
    uint8_t pixels[16 * 16];
    for (int i = 0; i < COUNT_OF(pixels); i++)
        pixels[i] = i % 16 % 5 >= 2 ? 255 : 0;
    start_set();
    write_flat_png(file_of("images", 0, "png"), 16, 16, 0);
    const jpeg_style grey = {JCS_GRAYSCALE, JCS_GRAYSCALE, false, 0};
    write_jpeg(file_of("masks", 0, "jpg"), 16, 16, grey, pixels);
    assert_read(PLAIN, "0 255", "0011");
    declare("{\"labels\": {\"ink\": 0, \"background\": 255}}");
    assert_read(PLAIN, "background ink", "1100");
    memset(pixels, 120, sizeof pixels / 2);
    write_jpeg(file_of("masks", 0, "jpg"), 16, 16, grey, pixels);
    assert_cases_refused(folder, PLAIN, "0.jpg: a lossy WebP or a JPEG keeps no exact labels");
}

static void a_model_knows_its_labels_in_other_data(void **state)
{
    start_set();
    grey_mask(0, 8, (uint8_t[]){0, 255, 255, 0});
    const scan_preparation *how = assert_read(PLAIN, "0 255", "0110");
    start_set();
    grey_mask(0, 1, (uint8_t[]){1, 0, 0, 0});
    pleat_dataset *data = open_whole(folder, PLAIN);
    assert_voxels(data, how, "1000");
    pleat_dataset_destroy(data);
    grey_mask(1, 8, (uint8_t[]){7, 0, 0, 0});
    data = open_whole(folder, PLAIN);
    ASSERT_FAILS(check_cases_fit(data, how, &last_error), PLEAT_ERROR_DATA,
                 "masks/1.png: unknown label 7, where the model has 0, 255");
    pleat_dataset_destroy(data);
}

enum { D = 3, H = 4, W = 5, VOXELS = D * H * W };

/* [D][H][W] values, 10 mm from the origin. `turned` stores them as [W][H][D], with D backwards. */
static void write_volume(const char *path, const float *values, bool turned, double thickness)
{
    const nifti_style plain = {{W, H, D},
                               .sform_code = 1,
                               .sform = {{1, 0, 0, 10}, {0, 1, 0, 10}, {0, 0, thickness, 10}}},
                      other = {{D, H, W},
                               .sform_code = 1,
                               .sform = {{0, 0, 1, 10},
                                         {0, 1, 0, 10},
                                         {-thickness, 0, 0, 10 + thickness * (D - 1)}}};
    float stored[VOXELS];
    for (int i = 0; i < VOXELS; i++)
        stored[turned ? (i % W * H + i / W % H) * D + D - 1 - i / (H * W) : i] = values[i];
    write_nifti(path, turned ? other : plain, stored);
}

static void draw_volume(float *values, float *labels)
{
    rng r = {7};
    for (int i = 0; i < VOXELS; i++) {
        values[i] = (float)rng_below(&r, 2000) - 1000;
        labels[i] = (float)rng_below(&r, 3);
    }
}

static void scans_and_masks_meet_in_space(void **state)
{
    float values[VOXELS], labels[VOXELS];
    draw_volume(values, labels);
    start_set();
    for (int i = 0; i < 5; i++) {
        write_volume(file_of("images", i, "nii.gz"), values, i == 1 || i == 3, 2);
        write_volume(file_of("labels", i, "nii"), labels, i == 2 || i == 3, 2);
    }
    write_plain_nifti(file_of("labels", 4, "nii"), D, H, W, labels); /* with no place */
    pleat_dataset *data = open_whole(folder, PLAIN);
    assert_string_equal(notices, "");
    const pleat_cases_info *info = data->info.cases;
    assert_string_equal(info->orientation, "RAS");
    assert_true(info->smallest[0] == D && info->largest[2] == W && info->spacing[0] == 2);
    const scan_preparation *how = fit_to(data, PLEAT_STANDARDIZE_DEFAULT);
    float *first = read_prepared(data, 0, how);
    for (int i = 0; i < 5; i++) {
        float *image = read_prepared(data, i, how);
        int32_t *classes = read_classes(data, i, how, ON_MODEL_GRID),
                *as_stored = read_classes(data, i, how, ON_FILE_GRID);
        assert_memory_equal(image, first, sizeof values);
        assert_true(data->images.fingerprints[i] == data->images.fingerprints[0]);
        for (int v = 0; v < VOXELS; v++)
            assert_true(classes[v] == (int32_t)labels[v]);
        for (int64_t z = 0; z < D; z++)
            assert_int_equal(as_stored[i % 2 ? D - 1 - z : z * H * W], classes[z * H * W]);
        free(image);
        free(classes);
        free(as_stored);
    }
    free(first);
    pleat_dataset_destroy(data);

    write_volume(file_of("labels", 4, "nii"), labels, true, 3);
    assert_cases_refused(folder, PLAIN, "labels/4.nii: the mask is stored as IAR and");
    write_volume(file_of("images", 4, "nii.gz"), values, false, 4);
    write_volume(file_of("labels", 4, "nii"), labels, false, 3);
    data = open_whole(folder, PLAIN);
    ASSERT_CONTAINS(notices, "labels/4.nii has another origin or spacing");
    case_sizes sizes;
    ASSERT_OK(measure_cases(data, fit_to(data, PLEAT_STANDARDIZE_DEFAULT), &sizes, &last_error));
    assert_true(sizes.median.d == D && sizes.largest.d == (int64_t)2 * D &&
                sizes.voxels == (int64_t)6 * VOXELS);
    pleat_dataset_destroy(data);
}

/* Of the values that have a label from `least_label` on, and are not NaN. */
static void measure(const float *values, const float *labels, float least_label, double found[4])
{
    double count = 0, sum = 0, squares = 0, least = INFINITY, most = -INFINITY;
    for (int i = 0; i < VOXELS; i++) {
        if (isnan(values[i]) || labels[i] < least_label)
            continue;
        count++;
        sum += values[i];
        squares += (double)values[i] * values[i];
        least = fmin(least, values[i]);
        most = fmax(most, values[i]);
    }
    const double mean = sum / count;
    memcpy(found, (double[]){mean, sqrt(squares / count - mean * mean), least, most},
           4 * sizeof *found);
}

static void each_channel_is_scaled_as_its_name_says(void **state)
{
    float values[VOXELS], labels[VOXELS];
    draw_volume(values, labels);
    values[0] = NAN;
    values[1] = 3000;
    labels[0] = labels[1] = 0;
    start_set();
    for (int c = 0; c < 4; c++) {
        char path[64];
        snprintf(path, sizeof path, "%s/imagesTr/a_000%d.nii", folder, c);
        make_parents(path);
        write_plain_nifti(path, D, H, W, values);
        snprintf(path, sizeof path, "%s/labelsTr/a.nii", folder);
        make_parents(path);
        write_plain_nifti(path, D, H, W, labels);
        snprintf(path, sizeof path, "%s/dataset.json", folder);
        write_text(path, "{\"channel_names\": [\"T2\", \"ct.\", \"rescale_to_0_1\", \"noNorm\"]}");
    }
    pleat_dataset *data = open_whole(folder, PLAIN);
    float *image = read_prepared(data, 0, fit_to(data, PLEAT_STANDARDIZE_DEFAULT));
    double all[4], organ[4];
    measure(values, labels, 0, all);
    measure(values, labels, 1, organ);
    for (int i = 1; i < VOXELS; i++) {
        const double clipped = fmin(fmax(values[i], organ[2]), organ[3]);
        ASSERT_NEAR(image[i], (values[i] - all[0]) / all[1], 1e-5);
        ASSERT_NEAR(image[VOXELS + i], (clipped - organ[0]) / organ[1], 5e-3);
        ASSERT_NEAR(image[2 * VOXELS + i], (values[i] - all[2]) / (all[3] - all[2]), 1e-6);
        assert_true(image[3 * VOXELS + i] == values[i]);
    }
    assert_true(image[0] == 0 && image[VOXELS] == 0);
    free(image);
    pleat_dataset_destroy(data);
}

static void pictures_of_any_depth_and_colour_share_a_scale(void **state)
{
    start_set();
    for (int i = 0; i < 3; i++)
        grey_mask(i, 8, (uint8_t[]){0, 1, 0, 0});
    write_png(file_of("images", 0, "png"), 1, 4, PNG_COLOR_TYPE_GRAY, 8, false,
              (uint8_t[]){10, 10, 30, 30});
    write_png(file_of("images", 1, "png"), 1, 4, PNG_COLOR_TYPE_GRAY, 16, false,
              (uint16_t[]){2570, 2570, 7710, 7710});
    write_png(file_of("images", 2, "png"), 1, 4, PNG_COLOR_TYPE_RGB, 8, false,
              (uint8_t[]){10, 10, 10, 10, 10, 10, 30, 30, 30, 30, 30, 30});
    pleat_dataset *data = open_whole(folder, PLAIN);
    assert_int_equal(data->info.c, 3);
    const scan_preparation *how = fit_to(data, PLEAT_STANDARDIZE_CHANNEL);
    for (int i = 0; i < 3; i++) {
        float *image = read_prepared(data, i, how);
        for (int v = 0; v < 12; v++)
            ASSERT_NEAR(image[v], v % 4 < 2 ? -1 : 1, 1e-5);
        free(image);
    }
    write_npy("fractions.npy", "<f4", "False", "(3, 1, 2)", (float[]){0, 1, 0, 1, 0, 1}, 24);
    scan image = open_scan("fractions.npy", options_for_model(how, image_shape(3, 1, 2)));
    prepared_scan prepared;
    ASSERT_FAILS(prepared_adopt(&image, how, 1, &prepared, &last_error), PLEAT_ERROR_DATA,
                 "fractions.npy: its values reach only 1");
    prepared_close(&prepared);
    pleat_dataset_destroy(data);
}

static void write_with_alpha(int index, const uint8_t alpha[4])
{
    uint8_t row[16] = {0};
    for (int x = 0; x < 4; x++)
        row[4 * x + 3] = alpha[x];
    TIFF *tiff = TIFFOpen(file_of("images", index, "tif"), "w");
    static const uint32_t tags[][2] = {{TIFFTAG_IMAGEWIDTH, 4},
                                       {TIFFTAG_IMAGELENGTH, 1},
                                       {TIFFTAG_BITSPERSAMPLE, 8},
                                       {TIFFTAG_SAMPLESPERPIXEL, 4},
                                       {TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB}};
    for (int i = 0; i < COUNT_OF(tags); i++)
        TIFFSetField(tiff, tags[i][0], tags[i][1]);
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &(uint16_t){EXTRASAMPLE_UNASSALPHA});
    assert_int_equal(TIFFWriteScanline(tiff, row, 0, 0), 1);
    TIFFClose(tiff);
    write_png(file_of("masks", index, "png"), 1, 4, PNG_COLOR_TYPE_GRAY, 8, false, (uint8_t[4]){1});
}

static void a_band_called_alpha_is_a_channel_only_on_request(void **state)
{
    start_set();
    write_with_alpha(0, (uint8_t[]){0, 0, 255, 255});
    write_with_alpha(1, (uint8_t[]){10, 20, 30, 40});
    pleat_dataset *plain = open_whole(folder, PLAIN);
    assert_int_equal(plain->info.c, 3);
    pleat_dataset *data = open_whole(folder, (pleat_dataset_options){.alpha = PLEAT_ALPHA_KEEP});
    assert_int_equal(data->info.c, 4);
    const scan_preparation *how = fit_to(data, PLEAT_STANDARDIZE_DEFAULT);
    ASSERT_OK(check_cases_fit(plain, how, &last_error));
    float *image = read_prepared(plain, 0, how);
    assert_memory_equal(image + 12, ((float[]){-1, -1, 1, 1}), 4 * sizeof *image);
    free(image);
    pleat_dataset_destroy(plain);
    pleat_dataset_destroy(data);
}

static void targets_are_a_whole_multiple_of_their_scans(void **state)
{
    const pleat_dataset_options image_task = {.task = PLEAT_TASK_IMAGE};
    start_set();
    for (int i = 0; i < 3; i++) {
        write_flat_png(file_of("images", i, "png"), 2, 3 + i, (uint8_t)(10 * i));
        write_flat_png(file_of("targets", i, "png"), 4, 6 + 2 * i, (uint8_t)(10 * i + 1));
    }
    pleat_dataset *data = open_whole(folder, PLAIN);
    const scan_preparation *how = fit_to(data, PLEAT_STANDARDIZE_DEFAULT);
    assert_true(how->upscale[0] == 1 && how->upscale[1] == 2 && how->upscale[2] == 2);
    assert_memory_equal(how->scaling, how->target_scaling, sizeof *how->scaling);
    pleat_dataset_destroy(data);
    write_flat_png(file_of("targets", 0, "png"), 2, 3, 0);
    assert_cases_refused(folder, image_task,
                         "targets/0.png: it is 1x1x1 times the size of its scan, but");
    write_flat_png(file_of("targets", 0, "png"), 4, 7, 0);
    assert_cases_refused(folder, image_task, "4x7, is no whole multiple");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_mask_saved_in_any_way_is_the_same),
        cmocka_unit_test(sparse_values_palettes_and_colours_are_classes),
        cmocka_unit_test(palettes_that_could_be_read_two_ways_need_a_flag),
        cmocka_unit_test(a_model_knows_its_palette_in_masks_saved_anew),
        cmocka_unit_test(the_layout_settles_a_mask_of_colours_in_an_array),
        cmocka_unit_test(doubtful_labels_need_a_flag),
        cmocka_unit_test(a_jpeg_mask_has_two_classes),
        cmocka_unit_test(a_model_knows_its_labels_in_other_data),
        cmocka_unit_test(scans_and_masks_meet_in_space),
        cmocka_unit_test(each_channel_is_scaled_as_its_name_says),
        cmocka_unit_test(pictures_of_any_depth_and_colour_share_a_scale),
        cmocka_unit_test(a_band_called_alpha_is_a_channel_only_on_request),
        cmocka_unit_test(targets_are_a_whole_multiple_of_their_scans),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
