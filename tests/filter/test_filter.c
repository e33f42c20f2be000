/* Filtering in memory, by every algorithm and instruction set, against plain loops. With
 * "device", on a GPU; with "small", only what a simulator of one can bear. */
#include <stdio.h>

#include "filter/run.h"
#include "filter_case.h"
#include "planner/strips.h"

static void random_cases_match_the_reference(void **state)
{
    static const char *const algos[] = {"auto",      "direct",    "separable",  "fft",
                                        "fft-16x48", "fft-80x32", "fft-32x256", "fft-192x16"};
    static const char *const on_device[] = {"fft-16x64", "fft-128x32", "fft-32x256", "fft-16"};
    for (int i = 0; i < 240; i++) {
        filter_case c = {pick(1, 2), pick(1, 40), pick(1, i % 3 ? 40 : 200),    pick(1, 6),
                         pick(1, 9), pick(1, 9),  .size = (int)(4 * pick(1, 2))};
        set_random_options(&c, device_context() && i % 8 >= 4 ? on_device[i % 4] : algos[i % 8]);
        c.options.memory = i % 8 < 4 && i % 5 == 0 ? 80 * KIB : 0;
        fill_case(&c, i % 8 == 2 || i % 16 == 0);
        assert_true(check_case(&c) < (c.size == 8 ? 1e-12 : 1e-5));
        free_case(&c);
    }
}

static void random_volumes_match_the_reference(void **state)
{
    static const char *const algos[] = {"auto", "direct", "fft", "fft-16x32", "fft-48x16"};
    for (int i = 0; i < (device_context() ? 12 : 75); i++) {
        filter_case c = {pick(1, i % 3 ? 7 : 30),
                         pick(1, 20),
                         pick(1, i % 3 ? 70 : 18),
                         pick(1, 2),
                         pick(1, 4),
                         pick(1, 4),
                         (int)(4 * pick(1, 2)),
                         .t = pick(1, 5)};
        set_random_options(&c, algos[i % (device_context() ? 2 : 5)]);
        c.options.memory = i % 5 < 2 && i % 2 ? 40 * KIB : 0;
        c.options.verify = i % 4 == 0;
        fill_case(&c, false);
        assert_true(check_case(&c) < (c.size == 8 ? 1e-12 : 1e-5));
        free_case(&c);
    }
}

/* Every radix, along the rows and down the columns, for any width of vectors. */
static void tiles_of_every_size_match_the_reference(void **state)
{
    static const int sides[] = {32, 48, 80, 96, 112, 144, 160, 224, 288, 384, 640, 1152};
    for (int i = 0; i < 2 * COUNT_OF(sides); i++) {
        char algo[32];
        const int64_t h = i % 2 ? sides[i / 2] : 16, w = i % 2 ? 16 : sides[i / 2];
        snprintf(algo, sizeof algo, "fft-%dx%d", (int)h, (int)w);
        filter_case c = {1, i % 2 ? h : 9,     i % 2 ? 9 : 2 * w,   1, 2,
                         3, i % 4 < 2 ? 4 : 8, .options.algo = algo};
        fill_case(&c, false);
        assert_true(check_case(&c) < (c.size == 8 ? 1e-14 : 1e-6));
        free_case(&c);
    }
}

/* Tiles of this size take their pixels from the array itself, and hard pairs fetch them again. */
static void large_tiles_read_arrays_in_place(void **state)
{
    for (int i = 0; i < 6; i++) {
        const bool tall = i == 5;
        filter_case c = {i == 0 ? 2 : 1,       tall ? 1300 : 60, tall ? 12 : 420, 1 + i / 4, 3, 4,
                         .size = i % 3 ? 4 : 8};
        set_random_options(&c, "fft-1280x112");
        c.options.boundary = i % 5;
        fill_case(&c, false);
        set_real_at(c.pixels, c.size, 8600, i % 4 == 1 ? NAN : i % 4 == 2 ? 1e20 : 1);
        check_case(&c);
        free_case(&c);
    }
}

static void winograd_matches_the_reference(void **state)
{
    for (int i = 0; i < 30; i++) {
        filter_case c = {pick(1, 2),
                         pick(1, 22),
                         pick(1, 150),
                         pick(1, 5),
                         i % 3 ? 5 : pick(6, 11),
                         i % 3 ? 5 : pick(1, 7),
                         .size = 8};
        set_random_options(&c, "winograd");
        fill_case(&c, false);
        assert_true(check_case(&c) < 1e-13);
        free_case(&c);
    }
    /* These results go past the cache, the second's in rows that are a power of two apart. */
    for (int width = 1040; width >= 1024; width -= 16) {
        filter_case wide = {1, 8, width, 33, 5, 2, 8, .options.algo = "winograd"};
        fill_case(&wide, false);
        check_case(&wide);
        free_case(&wide);
    }
    filter_case c = {1, 8, 64, 16, 5, 5, .size = 8};
    fill_case(&c, false);
    check_case(&c);
    assert_string_equal(report.algo, "winograd");
    c.size = 4;
    c.options.algo = "winograd";
    ASSERT_FAILS(filter(&c, NULL, 1, (float[1]){0}), PLEAT_ERROR_UNSUPPORTED, "an fp64 image");
    free_case(&c);
}

/* These reach long sums, tiles that threads share, and stores past the cache. */
static void large_cases_match_the_reference(void **state)
{
    filter_case cases[] = {
        {1, 40, 50, 2, 37, 31, 4, .options.algo = "direct"},
        {1, 9, 2500, 1, 3, 4, 4, .options.algo = "separable"},
        {1, 150, 20, 1, 70, 1, 4, .options.algo = "direct"},
        {1, 6, 90, 1, 5, 301, 4, .options.algo = "direct"},
        {1, 30, 40, 2, 3, 3, 8, .options.algo = "fft-640x1024"},
        {1, 64, 1056, 5, 2, 1, 8, .options.algo = "direct"},
        {1, 64, 1056, 9, 1, 2, 4, .options.algo = "fft-32x160"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        fill_case(&cases[i], i == 1);
        check_case(&cases[i]);
        free_case(&cases[i]);
    }
}

static void outliers_spoil_only_their_windows(void **state)
{
    static const char *const algos[] = {"auto", "direct", "fft-32"};
    for (int i = 0; i < 6; i++) {
        filter_case c = {1, 70, 150, 2, 25, 24, i < 3 ? 4 : 8, .options.algo = algos[i % 3]};
        c.options.boundary = PLEAT_BOUNDARY_WRAP;
        fill_case(&c, false);
        const double outliers[] = {NAN, NAN, INFINITY, -INFINITY, c.size == 4 ? -1e38 : -1e308};
        for (int j = 0; j < COUNT_OF(outliers); j++)
            set_real_at(c.pixels, c.size, j ? pick(0, c.h * c.w - 1) : 0, outliers[j]);
        notices[0] = '\0';
        check_case(&c);
        assert_int_equal(strncmp(report.algo, "fft", 3) == 0,
                         i % 3 == 2 || (i % 3 == 0 && !device_context()));
        assert_int_equal(strstr(notices, "NaN") != NULL, i % 3 == 2);
        free_case(&c);
    }
}

static void spectra_in_16_bits_match_the_reference(void **state)
{
    static const char *const algos[] = {"fft-fp16", "fft-fp16-16x64", "fft-fp16-128x32",
                                        "fft-fp16-32x256", "fft-fp16-80x48"};
    for (int i = 0; i < 40; i++) {
        filter_case c = {pick(1, 2),
                         pick(9, 70),
                         pick(9, 200),
                         pick(1, 4),
                         pick(2, 9),
                         pick(1, 9),
                         4,
                         .arithmetic = VALUES_BF16};
        c.options = (pleat_filter_options){.mode = (pleat_filter_mode)pick(0, 2),
                                           .boundary = (pleat_boundary)pick(0, 4),
                                           .flip = (int)pick(0, 1),
                                           .algo = algos[i % (device_context() ? 4 : 5)],
                                           .verify = 1};
        fill_case(&c, false);
        if (i % 3 == 0)
            set_real_at(c.pixels, 4, pick(0, c.h * c.w - 1), i % 2 ? NAN : -INFINITY);
        assert_true(check_case(&c) < 1e-3);
        ASSERT_CONTAINS(report.algo, "fft-fp16-");
        free_case(&c);
    }
}

/* Pixels become scale * (mean + slope * x + noise). The second filter sums to 0 along each row,
 * and is blind to a slope too. Returns the error. */
static double error_in_16_bits(double scale, double mean, double slope, const char *algo)
{
    filter_case c = {1,
                     100,
                     150,
                     3,
                     6,
                     5,
                     4,
                     {.mode = PLEAT_FILTER_VALID, .algo = algo},
                     .arithmetic = VALUES_BF16};
    fill_case(&c, false);
    for (int64_t i = 0; i < c.h * c.w; i++)
        set_real_at(c.pixels, 4, i,
                    scale * (mean - 1 + slope * (double)(i % c.w) + real_at(c.pixels, 4, i)));
    for (double *row = c.weights + c.r * c.s; row < c.weights + 2 * c.r * c.s; row += c.s) {
        row[3] = row[1];
        row[4] = row[0];
        row[2] = -2 * (row[0] + row[1]);
    }
    const double error = check_case(&c);
    print_message("%s at %g * (%g + %g x + noise): %.1e\n", algo, scale, mean, slope, error);
    free_case(&c);
    assert_true(error < 1e-2);
    return error;
}

/* Errors over 5e-5 show that 16 bits were enough, and that whole spectra did not take over. */
static void spectra_in_16_bits_bear_any_scale_mean_and_slope(void **state)
{
    static const double scales[] = {1, 1e-30, 1e28};
    for (int i = 0; i < COUNT_OF(scales); i++)
        ASSERT_NEAR(error_in_16_bits(scales[i], 0, 0, "fft-fp16-64"), 3e-4, 2.5e-4);
    ASSERT_NEAR(error_in_16_bits(1, 1000, 0, "fft-fp16-64"), 3e-4, 2.5e-4);
    error_in_16_bits(1e30, 0, 0, "fft-fp16-64");
    error_in_16_bits(0, 0, 0, "fft-fp16-64");
    for (int steepness = 0; steepness < 7; steepness++)
        error_in_16_bits(1, 0, 0.1 * pow(3, steepness), "fft-fp16-64");
    error_in_16_bits(1, 0, 30, device_context() ? "fft-fp16-4096x32" : "fft-fp16-1280x1024");
}

static void only_the_precision_bf16_allows_16_bits(void **state)
{
    float result[2 * 20 * 30];
    filter_case c = {
        1, 20, 30, 1, 4, 3, 8, .options.algo = "fft-fp16-32", .arithmetic = VALUES_BF16};
    fill_case(&c, false);
    ASSERT_FAILS(filter(&c, NULL, 1, result), PLEAT_ERROR_UNSUPPORTED, "not fp64");
    free_case(&c);
    c.size = 4;
    fill_case(&c, false);
    ASSERT_OK(filter(&c, NULL, 1, result));
    assert_string_equal(report.algo, "fft-fp16-32x32");
    c.options.algo = "fft-32";
    ASSERT_OK(filter(&c, NULL, 1, result));
    assert_string_equal(report.algo, "fft-32x32");
    c.options.algo = "fft-fp16";
    c.arithmetic = VALUES_FP32;
    ASSERT_FAILS(filter(&c, NULL, 1, result), PLEAT_ERROR_UNSUPPORTED, "needs the precision bf16");
    free_case(&c);
}

/* The halo takes 6 MB. A band of one row would read all of that for each row of results. */
static void a_halo_that_fills_most_of_the_limit_leaves_tall_bands(void **state)
{
    pleat_filter_bank *bank;
    ASSERT_OK(pleat_filter_bank_open("box:1500", &bank, &last_error));
    const raster image = {.shape = {1, 1, 1000, 1000, .value_bytes = 4}};
    const pleat_filter_options options = {sizeof options, .memory = 10 * MIB};
    filter_passes passes = {0};
    ASSERT_OK(passes_create(&plain_context()->cpu, &image, bank, &options, &passes, &last_error));
    assert_true(passes.early[0].band_rows >= 100);
    assert_true(passes_image(&passes, &image)->buffer_bytes < 8 * MIB);
    passes_destroy(&passes);
    pleat_filter_bank_destroy(bank);
}

static int stop(void *calls, double done)
{
    return ++*(int *)calls == 2;
}

static void requests_are_followed_or_refused(void **state)
{
    static float result[3 * 300 * 300];
    filter_case c = {1, 300, 300, 1, 3, 3, .size = 4};
    fill_case(&c, false);
    ASSERT_OK(filter(&c, NULL, 1, result));
    assert_string_equal(report.algo, "direct");
    c.options.algo = "separable";
    ASSERT_FAILS(filter(&c, NULL, 1, result), PLEAT_ERROR_UNSUPPORTED, "filter 0 is not separable");
    c.options.algo = "fft-17";
    ASSERT_FAILS(filter(&c, NULL, 1, result), PLEAT_ERROR_UNSUPPORTED, "a tile's sides");
    c.options = (pleat_filter_options){sizeof c.options, .parallel = "filter=2"};
    ASSERT_FAILS(filter(&c, NULL, 1, result), PLEAT_ERROR_ARGUMENT, "takes 2 ranks, not 1");
    c.options = (pleat_filter_options){sizeof c.options, .memory = 1000};
    ASSERT_FAILS(filter(&c, NULL, 1, result), PLEAT_ERROR_MEMORY, "needs at least");
    int calls = 0;
    c.options =
        (pleat_filter_options){sizeof c.options, .memory = 50000, .progress = stop, .user = &calls};
    ASSERT_FAILS(filter(&c, NULL, 1, result), PLEAT_ERROR_STOPPED, "stopped");
    assert_int_equal(calls, 2);
    free_case(&c);

    c = (filter_case){1, 300, 300, 1, 15, 15, .size = 4};
    fill_case(&c, true);
    ASSERT_OK(filter(&c, NULL, 1, result));
    assert_string_equal(report.algo, "separable");
    free_case(&c);
}

static int spoil(void *result, double done)
{
    *(float *)result += (float)(done >= 1);
    return 0;
}

static void verifying_finds_a_wrong_value_beside_a_huge_one(void **state)
{
    float result[2 * 20 * 30];
    filter_case c = {
        1, 20, 30, 2, 4, 3, 4, {.flip = 1, .verify = 1, .user = result}, .arithmetic = VALUES_FP32};
    fill_case(&c, false);
    set_real_at(c.pixels, 4, 599, 1e20);
    ASSERT_OK(filter(&c, NULL, 1, result));
    assert_int_equal(report.values_checked, COUNT_OF(result));
    assert_true(report.relative_difference > 0 && report.relative_difference < 1e-6);
    c.options.progress = spoil;
    ASSERT_FAILS(filter(&c, NULL, 1, result), PLEAT_ERROR_DATA, "plain sum by up to 1,");
    free_case(&c);
}

static void integer_pixels_keep_their_values(void **state)
{
    const uint8_t bytes[] = {7, 255};
    const uint16_t words[] = {7, 40000};
    pleat_filter_bank *bank;
    ASSERT_OK(pleat_filter_bank_create(1, 1, 1, (double[]){2}, &bank, &last_error));
    pleat_filter_image image = {sizeof image, bytes, PLEAT_PIXEL_U8, .planes = 1, .h = 1, .w = 2};
    float result[2];
    ASSERT_OK(pleat_filter_array(plain_context(), &image, bank, result, NULL, NULL, &last_error));
    assert_true(result[0] == 14 && result[1] == 510);
    image.pixels = words;
    image.type = PLEAT_PIXEL_U16;
    ASSERT_OK(pleat_filter_array(plain_context(), &image, bank, result, NULL, NULL, &last_error));
    assert_true(result[0] == 14 && result[1] == 80000);
    pleat_filter_bank_destroy(bank);
}

static job_cost only_bytes(const void *problem, rank_split split)
{
    return (job_cost){0, split_bytes_moved(problem, split, false)};
}

static void auto_takes_the_split_that_moves_less(void **state)
{
    filter_problem problem = {{1, 1, 1000, 100, .value_bytes = 8}, 128, 1, 5, 5, .p = 1000};
    ASSERT_NEAR(split_bytes_moved(&problem, (rank_split){1, 4, 1, 1}, false), 3 * 800000 + 19200,
                0);
    ASSERT_NEAR(split_bytes_moved(&problem, (rank_split){1, 1, 4, 1}, false), 3 * (3200 + 25600),
                0);
    assert_int_equal(choose_strips(plain_context(), 4, only_bytes, &problem).spatial, 4);
    problem.r = problem.s = 63;
    assert_int_equal(choose_strips(plain_context(), 4, only_bytes, &problem).filter, 4);
}

static void a_device_takes_several_chunks_of_taps_and_strips(void **state)
{
    filter_case cases[] = {
        {1, 3, 4, 2, 9, 2, 4, .options.algo = "direct"},
        {1, 2, 3, 1, 2, 17, 8, .options.algo = "separable"},
        {1, 2, 3, 1, 1, 130, 4, .options.algo = "direct"},
        {1, 5, 40, 1, 2, 3, 8, .options.algo = "fft-16x32"},
        {1, 3, 9, 1, 3, 2, 4, .options.algo = "fft-fp16-32x256", .arithmetic = VALUES_BF16}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        fill_case(&cases[i], i == 1);
        check_case(&cases[i]);
        free_case(&cases[i]);
    }
}

static void a_device_takes_tiles_in_batches(void **state)
{
    gpu *g = device_context()->gpu;
    g->max_floats = 50000;
    error_in_16_bits(1, 0, 30, "fft-fp16-32");
    filter_case c = {1, 90, 200, 2, 5, 9, 8, .options.algo = "fft-32"};
    fill_case(&c, false);
    set_real_at(c.pixels, c.size, 17000, INFINITY);
    check_case(&c);
    c.options.algo = "fft-16x2048";
    check_case(&c);
    free_case(&c);
    g->max_floats = GPU_MAX_FLOATS;
}

static void a_device_takes_large_cases_and_refuses_the_rest(void **state)
{
    static float result[4];
    for (int i = 0; i < 4; i++) {
        filter_case c = {
            2, 140, 70, 5, 19, 35, i % 2 ? 8 : 4, .options.memory = i < 2 ? 0 : 150 * KIB};
        fill_case(&c, i == 1 || i == 2);
        set_real_at(c.pixels, c.size, 5000, NAN);
        check_case(&c);
        assert_string_equal(report.algo, i == 1 || i == 2 ? "separable" : "direct");
        free_case(&c);
    }
    filter_case c = {1, 1, 2, 1, 1, 1, 8, .options.algo = "fft-48"};
    fill_case(&c, false);
    ASSERT_FAILS(filter(&c, NULL, 1, result), PLEAT_ERROR_UNSUPPORTED, "on a device 16 times");
    c.options.algo = "fft-16x4096";
    ASSERT_FAILS(filter(&c, NULL, 1, result), PLEAT_ERROR_UNSUPPORTED, "up to 2048");
    c.options.algo = NULL;
    device_context()->gpu->facts.has_fp64 = false;
    ASSERT_FAILS(filter(&c, NULL, 1, result), PLEAT_ERROR_UNSUPPORTED, "an fp64 image needs fp64");
    assert_int_equal(device_context()->gpu->allocated, 0);
    free_case(&c);
}

static int run_on_a_device(bool small)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_device_takes_several_chunks_of_taps_and_strips),
        cmocka_unit_test(random_cases_match_the_reference),
        cmocka_unit_test(random_volumes_match_the_reference),
        cmocka_unit_test(outliers_spoil_only_their_windows),
        cmocka_unit_test(spectra_in_16_bits_match_the_reference),
        cmocka_unit_test(spectra_in_16_bits_bear_any_scale_mean_and_slope),
        cmocka_unit_test(a_device_takes_tiles_in_batches),
        cmocka_unit_test(a_device_takes_large_cases_and_refuses_the_rest),
    };
    if (small)
        cmocka_set_test_filter(tests[0].name);
    return device_is_missing() ? SKIPPED : cmocka_run_group_tests(tests, NULL, NULL);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return run_on_a_device(strcmp(argv[1], "small") == 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_cases_match_the_reference),
        cmocka_unit_test(random_volumes_match_the_reference),
        cmocka_unit_test(tiles_of_every_size_match_the_reference),
        cmocka_unit_test(large_tiles_read_arrays_in_place),
        cmocka_unit_test(winograd_matches_the_reference),
        cmocka_unit_test(large_cases_match_the_reference),
        cmocka_unit_test(outliers_spoil_only_their_windows),
        cmocka_unit_test(spectra_in_16_bits_match_the_reference),
        cmocka_unit_test(spectra_in_16_bits_bear_any_scale_mean_and_slope),
        cmocka_unit_test(only_the_precision_bf16_allows_16_bits),
        cmocka_unit_test(a_halo_that_fills_most_of_the_limit_leaves_tall_bands),
        cmocka_unit_test(requests_are_followed_or_refused),
        cmocka_unit_test(verifying_finds_a_wrong_value_beside_a_huge_one),
        cmocka_unit_test(integer_pixels_keep_their_values),
        cmocka_unit_test(auto_takes_the_split_that_moves_less),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
