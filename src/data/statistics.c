#include "data/statistics.h"

#include <math.h>

static void add_bytes(pixel_sums *sums, const uint8_t *values, int64_t count)
{
    uint64_t sum = 0, squares = 0;
    for (int64_t i = 0; i < count; i++) {
        const uint64_t value = values[i];
        sum += value;
        squares += value * value;
    }
    sums->sum += (double)sum;
    sums->squares += (double)squares;
    sums->unit = 1.0 / UINT8_MAX;
}

/* The origin is the first value, so that a large mean does not cancel. */
static void add_floats(pixel_sums *sums, const float *values, int64_t count)
{
    if (sums->count == 0)
        sums->origin = values[0];
    for (int64_t i = 0; i < count; i++) {
        const double value = values[i] - sums->origin;
        sums->sum += value;
        sums->squares += value * value;
    }
    sums->unit = 1;
}

void sums_add(pixel_sums *sums, const void *pixels, pleat_pixel_type type, int64_t first,
              int64_t count)
{
    if (type == PLEAT_PIXEL_U8)
        add_bytes(sums, (const uint8_t *)pixels + first, count);
    else
        add_floats(sums, (const float *)pixels + first, count);
    sums->count += (double)count;
}

statistics statistics_of(pixel_sums sums)
{
    const double mean = sums.sum / sums.count, unit = sums.unit;
    return (statistics){sums.count, (sums.origin + mean) * unit,
                        fmax(sums.squares / sums.count - mean * mean, 0) * unit * unit};
}

statistics statistics_join(statistics a, statistics b)
{
    const double count = a.count + b.count, share = b.count / count, gap = b.mean - a.mean;
    return (statistics){count, a.mean + share * gap,
                        (1 - share) * (a.variance + share * gap * gap) + share * b.variance};
}

double statistics_deviation(statistics s)
{
    return s.variance > 1e-60 ? sqrt(s.variance) : 1;
}
