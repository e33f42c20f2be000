/* The host's row of the filter's back ends. */
#include <math.h>

#include "filter/backend.h"
#include "kernels/filter_radix.h"

static int64_t longest_tile_side(int value_bytes)
{
    return (int64_t)1 << 20;
}

static double fft_cost(const filter_method *m, fft_work work)
{
    const double k = work.filters, t = (double)m->t, vector = 64.0 / m->value_bytes;
    const double points = (double)(m->tile_h * m->tile_w), plane = 2 * points * m->value_bytes;
    const double bytes = plane * (double)method_planes(m), vectors = 2 * points / vector;
    /* The planes of a volume go through the cache a strip at a time. */
    const double held = m->t > 1 ? bytes / 4 : bytes;
    const double spill =
        held <= 0.5 * MIB ? 0 : fmin(0.9 * log2(held / (0.5 * MIB)) + held / (2 * MIB), 9);
    const double stages =
        stage_count(m->tile_h, 64) + stage_count(m->tile_w * m->value_bytes / 64, 64);
    const double transform = vectors * (0.8 * stages + 0.2 * log2(points) + 5 + spill) + 300;
    const double kept = has_fp16_spectra(m) ? 0.5 : 1; /* of the bytes of a filter's spectrum */
    const double widening = has_fp16_spectra(m) ? 1 : 0;
    const double product = vectors * ((kept * t * plane * work.set > 12 * MIB ? 3 * kept : 0) +
                                      widening + 0.5 * (t - 1));
    const double first_touch = (plane * t * kept * k + 2 * bytes) / 8;
    const double pair = transform * (double)method_planes(m) * ceil(k / work.set) +
                        (transform + product) * (double)m->depth * k;
    return work.pairs * pair + transform * t * k + first_touch;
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
    .largest_odd_factor = LARGEST_ODD_FACTOR,
    .tile_sides = "16, 48, 80, 112 or 144",
    .longest_tile_side = longest_tile_side,
    .fft_cost = fft_cost,
    .chooses_fft = true,
    .is_host = true,
    .band_bytes = good_band_bytes,
    .create = create,
    .run = run,
    .destroy = destroy,
};
