/* Each result of `filter` owes its error to its own window alone, whatever the image and the
 * weights hold. With "device", on a GPU; with a number, on so many random cases. */
#include <stdio.h>

#include "filter_case.h"

static int random_cases = 400;

static double uniform(double least, double most)
{
    return least + (most - least) * (double)pick(0, 1 << 30) / (1 << 30);
}

static double most_of(const filter_case *c)
{
    return c->size == 8 ? DBL_MAX : FLT_MAX;
}

static double any_magnitude(const filter_case *c)
{
    return c->size == 8 ? pow(10, uniform(-320, 308)) : pow(10, uniform(-44, 38));
}

static void fill_box(filter_case *c, range planes, range rows, range cols, double least,
                     double most)
{
    for (int64_t z = planes.first; z < min64(planes.end, c->planes); z++)
        for (int64_t y = rows.first; y < min64(rows.end, c->h); y++)
            for (int64_t x = cols.first; x < min64(cols.end, c->w); x++)
                set_real_at(c->pixels, c->size, (z * c->h + y) * c->w + x,
                            least == most ? least : uniform(least, most));
}

static void fill_area(filter_case *c, range rows, range cols, double least, double most)
{
    fill_box(c, (range){0, c->planes}, rows, cols, least, most);
}

static void fill_all(filter_case *c, double least, double most)
{
    fill_area(c, (range){0, c->h}, (range){0, c->w}, least, most);
}

static void fill_somewhere(filter_case *c, double least, double most)
{
    const int64_t y = pick(0, c->h - 1), x = pick(0, c->w - 1);
    const int64_t z = pick(0, c->planes - 1);
    fill_box(c, (range){z, z + pick(1, c->planes)}, (range){y, y + pick(1, c->h)},
             (range){x, x + pick(1, c->w)}, least, most);
}

static void add_stars(filter_case *c, int64_t count, double brightness, double decades)
{
    for (int64_t i = 0; i < count; i++)
        set_real_at(c->pixels, c->size, pick(0, c->planes * c->h * c->w - 1),
                    brightness * pow(10, uniform(-decades, 0)));
}

/* Under a point spread function of 41x41, which `auto` gives to the FFT. */
static filter_case under_psf(const char *name, int size)
{
    filter_case c = {1, 130, 150, 1, 41, 41, size, .name = name};
    c.options = (pleat_filter_options){.algo = device_context() ? "fft" : NULL};
    fill_case(&c, false);
    for (int64_t i = 0; i < c.r * c.s; i++)
        c.weights[i] = uniform(0.1, 1);
    return c;
}

static void check_by_fft(filter_case *c)
{
    check_case(c);
    ASSERT_CONTAINS(report.algo, "fft");
    free_case(c);
}

static void a_fill_stays_in_its_windows(void **state)
{
    const double fills[] = {1e20, -3.4e38, INFINITY, NAN};
    for (int i = 0; i < COUNT_OF(fills); i++) {
        filter_case c = under_psf("a fill", 4);
        fill_all(&c, 1, 2);
        fill_area(&c, (range){30, i ? 90 : 40}, (range){30, i ? 90 : 40}, fills[i], fills[i]);
        check_by_fft(&c);
    }
}

static void the_sky_survives_its_stars(void **state)
{
    for (int i = 0; i < 4; i++) {
        filter_case c = under_psf("a sky", i % 2 ? 8 : 4);
        fill_all(&c, 0.5e-3, 1.5e-3);
        add_stars(&c, i < 2 ? 3 : 3000, 1e7, 0);
        fill_area(&c, (range){0, 70}, (range){0, 70}, 0.5e-3, 1.5e-3);
        check_by_fft(&c);
    }
}

static void a_mask_gives_zeros_and_nothing_negative(void **state)
{
    for (int size = 4; size <= 8; size += 4) {
        filter_case c = under_psf("a mask", size);
        fill_all(&c, 0, 0);
        fill_area(&c, (range){50, 90}, (range){50, 90}, 255, 255);
        check_by_fft(&c);
    }
}

/* Partial sums overflow, and the whole does not. */
static void the_largest_value_has_a_laplacian_and_a_mean(void **state)
{
    static const double laplacian[] = {0, 1, 0, 1, -4, 1, 0, 1, 0};
    for (int i = 0; i < 8; i++) {
        filter_case c = {1, 20, 40, 1, 3, 3, i % 2 ? 8 : 4, .name = "the largest value"};
        c.options = (pleat_filter_options){
            .algo = i & 2 ? "fft" : "direct", .verify = 1, .mode = PLEAT_FILTER_VALID};
        fill_case(&c, false);
        fill_all(&c, -most_of(&c), -most_of(&c));
        for (int j = 0; j < 9; j++)
            c.weights[j] = i < 4 ? laplacian[j] : 1.0 / 9;
        double result[18 * 38];
        ASSERT_OK(filter(&c, NULL, 1, result));
        for (int j = 0; j < COUNT_OF(result); j++)
            ASSERT_NEAR(real_at(result, c.size, j) / most_of(&c), i < 4 ? 0 : -1, 1e-5);
        free_case(&c);
    }
}

/* After one large term, a single sum in floats would drop all the others. */
static void long_sums_keep_their_small_terms(void **state)
{
    for (int i = 0; i < 3; i++) {
        filter_case c = {1, i == 2 ? 9000 : 4, i == 2 ? 4 : 9000,
                         1, .size = 4,         .name = "a long sum"};
        c.r = c.h;
        c.s = c.w;
        c.options =
            (pleat_filter_options){.mode = PLEAT_FILTER_VALID, .algo = i ? "separable" : "direct"};
        fill_case(&c, false);
        fill_all(&c, 5e-8, 5e-8);
        fill_area(&c, (range){0, 4}, (range){0, 4}, 1, 1);
        for (int64_t j = 0; j < c.r * c.s; j++)
            c.weights[j] = 1;
        check_case(&c);
        free_case(&c);
    }
}

static void one_small_weight_keeps_a_filter_from_being_separable(void **state)
{
    filter_case c = {1, 40, 40, 1, 15, 15, 4, .name = "nearly separable"};
    fill_case(&c, false);
    for (int64_t i = 0; i < c.r * c.s; i++)
        c.weights[i] = i ? i >= c.s : 1e-9;
    fill_all(&c, 0, 0);
    fill_area(&c, (range){20, 21}, (range){20, 21}, 1, 1);
    check_case(&c);
    assert_string_not_equal(report.algo, "separable");
    free_case(&c);
}

static void draw_ramp(filter_case *c)
{
    const double down = uniform(-30, 30), across = uniform(-40, 40);
    for (int64_t y = 0; y < c->planes * c->h; y++)
        for (int64_t x = 0; x < c->w; x++)
            set_real_at(c->pixels, c->size, y * c->w + x,
                        exp(down * (double)y / (double)(c->planes * c->h) +
                            across * (double)x / (double)c->w));
}

static void draw_image(filter_case *c)
{
    const double scale = pick(0, 2) ? 1 : any_magnitude(c) / 4,
                 pixels = (double)(c->planes * c->h * c->w);
    const int64_t ground = pick(0, 4);
    fill_all(c, ground == 1 ? -scale : ground == 2 ? scale / 2 : 0, ground == 3 ? 0 : scale);
    if (ground == 4)
        draw_ramp(c);
    for (int64_t features = pick(0, 3); features > 0; features--) {
        const double fills[] = {0,   255,      1e20,      -most_of(c),
                                NAN, INFINITY, -INFINITY, any_magnitude(c)};
        const double fill = fills[pick(0, COUNT_OF(fills) - 1)];
        const double other = pick(0, 1) ? any_magnitude(c) / 4 : scale * pow(10, uniform(-9, 0));
        const int64_t kind = pick(0, 3), count = (int64_t)pow(pixels, uniform(0, 1));
        if (kind == 0)
            fill_somewhere(c, fill, fill);
        else if (kind == 1)
            fill_somewhere(c, -other * (double)pick(0, 1), other);
        else
            add_stars(c, count, kind == 2 ? fill : 1e7, (double)pick(0, 1) * 9);
    }
}

enum { BOX, BELL, EDGE, SEPARABLE_KINDS, FLAT = SEPARABLE_KINDS, SIGNED, RING, SPIKES, KINDS };

/* y and x run from -1 to 1. */
static double weight_of(int64_t kind, double y, double x, double steepness)
{
    const double radius = hypot(y, x), bell = exp(-steepness * radius * radius);
    return kind == BOX      ? 1
           : kind == BELL   ? bell
           : kind == EDGE   ? x * bell
           : kind == FLAT   ? uniform(0.1, 1)
           : kind == SIGNED ? uniform(-1, 1)
           : kind == RING   ? radius > 0.6 && radius < 1
                            : (double)(pick(0, 9) == 0) * pow(10, uniform(-30, 0));
}

static void draw_weights(filter_case *c, bool separable)
{
    for (double *f = c->weights; f < c->weights + c->k * case_taps(c); f += case_taps(c)) {
        const int64_t kind = pick(0, (separable ? SEPARABLE_KINDS : KINDS) - 1);
        const double scale = pick(0, 3) ? 1 : pow(10, uniform(-45, 25));
        const double steepness = pick(0, 1) ? 8 : separable && c->size == 8 ? 3 : uniform(1, 70);
        const double fade =
            c->t ? (double[]){1, -1, 0.1, 1e-6}[pick(0, 3)] : 1; /* from a plane to the next */
        for (int64_t i = 0; i < case_taps(c) / c->s; i++)
            for (int64_t j = 0; j < c->s; j++)
                f[i * c->s + j] =
                    scale * pow(fade, floor((double)i / (double)c->r)) *
                    weight_of(kind, (double)(2 * (i % c->r) + 1 - c->r) / (double)c->r,
                              (double)(2 * j + 1 - c->s) / (double)c->s, steepness);
    }
}

/* The last filter alone gives the bits that it gave in the bank, as it must on another rank. */
static void check_last_filter_alone(const filter_case *c)
{
    const int64_t room = c->k * (c->h + c->r) * (c->w + c->s) * c->size;
    char *all = memory_alloc(room), *last = memory_alloc(room);
    filter_case one = *c;
    one.k = 1;
    one.weights += (c->k - 1) * c->r * c->s;
    ASSERT_OK(filter(c, NULL, 1, all));
    ASSERT_OK(filter(&one, NULL, 2, last));
    const int64_t bytes = report.shape[report.rank - 2] * report.shape[report.rank - 1] * c->size;
    for (int64_t i = 0; i < bytes; i += c->size)
        if (!isnan(real_at(last + i, c->size, 0)))
            assert_memory_equal(last + i, all + (c->k - 1) * bytes + i, (size_t)c->size);
    free(all);
    free(last);
}

static void draw_and_check(filter_case *c, const char *algo, int index)
{
    char name[32];
    snprintf(name, sizeof name, "case %d", index);
    c->name = name;
    set_random_options(c, algo);
    c->options.verify = index % 11 == 0;
    fill_case(c, false);
    draw_image(c);
    draw_weights(c, strcmp(algo, "separable") == 0);
    check_case(c);
    c->name = NULL;
}

static void random_images_and_weights_keep_the_bound(void **state)
{
    static const char *const algos[] = {"auto",   "direct",     "separable",   "fft",
                                        "fft-32", "fft-64x128", "fft-fp16-64", "fft-48x80"};
    for (int i = 0; i < random_cases; i++) {
        const int algo = i % (device_context() ? 7 : 8);
        const int64_t taps = algo < 3 ? 9 : 21;
        filter_case c = {1,
                         pick(1, 90),
                         pick(1, 150),
                         pick(1, 2),
                         pick(1, taps),
                         pick(1, taps),
                         algo == 6 ? 4 : (int)(4 * pick(1, 2)),
                         .arithmetic = algo == 6 ? VALUES_BF16 : VALUES_FP32};
        draw_and_check(&c, algos[algo], i);
        if (c.k > 1 && algo != 0 && algo != 3)
            check_last_filter_alone(&c);
        free_case(&c);
    }
}

static void random_volumes_keep_the_bound(void **state)
{
    static const char *const algos[] = {"direct", "fft", "fft-32", "fft-16x48"};
    for (int i = 0; i < random_cases / 4; i++) {
        filter_case c = {pick(1, 20), pick(1, 36), pick(1, 44),           1 + (i % 3 == 0),
                         pick(1, 6),  pick(1, 6),  (int)(4 * pick(1, 2)), .t = pick(2, 7)};
        draw_and_check(&c, algos[device_context() ? 0 : i % 4], i);
        free_case(&c);
    }
}

static void on_the_cpu_winograd_keeps_the_bound(void **state)
{
    for (int i = 0; i < random_cases / 4; i++) {
        filter_case c = {1,          pick(4, 40), pick(1, 100), pick(1, 3), i % 2 ? 5 : pick(5, 11),
                         pick(1, 6), .size = 8};
        draw_and_check(&c, "winograd", i);
        check_last_filter_alone(&c);
        free_case(&c);
    }
}

/* Tiles that all threads share, in doubles. */
static void on_the_cpu_threads_share_the_layers_of_a_large_tile(void **state)
{
    filter_case c = {1, 70, 90, 2, 9, 9, 4, .options.algo = "fft-768x1024", .name = "a large tile"};
    fill_case(&c, false);
    fill_area(&c, (range){0, 30}, (range){0, 90}, 0, 0);
    add_stars(&c, 5, NAN, 0);
    add_stars(&c, 5, 1e30, 0);
    check_by_fft(&c);
}

/* The reference takes all weights, and pleat folds those that reach past the image. */
static void named_kernels_may_be_far_longer_than_the_image(void **state)
{
    static const char *const names[] = {"gaussian:4", "box:30", "box:13"};
    for (int i = 0; i < 60; i++) {
        pleat_filter_bank *bank;
        ASSERT_OK(pleat_filter_bank_open(names[i % 3], &bank, &last_error));
        filter_case c = {1, pick(1, 8), pick(1, 18), 1, .size = 8, .name = names[i % 3]};
        c.options = (pleat_filter_options){.boundary = i % 5, .flip = i / 15 % 2, .verify = 1};
        const double *const weights = pleat_filter_bank_weights(bank, NULL, &c.r, &c.s);
        fill_case(&c, false);
        memcpy(c.weights, weights, (size_t)(c.r * c.s) * sizeof *weights);
        add_stars(&c, i % 4 == 0, INFINITY, 0);
        const pleat_filter_image image = {sizeof image, c.pixels, PLEAT_PIXEL_F64, 1,
                                          c.h,          .w = c.w};
        double result[8 * 18];
        ASSERT_OK(pleat_filter_array(plain_context(), &image, bank, result, &c.options, NULL,
                                     &last_error));
        int64_t count;
        plain_sum *expected = plain_sums(&c, &count);
        for (int64_t j = 0; j < count; j++)
            assert_true(is_right(&c, result[j], expected[j]));
        free(expected);
        free_case(&c);
        pleat_filter_bank_destroy(bank);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fill_stays_in_its_windows),
        cmocka_unit_test(the_sky_survives_its_stars),
        cmocka_unit_test(a_mask_gives_zeros_and_nothing_negative),
        cmocka_unit_test(the_largest_value_has_a_laplacian_and_a_mean),
        cmocka_unit_test(long_sums_keep_their_small_terms),
        cmocka_unit_test(one_small_weight_keeps_a_filter_from_being_separable),
        cmocka_unit_test(random_images_and_weights_keep_the_bound),
        cmocka_unit_test(on_the_cpu_threads_share_the_layers_of_a_large_tile),
        cmocka_unit_test(random_volumes_keep_the_bound),
        cmocka_unit_test(on_the_cpu_winograd_keeps_the_bound),
        cmocka_unit_test(named_kernels_may_be_far_longer_than_the_image),
    };
    if (argc > 1 && strcmp(argv[1], "device") == 0) {
        if (device_is_missing())
            return SKIPPED;
        random_cases = 100;
        cmocka_set_skip_filter("on_the_cpu_*");
    } else if (argc > 1) {
        random_cases = (int)strtol(argv[1], NULL, 10);
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
