/* The mean and spread of pixels, with bytes counted as 0 to 1. */
#pragma once

#include <pleat/data.h>

typedef struct {
    double count, mean, variance;
} statistics;

/* Of `runs` runs of `length` values, `stride` apart, from value `first` on. */
statistics statistics_of(const void *pixels, pleat_pixel_type type, int64_t first, int64_t runs,
                         int64_t stride, int64_t length);

/* Of both sets together. One of them may be {0}. */
statistics statistics_join(statistics a, statistics b);

/* What to divide by: 1 for flat images, which are centred and not scaled. */
double statistics_deviation(statistics s);
