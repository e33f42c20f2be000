/* From pixels to a network's input: channels, scaling, augmentation, statistics and the loader. */
#include <math.h>
#include <unistd.h>

#include "data/augment.h"
#include "data/loader.h"
#include "data/preprocess.h"
#include "data/render.h"
#include "data_files.h"

static void render(const sample_source *source, int64_t index, int64_t epoch, float *to)
{
    ASSERT_OK(sample_render(kernels_select(NULL), source, index, epoch, to, &last_error));
}

static void standardising_by_channel_and_by_image(void **state)
{
    const uint8_t pixels[2][2][2] = {{{0, 100}, {7, 7}}, {{100, 0}, {7, 7}}};
    const pleat_dataset data = {.n = 2, .shape = image_shape(2, 1, 2), .pixels = pixels};
    float mean[2], deviation[2], image[4];
    preprocessing p = {
        .standardize = PLEAT_STANDARDIZE_CHANNEL, .mean = mean, .deviation = deviation};
    const sample_source source = {.data = &data, .shape = data.shape, .preprocessing = &p};
    ASSERT_OK(preprocessing_fit(NULL, &data, data.shape, &p, &last_error));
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
    pleat_dataset data = {.n = 1, .shape = image_shape(3, 1, 1), .pixels = pixels};
    sample_source source = {.data = &data, .shape = image_shape(1, 1, 1)};
    float image[3];
    render(&source, 0, 0, image);
    ASSERT_NEAR(image[0], 0.299 + 0.587 * 0.2, 1e-6);
    data = (pleat_dataset){.n = 3, .shape = image_shape(1, 1, 1), .pixels = pixels};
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
    const pleat_dataset data = {
        .n = 1, .shape = image_shape(3, 8, 8), .type = PLEAT_PIXEL_F32, .pixels = pixels};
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
    source.shape = data.shape;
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
    const pleat_dataset data = {
        .n = 1, .shape = image_shape(2, H, W), .type = PLEAT_PIXEL_F32, .pixels = pixels};
    const preprocessing p = {
        .standardize = PLEAT_STANDARDIZE_CHANNEL, .mean = mean, .deviation = deviation};
    const sample_source source = {&data, data.shape, &p, PLEAT_AUGMENT_FLIP | PLEAT_AUGMENT_SHIFT,
                                  5};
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
    for (int i = 0; i < COUNT_OF(seen); i++)
        assert_in_range(seen[i], 18, 64);
}

static void random_crops_keep_to_their_area_and_aspect(void **state)
{
    const sample_source source = {.shape = image_shape(3, 32, 32), .augment = PLEAT_AUGMENT_CROP};
    double least = 1, most = 0;
    for (int index = 0; index < 1000; index++) {
        const image_view v = augment_view(&source, index, 0, image_shape(3, 400, 500));
        const double h = (double)range_size(v.rows.source),
                     w = (double)range_size(v.columns.source);
        assert_true(v.rows.source.first >= 0 && v.rows.source.end <= 400);
        assert_true(v.columns.source.first >= 0 && v.columns.source.end <= 500);
        assert_true(w / h > 0.745 && w / h < 1.34);
        least = fmin(least, h * w / 200000);
        most = fmax(most, h * w / 200000);
    }
    ASSERT_NEAR(least, 0.35, 0.01);
    ASSERT_NEAR(most, 1, 0.05);
    const image_view thin = augment_view(&source, 0, 0, image_shape(3, 3, 100));
    assert_true(thin.columns.source.first == 48 && thin.columns.source.end == 52);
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
                                  PLEAT_AUGMENT_CROP | PLEAT_AUGMENT_SHIFT, 9};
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
        cmocka_unit_test(statistics_of_files_ignore_the_thread_count),
        cmocka_unit_test(the_loader_gives_the_same_bits_whoever_renders),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
