#include "data/statistics.h"

#include <math.h>
#include <stdbool.h>

statistics statistics_of(const void *pixels, pleat_pixel_type type, int64_t first, int64_t runs,
                         int64_t stride, int64_t length)
{
    const bool bytes = type == PLEAT_PIXEL_U8;
    /* Sums of floats are taken about the first value, so that a large mean does not cancel. */
    const double origin = bytes ? 0 : ((const float *)pixels)[first];
    double sum = 0, squares = 0;
    for (int64_t run = 0; run < runs; run++, first += stride) {
        uint64_t byte_sum = 0, byte_squares = 0;
        for (int64_t i = 0; bytes && i < length; i++) {
            const uint64_t value = ((const uint8_t *)pixels)[first + i];
            byte_sum += value;
            byte_squares += value * value;
        }
        sum += (double)byte_sum;
        squares += (double)byte_squares;
        for (int64_t i = 0; !bytes && i < length; i++) {
            const double value = ((const float *)pixels)[first + i] - origin;
            sum += value;
            squares += value * value;
        }
    }
    const double count = (double)(runs * length), mean = sum / count, unit = bytes ? 1.0 / 255 : 1;
    return (statistics){count, (origin + mean) * unit,
                        fmax(squares / count - mean * mean, 0) * unit * unit};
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
