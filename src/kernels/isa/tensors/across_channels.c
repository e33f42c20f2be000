#include "kernels/across_channels.h"

#include <stddef.h>

#include "kernels/isa/values.h"

#define AT(tensor, index) ((value *)(tensor) + (index))

/* ---- Layer norm. Four pixels go together, whose sums over the lanes then cost as one's. ---- */

enum { PIXELS = 4 };

typedef enum { SUM, SUM_SQUARES, NORMALIZE, SUM_GRADIENTS, PROPAGATE } pixel_pass;

typedef struct {
    int64_t first, count;
    vec mean[PIXELS], inverse[PIXELS];
    /* Of x or of its square; or, with g = dy * weight, of g and of g times the normalised x. */
    vec sums[PIXELS], products[PIXELS];
} pixel_group;

INLINE vec without_spare_lanes(vec v, int64_t width)
{
    ivec lanes;
    FOR_UNROLLED (lane, LANES)
        lanes[lane] = (int32_t)lane;
    return width < LANES ? vec_keep(lanes < (int32_t)width, v) : v;
}

INLINE void pass_vectors(pixel_pass pass, const layer_norm_block *b, pixel_group *g, int64_t c,
                         int64_t width)
{
    const vec weight =
        pass >= NORMALIZE && b->weight ? vec_load_n(b->weight + c, width) : vec_set(1);
    const vec bias = pass == NORMALIZE && b->bias ? vec_load_n(b->bias + c, width) : vec_zero();
    vec dweight = vec_zero(), dbias = vec_zero();
    FOR_UNROLLED (i, g->count) {
        const int64_t at = (g->first + i) * b->channels + c;
        const vec x = values_load_n(AT(b->x, at), width), centred = x - g->mean[i],
                  unit = centred * g->inverse[i],
                  dy = pass >= SUM_GRADIENTS ? values_load_n(AT(b->dy, at), width) : x;
        if (pass == SUM) {
            g->sums[i] += x;
        } else if (pass == SUM_SQUARES) {
            g->sums[i] = vec_fma(without_spare_lanes(centred, width), centred, g->sums[i]);
        } else if (pass == NORMALIZE) {
            values_store_n(AT(b->result, at), vec_fma(unit, weight, bias), width);
        } else if (pass == SUM_GRADIENTS) {
            const vec term = dy * without_spare_lanes(unit, width);
            g->sums[i] = vec_fma(dy, weight, g->sums[i]);
            g->products[i] = vec_fma(term, weight, g->products[i]);
            dweight += term;
            dbias += dy;
        } else {
            const vec rest = vec_fma(dy, weight, -vec_fma(unit, g->products[i], g->sums[i]));
            values_store_n(AT(b->result, at), rest * g->inverse[i], width);
        }
    }
    if (pass == SUM_GRADIENTS && b->dweight) {
        vec_store(b->dweight + c, vec_load(b->dweight + c) + dweight);
        vec_store(b->dbias + c, vec_load(b->dbias + c) + dbias);
    }
}

INLINE void pass_channels(pixel_pass pass, const layer_norm_block *b, pixel_group *g)
{
    if (pass != PROPAGATE)
        FOR_UNROLLED (i, PIXELS)
            g->sums[i] = g->products[i] = vec_zero();
    int64_t c = 0;
    for (; c + LANES <= b->channels; c += LANES)
        pass_vectors(pass, b, g, c, LANES);
    if (c < b->channels)
        pass_vectors(pass, b, g, c, (b->channels - c) & (LANES - 1));
}

INLINE float4 means_of(const layer_norm_block *b, const vec sums[PIXELS])
{
    return vec_sum4(sums[0], sums[1], sums[2], sums[3]) / (float)b->channels;
}

INLINE void broadcast_each(float4 numbers, vec each[PIXELS])
{
    FOR_UNROLLED (i, PIXELS)
        each[i] = vec_set(numbers[i]);
}

INLINE void normalize_pixels(const layer_norm_block *b, int64_t first, int64_t count)
{
    pixel_group g = {.first = first, .count = count};
    float4 means = {0};
    if (b->center) {
        pass_channels(SUM, b, &g);
        means = means_of(b, g.sums);
    }
    broadcast_each(means, g.mean);
    pass_channels(SUM_SQUARES, b, &g);
    const float4 variances = means_of(b, g.sums) + b->epsilon;
    const vec deviations = vec_sqrt((vec){variances[0], variances[1], variances[2], variances[3]});
    const float4 inverses =
        1 / (float4){deviations[0], deviations[1], deviations[2], deviations[3]};
    broadcast_each(inverses, g.inverse);
    if (b->statistics) {
        FOR_UNROLLED (i, count) {
            b->statistics[2 * (first + i)] = means[i];
            b->statistics[2 * (first + i) + 1] = inverses[i];
        }
    }
    pass_channels(NORMALIZE, b, &g);
}

INLINE void differentiate_pixels(const layer_norm_block *b, int64_t first, int64_t count)
{
    pixel_group g = {.first = first, .count = count};
    FOR_UNROLLED (i, count) {
        g.mean[i] = vec_set(b->statistics[2 * (first + i)]);
        g.inverse[i] = vec_set(b->statistics[2 * (first + i) + 1]);
    }
    pass_channels(SUM_GRADIENTS, b, &g);
    if (!b->result)
        return;
    broadcast_each(b->center ? means_of(b, g.sums) : (float4){0}, g.sums);
    broadcast_each(means_of(b, g.products), g.products);
    pass_channels(PROPAGATE, b, &g);
}

static void layer_norm(const layer_norm_block *block)
{
    const layer_norm_block b = *block;
    int64_t pixel = 0;
    for (; pixel + PIXELS <= b.pixels; pixel += PIXELS)
        normalize_pixels(&b, pixel, PIXELS);
    for (; pixel < b.pixels; pixel++)
        normalize_pixels(&b, pixel, 1);
}

static void layer_norm_backward(const layer_norm_block *block)
{
    const layer_norm_block b = *block;
    int64_t pixel = 0;
    for (; pixel + PIXELS <= b.pixels; pixel += PIXELS)
        differentiate_pixels(&b, pixel, PIXELS);
    for (; pixel < b.pixels; pixel++)
        differentiate_pixels(&b, pixel, 1);
}

/* ---- Local response norm. Each step takes all the pixels, so that no window waits for a store.
 * ---- */

/* Declares a vector's places, `at` in the tensors and `staged` in the scratch, and the `width` that
 * is left of its pixel. */
#define FOR_EACH(b, row)                                                                           \
    for (int64_t pixel = 0; pixel < (b)->pixels; pixel++)                                          \
        for (int64_t width = (b)->channels, at = pixel * width, staged = pixel * (row); width > 0; \
             width -= LANES, at += LANES, staged += LANES)

INLINE vec sum_window(const float *middle, int64_t before, int64_t after)
{
    vec sum = vec_zero();
    for (int64_t i = -before; i <= after; i++)
        sum += vec_load(middle + i);
    return sum;
}

/* The usual exponent needs only square roots. */
static void raise_bases(const response_block *b, const float *bases, float *powers)
{
    const int64_t row = response_row(b);
    if (b->beta == 0.75F) {
        FOR_EACH (b, row) {
            const vec root = vec_sqrt(vec_load(bases + staged));
            vec_store(powers + staged, 1 / (root * vec_sqrt(root)));
        }
        return;
    }
    for (int64_t pixel = 0; pixel < b->pixels; pixel++)
        KERNEL(activate)
    (ACTIVATION_POWER, (activation_settings){-b->beta, 0}, bases + pixel * row,
     powers + pixel * row, round_up(b->channels, LANES));
}

static void local_response(const response_block *block)
{
    const response_block b = *block;
    const int64_t row = response_row(&b), array = b.pixels * row;
    float *terms = b.scratch + response_margin(&b), *bases = terms + array, *powers = bases + array;
    memset(b.scratch, 0, (size_t)array * sizeof(float));
    FOR_EACH (&b, row) {
        const vec x = values_load_n(AT(b.x, at), width);
        vec_store(terms + staged, x * x);
    }
    FOR_EACH (&b, row) {
        vec_store(bases + staged, sum_window(terms + staged, b.before, b.after) * b.scale + b.bias);
    }
    raise_bases(&b, bases, powers);
    FOR_EACH (&b, row) {
        const vec y = values_load_n(AT(b.x, at), width) * vec_load(powers + staged);
        if (b.dy)
            vec_store_n(terms + staged,
                        values_load_n(AT(b.dy, at), width) * y / vec_load(bases + staged), width);
        else
            values_store_n(AT(b.result, at), y, width);
    }
    if (!b.dy)
        return;
    FOR_EACH (&b, row) {
        const vec own = values_load_n(AT(b.dy, at), width) * vec_load(powers + staged),
                  others = values_load_n(AT(b.x, at), width) *
                           sum_window(terms + staged, b.after, b.before);
        values_store_n(AT(b.result, at), own - 2 * b.scale * b.beta * others, width);
    }
}

const across_channels_kernels TYPED(across_channels) = {layer_norm, layer_norm_backward,
                                                        local_response};
