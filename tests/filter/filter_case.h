/* A filtering job in memory, and its check against plain loops in long doubles. */
#pragma once

#include <float.h>
#include <math.h>

#include "formats/raster.h"
#include "gpu_support.h"

typedef struct {
    int64_t planes, h, w, k, r, s;
    int size; /* of a value */
    pleat_filter_options options;
    void *pixels;
    double *weights;
    value_type arithmetic;
    const char *name;
    int64_t t; /* unless 0, the filters are 3-D, and the planes one volume */
} filter_case;

static inline int64_t case_taps(const filter_case *c)
{
    return max64(c->t, 1) * c->r * c->s;
}

static rng random_state = {6};

static inline int64_t pick(int64_t least, int64_t most)
{
    return least + rng_below(&random_state, most - least + 1);
}

static inline void fill_case(filter_case *c, bool separable)
{
    c->options.size = sizeof c->options;
    c->pixels = memory_alloc(c->planes * c->h * c->w * c->size);
    c->weights = memory_zeroed(c->k * case_taps(c), sizeof(double));
    for (int64_t i = 0; i < c->planes * c->h * c->w; i++)
        set_real_at(c->pixels, c->size, i, (double)pick(-999, 2999) / 997);
    for (double *f = c->weights; f < c->weights + c->k * case_taps(c); f += c->r * c->s)
        for (int64_t i = 0; i < c->r * c->s; i++)
            f[i] = separable && i / c->s && i % c->s ? f[i - i % c->s] * f[i % c->s] / f[0]
                                                     : (double)(2 * pick(-300, 700) + 1) / 1009;
}

static inline void set_random_options(filter_case *c, const char *algo)
{
    c->options = (pleat_filter_options){
        .mode = pick(0, 2), .boundary = pick(0, 4), .flip = pick(0, 1), .algo = algo};
    if (c->options.mode == PLEAT_FILTER_VALID && (c->t > c->planes || c->r > c->h || c->s > c->w))
        c->options.mode = PLEAT_FILTER_FULL;
}

static inline void free_case(filter_case *c)
{
    free(c->pixels);
    free(c->weights);
}

/* By folding at one edge after another. */
static inline int64_t fold(pleat_boundary boundary, int64_t i, int64_t n)
{
    const int64_t repeat = boundary == PLEAT_BOUNDARY_REFLECT;
    while (i < 0 || i >= n) {
        if (boundary == PLEAT_BOUNDARY_ZERO)
            return -1;
        if (boundary == PLEAT_BOUNDARY_NEAREST || n == 1)
            i = i < 0 ? 0 : n - 1;
        else if (boundary == PLEAT_BOUNDARY_WRAP)
            i += i < 0 ? n : -n;
        else
            i = i < 0 ? -i - repeat : 2 * n - 2 + repeat - i;
    }
    return i;
}

/* For each of `count` results and each tap, the index of the pixel under it, or -1. */
static inline int64_t *pixels_under(const filter_case *c, int64_t count, int64_t taps, int64_t n)
{
    const int64_t centres[2][3] = {{taps / 2, 0, taps - 1}, {taps / 2, taps - 1, 0}};
    int64_t *under = memory_zeroed(count * taps, sizeof *under);
    for (int64_t i = 0; i < count * taps; i++) {
        const int64_t offset = i % taps - centres[c->options.flip][c->options.mode];
        under[i] = fold((pleat_boundary)c->options.boundary,
                        c->options.flip ? i / taps - offset : i / taps + offset, n);
    }
    return under;
}

typedef struct {
    long double value, magnitude; /* of the finite terms; the latter is S */
    double outlier;               /* the sum of the others */
} plain_sum;

static inline plain_sum sum_window(const filter_case *c, const double *weights,
                                   const int64_t *planes, const int64_t *rows, const int64_t *cols)
{
    plain_sum sum = {0};
    for (int64_t i = 0; i < max64(c->t, 1) * c->r; i++) {
        const int64_t plane = planes[i / c->r], row = rows[i % c->r];
        for (int64_t j = 0; plane >= 0 && row >= 0 && j < c->s; j++) {
            const double weight = weights[i * c->s + j];
            const double pixel =
                cols[j] < 0 ? 0
                            : real_at(c->pixels, c->size, (plane * c->h + row) * c->w + cols[j]);
            if (!isfinite(pixel)) {
                sum.outlier += weight * pixel;
            } else if (pixel != 0) {
                sum.value += (long double)weight * pixel;
                sum.magnitude += fabsl((long double)weight * pixel);
            }
        }
    }
    return sum;
}

/* Denormals have fewer digits, and in fp64 each product may be one. */
static inline bool is_right(const filter_case *c, double actual, plain_sum sum)
{
    if (!isfinite(sum.outlier))
        return actual == sum.outlier || (isnan(actual) && isnan(sum.outlier));
    if (sum.magnitude == 0 || (sum.value == sum.magnitude && actual < 0))
        return actual == 0;
    const long double allowed = (c->arithmetic == VALUES_BF16 ? 2e-2
                                 : c->size == 8               ? 1e-11
                                                              : 1e-4) *
                                    sum.magnitude +
                                (c->size == 8 ? 0x1p-1074L * case_taps(c) : 0x1p-148L);
    if (isinf(actual))
        return (actual > 0 ? sum.value : -sum.value) + allowed > (c->size == 8 ? DBL_MAX : FLT_MAX);
    return fabsl(actual - sum.value) <= allowed;
}

static pleat_filter_report report;

static inline pleat_status filter(const filter_case *c, const char *isa, int threads, void *result)
{
    pleat_context_options options = test_options();
    options.isa = isa;
    options.threads = threads;
    pleat_context *context = device_context();
    pleat_filter_bank *bank;
    if (!context)
        ASSERT_OK(pleat_context_create(&options, &context, &last_error));
    context->arithmetic = c->arithmetic;
    ASSERT_OK(
        c->t ? pleat_filter_bank_create_3d(c->k, c->t, c->r, c->s, c->weights, &bank, &last_error)
             : pleat_filter_bank_create(c->k, c->r, c->s, c->weights, &bank, &last_error));
    const pleat_filter_image image = {sizeof image,
                                      c->pixels,
                                      c->size == 8 ? PLEAT_PIXEL_F64 : PLEAT_PIXEL_F32,
                                      c->planes,
                                      c->h,
                                      .w = c->w,
                                      .depth = c->t ? c->planes : 0};
    pleat_filter_report_init(&report, sizeof report);
    const pleat_status status =
        pleat_filter_array(context, &image, bank, result, &c->options, &report, &last_error);
    pleat_filter_bank_destroy(bank);
    pleat_context_destroy(device_context() ? NULL : context);
    return status;
}

static inline plain_sum *plain_sums(const filter_case *c, int64_t *count)
{
    const int64_t growth = c->options.mode == PLEAT_FILTER_VALID ? -1 : (int)c->options.mode / 2;
    const int64_t p = c->h + growth * (c->r - 1), q = c->w + growth * (c->s - 1);
    int64_t *rows = pixels_under(c, p, c->r, c->h), *cols = pixels_under(c, q, c->s, c->w);
    const int64_t t = max64(c->t, 1), o = c->planes + growth * (t - 1);
    int64_t *planes = pixels_under(c, o, t, c->planes);
    *count = c->k * o * p * q;
    plain_sum *sums = memory_zeroed(*count, sizeof *sums);
    for (int64_t i = 0; i < *count; i++)
        sums[i] =
            sum_window(c, c->weights + i / q / p / o * case_taps(c), planes + i / q / p % o * t,
                       rows + i / q % p * c->r, cols + i % q * c->s);
    free(planes);
    free(rows);
    free(cols);
    return sums;
}

/* Checks each result against its own S, and that threads change no bit. The result starts as NaN,
 * at any alignment, and the values around it must stay so. Returns the worst relative L2 error of a
 * filter. */
static inline double check_case(const filter_case *c)
{
    int64_t count;
    plain_sum *expected = plain_sums(c, &count);
    const int64_t before = pick(0, 1) ? 16 : pick(1, 15);
    const size_t bytes = (size_t)((before + count + 1) * c->size);
    char *buffer = memory_alloc((int64_t)bytes), *again = memory_alloc(count * c->size);
    char *const result = buffer + before * c->size;
    double worst = 0;
    for (int isa = 0; kernels_at(isa) && !(device_context() && isa > 0); isa++) {
        memset(buffer, 0xff, bytes);
        ASSERT_OK(filter(c, kernels_at(isa)->name, 1, result));
        assert_true(isnan(real_at(result, c->size, -1)) && isnan(real_at(result, c->size, count)));
        double difference = 0, norm = 0;
        for (int64_t i = 0; i < count; i++) {
            const double actual = real_at(result, c->size, i);
            const double right = (double)expected[i].value + expected[i].outlier;
            if (!is_right(c, actual, expected[i]))
                fail_msg("%s: %s on %s: value %ld is %.17g, not %.17g, where S is %Lg",
                         c->name ? c->name : "a case", report.algo, kernels_at(isa)->name, (long)i,
                         actual, right, expected[i].magnitude);
            difference += isfinite(right) ? pow(actual - right, 2) : 0;
            norm += isfinite(right) ? pow(right, 2) : 0;
            if ((i + 1) % (count / c->k) == 0) {
                worst = fmax(worst, sqrt(difference / norm));
                difference = norm = 0;
            }
        }
        ASSERT_OK(filter(c, kernels_at(isa)->name, 3, again));
        assert_memory_equal(again, result, (size_t)(count * c->size));
    }
    free(again);
    free(buffer);
    free(expected);
    return worst;
}
