/* From pixels to a network's input: channels, scaling, augmentation, statistics and the loader. */
#include <math.h>
#include <unistd.h>

#include "data/augment.h"
#include "data/loader.h"
#include "data/preprocess.h"
#include "data/render.h"
#include "data/scale.h"
#include "data_files.h"

static void render(const sample_source *source, int64_t index, int64_t epoch, float *to)
{
    ASSERT_OK(sample_render(kernels_select(NULL), source, index, epoch, to, &last_error));
}

static void standardising_by_channel_and_by_image(void **state)
{
    const uint8_t pixels[2][2][2] = {{{0, 100}, {7, 7}}, {{100, 0}, {7, 7}}};
    const pleat_dataset data = {.images =
                                    array_of(2, image_shape(2, 1, 2), PLEAT_PIXEL_U8, pixels)};
    float mean[2], deviation[2], image[4];
    preprocessing p = {
        .standardize = PLEAT_STANDARDIZE_CHANNEL, .mean = mean, .deviation = deviation};
    const sample_source source = {.data = &data, .shape = data.images.shape, .preprocessing = &p};
    ASSERT_OK(preprocessing_fit(NULL, &data, data.images.shape, &p, &last_error));
    render(&source, 0, 0, image);
    for (int i = 0; i < 4; i++)
        ASSERT_NEAR(image[i], ((float[]){-1, 1, 0, 0})[i], 1e-6);
    p.standardize = PLEAT_STANDARDIZE_IMAGE;
    render(&source, 1, 0, image);
    ASSERT_NEAR(image[0], (100 - 28.5) / sqrt((10000 + 98) / 4.0 - 28.5 * 28.5), 1e-6);
}

static void grey_and_colour_are_converted(void **state)
{
    const uint8_t pixels[] = {255, 51, 0};
    pleat_dataset data = {.images = array_of(1, image_shape(3, 1, 1), PLEAT_PIXEL_U8, pixels)};
    sample_source source = {.data = &data, .shape = image_shape(1, 1, 1)};
    float image[3];
    render(&source, 0, 0, image);
    ASSERT_NEAR(image[0], 0.299 + 0.587 * 0.2, 1e-6);
    data.images = array_of(3, image_shape(1, 1, 1), PLEAT_PIXEL_U8, pixels);
    source.shape.c = 3;
    render(&source, 1, 0, image);
    for (int c = 0; c < 3; c++)
        ASSERT_NEAR(image[c], 0.2, 1e-6);
    source.shape.c = 2;
    ASSERT_FAILS(samples_check(&source, &last_error), PLEAT_ERROR_DATA, "the model takes 2x1x1");
}

static void sizes_and_offsets_round_as_torchvision_does(void **state)
{
    /* The image, the shorter side, then the scaled size and the offsets for 224x224. */
    static const int64_t cases[][7] = {{375, 500, 256, 256, 341, 16, 58},
                                       {500, 373, 256, 343, 256, 60, 16},
                                       {100, 100, 221, 221, 221, -1, -1},
                                       {300, 451, 0, 224, 336, 0, 56}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const int64_t *c = cases[i];
        const image_view v =
            centre_view(image_shape(3, c[0], c[1]), image_shape(3, 224, 224), c[2]);
        const int64_t got[] = {v.rows.scaled, v.columns.scaled, v.rows.offset, v.columns.offset};
        assert_memory_equal(got, c + 3, sizeof got);
    }
}

static void scaling_is_antialiased_and_only_on_request(void **state)
{
    float pixels[3][8][8], image[3 * 64];
    for (int i = 0; i < 3 * 64; i++)
        pixels[i / 64][i / 8 % 8][i % 8] = (float)(i % 8 == 3 ? 8 : 0);
    const pleat_dataset data = {.images =
                                    array_of(1, image_shape(3, 8, 8), PLEAT_PIXEL_F32, pixels)};
    preprocessing p = {.standardize = PLEAT_STANDARDIZE_NONE};
    sample_source source = {.data = &data, .shape = image_shape(1, 2, 2), .preprocessing = &p};
    ASSERT_FAILS(samples_check(&source, &last_error), PLEAT_ERROR_DATA, "the images are 3x8x8");

    /* Halving weighs four pixels as 1, 3, 3, 1. */
    p.resize = 4;
    render(&source, 0, 0, image);
    for (int i = 0; i < 4; i++)
        ASSERT_NEAR(image[i], i % 2 ? 1 : 3, 1e-5);
    source.shape = image_shape(3, 6, 6);
    render(&source, 0, 0, image);
    for (int x = 0; x < 6; x++)
        assert_true(image[x] == 0 && image[72 + 6 + x] == ((float[]){0, 0, 3, 1, 0, 0})[x]);
    source.shape = data.images.shape;
    assert_true(samples_are_at_hand(&source));
    render(&source, 0, 0, image);
    assert_memory_equal(image, pixels, sizeof pixels);
}

static void flips_and_shifts_take_every_value_evenly(void **state)
{
    enum { H = 16, W = 20, PLANE = H * W, DRAWS = 2000 };
    float pixels[2 * PLANE], image[2 * PLANE], mean[] = {1, 1}, deviation[] = {1, 1};
    for (int i = 0; i < 2 * PLANE; i++)
        pixels[i] = (float)(i + 1);
    const pleat_dataset data = {.images =
                                    array_of(1, image_shape(2, H, W), PLEAT_PIXEL_F32, pixels)};
    const preprocessing p = {
        .standardize = PLEAT_STANDARDIZE_CHANNEL, .mean = mean, .deviation = deviation};
    const sample_source source = {&data, data.images.shape, &p,
                                  PLEAT_AUGMENT_FLIP | PLEAT_AUGMENT_SHIFT, .seed = 5};
    int seen[2 * 5 * 5] = {0};
    for (int epoch = 0; epoch < DRAWS; epoch++) {
        render(&source, 0, epoch, image);
        const int centre = (int)image[8 * W + 10], flipped = image[8 * W + 11] < (float)centre;
        const int dy = centre / W - 8, dx = centre % W - (flipped ? 9 : 10);
        assert_true(abs(dy) <= 2 && abs(dx) <= 2);
        seen[flipped * 25 + (dy + 2) * 5 + dx + 2]++;
        for (int i = 0; i < 2 * PLANE; i++) {
            const int y = i / W % H + dy, x = (flipped ? W - 1 - i % W : i % W) + dx;
            const bool inside = y >= 0 && y < H && x >= 0 && x < W;
            const int expected = inside ? i / PLANE * PLANE + y * W + x : -1;
            assert_true(image[i] == (float)expected);
        }
    }
    /* Each count is binomial. One of the 50 passes 3.5 deviations for about one seed in 25. */
    const double chance = 1.0 / (double)COUNT_OF(seen);
    for (int i = 0; i < COUNT_OF(seen); i++)
        ASSERT_NEAR(seen[i], DRAWS * chance, 3.5 * sqrt(DRAWS * chance * (1 - chance)));
}

static void random_crops_keep_to_their_area_and_aspect(void **state)
{
    enum { H = 400, W = 500, DRAWS = 4000 };
    /* Up to this share of the area, a crop of any aspect fits, so none is drawn again. */
    const double least = 0.35, always_fits = 0.75 * H / W;
    double small = 0, in_lower_half = 0, wide = 0, largest = 0;
    for (int index = 0; index < DRAWS; index++) {
        const tensor_region r = augment_crop((augment_key){.index = index}, image_shape(3, H, W));
        assert_true(r.axes[AXIS_H].first >= 0 && r.axes[AXIS_H].end <= H);
        assert_true(r.axes[AXIS_W].first >= 0 && r.axes[AXIS_W].end <= W);
        const double h = (double)region_shape(r).h, w = (double)region_shape(r).w,
                     share = h * w / (H * W);
        /* Rounding moves each side by up to half a pixel. */
        assert_true((w + 0.5) / (h - 0.5) >= 0.75 && (h + 0.5) / (w - 0.5) >= 0.75);
        assert_true((h + 0.5) * (w + 0.5) >= least * H * W);
        small += share < always_fits;
        in_lower_half += share < (least + always_fits) / 2;
        wide += share < always_fits && w > h;
        largest = fmax(largest, share);
    }
    /* Both counts are binomial with a chance of a half; this is 3.5 deviations. */
    ASSERT_NEAR(in_lower_half, small / 2, 3.5 * sqrt(small) / 2);
    ASSERT_NEAR(wide, small / 2, 3.5 * sqrt(small) / 2);
    /* A share s fits for -ln(s) / ln(4/3) of the aspects, so one attempt in 600 passes 0.975, and
     * all miss that for under one seed in 700. */
    assert_true(largest > 0.975);
    const tensor_region thin = augment_crop((augment_key){0}, image_shape(3, 3, 100));
    assert_true(thin.axes[AXIS_W].first == 48 && thin.axes[AXIS_W].end == 52);
}

static void a_crop_is_scaled_as_an_image_of_its_own_would_be(void **state)
{
    enum { C = 2, H = 11, W = 14, SIDE = 6 };
    float pixels[C * H * W], cut[C * H * W], got[C * SIDE * SIDE], expected[C * SIDE * SIDE];
    rng r = {3};
    for (int i = 0; i < COUNT_OF(pixels); i++)
        pixels[i] = (float)rng_below(&r, 1000);
    const pleat_dataset data = {.images =
                                    array_of(1, image_shape(C, H, W), PLEAT_PIXEL_F32, pixels)};
    const sample_source source = {&data, image_shape(C, SIDE, SIDE), NULL, PLEAT_AUGMENT_CROP,
                                  .seed = 7};
    for (int epoch = 0; epoch < 20; epoch++) {
        const tensor_region crop = augment_crop((augment_key){7, epoch, 0}, data.images.shape);
        const tensor_shape s = region_shape(crop);
        for (int64_t i = 0; i < shape_values(s); i++)
            cut[i] = pixels[(i / (s.h * s.w) * H + crop.axes[AXIS_H].first + i / s.w % s.h) * W +
                            crop.axes[AXIS_W].first + i % s.w];
        const data_source alone = array_of(1, s, PLEAT_PIXEL_F32, cut);
        const image_view all = stretched_view(s, source.shape);
        sample_view view;
        ASSERT_OK(source_read(&alone, 0, NULL, &view, &last_error));
        scratch_block scratch = {0};
        ASSERT_OK(scale_sample(&view, &all, SIDE, SIDE, &scratch, expected, &last_error));
        free(scratch.memory);
        render(&source, 0, epoch, got);
        assert_memory_equal(got, expected, sizeof got);
    }
}

static void volumes_are_standardised_but_never_resized_or_augmented(void **state)
{
    enum { VOXELS = 4 * 2 * 3, COUNT = 2 * VOXELS };
    float voxels[COUNT], mean[3], deviation[3], got[3 * VOXELS];
    for (int i = 0; i < COUNT; i++)
        voxels[i] = (float)i;
    const tensor_shape grey = {1, .size = {4, 2, 3}}, colour = {3, .size = {4, 2, 3}};
    const pleat_dataset data = {.images = array_of(2, grey, PLEAT_PIXEL_F32, voxels)};
    preprocessing p = {
        .standardize = PLEAT_STANDARDIZE_CHANNEL, .mean = mean, .deviation = deviation};
    sample_source source = {.data = &data, .preprocessing = &p};
    for (int converted = 0; converted < 2; converted++) {
        source.shape = converted ? colour : grey;
        ASSERT_OK(preprocessing_fit(NULL, &data, source.shape, &p, &last_error));
        render(&source, 1, 0, got);
        /* Five roundings, of terms that are under 4. */
        for (int i = 0; i < shape_values(source.shape); i++)
            ASSERT_NEAR(got[i],
                        (VOXELS + i % VOXELS - (COUNT - 1) / 2.0) /
                            sqrt((COUNT * COUNT - 1) / 12.0),
                        5 * 4 * 0x1p-24);
    }
    for (source.augment = PLEAT_AUGMENT_FLIP; source.augment <= PLEAT_AUGMENT_CROP;
         source.augment *= 2)
        ASSERT_FAILS(samples_check(&source, &last_error), PLEAT_ERROR_ARGUMENT, "only for images");
    source.augment = 0;
    p.resize = 2;
    const tensor_shape others[] = {image_shape(1, 2, 3), {1, .size = {4, 2, 2}}};
    for (int i = 0; i < COUNT_OF(others); i++) {
        source.shape = others[i];
        assert_false(samples_are_at_hand(&source));
        ASSERT_FAILS(samples_check(&source, &last_error), PLEAT_ERROR_DATA,
                     "volumes are not resized");
    }
}

enum { FILES = 40 };

/* File i is flat, of value 5i, and of a size of its own. */
static pleat_dataset *flat_files(void)
{
    for (int i = 0; i < FILES; i++) {
        char path[32];
        snprintf(path, sizeof path, "flat/%02d.png", i);
        write_flat_png(path, 5 + i, 50 - i, (uint8_t)(5 * i));
    }
    pleat_dataset *data;
    ASSERT_OK(open_images("flat", &data));
    return data;
}

static void statistics_of_files_ignore_the_thread_count(void **state)
{
    pleat_dataset *data = flat_files();
    float found[2][6];
    for (int i = 0; i < 2; i++) {
        pleat_context *context = test_context(1 + 2 * i, false);
        preprocessing p = {.mean = found[i], .deviation = found[i] + 3};
        ASSERT_OK(preprocessing_fit(context, data, image_shape(3, 8, 8), &p, &last_error));
        pleat_context_destroy(context);
    }
    assert_memory_equal(found[0], found[1], sizeof found[0]);
    ASSERT_NEAR(found[0][2], 5 * 19.5 / 255, 1e-6);
    ASSERT_NEAR(found[0][5], 5 * sqrt((FILES * FILES - 1) / 12.0) / 255, 1e-6);
    pleat_dataset_destroy(data);
}

static void the_loader_gives_the_same_bits_whoever_renders(void **state)
{
    enum { SIZE = 3 * 16 * 16, BATCH = 8 };
    pleat_dataset *data = flat_files();
    const sample_source source = {data, image_shape(3, 16, 16), NULL,
                                  PLEAT_AUGMENT_CROP | PLEAT_AUGMENT_SHIFT, .seed = 9};
    int64_t order[FILES];
    rng_permutation(&(rng){1}, order, FILES);
    loader *l;
    ASSERT_OK(
        loader_create(&(cpu_team){.kernels = kernels_select(NULL), .threads = 3, .workers = 3},
                      &source, BATCH, &l, &last_error));
    const float *images = NULL;
    float expected[BATCH * SIZE];
    for (int64_t step = 0, count = 0; step < 60; step++) {
        const sample_run run = {order, step % 30, (step + 1) % (BATCH + 1), step};
        loader_request(l, &run);
        usleep((unsigned)(step % 4 * step * 20)); /* the helpers get none, some or all of it done */
        if (images)
            assert_memory_equal(images, expected, (size_t)float_bytes(count * SIZE));
        ASSERT_OK(loader_take(l, &images, &last_error));
        count = run.count;
        for (int64_t i = 0; i < count; i++)
            render(&source, sample_index(&run, i), step, expected + i * SIZE);
        assert_memory_equal(images, expected, (size_t)float_bytes(count * SIZE));
    }

    assert_int_equal(truncate("flat/03.png", 40) | truncate("flat/06.png", 40), 0);
    loader_request(l, &(sample_run){(int64_t[]){1, 6, 2, 3}, 0, 4, 0});
    ASSERT_FAILS(loader_take(l, &images, &last_error), PLEAT_ERROR_DATA,
                 "flat/06.png: truncated PNG; remove it");
    loader_request(l, &(sample_run){.count = BATCH});
    loader_destroy(l);
    pleat_dataset_destroy(data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(standardising_by_channel_and_by_image),
        cmocka_unit_test(grey_and_colour_are_converted),
        cmocka_unit_test(sizes_and_offsets_round_as_torchvision_does),
        cmocka_unit_test(scaling_is_antialiased_and_only_on_request),
        cmocka_unit_test(flips_and_shifts_take_every_value_evenly),
        cmocka_unit_test(random_crops_keep_to_their_area_and_aspect),
        cmocka_unit_test(a_crop_is_scaled_as_an_image_of_its_own_would_be),
        cmocka_unit_test(volumes_are_standardised_but_never_resized_or_augmented),
        cmocka_unit_test(statistics_of_files_ignore_the_thread_count),
        cmocka_unit_test(the_loader_gives_the_same_bits_whoever_renders),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
