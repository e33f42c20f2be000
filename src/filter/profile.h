/* What the bounds on rounding need to know of a filter's weights. */
#pragma once

#include "filter/method.h"

enum { POSITIVE, NEGATIVE, ZERO, SIGNS };

typedef struct {
    double l1, l2, least; /* norms, and the least magnitude that is not 0 */
    double flushed;       /* the sum of the magnitudes that are denormal as values */
    bool has[SIGNS];
    int64_t samples[SIGNS]; /* a tap of each sign that it has, and else 0 */
} weight_facts;

typedef struct {
    weight_facts facts; /* if the method is separable, of the column */
    weight_facts row;   /* and then of the row */
    /* For an FFT: */
    double *cell_weights; /* for each cell of taps, the sum of the least magnitude of each run */
    stretch *stretches;   /* the heavy part of each row of each plane, heaviest first */
} filter_profile;

/* Of the arrays that a profile points to. */
int64_t profile_bytes(const filter_method *m);

filter_profile profile_of(const filter_method *m, const double *weights, void *arrays);
