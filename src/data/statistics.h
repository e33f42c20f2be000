/* The mean and spread of pixels, with bytes counted as 0 to 1. */
#pragma once

#include <pleat/data.h>

typedef struct {
    double count, mean, variance;
} statistics;

/* Running sums of bytes or floats. Start from {0}. */
typedef struct {
    double count, unit;
    double origin, sum, squares; /* the sums are of differences from the origin */
} pixel_sums;

/* Adds `count` values from value `first` on. */
void sums_add(pixel_sums *sums, const void *pixels, pleat_pixel_type type, int64_t first,
              int64_t count);

statistics statistics_of(pixel_sums sums);

/* Of both sets together. One of them may be {0}. */
statistics statistics_join(statistics a, statistics b);

/* What to divide by: 1 for flat images, which are centred and not scaled. */
double statistics_deviation(statistics s);
