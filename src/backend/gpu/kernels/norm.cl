/* Batch, instance and group norm in NHWC, with their residual sum and activation. Each pass sums
 * over parts of a set of pixels, turns the sums into a few numbers for each channel, and applies
 * those to every pixel. GROUP_Z is the set.
 *
 * A thread sums a short run in floats, about its first value, and the runs are added in doubles. So
 * a mean of 1e4 does not drown a deviation of 0.1. Sums are [set][part][2][channel]. */
#include "backend/gpu/kernels/shared/activations.cl"

typedef struct {
    double first, second;
} two_sums;

/* As LOCATE, but at the set's own share of an array. */
#define IN_SET(name, floats) name += name##_at + (name ? (int64_t)GROUP_Z * (floats) : 0)
#define TENSOR(name) IN_SET(name, p.pixels *p.channels.value)
#define SUMS(name, parts) IN_SET(name, 4 * (parts)*p.channels.value)
#define STATS(name) IN_SET(name, STAT_ROWS *p.channels.value)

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
    TENSOR(x), SUMS(sums, p.parts);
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

DEVICE void store_norm(norm_params p, int c, double mean, double variance, float weight, float bias,
                       GLOBAL float *stats)
{
    const double inverse = 1 / sqrt(variance + p.epsilon), scale = weight * inverse;
    stats[STAT_MEAN * p.channels.value + c] = (float)mean;
    stats[STAT_MEAN_REST * p.channels.value + c] = (float)(mean - (float)mean);
    stats[STAT_SCALE * p.channels.value + c] = (float)scale;
    stats[STAT_SHIFT * p.channels.value + c] = (float)(bias + ((float)mean - mean) * scale);
    stats[STAT_INVERSE * p.channels.value + c] = (float)inverse;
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
    store_norm(p, c, mean, variance, weight[c], bias[c], stats);
}

DEVICE float normalized(norm_params p, const GLOBAL float *stats, int channel, float centred)
{
    return centred * stat(p, stats, STAT_SCALE, channel) + stat(p, stats, STAT_SHIFT, channel);
}

KERNEL(GROUP_THREADS) norm_forward(IN(x), IN(addend), IN(stats), OUT(y), PARAMS(norm_params))
{
    TENSOR(x), TENSOR(addend), STATS(stats), TENSOR(y);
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
    TENSOR(x), TENSOR(y), TENSOR(more_dy), STATS(stats), TENSOR(dy), SUMS(sums, p.parts);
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
        second += slope * (centred - stat(p, stats, STAT_MEAN_REST, c));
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
    TENSOR(x), STATS(stats), TENSOR(dy), TENSOR(dx);
    float values[THREAD_ITEMS];
    FOR_ITEMS (j, p.pixels * p.channels.value) {
        int pixel = ITEM(j);
        const int c = peel(&pixel, p.channels);
        const float centred = x[ITEM(j)] - stat(p, stats, STAT_MEAN, c);
        const float slope = p.keeps_dy ? dy[ITEM(j)]
                                       : derived(p.kind, p.alpha, p.beta,
                                                 normalized(p, stats, c, centred), dy[ITEM(j)]);
        values[j] = slope * stat(p, stats, STAT_SCALE, c) + stat(p, stats, STAT_OFFSET, c) +
                    (centred - stat(p, stats, STAT_MEAN_REST, c)) * stat(p, stats, STAT_SLOPE, c);
    }
    FOR_ITEMS (j, p.pixels * p.channels.value)
        dx[ITEM(j)] = values[j];
}

/* ---- Instance and group norm first add up the parts. Then a thread takes a channel. ---- */

KERNEL(GROUP_THREADS) norm_totals(IN(sums), OUT(totals), PARAMS(norm_params))
{
    SHARED double shares[2 * GROUP_THREADS];
    SUMS(sums, p.parts), SUMS(totals, 1);
    const int c = GROUP_X * p.lanes + THREAD % p.lanes;
    const two_sums total = add_parts(p, c, sums, shares);
    if (THREAD < p.lanes && c < p.channels.value) {
        ((GLOBAL double *)totals)[c] = total.first;
        ((GLOBAL double *)totals)[p.channels.value + c] = total.second;
    }
}

/* The means over the group of channel c. The weights are optional. */
DEVICE two_sums group_means(norm_params p, int c, const GLOBAL float *totals,
                            const GLOBAL float *weight)
{
    const GLOBAL double *from = (const GLOBAL double *)totals;
    const int first = c - c % p.group_channels;
    two_sums sum = {0, 0};
    for (int i = first; i < first + p.group_channels; i++) {
        const double share = (weight ? weight[i] : 1) / (double)p.population;
        sum.first += share * from[i];
        sum.second += share * from[p.channels.value + i];
    }
    return sum;
}

KERNEL(GROUP_THREADS)
group_statistics(IN(totals), IN(weight), IN(bias), OUT(stats), PARAMS(norm_params))
{
    SUMS(totals, 1), LOCATE(weight), LOCATE(bias), STATS(stats);
    const int c = GROUP_X * GROUP_THREADS + THREAD;
    if (c >= p.channels.value)
        return;
    const two_sums means = group_means(p, c, totals, 0);
    const double variance = means.second - means.first * means.first;
    store_norm(p, c, means.first, variance < 0 ? 0 : variance, weight ? weight[c] : 1,
               bias ? bias[c] : 0, stats);
}

KERNEL(GROUP_THREADS) group_gradients(IN(totals), IN(weight), OUT(stats), PARAMS(norm_params))
{
    SUMS(totals, 1), LOCATE(weight), STATS(stats);
    const int c = GROUP_X * GROUP_THREADS + THREAD;
    if (c >= p.channels.value)
        return;
    const two_sums means = group_means(p, c, totals, weight);
    const double inverse = stat(p, stats, STAT_INVERSE, c);
    stats[STAT_OFFSET * p.channels.value + c] = (float)(-inverse * means.first);
    stats[STAT_SLOPE * p.channels.value + c] = (float)(-inverse * inverse * inverse * means.second);
}

KERNEL(GROUP_THREADS)
group_parameter_gradients(IN(totals), IN(stats), OUT(dweight), OUT(dbias), PARAMS(norm_params))
{
    LOCATE(totals), LOCATE(stats), LOCATE(dweight), LOCATE(dbias);
    const GLOBAL double *from = (const GLOBAL double *)totals;
    const int c = GROUP_X * GROUP_THREADS + THREAD;
    if (c >= p.channels.value)
        return;
    two_sums sum = {0, 0};
    for (int set = 0; set < p.sets; set++, from += 2 * p.channels.value) {
        sum.first += from[c];
        sum.second +=
            from[p.channels.value + c] * stat(p, stats, set * STAT_ROWS + STAT_INVERSE, c);
    }
    dweight[c] = (float)sum.second;
    if (dbias)
        dbias[c] = (float)sum.first;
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
    const double scale = variances ? weight[k] / sqrt((double)variances[k] + p.epsilon) : weight[k];
    new_w[item] = w[item] * (float)scale;
    if (item == k * p.filter.value)
        new_bias[k] = (float)(((double)(bias ? bias[k] : 0) - (means ? means[k] : 0)) * scale +
                              (shift ? shift[k] : 0));
}
