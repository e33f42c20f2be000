/* What conv/gpu/guard.c measures. A norm that is not a number counts as infinite. */
#include "backend/gpu/kernels/guard_params.h"
#include "backend/gpu/kernels/shared/reduce.cl"

DEVICE float larger_norm(float best, float norm)
{
    return isnan(norm) ? INFINITY : fmax(best, norm);
}

KERNEL(GROUP_THREADS) largest_pixels(IN(source), OUT(norms), PARAMS(pixel_norm_params))
{
    SHARED float exchange[GROUP_THREADS];
    SHARED float warps[GROUP_THREADS / WARP];
    LOCATE(source), LOCATE(norms);
    const int at_once = GROUP_THREADS / p.lanes;
    float best = 0;
    for (int first = GROUP_X * at_once; first < p.count; first += p.groups * at_once) {
        int image = min(first + THREAD / p.lanes, p.count - 1);
        const int pixel = peel(&image, p.pixels) * p.pixel_step;
        const GLOBAL float *values = source + image * p.image_step + pixel;
        float sum = 0;
        _Pragma("unroll 8") for (int c = THREAD % p.lanes; c < p.channels; c += p.lanes) sum +=
            values[c * p.channel_step] * values[c * p.channel_step];
        FOR_UNROLLED (step, 3) {
            const float other = shuffle_xor(sum, 1 << step, exchange);
            sum += p.lanes > 1 ? other : 0;
        }
        best = larger_norm(best, sum);
    }
    best = over_group(LARGEST, best, exchange, warps);
    if (THREAD == 0)
        norms[GROUP_X] = best;
}

DEVICE float own_largest(const GLOBAL float *norms, int count)
{
    float best = 0;
    FOR_STEPS (i, THREAD, count, GROUP_THREADS)
        best = larger_norm(best, norms[i]);
    return best;
}

/* A group estimates the S of one result, drawn at random, and divides it by the two largest norms.
 * Where squares or products might leave the range of a float, it gives 0. */
KERNEL(GROUP_THREADS)
sample_sums(IN(source), IN(other), IN(source_norms), IN(other_norms), OUT(sums),
            PARAMS(sample_params))
{
    SHARED float exchange[GROUP_THREADS];
    SHARED float warps[3][GROUP_THREADS / WARP];
    LOCATE(source), LOCATE(other), LOCATE(source_norms), LOCATE(other_norms), LOCATE(sums);
    const uint64_t draw = random_bits(0, (uint64_t)GROUP_X + 1);
    const int fixed = (int)mul_hi((unsigned)draw, (unsigned)(p.is_gradient ? p.terms : p.pixels));
    const int k = (int)mul_hi((unsigned)(draw >> 32), (unsigned)p.results);
    const int group = quotient(k, p.width), count = p.is_gradient ? p.pixels : p.terms;
    const tile_params x = p.source, o = p.other;
    float sum = 0;
    FOR_STEPS (first, THREAD * p.step, count, GROUP_THREADS * p.step) {
        const int among = min(p.step, count - first);
        const int varied =
            first + (int)mul_hi((unsigned)random_bits(draw, (uint64_t)first), (unsigned)among);
        int image = p.is_gradient ? varied : fixed, r = p.is_gradient ? fixed : varied;
        const int j = peel(&image, p.cols), i = peel(&image, p.rows);
        const int c = peel(&r, p.channels), s = peel(&r, p.taps_across);
        const int row = x.top + i + r, col = x.left + j + s;
        const bool exists = within(row, x.height) && within(col, x.width);
        const float pixel = source[exists ? image * x.at.image + row * x.at.row + col * x.at.col +
                                                (group * p.channels.value + c) * x.at.channel
                                          : 0];
        const float factor =
            other[p.is_gradient
                      ? image * o.at.image + i * o.at.row + j * o.at.col + k * o.at.channel
                      : o.start + c * o.at.image + r * o.at.row + s * o.at.col +
                            group * o.group_stride + (k - group * p.width.value) * o.at.channel];
        sum += exists ? fabs(pixel * factor) * (float)among : 0;
    }
    sum = over_group(SUM, sum, exchange, warps[0]);
    const float a =
        over_group(LARGEST, own_largest(source_norms, p.source_norms), exchange, warps[1]);
    const float b =
        over_group(LARGEST, own_largest(other_norms, p.other_norms), exchange, warps[2]);
    const bool in_range = fmin(a, b) > 1e-24F && fmax(a, b) < 1e28F;
    if (THREAD == 0)
        sums[GROUP_X] = in_range ? sum / (sqrtf(a) * sqrtf(b)) : 0;
}
