/* What keeps an FFT with 16-bit spectra accurate, on any device.
 *
 * Rounding changes each frequency by at most 2^-11, so the error is at most that share of the whole
 * circular result of a pair of tiles. That may dwarf the part that is kept, as where a steep ramp
 * wraps round under a filter that sums to 0. So the two are measured, and a filter whose results
 * fail the comparison is done again with whole spectra. */
#pragma once

#include "filter/method.h"

/* Of some pixels spread over a block of floats. Tiles are filled up with it, because zeros would be
 * a step as high as that. */
float sampled_mean(const filter_method *m, const filter_block *block);

/* The root mean square of a circular result, from the sums of the squares of all of it and of
 * results that are kept; or infinity, if it dwarfs those. */
double fp16_circular_rms(const filter_method *m, double whole, double kept);
