/* Lower bounds on the words that a direct convolution moves to and from a fast memory. They hold
 * for all three passes; docs/communication.md derives them. */
#pragma once

#include <pleat/plan.h>

#include "tensor/geometry.h"

/* What is left of a problem without its padding, and the pixels that a stride skips. */
typedef struct {
    double multiplies;
    double weighted; /* each multiply over the root of the number of taps in its class */
    double touched;  /* words of the input, the filters and the output */
} conv_work;

/* Takes time in proportion to the sum of the filter's sides. */
conv_work conv_work_of(const conv_geometry *g);

/* For the busiest of `processors`, each of which has `memory` words. */
pleat_bound conv_bound(const conv_work *work, double memory, double processors);
