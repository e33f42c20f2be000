#include "conv/deferred.h"

#include <math.h>

#include "conv/algorithm.h"
#include "conv/cost.h"

deferred_tensor deferred_at(const deferred_source *source, int64_t sample_pixels, int64_t pixel,
                            range channels, int64_t *pixel_step)
{
    const deferred_tensor *whole = source->tensors;
    int64_t channel = channels.first;
    for (; channel >= whole->channels; whole++)
        channel -= whole->channels;
    deferred_tensor t = *whole;
    t.values += pixel * whole->channels + channel;
    t.channels = min64(whole->channels - channel, range_size(channels));
    if (t.norms.mean) {
        const int64_t at = pixel / sample_pixels * t.sample_norms + channel;
        t.norms.mean += at;
        t.norms.scale += at;
        t.norms.shift += at;
    }
    *pixel_step = whole->channels;
    return t;
}

void deferred_values(const conv_task *task, const deferred_source *source, int64_t first,
                     int64_t count, float *values)
{
    const tensor_side side = source_side(task);
    const int64_t channel = first % side.channels;
    int64_t step;
    const deferred_tensor t = deferred_at(source, side_pixels(side), first / side.channels,
                                          (range){channel, channel + count}, &step);
    const channel_norms *n = &t.norms;
    for (int64_t c = 0; c < count; c++) {
        const float z =
            n->mean ? (t.values[c] - n->mean[c]) * n->scale[c] + n->shift[c] : t.values[c];
        values[c] = n->mean && z < 0 ? n->slope * z : z;
    }
}

/* A run of pixels for the kernels that copy: its whole columns, or the pixels that are left. */
static axis_view columns_of_run(strided_loop run, int64_t channels, bool rest)
{
    const int64_t whole = run.count / COPIED_PIXELS, left = run.count % COPIED_PIXELS;
    return (axis_view){
        .channels = channels,
        .inner = {rest ? left > 0 : whole, COPIED_PIXELS * run.a, COPIED_PIXELS * run.b},
        .outer = ONCE,
        .pixel = run.a,
        .point = run.b,
        .real = {0, rest ? left : COPIED_PIXELS}};
}

float make_pixels(const conv_plan *plan, const deferred_source *source, int64_t first,
                  strided_loop loop, float *to)
{
    normalizing_function *copy = norm_transforms_for(plan->cpu.kernels)->copy.of_data;
    const tensor_side side = source_side(&plan->whole);
    const int64_t done = loop.count / COPIED_PIXELS * COPIED_PIXELS;
    float peak = 0;
    for (int64_t c = 0, step; c < side.channels;) {
        const deferred_tensor t =
            deferred_at(source, side_pixels(side), first, (range){c, side.channels}, &step);
        const strided_loop run = {loop.count, loop.a * step, loop.b};
        const axis_view whole = columns_of_run(run, t.channels, false),
                        rest = columns_of_run(run, t.channels, true);
        const float most = copy(&whole, &t.norms, t.values, to + c),
                    last = done < loop.count ? copy(&rest, &t.norms, t.values + done * run.a,
                                                    to + done * run.b + c)
                                             : 0;
        peak += (most > last || isnan(most) ? most : last) / COPIED_PIXELS;
        c += t.channels;
    }
    return peak;
}

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    int64_t run, sample_runs; /* run: pixels */
} making_job;

static void make_run(const void *shared, int64_t item, int thread)
{
    const making_job *job = shared;
    const tensor_side side = source_side(&job->plan->whole);
    const range pixels = block_range(item % job->sample_runs, job->run, side_pixels(side));
    const int64_t first = item / job->sample_runs * side_pixels(side) + pixels.first;
    make_pixels(job->plan, job->call->deferred, first,
                (strided_loop){range_size(pixels), 1, side.channels},
                (float *)call_source(&job->plan->whole, job->call) + first * side.channels);
}

void make_source(const conv_plan *plan, const conv_call *call)
{
    enum { RUN_FLOATS = 16 * KIB };
    if (!still_deferred(call))
        return;
    const tensor_side side = source_side(&plan->whole);
    const int64_t run = round_up(ceil_div(RUN_FLOATS, side.channels), COPIED_PIXELS);
    const making_job job = {plan, call, run, ceil_div(side_pixels(side), run)};
    parallel_for_nearby(plan->cpu.threads, call->n * job.sample_runs, make_run, &job);
    call->deferred->is_made = true;
}

void raise_source_peak(deferred_source *source, float peak)
{
    uint32_t bits;
    memcpy(&bits, &peak, sizeof bits);
    uint_least32_t known = atomic_load_explicit(&source->peak_bits, memory_order_relaxed);
    while (bits > known && !atomic_compare_exchange_weak(&source->peak_bits, &known, bits))
        continue;
}

float source_peak(const deferred_source *source)
{
    const uint32_t bits = atomic_load(&source->peak_bits);
    float peak;
    memcpy(&peak, &bits, sizeof peak);
    return peak;
}

int64_t conv_moment_floats(const conv_plan *plan)
{
    const conv_geometry *g = &plan->whole.geometry;
    const int64_t shares = g->n * plan->needs.moment_shares;
    return shares ? (int64_t)(sizeof(result_moments) / sizeof(float)) + shares * share_floats(g->k)
                  : 0;
}

void gather_pixels(const conv_plan *plan, const conv_call *call, int64_t share, const float *from,
                   strided_loop run, float *to, bool streams)
{
    const int64_t channels = plan->whole.geometry.k;
    float *count = share_pixels(call->moments, channels, share);
    running_moments moments = share_moments(call->moments, channels, share, 0);
    for (int rest = 0; rest < 2; rest++) {
        axis_view view = columns_of_run(run, channels, rest);
        view.bias = call->bias;
        view.streams = streams;
        moments.is_new = *count == 0;
        norm_transforms_for(plan->cpu.kernels)->copy.to_output(&view, &moments, from, to);
        *count += (float)(view.inner.count * view.real.end);
        from += view.inner.count * view.inner.b;
        to += view.inner.count * view.inner.a;
    }
}

static bool is_plain_forward(const conv_task *task)
{
    return task->pass == PLEAT_FORWARD && task->layout == LAYOUT_NHWC &&
           task->type == VALUES_FP32 && task->geometry.groups == 1;
}

bool may_take_deferred(const conv_task *task)
{
    return task->is_deferred && task->packed_once && is_plain_forward(task);
}

bool may_gather_moments(const conv_task *task)
{
    return task->wants_moments && is_plain_forward(task) && !task->relu &&
           task->geometry.k % LINE == 0;
}

double cycles_of_norm_sweeps(const conv_plan *plan)
{
    const conv_task *task = &plan->whole;
    const conv_geometry *g = &task->geometry;
    const tensor_side from = source_side(task);
    const bool makes = task->is_deferred && !plan->needs.takes_deferred,
               sums = task->wants_moments && !plan->needs.moment_shares;
    /* A copy moves twice as much as a sum. */
    const bool joins = task->is_joined && !plan->needs.takes_join;
    return ((joins ? cost_copy(&plan->cpu, (double)(g->n * geometry_x_size(g))) : 0) +
            (makes ? cost_copy(&plan->cpu, (double)(g->n * side_pixels(from) * from.channels))
                   : 0) +
            (sums ? cost_copy(&plan->cpu, (double)(g->n * geometry_y_size(g))) / 2 : 0)) /
           plan->cpu.threads;
}
