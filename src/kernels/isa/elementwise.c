/* Activations, sums and weight updates over plain arrays. */
#include "kernels/isa/isa.h"

/* Runs `statement` for each vector at index i, with `width` floats from there on. */
#define EACH_VECTOR(count, statement)                                       \
    do {                                                                    \
        int64_t i = 0;                                                      \
        for (const int64_t width = LANES; i + LANES <= (count); i += LANES) \
            (statement);                                                    \
        const int64_t width = (count)-i;                                    \
        if (width > 0)                                                      \
            (statement);                                                    \
    } while (0)

/* e^x - 1 for |x| < 87, as 2^n (e^r - 1) + (2^n - 1) with |r| <= ln(2) / 2. */
INLINE vec vec_expm1(vec x)
{
    const float rounder = 0x1.8p23F; /* adding this leaves a whole number in the low bits */
    const vec shifted = vec_fma(x, vec_set(1.44269504F), vec_set(rounder));
    const vec n = shifted - rounder;
    const vec r = vec_fma(n, vec_set(-0x1.7f7d1cp-20F), vec_fma(n, vec_set(-0x1.62e4p-1F), x));
    vec series = vec_set(1.0F / 5040);
    series = vec_fma(series, r, vec_set(1.0F / 720));
    series = vec_fma(series, r, vec_set(1.0F / 120));
    series = vec_fma(series, r, vec_set(1.0F / 24));
    series = vec_fma(series, r, vec_set(1.0F / 6));
    series = vec_fma(series, r, vec_set(0.5F));
    const vec power = (vec)((((ivec)shifted + 127) & 0xff) << 23);
    return vec_fma(power, vec_fma(series * r, r, r), power - 1);
}

INLINE vec vec_clamp(vec x, float low, float high)
{
    return -vec_max(vec_set(-high), -vec_max(vec_set(low), x));
}

INLINE vec vec_tanh(vec x)
{
    const vec grown = vec_expm1(vec_clamp(x + x, -20, 20));
    return grown / (grown + 2);
}

INLINE vec apply(activation kind, vec x)
{
    return kind == ACTIVATION_RELU ? vec_relu(x) : vec_tanh(x);
}

INLINE vec derive(activation kind, vec y, vec dy)
{
    return kind == ACTIVATION_RELU ? vec_keep(y > 0, dy) : dy * (1 - y * y);
}

void KERNEL(activate)(activation kind, const float *x, float *y, int64_t count)
{
    EACH_VECTOR(count, vec_store_n(y + i, apply(kind, vec_load_n(x + i, width)), width));
}

void KERNEL(activate_backward)(activation kind, const float *y, const float *dy, float *dx,
                               int64_t count)
{
    EACH_VECTOR(count,
                vec_store_n(dx + i,
                            derive(kind, vec_load_n(y + i, width), vec_load_n(dy + i, width)),
                            width));
}

INLINE void add_vector(const float *a, const float *b, float *sum, bool relu, int64_t width)
{
    const vec total = vec_load_n(a, width) + vec_load_n(b, width);
    vec_store_n(sum, relu ? vec_relu(total) : total, width);
}

void KERNEL(add)(const float *a, const float *b, float *sum, int64_t count, bool relu)
{
    EACH_VECTOR(count, add_vector(a + i, b + i, sum + i, relu, width));
}

enum { SUM_VECTORS = 4, SUM_FLOATS = SUM_VECTORS * LANES };

INLINE void sum_columns(int vectors, int64_t width, const float *matrix, int64_t rows,
                        int64_t row_stride, float *sums, bool accumulate)
{
    vec totals[SUM_VECTORS] = {{0}};
    for (int64_t row = 0; row < rows; row++)
        FOR_UNROLLED (j, vectors)
            totals[j] += vec_load_n(matrix + row * row_stride + j * LANES, width);
    FOR_UNROLLED (j, vectors) {
        if (accumulate)
            totals[j] += vec_load_n(sums + j * LANES, width);
        vec_store_n(sums + j * LANES, totals[j], width);
    }
}

void KERNEL(sum_rows)(const float *matrix, int64_t rows, int64_t row_stride, float *sums,
                      int64_t cols, bool accumulate)
{
    int64_t col = 0;
    for (; col + SUM_FLOATS <= cols; col += SUM_FLOATS)
        sum_columns(SUM_VECTORS, LANES, matrix + col, rows, row_stride, sums + col, accumulate);
    for (; col < cols; col += LANES)
        sum_columns(1, cols - col, matrix + col, rows, row_stride, sums + col, accumulate);
}

float KERNEL(sum)(const float *values, int64_t count)
{
    float partial[SUM_FLOATS];
    const int64_t rows = count / SUM_FLOATS;
    sum_columns(SUM_VECTORS, LANES, values, rows, SUM_FLOATS, partial, false);
    vec total = vec_zero();
    FOR_UNROLLED (j, SUM_VECTORS)
        total += vec_load(partial + j * LANES);
    for (int64_t i = rows * SUM_FLOATS; i < count; i += LANES)
        total += vec_load_n(values + i, count - i);
    return vec_sum(total);
}

void KERNEL(scale_floats)(const float *from, float scale, float shift, float *to, int64_t count)
{
    EACH_VECTOR(count, vec_store_n(to + i, vec_load_n(from + i, width) * scale + shift, width));
}

void KERNEL(scale_bytes)(const uint8_t *from, float scale, float shift, float *to, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        to[i] = (float)from[i] * scale + shift;
}

INLINE void sgd_vector(sgd_step step, const float *gradient, float *velocity, float *weights,
                       int64_t width)
{
    const vec weight = vec_load_n(weights, width);
    const vec pull = vec_load_n(gradient, width) + step.weight_decay * weight;
    const vec speed = step.momentum * vec_load_n(velocity, width) + pull;
    const vec direction = step.nesterov ? pull + step.momentum * speed : speed;
    vec_store_n(velocity, speed, width);
    vec_store_n(weights, weight - step.rate * direction, width);
}

void KERNEL(sgd)(const sgd_step *step, const float *gradient, float *velocity, float *weights,
                 int64_t count)
{
    const sgd_step settings = *step;
    EACH_VECTOR(count, sgd_vector(settings, gradient + i, velocity + i, weights + i, width));
}
