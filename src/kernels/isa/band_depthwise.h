/* Rows of a depthwise convolution; see kernels/bands.h. A register tile is a run of results along a
 * row, for one vector of channels. Each source is loaded once for all the taps of a row that meet
 * it, and a source in the padding is branched over. */
#pragma once

#include "kernels/bands.h"
#include "kernels/isa/activations.h"
#include "kernels/isa/add_product.h"

enum { RUN_RESULTS = REGISTERS / 2 };

/* Constant in every instance. */
typedef struct {
    int taps, stride;
    bool ragged; /* the vector has fewer than LANES channels */
} depthwise_form;

typedef struct {
    int64_t rows;                         /* of taps that are not in the padding */
    int64_t offsets[MOST_DEPTHWISE_TAPS]; /* of their sources */
    const float *x, *w;                   /* at the first source and the first row that exist */
    float *y;
    range sources; /* that exist, counted from the first of the first window */
    int64_t results;
    int64_t x_step, y_step;
} depthwise_run;

INLINE void add_tap_row(depthwise_form form, vec sums[RUN_RESULTS], const float *x, int64_t step,
                        range sources, const float *w, int64_t width)
{
    vec weights[MOST_DEPTHWISE_TAPS];
    FOR_UNROLLED (tap, form.taps)
        weights[tap] = vec_load(w + tap * LANES);
    /* Two loops, since no more than 32 turns of one are unrolled. */
    FOR_UNROLLED (place, RUN_RESULTS + (form.taps - 1) / form.stride) {
        FOR_UNROLLED (phase, form.stride) {
            const int64_t j = place * form.stride + phase;
            if (__builtin_expect(j >= sources.end, 0))
                return;
            if (j + 1 < form.taps && j < sources.first)
                continue;
            const vec source = vec_load_n(x, width);
            x += step;
            OPAQUE(x);
            FOR_UNROLLED (back, ceil_div(form.taps - phase, form.stride))
                if (place >= back && place - back < RUN_RESULTS)
                    sums[place - back] = add_product(sums[place - back], source,
                                                     weights[phase + back * form.stride]);
        }
    }
}

INLINE void compute_run(depthwise_form form, const depthwise_rows *d, const depthwise_run *run,
                        range channels)
{
    const int64_t width = form.ragged ? range_size(channels) % LANES : LANES,
                  taps = d->down.taps * form.taps, x_step = run->x_step, y_step = run->y_step,
                  results = run->results;
    const range sources = run->sources;
    const result_bounds bounds = d->bounds;
    for (int64_t channel = channels.first; channel < channels.end; channel += LANES) {
        vec sums[RUN_RESULTS];
        FOR_UNROLLED (i, RUN_RESULTS)
            sums[i] = vec_load(d->bias + channel);
        const float *w = run->w + channel * taps;
        for (int64_t row = 0; row < run->rows; row++, w += (int64_t)form.taps * LANES)
            add_tap_row(form, sums, run->x + run->offsets[row] + channel, x_step, sources, w,
                        width);
        float *y = run->y + channel;
        FOR_UNROLLED (i, RUN_RESULTS) {
            if (__builtin_expect(i >= results, 0))
                break;
            vec_store_n(y, bounds.applies ? vec_clamp(sums[i], bounds.low, bounds.high) : sums[i],
                        width);
            y += y_step;
            OPAQUE(y);
        }
    }
}

typedef void run_function(const depthwise_rows *d, const depthwise_run *run, range channels);

#define RUN_INSTANCE(taps, stride, ragged)                                                 \
    static void run_##taps##_##stride##_##ragged(const depthwise_rows *d,                  \
                                                 const depthwise_run *run, range channels) \
    {                                                                                      \
        compute_run((depthwise_form){taps, stride, ragged}, d, run, channels);             \
    }
#define RUN_ENTRY(taps, stride, ragged) \
    [(taps) / 2 - 1][(stride)-1][ragged] = run_##taps##_##stride##_##ragged,
/* clang-format off */
#define RUNS_OF(X, taps) X(taps, 1, 0) X(taps, 1, 1) X(taps, 2, 0) X(taps, 2, 1)
#define RUNS(X) RUNS_OF(X, 3) RUNS_OF(X, 5) RUNS_OF(X, 7)
/* clang-format on */

RUNS(RUN_INSTANCE)

static void find_tap_rows(const depthwise_rows *d, int64_t row, depthwise_run *run)
{
    run->rows = 0;
    run->w = d->w;
    for (int64_t tap = 0; tap < d->down.taps; tap++) {
        const int64_t source = axis_input(&d->down, row, tap);
        if (source < 0)
            run->w += d->across.taps * LANES;
        else if (source < d->down.in)
            run->offsets[run->rows++] =
                (source < d->x_rows ? source : source % d->x_rows) * d->across.in * d->x_pixel;
    }
}

/* With a dilation, the results that lie that far apart form a row of their own. */
static void convolve_depthwise(const depthwise_rows *d)
{
    static run_function *const instances[3][2][2] = {RUNS(RUN_ENTRY)};
    const conv_axis *a = &d->across;
    run_function *const *compute = instances[a->taps / 2 - 1][a->stride - 1];
    const int64_t whole = d->channels / LANES * LANES;
    depthwise_run run = {.x_step = a->dilation * d->x_pixel, .y_step = a->dilation * d->y_pixel};
    for (int64_t phase = 0; phase < min64(a->dilation, a->out); phase++) {
        const int64_t results = ceil_div(a->out - phase, a->dilation),
                      length = even_block(results, RUN_RESULTS), start = phase - a->pad;
        const range sources = {ceil_div(max64(-start, 0), a->dilation),
                               ceil_div(max64(a->in - start, 0), a->dilation)};
        for (int64_t row = d->rows.first; row < d->rows.end; row++) {
            find_tap_rows(d, row, &run);
            for (int64_t done = 0; done < results; done += length) {
                const int64_t passed = done * a->stride, first = max64(sources.first, passed);
                run.results = min64(length, results - done);
                run.sources =
                    (range){first - passed,
                            min64(sources.end - passed, (run.results - 1) * a->stride + a->taps)};
                run.x = d->x + (start + first * a->dilation) * d->x_pixel;
                run.y = d->y + ((row - d->rows.first) * a->out + phase) * d->y_pixel +
                        done * run.y_step;
                compute[0](d, &run, (range){0, whole});
                if (whole < d->channels)
                    compute[1](d, &run, (range){whole, d->channels});
            }
        }
    }
}
