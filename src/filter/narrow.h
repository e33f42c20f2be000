/* What keeps an FFT with 16-bit spectra accurate, on any device.
 *
 * Rounding changes each frequency by at most 2^-11, so the error is at most that share of the whole
 * circular result of a pair of tiles. That may dwarf the part that is kept, as where a steep ramp
 * wraps round under a filter that sums to 0. So the two are measured, and a filter whose results
 * fail the comparison is done again with floats. So is a pair with outliers, since results that
 * will be replaced would count as kept. */
#pragma once

#include "filter/engine.h"

/* Of some pixels spread over a block of floats, without the outliers. Tiles are filled up with the
 * mean, because zeros would be a step as high as that. */
typedef struct {
    float mean, largest;
} pixel_sample;

pixel_sample sample_pixels(const filter_method *m, const filter_block *block);
bool pixels_are_zero(const filter_method *m, const filter_block *block);

/* From the sums of the squares of all of the circular result, and of results that are kept. */
bool is_accurate(double whole, double kept);
