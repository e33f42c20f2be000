/* A rectifier with slopes; see kernels/slopes.h for x, v and the terms. */
#include "backend/gpu/kernels/slopes_params.h"

DEVICE float sloped(float x, float v, float slope)
{
    return x > 0 ? v : slope * v;
}

KERNEL(GROUP_THREADS)
apply_slopes(INOUT(x), INOUT(v), IN(slopes), INOUT(result), PARAMS(slopes_params))
{
    LOCATE(x), LOCATE(v), LOCATE(slopes), LOCATE(result);
    float values[THREAD_ITEMS];
    FOR_ITEMS (j, p.count) {
        int pixel = ITEM(j);
        const float slope = slopes[peel(&pixel, p.slope_count)];
        values[j] = sloped(x[ITEM(j)], v[ITEM(j)], slope);
    }
    FOR_ITEMS (j, p.count)
        result[ITEM(j)] = values[j];
}

/* A thread takes every p.threads-th value, all of one slope, and leaves the sum of their terms. It
 * loads several before it stores any, as the result may be v. */
KERNEL(GROUP_THREADS)
sum_slope_terms(IN(x), INOUT(v), IN(slopes), INOUT(result), OUT(sums), PARAMS(slopes_params))
{
    LOCATE(x), LOCATE(v), LOCATE(slopes), LOCATE(result), LOCATE(sums);
    const int own = GROUP_X * GROUP_THREADS + THREAD;
    if (own >= p.threads)
        return;
    int pixel = own;
    const float slope = slopes[peel(&pixel, p.slope_count)];
    const int terms = (p.count - 1 - own) / p.threads + 1;
    float sum = 0;
    for (int first = 0; first < terms; first += THREAD_ITEMS) {
        float values[THREAD_ITEMS];
        FOR_UNROLLED (j, THREAD_ITEMS) {
            if (first + j < terms) {
                const int at = own + (first + j) * p.threads;
                sum += x[at] > 0 ? 0 : x[at] * v[at];
                values[j] = sloped(x[at], v[at], slope);
            }
        }
        FOR_UNROLLED (j, THREAD_ITEMS)
            if (result && first + j < terms)
                result[own + (first + j) * p.threads] = values[j];
    }
    sums[own] = sum;
}
