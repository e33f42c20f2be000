/* Each microkernel against plain arithmetic, on every instruction set and every tile remainder. */
#include <math.h>

#include "support.h"

enum { PITCH = 160 };

static float *small_integers(int64_t count, rng *r)
{
    float *values = floats_alloc(count);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(rng_below(r, 9) - 4);
    return values;
}

static void check_matmul(const kernel_table *kernels, bool columnwise, matmul m,
                         const float *before)
{
    floats_copy(m.c, before, (m.rows + 1) * PITCH);
    (columnwise ? kernels->matmul_columnwise : kernels->matmul)(&m);
    for (int64_t i = 0; i <= m.rows; i++) {
        for (int64_t j = 0; j < PITCH; j++) {
            double sum = (m.accumulate ? before[i * PITCH + j] : 0) +
                         (m.col_bias ? m.col_bias[j] : 0) + (m.row_bias ? m.row_bias[i] : 0);
            for (int64_t k = 0; k < m.inner.count; k++)
                sum += m.a[i * PITCH + k + (columnwise ? j : 0)] * m.b[k * PITCH + j];
            const double expected = i == m.rows || j >= m.cols ? before[i * PITCH + j]
                                    : m.relu                   ? fmax(sum, 0)
                                                               : sum;
            if (((const float *)m.c)[i * PITCH + j] != expected)
                fail_msg("%s: %dx%d is wrong at (%d, %d)", kernels->name, (int)m.rows, (int)m.cols,
                         (int)i, (int)j);
        }
    }
}

static void matmul_is_exact_for_every_tile(void **state)
{
    rng r = {1};
    const int64_t size = (int64_t)32 * PITCH;
    float *a = small_integers(size, &r), *b = small_integers(size, &r),
          *before = small_integers(size, &r), *c = floats_alloc(size);
    for (int isa = 0; test_kernels_at(isa); isa++) {
        const kernel_table *kernels = test_kernels_at(isa);
        for (int64_t rows = 1; rows <= 26; rows++) {
            for (int64_t cols = 1; cols <= 2 * kernels->panel + 1; cols++) {
                const matmul m = {.rows = rows,
                                  .cols = cols,
                                  .inner = {rng_below(&r, 6), 1, PITCH},
                                  .middle = ONCE,
                                  .outer = ONCE,
                                  .a = a,
                                  .b = b,
                                  .c = c,
                                  .a_row = PITCH,
                                  .c_row = PITCH,
                                  .col_bias = rng_below(&r, 2) ? a : NULL,
                                  .row_bias = rng_below(&r, 2) ? b : NULL,
                                  .accumulate = rng_below(&r, 2),
                                  .relu = rng_below(&r, 2),
                                  .stream = rng_below(&r, 2)};
                check_matmul(kernels, false, m, before);
                check_matmul(kernels, true, m, before);
            }
        }
    }
    free(a);
    free(b);
    free(c);
    free(before);
}

static void check_transposition(const kernel_table *kernels, int64_t rows, int64_t cols,
                                const float *matrix)
{
    enum { SIDE = 40 };
    float lines[SIDE][SIDE], back[SIDE][SIDE];
    memset(lines, 0xff, sizeof lines);
    memset(back, 0xff, sizeof back);
    transposition t = plain_transposition(rows, cols, SIDE, SIDE);
    t.padded_rows = rows + cols % 5;
    kernels->to_lines(&t, matrix, lines[0]);
    kernels->from_lines(&t, lines[0], back[0]);
    for (int64_t i = 0; i < SIDE; i++) {
        for (int64_t j = 0; j < SIDE; j++) {
            const bool real = i < rows && j < cols,
                       padding = !real && i < t.padded_rows && j < cols;
            assert_true(real      ? lines[j][i] == matrix[i * SIDE + j]
                        : padding ? lines[j][i] == 0
                                  : isnan(lines[j][i]));
            assert_true(real ? back[i][j] == matrix[i * SIDE + j] : isnan(back[i][j]));
        }
    }
}

static void transposition_moves_exactly_its_matrix(void **state)
{
    float *matrix = random_floats(1600, &(rng){2});
    for (int isa = 0; test_kernels_at(isa); isa++)
        for (int64_t rows = 1; rows <= 35; rows++)
            for (int64_t cols = 1; cols <= 35; cols++)
                check_transposition(test_kernels_at(isa), rows, cols, matrix);
    free(matrix);
}

static void tanh_is_accurate_everywhere(void **state)
{
    enum { COUNT = 4001 };
    static float x[COUNT], y[COUNT];
    for (int i = 0; i < COUNT; i++)
        x[i] = (i % 2 ? -1.0F : 1.0F) * powf(10, (float)i / 400 - 7);
    x[0] = 0;
    x[1] = -INFINITY;
    x[2] = INFINITY;
    x[COUNT - 1] = NAN;
    for (int isa = 0; test_kernels_at(isa); isa++) {
        test_kernels_at(isa)->activate(ACTIVATION_TANH, NO_SETTINGS, x, y, COUNT);
        for (int i = 0; i < COUNT - 1; i++)
            ASSERT_NEAR(y[i], tanh((double)x[i]), 3e-7 * fabs(tanh((double)x[i])));
        assert_true(isnan(y[COUNT - 1]));
        test_kernels_at(isa)->activate(ACTIVATION_RELU, NO_SETTINGS, x, y, COUNT);
        assert_true(y[1] == 0 && y[2] == INFINITY && isnan(y[COUNT - 1]));
    }
}

static void check_array_kernels(const kernel_table *kernels, int64_t count, const float *a,
                                const float *b)
{
    float sums[PITCH], added[PITCH], scaled[PITCH], widened[PITCH], weights[PITCH], velocity[PITCH];
    uint8_t bytes[PITCH];
    for (int64_t i = 0; i < PITCH; i++) {
        bytes[i] = (uint8_t)(255 - i);
        sums[i] = added[i] = scaled[i] = widened[i] = weights[i] = velocity[i] = b[i];
    }
    const update_step step = {.rate = 0.5F,
                              .weight_decay = 0.125F,
                              .gradient_scale = 1,
                              .momentum = 0.25F,
                              .nesterov = count % 2};
    kernels->sum_rows(a, 3, PITCH, sums, count, true);
    kernels->add(a, b, added, count, true);
    kernels->scale_floats(a, 2, -1, scaled, count);
    kernels->scale_bytes(bytes, 2, -1, widened, count);
    kernels->sgd(&step, a, velocity, weights, count);
    double total = 0;
    for (int64_t i = 0; i < count; i++) {
        const double pull = a[i] + 0.125 * b[i], speed = 0.25 * b[i] + pull;
        total += a[i];
        assert_true(sums[i] == b[i] + a[i] + a[i + PITCH] + a[i + PITCH + PITCH]);
        assert_true(added[i] == fmaxf(a[i] + b[i], 0) && scaled[i] == 2 * a[i] - 1 &&
                    widened[i] == (float)(2 * bytes[i] - 1));
        assert_true(velocity[i] == speed &&
                    weights[i] == b[i] - 0.5 * (step.nesterov ? pull + 0.25 * speed : speed));
    }
    assert_true(kernels->sum(a, count) == total);
    const float *results[] = {sums, added, scaled, widened, weights, velocity};
    for (int i = 0; i < COUNT_OF(results); i++)
        assert_memory_equal(results[i] + count, b + count, (size_t)float_bytes(PITCH - count));
}

static void array_kernels_are_exact_for_every_length(void **state)
{
    rng r = {3};
    float *a = small_integers((int64_t)3 * PITCH, &r), *b = small_integers(PITCH, &r);
    for (int isa = 0; test_kernels_at(isa); isa++)
        for (int64_t count = 0; count < PITCH; count++)
            check_array_kernels(test_kernels_at(isa), count, a, b);
    free(a);
    free(b);
}

static void max_pool_breaks_ties_and_keeps_nan(void **state)
{
    /* One 2x2 window of three channels: (1, 2, 2, 2), one with a NaN, and all -Inf. */
    const float x[4][3] = {
        {1, 5, -INFINITY}, {2, NAN, -INFINITY}, {2, 7, -INFINITY}, {2, 1, -INFINITY}};
    const float dy[3] = {1, 2, 3}, expected[4][3] = {{0, 0, 3}, {1, 2, 0}, {0}, {0}};
    const pool_block block = {.out_rows = 1,
                              .out_cols = 1,
                              .window_rows = 2,
                              .window_cols = 2,
                              .x_col = 3,
                              .channels = 3,
                              .x_row = 6};
    for (int isa = 0; test_kernels_at(isa); isa++) {
        float y[3], dx[4][3];
        int32_t argmax[3];
        test_kernels_at(isa)->tensors[VALUES_FP32]->max_pool(&block, x[0], y, argmax);
        test_kernels_at(isa)->tensors[VALUES_FP32]->max_pool_backward(&block, dy, argmax, dx[0]);
        assert_true(y[0] == 2 && isnan(y[1]) && y[2] == -INFINITY);
        assert_memory_equal(dx, expected, sizeof dx);
    }
}

static void a_cap_picks_the_widest_table_under_it(void **state)
{
    assert_string_equal(kernels_select("portable")->name, "portable");
    assert_ptr_equal(kernels_select("avx512"), kernels_select(NULL));
    assert_true(kernels_select("avx2")->lanes <= 8);
    assert_null(kernels_select("sse9"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmul_is_exact_for_every_tile),
        cmocka_unit_test(transposition_moves_exactly_its_matrix),
        cmocka_unit_test(tanh_is_accurate_everywhere),
        cmocka_unit_test(array_kernels_are_exact_for_every_length),
        cmocka_unit_test(max_pool_breaks_ties_and_keeps_nan),
        cmocka_unit_test(a_cap_picks_the_widest_table_under_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
