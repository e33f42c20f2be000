/* Layer norm and local response norm; kernels/across_channels.h has their formulas. */
#include "backend/gpu/kernels/across_channels_params.h"
#include "backend/gpu/kernels/shared/activations.cl"
#include "backend/gpu/kernels/shared/reduce.cl"

/* A warp takes a pixel. Spare warps have no channels, and take part in the shuffles only. */
typedef struct {
    int index, first, channels;
} warp_pixel;

#define PIXEL_OF_WARP(p) pixel_of(p, GROUP_X *(GROUP_THREADS / WARP) + THREAD / WARP)
#define FOR_EACH(c, pixel) for (int c = THREAD % WARP; c < (pixel).channels; c += WARP)

DEVICE warp_pixel pixel_of(layer_norm_params p, int index)
{
    const int nearest = min(index, p.pixels - 1);
    const warp_pixel pixel = {nearest, nearest * p.channels.value,
                              index < p.pixels ? p.channels.value : 0};
    return pixel;
}

DEVICE float affine(const GLOBAL float *weight, const GLOBAL float *bias, int c, float unit)
{
    return (weight ? unit * weight[c] : unit) + (bias ? bias[c] : 0);
}

DEVICE float standardized(const GLOBAL float *stats, int pixel, float x)
{
    return (x - stats[2 * pixel]) * stats[2 * pixel + 1];
}

KERNEL(GROUP_THREADS)
layer_norm(IN(x), IN(weight), IN(bias), OUT(stats), OUT(y), PARAMS(layer_norm_params))
{
    SHARED float exchange[GROUP_THREADS];
    LOCATE(x), LOCATE(weight), LOCATE(bias), LOCATE(stats), LOCATE(y);
    const warp_pixel pixel = PIXEL_OF_WARP(p);
    float sum = 0, squares = 0;
    FOR_EACH (c, pixel)
        sum += p.center ? x[pixel.first + c] : 0;
    const float mean = over_warp(SUM, sum, exchange) / p.channels.value;
    FOR_EACH (c, pixel)
        squares += (x[pixel.first + c] - mean) * (x[pixel.first + c] - mean);
    const float inverse =
        1 / sqrtf(over_warp(SUM, squares, exchange) / p.channels.value + p.epsilon);
    if (stats && pixel.channels > 0 && THREAD % WARP == 0) {
        stats[2 * pixel.index] = mean;
        stats[2 * pixel.index + 1] = inverse;
    }
    FOR_EACH (c, pixel)
        y[pixel.first + c] =
            activated(p.kind, p.alpha, p.beta,
                      affine(weight, bias, c, (x[pixel.first + c] - mean) * inverse));
}

/* A thread takes one channel of one part. */
KERNEL(GROUP_THREADS)
layer_norm_sums(IN(x), IN(weight), IN(bias), IN(stats), IN(dy), OUT(sums),
                PARAMS(layer_norm_params))
{
    LOCATE(x), LOCATE(weight), LOCATE(bias), LOCATE(stats), LOCATE(dy), LOCATE(sums);
    const int own = GROUP_X * GROUP_THREADS + THREAD;
    int part = own;
    const int c = peel(&part, p.channels);
    if (part >= p.parts)
        return;
    float dweight = 0, dbias = 0;
    for (int pixel = part * p.part_pixels; pixel < min((part + 1) * p.part_pixels, p.pixels);
         pixel++) {
        const int at = pixel * p.channels.value + c;
        const float unit = standardized(stats, pixel, x[at]);
        const float dz = derived(p.kind, p.alpha, p.beta, affine(weight, bias, c, unit), dy[at]);
        dweight += dz * unit;
        dbias += dz;
    }
    sums[own] = dweight;
    sums[p.parts * p.channels.value + own] = dbias;
}

/* The gradient at the standardized value. */
DEVICE float unit_gradient(layer_norm_params p, const GLOBAL float *weight,
                           const GLOBAL float *bias, int c, float unit, float dy)
{
    const float dz = derived(p.kind, p.alpha, p.beta, affine(weight, bias, c, unit), dy);
    return weight ? dz * weight[c] : dz;
}

KERNEL(GROUP_THREADS)
layer_norm_backward(IN(x), IN(weight), IN(bias), IN(stats), INOUT(dy), INOUT(dx),
                    PARAMS(layer_norm_params))
{
    SHARED float exchange[GROUP_THREADS];
    LOCATE(x), LOCATE(weight), LOCATE(bias), LOCATE(stats), LOCATE(dy), LOCATE(dx);
    const warp_pixel pixel = PIXEL_OF_WARP(p);
    float sum = 0, product = 0;
    FOR_EACH (c, pixel) {
        const float unit = standardized(stats, pixel.index, x[pixel.first + c]);
        const float slope = unit_gradient(p, weight, bias, c, unit, dy[pixel.first + c]);
        sum += p.center ? slope : 0;
        product += slope * unit;
    }
    sum = over_warp(SUM, sum, exchange) / p.channels.value;
    product = over_warp(SUM, product, exchange) / p.channels.value;
    FOR_EACH (c, pixel) {
        const float unit = standardized(stats, pixel.index, x[pixel.first + c]);
        const float slope = unit_gradient(p, weight, bias, c, unit, dy[pixel.first + c]);
        dx[pixel.first + c] = (slope - sum - unit * product) * stats[2 * pixel.index + 1];
    }
}

/* Of the value x[0], in channel c. */
DEVICE float response_base(response_params p, const GLOBAL float *x, int c)
{
    float sum = 0;
    for (int i = -min(p.before, c); i <= min(p.after, p.channels.value - 1 - c); i++)
        sum += x[i] * x[i];
    return p.bias + p.scale * sum;
}

/* Backward if there is a dy. */
KERNEL(GROUP_THREADS) local_response(IN(x), IN(dy), OUT(result), PARAMS(response_params))
{
    LOCATE(x), LOCATE(dy), LOCATE(result);
    const int at = GROUP_X * GROUP_THREADS + THREAD;
    if (at >= p.count)
        return;
    int pixel = at;
    const int c = peel(&pixel, p.channels);
    float others = 0;
    for (int i = -min(p.after, c); dy && i <= min(p.before, p.channels.value - 1 - c); i++)
        others += dy[at + i] * x[at + i] * pow(response_base(p, x + at + i, c + i), -p.beta - 1);
    const float own = pow(response_base(p, x + at, c), -p.beta);
    result[at] = dy ? dy[at] * own - 2 * p.scale * p.beta * x[at] * others : x[at] * own;
}
