/* Elementwise multiplication with broadcasting, and sums of such products. */
#include "backend/gpu/kernels/multiply_params.h"

/* Where the first term of result `item` is in an operand. */
DEVICE int first_term(multiply_params p, factor_strides strides, int item)
{
    const int channel = peel(&item, p.channels), pixel = peel(&item, p.pixels);
    return item * strides.sample + pixel * strides.pixel + channel * strides.channel;
}

/* For results of one term. */
KERNEL(GROUP_THREADS) multiply(INOUT(a), INOUT(b), INOUT(result), PARAMS(multiply_params))
{
    LOCATE(a), LOCATE(b), LOCATE(result);
    float values[THREAD_ITEMS];
    FOR_ITEMS (j, p.count)
        values[j] = a[first_term(p, p.a, ITEM(j))] * b[first_term(p, p.b, ITEM(j))];
    FOR_ITEMS (j, p.count)
        result[ITEM(j)] = values[j];
}

/* Every p.lanes-th term, from `lane` on. Short runs are summed first, which rounds far less. */
DEVICE float sum_of_terms(multiply_params p, const GLOBAL float *a, const GLOBAL float *b, int lane)
{
    const int run = 64 * p.lanes;
    float total = 0;
    for (int first = lane; first < p.terms; first += run) {
        const int end = min(first + run, p.terms);
        float sum = 0;
        FOR_STEPS (term, first, end, p.lanes) {
            int pixel = term;
            const int channel = peel(&pixel, p.summed_channels);
            sum += a[pixel * p.a.pixel + channel * p.a.channel] *
                   b[pixel * p.b.pixel + channel * p.b.channel];
        }
        total += sum;
    }
    return total;
}

/* Neighbouring threads take neighbouring channels, whether those are terms or results. */
KERNEL(GROUP_THREADS) sum_products(IN(a), IN(b), OUT(result), PARAMS(multiply_params))
{
    SHARED float shares[GROUP_THREADS];
    LOCATE(a), LOCATE(b), LOCATE(result);
    const int across = GROUP_THREADS / p.lanes;
    const int lane_step = p.summed_channels.value > 1 ? 1 : across;
    const int lane = THREAD / lane_step % p.lanes;
    const int item = GROUP_X * across + (lane_step == 1 ? THREAD / p.lanes : THREAD % across);
    shares[THREAD] = item < p.count ? sum_of_terms(p, a + first_term(p, p.a, item),
                                                   b + first_term(p, p.b, item), lane)
                                    : 0;
    for (int gap = p.lanes / 2; gap > 0; gap /= 2) {
        BARRIER();
        if (lane < gap)
            shares[THREAD] += shares[THREAD + gap * lane_step];
    }
    if (lane == 0 && item < p.count)
        result[item] = shares[THREAD];
}
