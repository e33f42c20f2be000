#include "conv/bounds.h"

#include <math.h>

/* Every count of a convolution is the product of one for its rows and one for its columns. */
typedef struct {
    double pairs, weighted_pairs; /* of a tap and an output, that meet a real input */
    int64_t inputs, taps, outputs;
} axis_work;

static range outputs_of_tap(const conv_axis *a, int64_t tap)
{
    const int64_t offset = tap * a->dilation - a->pad;
    const int64_t first = clamp64(-floor_div(offset, a->stride), 0, a->out);
    return (range){first, clamp64(floor_div(a->in - 1 - offset, a->stride) + 1, first, a->out)};
}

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
            const range outputs = outputs_of_tap(a, tap);
            const int64_t shift = (tap - first) * a->dilation / a->stride;
            work.pairs += (double)range_size(outputs);
            work.weighted_pairs += (double)range_size(outputs) / root;
            work.taps += range_size(outputs) > 0;
            work.inputs +=
                newly_covered((range){outputs.first + shift, outputs.end + shift}, &covered);
        }
    }
    for (int64_t tap = a->taps - 1, covered = 0; tap >= 0; tap--)
        work.outputs += newly_covered(outputs_of_tap(a, tap), &covered);
    return work;
}

conv_work conv_work_of(const conv_geometry *g)
{
    const axis_work rows = axis_work_of(&g->rows), cols = axis_work_of(&g->cols);
    const int64_t filter_planes = g->k * (g->c / g->groups);
    const double planes = (double)g->n * (double)filter_planes;
    return (conv_work){.multiplies = planes * rows.pairs * cols.pairs,
                       .weighted = planes * rows.weighted_pairs * cols.weighted_pairs,
                       .touched = (double)(g->n * g->c * rows.inputs * cols.inputs +
                                           filter_planes * rows.taps * cols.taps +
                                           g->n * g->k * rows.outputs * cols.outputs)};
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
