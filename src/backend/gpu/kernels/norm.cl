/* Batch norm in NHWC, with its residual sum and activation. Each pass sums over parts of the
 * pixels, turns the sums into a few numbers for each channel, and applies those to every pixel.
 *
 * A thread sums a short run in floats, about its first value, and the runs are added in doubles. So
 * a mean of 1e4 does not drown a deviation of 0.1. Sums are [part][2][channel]. */
#include "backend/gpu/kernels/shared/activations.cl"

typedef struct {
    double first, second;
} two_sums;

DEVICE float stat(norm_params p, const GLOBAL float *stats, int row, int channel)
{
    return stats[row * p.channels.value + channel];
}

/* Adds up the threads of each channel. The first `lanes` threads get the totals. */
DEVICE two_sums add_threads(int lanes, two_sums own, LOCAL double *shares)
{
    shares[THREAD] = own.first;
    shares[GROUP_THREADS + THREAD] = own.second;
    BARRIER();
    for (int other = THREAD + lanes; THREAD < lanes && other < GROUP_THREADS; other += lanes) {
        own.first += shares[other];
        own.second += shares[GROUP_THREADS + other];
    }
    return own;
}

DEVICE void store_part(norm_params p, int part, int channel, two_sums own, LOCAL double *shares,
                       GLOBAL float *sums)
{
    const two_sums total = add_threads(p.lanes, own, shares);
    if (THREAD < p.lanes && channel < p.channels.value) {
        ((GLOBAL double *)sums)[2 * part * p.channels.value + channel] = total.first;
        ((GLOBAL double *)sums)[(2 * part + 1) * p.channels.value + channel] = total.second;
    }
}

DEVICE two_sums add_parts(norm_params p, int channel, const GLOBAL float *sums,
                          LOCAL double *shares)
{
    const GLOBAL double *from = (const GLOBAL double *)sums;
    two_sums own = {0, 0};
    for (int part = THREAD / p.lanes; part < p.parts && channel < p.channels.value;
         part += GROUP_THREADS / p.lanes) {
        own.first += from[2 * part * p.channels.value + channel];
        own.second += from[(2 * part + 1) * p.channels.value + channel];
    }
    return add_threads(p.lanes, own, shares);
}

/* The grid is runs of channels, by parts. */
KERNEL(GROUP_THREADS) norm_moments(IN(x), OUT(sums), PARAMS(norm_params))
{
    SHARED double shares[2 * GROUP_THREADS];
    LOCATE(x), LOCATE(sums);
    const int channel = GROUP_X * p.lanes + THREAD % p.lanes, step = GROUP_THREADS / p.lanes;
    const int start = GROUP_Y * p.part_pixels + THREAD / p.lanes;
    const int end = channel < p.channels.value ? min((GROUP_Y + 1) * p.part_pixels, p.pixels) : 0;
    const float base = start < end ? x[start * p.channels.value + channel] : 0;
    float first = 0, second = 0, count = 0;
    FOR_STEPS (pixel, start, end, step) {
        const float distance = x[pixel * p.channels.value + channel] - base;
        first += distance;
        second += distance * distance;
        count += 1;
    }
    const double shifted = (double)base * count;
    const two_sums own = {shifted + first, base * (shifted + 2.0 * first) + second};
    store_part(p, GROUP_Y, channel, own, shares, sums);
}

KERNEL(GROUP_THREADS)
norm_statistics(IN(sums), IN(weight), IN(bias), OUT(means), OUT(variances), OUT(stats),
                PARAMS(norm_params))
{
    SHARED double shares[2 * GROUP_THREADS];
    LOCATE(sums), LOCATE(weight), LOCATE(bias), LOCATE(means), LOCATE(variances), LOCATE(stats);
    const int c = GROUP_X * p.lanes + THREAD % p.lanes;
    const two_sums total = add_parts(p, c, sums, shares);
    if (THREAD >= p.lanes || c >= p.channels.value)
        return;
    const double count = (double)p.population;
    double mean = means[c], variance = variances[c];
    if (p.learns) {
        mean = total.first / count;
        variance = total.second / count - mean * mean;
        variance = variance < 0 ? 0 : variance;
        means[c] += (float)(p.momentum * (mean - means[c]));
    }
    /* One value has no unbiased variance, and leaves the estimate alone. */
    if (p.learns && count > 1)
        variances[c] += (float)(p.momentum * (variance * count / (count - 1) - variances[c]));
    const double inverse = 1 / sqrt(variance + p.epsilon), scale = weight[c] * inverse;
    stats[STAT_MEAN * p.channels.value + c] = (float)mean;
    stats[STAT_SCALE * p.channels.value + c] = (float)scale;
    stats[STAT_SHIFT * p.channels.value + c] = (float)(bias[c] + ((float)mean - mean) * scale);
    stats[STAT_INVERSE * p.channels.value + c] = (float)inverse;
}

DEVICE float normalized(norm_params p, const GLOBAL float *stats, int channel, float centred)
{
    return centred * stat(p, stats, STAT_SCALE, channel) + stat(p, stats, STAT_SHIFT, channel);
}

KERNEL(GROUP_THREADS) norm_forward(IN(x), IN(addend), IN(stats), OUT(y), PARAMS(norm_params))
{
    LOCATE(x), LOCATE(addend), LOCATE(stats), LOCATE(y);
    FOR_ITEMS (j, p.pixels * p.channels.value) {
        int pixel = ITEM(j);
        const int c = peel(&pixel, p.channels);
        const float value = normalized(p, stats, c, x[ITEM(j)] - stat(p, stats, STAT_MEAN, c));
        y[ITEM(j)] = activated(p.kind, p.alpha, p.beta, addend ? value + addend[ITEM(j)] : value);
    }
}

/* `y` is given where x alone does not tell the activation's slope. */
KERNEL(GROUP_THREADS)
norm_gradient_sums(IN(x), IN(y), IN(more_dy), IN(stats), OUT(dy), OUT(sums), PARAMS(norm_params))
{
    SHARED double shares[2 * GROUP_THREADS];
    LOCATE(x), LOCATE(y), LOCATE(more_dy), LOCATE(stats), LOCATE(dy), LOCATE(sums);
    const int c = GROUP_X * p.lanes + THREAD % p.lanes, step = GROUP_THREADS / p.lanes;
    const int end = c < p.channels.value ? min((GROUP_Y + 1) * p.part_pixels, p.pixels) : 0;
    float first = 0, second = 0;
    FOR_STEPS (pixel, GROUP_Y * p.part_pixels + THREAD / p.lanes, end, step) {
        const int at = pixel * p.channels.value + c;
        const float centred = x[at] - stat(p, stats, STAT_MEAN, c);
        const float slope =
            derived(p.kind, p.alpha, p.beta, y ? y[at] : normalized(p, stats, c, centred),
                    more_dy ? dy[at] + more_dy[at] : dy[at]);
        if (p.keeps_dy)
            dy[at] = slope;
        first += slope;
        second += slope * centred;
    }
    const two_sums own = {first, second};
    store_part(p, GROUP_Y, c, own, shares, sums);
}

/* The gradients are optional. */
KERNEL(GROUP_THREADS)
norm_gradients(IN(sums), OUT(stats), OUT(dweight), OUT(dbias), PARAMS(norm_params))
{
    SHARED double shares[2 * GROUP_THREADS];
    LOCATE(sums), LOCATE(stats), LOCATE(dweight), LOCATE(dbias);
    const int c = GROUP_X * p.lanes + THREAD % p.lanes;
    const two_sums total = add_parts(p, c, sums, shares);
    if (THREAD >= p.lanes || c >= p.channels.value)
        return;
    const double inverse = stat(p, stats, STAT_INVERSE, c);
    const double share = p.learns ? -stat(p, stats, STAT_SCALE, c) / (double)p.population : 0;
    if (dweight) {
        dbias[c] = (float)total.first;
        dweight[c] = (float)(total.second * inverse);
    }
    stats[STAT_OFFSET * p.channels.value + c] = (float)(share * total.first);
    stats[STAT_SLOPE * p.channels.value + c] = (float)(share * total.second * inverse * inverse);
}

KERNEL(GROUP_THREADS) norm_backward(IN(x), IN(stats), INOUT(dy), INOUT(dx), PARAMS(norm_params))
{
    LOCATE(x), LOCATE(stats), LOCATE(dy), LOCATE(dx);
    float values[THREAD_ITEMS];
    FOR_ITEMS (j, p.pixels * p.channels.value) {
        int pixel = ITEM(j);
        const int c = peel(&pixel, p.channels);
        const float centred = x[ITEM(j)] - stat(p, stats, STAT_MEAN, c);
        const float slope = p.keeps_dy ? dy[ITEM(j)]
                                       : derived(p.kind, p.alpha, p.beta,
                                                 normalized(p, stats, c, centred), dy[ITEM(j)]);
        values[j] = slope * stat(p, stats, STAT_SCALE, c) + stat(p, stats, STAT_OFFSET, c) +
                    centred * stat(p, stats, STAT_SLOPE, c);
    }
    FOR_ITEMS (j, p.pixels * p.channels.value)
        dx[ITEM(j)] = values[j];
}

/* Running statistics become part of the filters and the bias before them. */
KERNEL(GROUP_THREADS)
fold_norm(IN(w), IN(bias), IN(weight), IN(shift), IN(means), IN(variances), OUT(new_w),
          OUT(new_bias), PARAMS(fold_params))
{
    LOCATE(w), LOCATE(bias), LOCATE(weight), LOCATE(shift), LOCATE(means), LOCATE(variances);
    LOCATE(new_w), LOCATE(new_bias);
    const int item = GROUP_X * GROUP_THREADS + THREAD;
    if (item >= p.count)
        return;
    const int k = quotient(item, p.filter);
    const double scale = weight[k] / sqrt((double)variances[k] + p.epsilon);
    new_w[item] = w[item] * (float)scale;
    if (item == k * p.filter.value)
        new_bias[k] = (float)(((double)(bias ? bias[k] : 0) - means[k]) * scale + shift[k]);
}
