#include "conv/bounds.h"

#include <math.h>

/* Every count of a convolution is the product of one for each axis. */
typedef struct {
    double pairs, weighted_pairs; /* of a tap and an output, that meet a real input */
    int64_t inputs, taps, outputs;
} axis_work;

/* Counts what `next` adds to a union of ranges that rise, and that ends at *covered. */
static int64_t newly_covered(range next, int64_t *covered)
{
    const int64_t fresh = max64(next.end - max64(next.first, *covered), 0);
    *covered = fresh > 0 ? next.end : *covered;
    return fresh;
}

static axis_work axis_work_of(const conv_axis *a)
{
    /* Taps this far apart are of one class: they read the same phase of the stride. */
    int64_t period = 1;
    while (period < a->taps && period * a->dilation % a->stride != 0)
        period++;
    axis_work work = {0};
    for (int64_t first = 0; first < period; first++) {
        const double root = sqrt((double)ceil_div(a->taps - first, period));
        int64_t covered = INT64_MIN;
        for (int64_t tap = first; tap < a->taps; tap += period) {
            const range outputs = axis_outputs_of_tap(a, tap);
            const int64_t shift = (tap - first) * a->dilation / a->stride;
            work.pairs += (double)range_size(outputs);
            work.weighted_pairs += (double)range_size(outputs) / root;
            work.taps += range_size(outputs) > 0;
            work.inputs +=
                newly_covered((range){outputs.first + shift, outputs.end + shift}, &covered);
        }
    }
    for (int64_t tap = a->taps - 1, covered = 0; tap >= 0; tap--)
        work.outputs += newly_covered(axis_outputs_of_tap(a, tap), &covered);
    return work;
}

conv_work conv_work_of(const conv_geometry *g)
{
    const int64_t filter_channels = g->k * (g->c / g->groups);
    int64_t inputs = g->n * g->c, weights = filter_channels, outputs = g->n * g->k;
    conv_work work = {.multiplies = (double)g->n * (double)filter_channels};
    work.weighted = work.multiplies;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const axis_work along = axis_work_of(&g->axes[axis]);
        work.multiplies *= along.pairs;
        work.weighted *= along.weighted_pairs;
        inputs *= along.inputs;
        weights *= along.taps;
        outputs *= along.outputs;
    }
    work.touched = (double)(inputs + weights + outputs);
    return work;
}

pleat_bound conv_bound(const conv_work *work, double memory, double processors)
{
    const double multiplies = work->multiplies / processors, weighted = work->weighted / processors;
    pleat_bound b = {.compulsory = work->touched / processors,
                     .footprint = 3 * fmax(cbrt(weighted * weighted), sqrt(multiplies)),
                     .large_filter = fmax(9 * multiplies / (4 * memory) - memory, 0),
                     .small_filter = fmax(2 * weighted / sqrt(memory) - 2 * memory, 0)};
    b.best = fmax(fmax(b.compulsory, b.footprint), fmax(b.large_filter, b.small_filter));
    b.binding = b.best == b.compulsory     ? "compulsory"
                : b.best == b.footprint    ? "footprint"
                : b.best == b.large_filter ? "large_filter"
                                           : "small_filter";
    return b;
}
