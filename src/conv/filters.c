#include "conv/filters.h"

#include "base/memory.h"
#include "conv/sums.h"

void gather_filters(const conv_plan *plan, const float *w, int64_t group, range sources,
                    range results, filter_block to)
{
    const conv_geometry *g = &plan->task.geometry;
    const int64_t taps = geometry_taps(g), filter = g->c / g->groups * taps;
    const int64_t count = range_size(results);
    w += group * (g->k / g->groups) * filter;

    if (!is_grad_input(&plan->task) || geometry_is_depthwise(g)) {
        const transposition t = {count,   range_size(sources) * taps, filter,
                                 taps,    to.source_stride,           to.tap_stride,
                                 to.width};
        const float *from = w + results.first * filter + sources.first * taps;
        plan->cpu.kernels->to_lines(&t, from, to.start);
        survey_filters(plan, from, count, t.cols, filter);
        return;
    }
    /* This comes first because it fetches the rows faster than the transpositions would. */
    survey_filters(plan, w + sources.first * filter + results.first * taps, range_size(sources),
                   count * taps, filter);
    const transposition t = {count, taps, taps, taps, 0, to.tap_stride, to.width};
    for (int64_t k = sources.first; k < sources.end; k++, to.start += to.source_stride) {
        const float *from = w + k * filter + results.first * taps;
        if (taps == 1) {
            floats_copy(to.start, from, count);
            floats_zero(to.start + count, to.width - count);
        } else {
            plan->cpu.kernels->to_lines(&t, from, to.start);
        }
    }
}

void scatter_filters(const conv_plan *plan, filter_block from, int64_t group, range sources,
                     range results, float *dw)
{
    const conv_geometry *g = &plan->task.geometry;
    const int64_t taps = geometry_taps(g), filter = g->c / g->groups * taps;
    dw += group * (g->k / g->groups) * filter;
    if (is_grad_input(&plan->task)) {
        const transposition t = {range_size(results), taps, taps, taps, 0, from.tap_stride, 0};
        for (int64_t k = sources.first; k < sources.end; k++, from.start += from.source_stride)
            plan->cpu.kernels->from_lines(&t, from.start, dw + k * filter + results.first * taps);
        return;
    }
    const transposition t = {range_size(results),
                             range_size(sources) * taps,
                             filter,
                             taps,
                             from.source_stride,
                             from.tap_stride,
                             0};
    plan->cpu.kernels->from_lines(&t, from.start,
                                  dw + results.first * filter + sources.first * taps);
}

enum { FILTER_BLOCK = 64, COLUMN_BLOCK = 144 };

typedef struct {
    const conv_plan *plan;
    float *sums, *dw;
} finish_job;

static void write_filters(const void *shared, int64_t item, int thread)
{
    const finish_job *job = shared;
    const conv_geometry *g = &job->plan->task.geometry;
    const int64_t taps = geometry_taps(g), channels = g->c / g->groups;
    const range filters = block_range(item, FILTER_BLOCK, g->k);
    const int64_t step = ceil_div(COLUMN_BLOCK, taps);
    for (int64_t c = 0; c < channels; c += step) {
        const filter_block from = {job->sums + c * g->k + filters.first, channels * g->k, g->k, 0};
        scatter_filters(job->plan, from, 0, (range){c, min64(c + step, channels)}, filters,
                        job->dw);
    }
}

void finish_weight_gradient(const conv_plan *plan, float *partials, int64_t count, float *dw)
{
    const conv_geometry *g = &plan->task.geometry;
    const int64_t stride = partial_gradient_floats(g);
    if (count > 1)
        sum_arrays(&plan->cpu, partials + stride, count - 1, stride, partials, geometry_w_size(g),
                   true);
    const finish_job job = {plan, partials, dw};
    parallel_for(plan->cpu.threads, ceil_div(g->k, FILTER_BLOCK), write_filters, &job);
}
