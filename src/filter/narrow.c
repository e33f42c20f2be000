#include "filter/narrow.h"

#include <math.h>

enum { SAMPLES = 8 }; /* along each side */

pixel_sample sample_pixels(const filter_method *m, const filter_block *block)
{
    const int64_t rows = block->rows + m->r - 1, cols = block->cols + m->s - 1;
    double sum = 0, count = 0;
    float largest = 0;
    for (int64_t i = 1; i / 2 < SAMPLES; i += 2) {
        const float *const row = (const float *)block->in + i * rows / 2 / SAMPLES * block->in_row;
        for (int64_t j = 1; j / 2 < SAMPLES; j += 2) {
            const float pixel = row[j * cols / 2 / SAMPLES];
            if (fabsf(pixel) <= LARGEST_FP32_PIXEL) {
                sum += pixel;
                count++;
                largest = fmaxf(largest, fabsf(pixel));
            }
        }
    }
    return (pixel_sample){(float)(sum / fmax(count, 1)), largest};
}

bool pixels_are_zero(const filter_method *m, const filter_block *block)
{
    for (int64_t y = 0; y < block->rows + m->r - 1; y++)
        for (int64_t x = 0; x < block->cols + m->s - 1; x++)
            if (((const float *)block->in)[y * block->in_row + x] != 0)
                return false;
    return true;
}

/* A ratio of 16 between the norms bounds the relative error of one rounding by 2^-7. */
bool is_accurate(double whole, double kept)
{
    return isfinite(kept) && whole <= 256 * kept;
}
