/* What each back end gives the filter: limits and costs to plan by, and an engine. */
#pragma once

#include "filter/engine.h"

/* One rank's share of a job by FFT. */
typedef struct {
    double pairs; /* of tiles */
    double filters;
    double set; /* filters that are in memory at once */
} fft_work;

typedef struct {
    /* A tile's side is 16 times a power of two, times an odd number up to this. */
    int64_t largest_odd_factor;
    const char *tile_sides; /* the same for a message */
    int64_t (*longest_tile_side)(int value_bytes);

    /* In the units of a direct sum's cost in plan.c. */
    double (*fft_cost)(const filter_method *m, fft_work work);
    bool chooses_fft; /* otherwise it takes an FFT only by name, or for the precision bf16 */
    bool is_host;     /* it alone has Winograd, an FFT of volumes, and blocks with a pixel_source */

    /* Of a band and its results, for the best speed. */
    int64_t (*band_bytes)(int threads);

    /* `weights` must outlive the engine. `largest` gives the sizes and strides of the largest
     * block. Destroy *engine even on failure. */
    pleat_status (*create)(const compute_device *device, const filter_method *method,
                           const double *weights, int64_t k, const filter_block *largest,
                           void **engine, pleat_error *error);
    /* The block is in host memory, and the rows of each filter's results follow each other
     * without a gap in each plane. It sets *met_outliers where filter_engine_run would. */
    pleat_status (*run)(void *engine, const filter_block *block, bool *met_outliers,
                        pleat_error *error);
    void (*destroy)(void *engine); /* accepts NULL */
} filter_backend;

extern const filter_backend filter_on_cpu, filter_on_gpu;

static inline const filter_backend *filter_backend_of(const compute_device *device)
{
    static const filter_backend *const rows[BACKEND_COUNT] = {
        [BACKEND_CPU] = &filter_on_cpu, [BACKEND_GPU] = &filter_on_gpu};
    return rows[device->kind];
}
