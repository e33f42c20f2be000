/* The host's row of the filter's back ends. */
#include <math.h>

#include "filter/backend.h"

static int64_t longest_tile_side(int value_bytes)
{
    return (int64_t)1 << 20;
}

static double fft_cost(const filter_method *m, fft_work work)
{
    const double k = work.filters, vector = 64.0 / m->value_bytes;
    const double points = (double)(m->tile_h * m->tile_w), bytes = 2 * points * m->value_bytes;
    const double spill = bytes <= 0.3 * MIB    ? 0
                         : bytes <= 2.75 * MIB ? 2
                         : bytes <= 5 * MIB    ? 3
                         : bytes <= 9 * MIB    ? 8
                                               : 10;
    const double transform = 2 * points / vector * (0.6 * log2(points) + 5 + spill) + 300;
    const double kept = has_fp16_spectra(m) ? 0.5 : 1; /* of the bytes of a filter's spectrum */
    const double widening = has_fp16_spectra(m) ? 1 : 0;
    const double fetch =
        2 * points / vector * ((kept * bytes * work.set > 12 * MIB ? 3 * kept : 0) + widening);
    const double first_touch = bytes * (kept * k + 2) / 8;
    return work.pairs * (transform * ceil(k / work.set) + (transform + fetch) * k) + transform * k +
           first_touch;
}

/* For each thread: enough to outweigh waking it, and little enough to stay in L3. */
static int64_t good_band_bytes(int threads)
{
    return 4 * MIB * threads;
}

static pleat_status create(const compute_device *device, const filter_method *method,
                           const double *weights, int64_t k, const filter_block *largest,
                           void **engine, pleat_error *error)
{
    filter_engine *made;
    const pleat_status status =
        filter_engine_create(&device->cpu, method, weights, k, ENGINE_COMPUTES, &made, error);
    *engine = made;
    return status;
}

static pleat_status run(void *engine, const filter_block *block, bool *met_outliers,
                        pleat_error *error)
{
    return filter_engine_run(engine, block, NULL, met_outliers, error);
}

static void destroy(void *engine)
{
    filter_engine_destroy(engine);
}

const filter_backend filter_on_cpu = {
    .largest_odd_factor = 5,
    .tile_sides = "16, 48 or 80",
    .longest_tile_side = longest_tile_side,
    .fft_cost = fft_cost,
    .chooses_fft = true,
    .band_bytes = good_band_bytes,
    .create = create,
    .run = run,
    .destroy = destroy,
};
