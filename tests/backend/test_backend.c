/* The back-end table and sweeps of products against plain arithmetic: on the host with
 * every instruction set, or with the argument `device` on a GPU. */
#include <math.h>

#include "backend/context.h"
#include "backend/terms.h"
#include "gpu_support.h"

static compute_device devices[8];
static int device_count;

static float *mirror_of(const compute_device *d, float *host, int64_t floats)
{
    float *mirror = NULL;
    ASSERT_OK(device_mirror_of_host(d, host, floats, "a test", &mirror, &last_error));
    return mirror;
}

static void bring_back(const compute_device *d, float *host, float *mirror, int64_t floats)
{
    ASSERT_OK(device_download(d, host, mirror, floats, &last_error));
    device_free_mirror(d, mirror);
}

static void staged_values_pass_through_the_array_operations(void **state)
{
    enum { N = 3, C = 5, PIXELS = 29 * 31, COUNT = N * C * PIXELS };
    const tensor_shape shape = image_shape(C, 29, 31);
    for (const compute_device *d = devices; d < devices + device_count; d++) {
        float *x, *y, *staged;
        ASSERT_OK(device_alloc(d, COUNT, "a test", &x, &last_error));
        ASSERT_OK(device_alloc(d, COUNT, "a test", &y, &last_error));
        ASSERT_OK(device_mirror_on_host(d, x, COUNT, "a test", &staged, &last_error));
        assert_int_equal(staged == x, device_traits(d)->uses_host_memory);
        for (int i = 0; i < COUNT; i++)
            staged[i] = (float)(i % 17 - 8);
        device_send(d, x, staged, COUNT, SEND_EARLY);
        device_from_nchw(d, LAYOUT_NHWC, N, shape, x, y);
        device_fill(d, x, 2, COUNT);
        device_add(d, VALUES_FP32, x, y, y, COUNT, ACTIVATION_RELU6);
        device_copy(d, VALUES_FP32, y, x, COUNT);
        device_event arrival = {0};
        device_fetch(d, staged, x, COUNT, &arrival);
        ASSERT_OK(device_wait(d, &arrival, &last_error));
        assert_true(device_has_reached(d, &arrival));
        for (int i = 0; i < COUNT; i++) {
            const int source = (i / C / PIXELS * C + i % C) * PIXELS + i / C % PIXELS;
            ASSERT_NEAR(staged[i], (double)clamp64(source % 17 - 6, 0, 6), 0);
        }
        device_free_event(d, &arrival);
        device_free_mirror(d, staged);
        device_free(d, x);
        device_free(d, y);
    }
}

static void sines_hold_for_angles_of_any_size(void **state)
{
    enum { COUNT = 150 };
    for (const compute_device *d = devices; d < devices + device_count; d++) {
        for (int cosine = 0; cosine < 2; cosine++) {
            float values[COUNT];
            for (int i = 0; i < COUNT; i++)
                values[i] = (float)pow(-2.1, i - 30);
            float *there = mirror_of(d, values, COUNT);
            device_activate(d, VALUES_FP32, cosine ? ACTIVATION_COS : ACTIVATION_SIN, NO_SETTINGS,
                            there, there, COUNT);
            bring_back(d, values, there, COUNT);
            for (int i = 0; i < COUNT; i++) {
                const double x = (float)pow(-2.1, i - 30);
                ASSERT_NEAR(values[i], cosine ? cos(x) : sin(x),
                            2e-6 * (cosine ? 1 : fmin(fabs(x), 1)));
            }
        }
    }
}

/* Of four weights, the first two count in the norm, the third does not, and the last is frozen. */
static void an_update_clips_by_the_blocks_that_count(void **state)
{
    for (const compute_device *d = devices; d < devices + device_count; d++) {
        range blocks[] = {{0, 1}, {1, 2}, {2, 3}};
        float values[] = {/* gradient */ 3, 4, 10, 10, /* weights */ 1, 1, 1, 1,
                          /* velocity */ 0, 0, 0,  0,  /* scratch */ 0, 0, 0, 0};
        float *there = mirror_of(d, values, COUNT_OF(values));
        float *blocks_there = mirror_of(d, (float *)blocks, 4 * COUNT_OF(blocks));
        device_update(d, &(weight_update){.rule = UPDATE_SGD,
                                          .step.rate = 1,
                                          .blocks = (const range *)blocks_there,
                                          .block_count = 3,
                                          .clip_norm = 1,
                                          .normed_blocks = 2,
                                          .parts = &plain_context()->world,
                                          .scratch = there + 12,
                                          .gradient = there,
                                          .weights = there + 4,
                                          .moments = {there + 8}});
        bring_back(d, values, there, COUNT_OF(values));
        device_free_mirror(d, blocks_there);
        const double expected[] = {0.4, 0.2, -1, 1};
        for (int i = 0; i < 4; i++)
            ASSERT_NEAR(values[4 + i], expected[i], 1e-6);
    }
}

/* Which axes of [sample][pixel][channel] a tensor has, besides the samples. */
typedef enum { AXES_NEITHER, AXES_PIXELS, AXES_CHANNELS, AXES_BOTH } broadcast_axes;

/* result = a * b, summed over the axes that the result lacks. */
typedef struct {
    int64_t n, pixels, channels;
    broadcast_axes a_axes, b_axes, result_axes;
} multiplication;

static tensor_shape shape_with(const multiplication *m, broadcast_axes axes)
{
    return image_shape(axes & AXES_CHANNELS ? m->channels : 1, 1,
                       axes & AXES_PIXELS ? m->pixels : 1);
}

/* Where a tensor has its value for term `i`. */
static int64_t index_in(const multiplication *m, broadcast_axes axes, int64_t i)
{
    const tensor_shape s = shape_with(m, axes);
    const int64_t pixel = i / m->channels;
    return (pixel / m->pixels * s.w + pixel % s.w) * s.c + i % s.c;
}

static int64_t values_in(const multiplication *m, broadcast_axes axes)
{
    return m->n * shape_values(shape_with(m, axes));
}

static double widened_value(value_type type, const float *values, int64_t i)
{
    return type == VALUES_BF16 ? bf16_to_float(((const bf16 *)values)[i]) : values[i];
}

/* Positive, so that the errors of a long sum would add up. One more value follows, as a guard. */
static float *random_values(value_type type, int64_t count, rng *r)
{
    float *values = memory_zeroed(count + 1, sizeof *values);
    for (int64_t i = 0; i <= count; i++) {
        const float x = 0.1F + (float)rng_below(r, 1000) / 1000;
        if (type == VALUES_BF16)
            ((bf16 *)values)[i] = bf16_from_float(x);
        else
            values[i] = x;
    }
    return values;
}

static void check_multiplication(const compute_device *d, value_type type, multiplication m, rng *r)
{
    const int64_t counts[] = {values_in(&m, m.a_axes), values_in(&m, m.b_axes),
                              values_in(&m, m.result_axes)};
    float *host[3], *there[3];
    for (int i = 0; i < 3; i++) {
        host[i] = random_values(type, counts[i], r);
        there[i] = mirror_of(d, host[i], counts[i] + 1);
    }
    double *expected = memory_zeroed(counts[2] + 1, sizeof *expected);
    expected[counts[2]] = widened_value(type, host[2], counts[2]);
    for (int64_t i = 0; i < values_in(&m, AXES_BOTH); i++)
        expected[index_in(&m, m.result_axes, i)] +=
            widened_value(type, host[0], index_in(&m, m.a_axes, i)) *
            widened_value(type, host[1], index_in(&m, m.b_axes, i));
    device_sweep(d, m.n,
                 (term_sweep){TERM_PRODUCT,
                              {there[0], type, .shape = shape_with(&m, m.a_axes)},
                              {there[1], type, .shape = shape_with(&m, m.b_axes)},
                              .result = {there[2], type, .shape = shape_with(&m, m.result_axes)}});
    for (int i = 0; i < 3; i++)
        bring_back(d, host[i], there[i], counts[i] + 1);
    for (int64_t i = 0; i <= counts[2]; i++)
        ASSERT_NEAR(widened_value(type, host[2], i), expected[i],
                    expected[i] * (type == VALUES_BF16 ? 4e-3 : 2e-6));
    for (int i = 0; i < 3; i++)
        free(host[i]);
    free(expected);
}

static void check_on_all_devices(multiplication m, rng *r)
{
    const tensor_shape swept = shape_with(&m, m.a_axes | m.b_axes | m.result_axes);
    m.pixels = swept.w;
    m.channels = swept.c;
    for (const compute_device *d = devices; d < devices + device_count; d++) {
        check_multiplication(d, VALUES_FP32, m, r);
        if (device_traits(d)->takes_bf16_tensors)
            check_multiplication(d, VALUES_BF16, m, r);
    }
}

static void products_match_for_every_broadcast(void **state)
{
    rng r = {1};
    const int64_t shapes[][3] = {{2, 1, 1}, {2, 37, 1}, {3, 1, 21}, {2, 35, 3}, {2, 3, 147}};
    for (int i = 0; i < COUNT_OF(shapes); i++)
        for (unsigned axes = 0; axes < 64; axes++)
            check_on_all_devices((multiplication){shapes[i][0], shapes[i][1], shapes[i][2],
                                                  .a_axes = axes % 4, .b_axes = axes / 4 % 4,
                                                  .result_axes = axes / 16},
                                 &r);
}

static void long_sums_of_products_stay_accurate(void **state)
{
    rng r = {2};
    const int64_t shapes[][2] = {{30011, 9}, {3, 20011}};
    for (int i = 0; i < COUNT_OF(shapes); i++)
        for (broadcast_axes axes = AXES_NEITHER; axes <= AXES_BOTH; axes++)
            check_on_all_devices((multiplication){2, shapes[i][0], shapes[i][1],
                                                  .a_axes = AXES_BOTH, .b_axes = AXES_BOTH,
                                                  .result_axes = axes},
                                 &r);
}

/* The spare lanes of a vector hold infinity times zero. */
static void an_infinite_factor_makes_no_nan(void **state)
{
    for (int isa = 0; test_kernels_at(isa); isa++) {
        const float a[] = {1, 2, 3}, b = INFINITY;
        float sum = 0;
        const compute_device d =
            host_device((cpu_team){.kernels = test_kernels_at(isa), .threads = 1});
        device_sweep(&d, 1,
                     (term_sweep){TERM_PRODUCT,
                                  {a, .shape = vector_shape(3)},
                                  {&b, .shape = vector_shape(1)},
                                  .result = {&sum, .shape = vector_shape(1)}});
        assert_true(sum == INFINITY);
    }
}

int main(int argc, char **argv)
{
    if (argc > 1 && device_is_missing())
        return SKIPPED;
    if (argc > 1)
        devices[device_count++] = context_device(device_context());
    for (int isa = 0; argc == 1 && test_kernels_at(isa); isa++)
        devices[device_count++] =
            host_device((cpu_team){.kernels = test_kernels_at(isa), .threads = 2, .workers = 2});
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(staged_values_pass_through_the_array_operations),
        cmocka_unit_test(sines_hold_for_angles_of_any_size),
        cmocka_unit_test(an_update_clips_by_the_blocks_that_count),
        cmocka_unit_test(products_match_for_every_broadcast),
        cmocka_unit_test(long_sums_of_products_stay_accurate),
        cmocka_unit_test(an_infinite_factor_makes_no_nan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
