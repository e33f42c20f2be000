#include "filter/fp16_spectra.h"

#include <math.h>

enum { SAMPLES = 8 }; /* along each side */

float sampled_mean(const filter_method *m, const filter_block *block)
{
    const int64_t rows = block->rows + m->r - 1, cols = block->cols + m->s - 1;
    double sum = 0;
    for (int64_t i = 1; i / 2 < SAMPLES; i += 2) {
        const float *const row = (const float *)block->in + i * rows / 2 / SAMPLES * block->in_row;
        for (int64_t j = 1; j / 2 < SAMPLES; j += 2)
            sum += row[j * cols / 2 / SAMPLES];
    }
    return (float)(sum / (SAMPLES * SAMPLES));
}

/* A ratio of 16 between the norms bounds the relative error of one rounding by 2^-7. */
double fp16_circular_rms(const filter_method *m, double whole, double kept)
{
    return isfinite(kept) && whole <= 256 * kept ? sqrt(whole / (double)(2 * m->tile_h * m->tile_w))
                                                 : INFINITY;
}
