/* The vector functions over all magnitudes, and the sweeps at ties, zeros and infinities: what the
 * harness's ordinary inputs never meet. */
#include <math.h>

#include "backend/terms.h"
#include "support.h"

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double softplus(double x)
{
    return fmax(x, 0) + log1p(exp(-fabs(x)));
}

static double exactly(activation kind, double x)
{
    switch (kind) {
    case ACTIVATION_SILU:
        return x * sigmoid(x);
    case ACTIVATION_SIGMOID:
        return sigmoid(x);
    case ACTIVATION_GELU:
        return x / 2 * erfc(-x / M_SQRT2);
    case ACTIVATION_GELU_TANH:
        return x * sigmoid(2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
    case ACTIVATION_MISH:
        return x * tanh(softplus(x));
    case ACTIVATION_ELU:
        return x > 0 ? x : expm1(x);
    default:
        return softplus(x);
    }
}

static void check_function(const kernel_table *kernels, activation kind)
{
    enum { COUNT = 2001 };
    static float x[COUNT], y[COUNT], slopes[COUNT];
    for (int i = 0; i < COUNT; i++) {
        const float size = i < 1000 ? (float)(i + 1) / 64 : powf(10, (float)(i - 1500) / 17);
        x[i] = i % 2 ? -size : size;
        slopes[i] = 1;
    }
    x[COUNT - 1] = NAN;
    kernels->activate(kind, (activation_settings){1, 0}, x, y, COUNT);
    kernels->activate_backward(kind, (activation_settings){1, 0},
                               kind == ACTIVATION_SIGMOID ? y : x, slopes, slopes, COUNT);
    assert_true(isnan(y[COUNT - 1]));
    for (int i = 0; i < COUNT - 1; i++) {
        const double exact = exactly(kind, x[i]), step = 1e-6 * fmax(1, fabsf(x[i]));
        ASSERT_NEAR(y[i], exact, 5e-7 * (fabs(exact) + fmin(fabsf(x[i]), 0.5)));
        ASSERT_NEAR(slopes[i],
                    (exactly(kind, x[i] + step) - exactly(kind, x[i] - step)) / (2 * step), 3e-6);
    }
}

static void smooth_functions_are_accurate_everywhere(void **state)
{
    const activation kinds[] = {ACTIVATION_SILU,      ACTIVATION_SIGMOID, ACTIVATION_GELU,
                                ACTIVATION_GELU_TANH, ACTIVATION_MISH,    ACTIVATION_ELU,
                                ACTIVATION_SOFTPLUS};
    for (int isa = 0; test_kernels_at(isa); isa++)
        for (int i = 0; i < COUNT_OF(kinds); i++)
            check_function(test_kernels_at(isa), kinds[i]);
}

static void terms_at_ties_zeros_and_infinities(void **state)
{
    const struct {
        term_kind term;
        fold_kind fold;
        float a[3], b, c, total;
    } cases[] = {{TERM_FIRST, FOLD_MAX, {1, NAN, 2}, 0, 0, NAN},
                 {TERM_FIRST, FOLD_MIN, {NAN, 1, 2}, 0, 0, NAN},
                 {TERM_FIRST, FOLD_MAX, {-INFINITY, -INFINITY, -INFINITY}, 0, 0, -INFINITY},
                 {TERM_GREATER, FOLD_SUM, {1, 2, 3}, NAN, 0, NAN},
                 {TERM_IF_GREATER, FOLD_SUM, {1, 2, 3}, 2, 4, 6},
                 {TERM_EXP_DIFFERENCE, FOLD_SUM, {-INFINITY, 1e30F, -1e30F}, 1e30F, 0, 1},
                 {TERM_PLACE_IF_EQUAL, FOLD_MIN, {1, NAN, 2}, NAN, 7, 7},
                 {TERM_BASE_SLOPE, FOLD_SUM, {0, 1, 2}, 0, 1, 0},
                 {TERM_EXPONENT_SLOPE, FOLD_SUM, {0, 1, 1}, 2, 1, 0},
                 {TERM_NORM_SLOPE, FOLD_SUM, {0, 0, 0}, 0, 1, 0},
                 {TERM_ONE_FOR_ZERO, FOLD_PRODUCT, {3, 0, 2}, 0, 0, 6},
                 {TERM_FACTOR_SLOPE, FOLD_SUM, {3, 0, 2}, 1, 6, 6},
                 {TERM_FACTOR_SLOPE, FOLD_SUM, {3, 0, 0}, 2, 3, 0}};
    for (int isa = 0; test_kernels_at(isa); isa++) {
        const compute_device d =
            host_device((cpu_team){.kernels = test_kernels_at(isa), .threads = 1});
        for (int i = 0; i < COUNT_OF(cases); i++) {
            const tensor_shape one = vector_shape(1);
            float total = -1;
            device_sweep(&d, 1,
                         (term_sweep){cases[i].term,
                                      {cases[i].a, .shape = vector_shape(3)},
                                      {&cases[i].b, .shape = one},
                                      {&cases[i].c, .shape = one},
                                      {&total, .shape = one},
                                      .fold = cases[i].fold});
            if (isnan(cases[i].total) ? !isnan(total) : total != cases[i].total)
                fail_msg("case %d gives %g", i, total);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(smooth_functions_are_accurate_everywhere),
                                       cmocka_unit_test(terms_at_ties_zeros_and_infinities)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
