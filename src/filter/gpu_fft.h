/* Filtering by FFT on a GPU, with the tiles that the CPU would cut. */
#pragma once

#include "filter/engine.h"

typedef struct gpu_fft gpu_fft;

/* A tile's sides are powers of two, up to this. */
int64_t gpu_fft_longest_side(int value_bytes);

/* `weights` are [k][r][s] on the device, and must outlive it. Destroy *made even on failure. */
pleat_status gpu_fft_create(gpu *g, const filter_method *method, const float *weights, int64_t k,
                            const filter_block *largest, gpu_fft **made, pleat_error *error);
void gpu_fft_destroy(gpu_fft *f);

/* A block on the host, and the device's copy of its pixels and room for its results. */
typedef struct {
    const filter_block *block;
    const float *in;
    float *out; /* [k][rows][cols] */
    /* Told of the results of each pair of tiles in which outliers were left out. */
    void (*met_outliers)(void *user, range rows, range cols);
    void *user;
} gpu_fft_job;

pleat_status gpu_fft_run(const gpu_fft *f, const gpu_fft_job *job, pleat_error *error);
