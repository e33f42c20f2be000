/* What the files of the CPU's engine share. */
#pragma once

#include "filter/engine.h"

struct filter_engine {
    filter_method method;
    const filter_kernels *kernels;
    int threads;
    int64_t k;
    /* All of these lie in one allocation, after the struct. */
    char *weights; /* [k][r][s]; or if separable, [k][r + s] */
    char *scratch; /* by thread */
    int64_t scratch_bytes;
    char *roots, *spectra, *tiles; /* of the FFT */
};

/* direct.c. The first works on this thread alone. */
void correlate_block(const filter_engine *e, const filter_block *block, range filters);
void run_direct(const filter_engine *e, const filter_block *block);
void run_separable(const filter_engine *e, const filter_block *block);
int64_t separable_scratch_bytes(const filter_method *m);

/* fft.c */
int64_t fft_tile_bytes(const filter_method *m);
int64_t fft_spectrum_bytes(const filter_method *m); /* of a filter */
int64_t fft_tile_count(const filter_method *m, int64_t k, int threads);
int64_t fft_scratch_bytes(const filter_method *m);
void fft_prepare(const filter_engine *e);
bool run_fft(const filter_engine *e, const filter_block *block);

/* outliers.c. Corrects a block that was computed without its NaN, infinite and huge
 * pixels. `scratch` holds an int64_t for each column. */
void restore_outliers(const filter_engine *e, const filter_block *block, int threads,
                      int64_t *scratch);
