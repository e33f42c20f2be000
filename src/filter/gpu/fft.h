/* Filtering by FFT on a GPU, with the tiles that the CPU would cut. */
#pragma once

#include "filter/method.h"

typedef struct gpu_fft gpu_fft;

/* A tile's sides are powers of two, up to this. */
int64_t gpu_fft_longest_side(int value_bytes);

/* `weights` are [k][r][s] on the device. Destroy *made even on failure. */
pleat_status gpu_fft_create(gpu *g, const filter_method *method, const float *weights, int64_t k,
                            const filter_block *largest, gpu_fft **made, pleat_error *error);
void gpu_fft_destroy(gpu_fft *f);

/* For a block on the host, whose pixels are `in` on the device; `out` is [k][rows][cols] there.
 * With spectra in 16 bits, *circular_rms becomes the fp16_circular_rms of each pair and filter. */
pleat_status gpu_fft_run(const gpu_fft *f, const filter_block *block, const float *in, float *out,
                         const double **circular_rms, pleat_error *error);
