/* Sums and weight updates over plain arrays. */
#include "kernels/isa/each_vector.h"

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

float KERNEL(sum_squares)(const float *values, int64_t count)
{
    vec total = vec_zero();
    EACH_VECTOR(count, total += vec_load_n(values + i, width) * vec_load_n(values + i, width));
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

INLINE void sgd_vector(update_step step, const float *gradient, float *velocity, float *weights,
                       int64_t width)
{
    const vec weight = vec_load_n(weights, width);
    const vec pull = step.gradient_scale * vec_load_n(gradient, width) + step.weight_decay * weight;
    const vec speed = step.momentum * vec_load_n(velocity, width) + pull;
    const vec direction = step.nesterov ? pull + step.momentum * speed : speed;
    vec_store_n(velocity, speed, width);
    vec_store_n(weights, weight - step.rate * direction, width);
}

void KERNEL(sgd)(const update_step *step, const float *gradient, float *velocity, float *weights,
                 int64_t count)
{
    const update_step settings = *step;
    EACH_VECTOR(count, sgd_vector(settings, gradient + i, velocity + i, weights + i, width));
}

INLINE void adamw_vector(update_step step, const float *gradient, float *first, float *second,
                         float *weights, int64_t width)
{
    const vec slope = step.gradient_scale * vec_load_n(gradient, width);
    vec mean = vec_load_n(first, width), square = vec_load_n(second, width),
        weight = vec_load_n(weights, width);
    mean += step.first_share * (slope - mean);
    square += step.second_share * (slope * slope - square);
    weight -= step.rate * step.weight_decay * weight;
    weight -= step.rate * step.first_correction * mean /
              (vec_sqrt(square * step.second_correction) + step.epsilon);
    vec_store_n(first, mean, width);
    vec_store_n(second, square, width);
    vec_store_n(weights, weight, width);
}

void KERNEL(adamw)(const update_step *step, const float *gradient, float *first, float *second,
                   float *weights, int64_t count)
{
    const update_step settings = *step;
    EACH_VECTOR(count,
                adamw_vector(settings, gradient + i, first + i, second + i, weights + i, width));
}
