#include "conv/bands/pointwise.h"

#include "base/memory.h"
#include "conv/cost.h"

/* Every height of a register tile divides a band of this many pixels. */
enum { LEAST_BAND = 48, MOST_BAND = 480, THREAD_TASKS = 6 };

bool is_pointwise(const conv_geometry *g)
{
    bool is = g->groups == 1;
    for (const conv_axis *a = g->axes; a < g->axes + SPATIAL_AXES; a++)
        is = is && a->taps == 1 && a->pad == 0 && axis_input(a, a->out - 1, 0) < a->in;
    return is;
}

static bool is_strided(const conv_geometry *g)
{
    return shape_pixels(geometry_x_shape(g)) != shape_pixels(geometry_y_shape(g));
}

/* Each thread reads all the filters or all the pixels, whichever are fewer. */
static bool shares_out_filters(const conv_geometry *g)
{
    return geometry_outputs(g) < g->k;
}

/* Filters that stay in L2 meet short bands, which then stay in L1. Others are read once for each
 * band, which is then as long as L2 allows. */
static int64_t longest_band(const cpu_team *cpu, const conv_geometry *g)
{
    const int64_t room = cache_bytes(cpu, 1) / (int64_t)sizeof(float) / 3,
                  fits = g->c * g->k <= room && !shares_out_filters(g)
                             ? cache_bytes(cpu, 0) / (int64_t)sizeof(float) / 3 / g->c
                             : room / g->c;
    return clamp64(fits / LEAST_BAND * LEAST_BAND, LEAST_BAND, MOST_BAND) + LEAST_BAND / 6;
}

pointwise_plan pointwise_plan_of(const cpu_team *cpu, const conv_geometry *g, bool has_prelude)
{
    const int64_t pixels = geometry_outputs(g), threads = cpu->threads;
    const bool by_filters = shares_out_filters(g);
    pointwise_plan plan = {.layer = panel_layer_of(cpu, g->c, g->k, by_filters ? threads : 1),
                           .geometry = *g,
                           .stages = has_prelude || is_strided(g)};
    int64_t bands = ceil_div(pixels, longest_band(cpu, g));
    if (!by_filters || plan.layer.panels < threads)
        bands = min64(round_up(bands, threads), ceil_div(pixels, LEAST_BAND / 4));
    plan.band = ceil_div(pixels, bands);
    plan.parts = threads > 1 && bands < THREAD_TASKS * threads ? plan.layer.panels : 1;
    return plan;
}

/* A thread's scratch is a line that tells which band it holds, and that band. */
static int64_t staged_pixel(const pointwise_plan *plan)
{
    return odd_lines(plan->layer.sources);
}

static int64_t thread_floats(const pointwise_plan *plan)
{
    return plan->stages ? LINE + plan->band * staged_pixel(plan) : 0;
}

int64_t pointwise_scratch_floats(const cpu_team *cpu, const pointwise_plan *plan)
{
    return cpu->threads * thread_floats(plan);
}

typedef struct {
    const pointwise_plan *plan;
    const pointwise_call *call;
    int64_t pixels, bands;
    float *scratch;
} pointwise_job;

static int64_t *band_held(const pointwise_job *job, int thread)
{
    return (int64_t *)(job->scratch + thread * thread_floats(job->plan));
}

/* The pixel of x that a result reads. Both are counted through all images. */
static int64_t source_pixel(const conv_geometry *g, int64_t result)
{
    int64_t source = 0, step = 1;
    for (int axis = SPATIAL_AXES - 1; axis >= 0; axis--) {
        const conv_axis *a = &g->axes[axis];
        source += result % a->out * a->stride * step;
        result /= a->out;
        step *= a->in;
    }
    return source + result * step;
}

/* Maps the pixel at m.from and those that the strides pass over, and averages the results. */
static void stage_means(const pointwise_plan *plan, band_map m, int64_t x_pixel)
{
    const conv_geometry *g = &plan->geometry;
    const float *corner = m.from;
    const int64_t area = g->rows.stride * g->cols.stride, taps = g->axes[AXIS_D].stride * area;
    m.share = 1 / (float)taps;
    for (int64_t tap = 0; tap < taps; tap++) {
        const int64_t row = tap / area * g->rows.in + tap % area / g->cols.stride;
        m.from = corner + (row * g->cols.in + tap % g->cols.stride) * x_pixel;
        m.accumulates = tap > 0;
        plan->layer.kernels->map(&m);
    }
}

/* The part's channels start at `first` among those of x. */
static void stage_part(const pointwise_job *job, range pixels, channel_part part, int64_t first,
                       float *to)
{
    const conv_geometry *g = &job->plan->geometry;
    const pointwise_prelude *prelude = &job->call->prelude;
    const int64_t image = shape_pixels(geometry_y_shape(g)),
                  run = is_strided(g) ? g->cols.out : image;
    band_map m = {.cols = part.channels,
                  .shift = prelude->shift ? prelude->shift + first : NULL,
                  .from_row = (is_strided(g) ? g->cols.stride : 1) * part.pixel,
                  .to_row = staged_pixel(job->plan),
                  .function = prelude->function};
    for (int64_t at = pixels.first; at < pixels.end; at += m.rows) {
        m.rows = min64(run - at % run, pixels.end - at);
        m.from = part.x + source_pixel(g, at) * part.pixel;
        m.scale =
            prelude->scale ? prelude->scale + at / image * prelude->scale_image + first : NULL;
        m.to = to + (at - pixels.first) * m.to_row + first;
        if (prelude->averages)
            stage_means(job->plan, m, part.pixel);
        else
            job->plan->layer.kernels->map(&m);
    }
}

static void stage_deferred(const pointwise_job *job, range pixels, float *to)
{
    const int64_t image = shape_pixels(geometry_y_shape(&job->plan->geometry));
    strided_loop run = {0, 1, staged_pixel(job->plan)};
    for (int64_t at = pixels.first; at < pixels.end; at += run.count, to += run.count * run.b) {
        run.count = min64(image - at % image, pixels.end - at);
        make_pixels(job->call->deferring, job->call->deferred, at, run, to);
    }
}

static void stage_band(const pointwise_job *job, range pixels, float *to)
{
    const pointwise_call *call = job->call;
    const channel_part whole = {call->x, call->x_pixel, job->plan->geometry.c},
                       *part = call->parts ? call->parts : &whole;
    for (int64_t first = 0; first < whole.channels; first += part++->channels)
        stage_part(job, pixels, *part, first, to);
}

static void stage_windows(const pointwise_job *job, range pixels, float *to)
{
    const conv_geometry *g = job->call->windows;
    const int64_t run = g->cols.taps * g->c;
    for (int64_t at = pixels.first; at < pixels.end; at++, to += staged_pixel(job->plan)) {
        const int64_t line = at / g->cols.out, image = line / g->rows.out,
                      col = axis_input(&g->cols, at % g->cols.out, 0),
                      before = clamp64(-col, 0, g->cols.taps),
                      inside = clamp64(g->cols.in - col, before, g->cols.taps) - before;
        for (int64_t tap = 0; tap < g->rows.taps; tap++) {
            const int64_t row = axis_input(&g->rows, line % g->rows.out, tap),
                          count = row >= 0 && row < g->rows.in ? inside * g->c : 0;
            if (count < run)
                floats_zero(to + tap * run, run);
            if (count > 0)
                floats_copy(to + tap * run + before * g->c,
                            job->call->x +
                                ((image * g->rows.in + row) * g->cols.in + col + before) * g->c,
                            count);
        }
    }
}

/* A task fetches its share of the next band. */
static void plan_fetches(const pointwise_job *job, range pixels, int64_t part, pixel_band *band)
{
    const pointwise_plan *plan = job->plan;
    const conv_geometry *g = &plan->geometry;
    if (pixels.end == job->pixels)
        return;
    if (part + 1 == plan->parts)
        band->next_filters = plan->layer.filters;
    if (is_strided(g) || job->call->windows || job->call->x_pixel > 2 * g->c)
        return;
    const deferred_tensor *raw = job->call->deferred ? job->call->deferred->tensors : NULL;
    const int64_t pixel = raw ? raw->channels : job->call->x_pixel;
    const range floats = share_range(part, plan->parts, range_size(pixels) * pixel);
    band->upcoming = (raw ? raw->values : job->call->x) + pixels.end * pixel + floats.first;
    band->upcoming_floats = range_size(floats);
}

static void run_task(const void *shared, int64_t item, int thread)
{
    const pointwise_job *job = shared;
    const pointwise_plan *plan = job->plan;
    const pointwise_call *call = job->call;
    const int64_t index = item / plan->parts, part = item % plan->parts;
    const range pixels = share_range(index, job->bands, job->pixels),
                panels = share_range(part, plan->parts, plan->layer.panels);
    const int64_t channel = channels_of_panels(&plan->layer, panels).first;
    pixel_band band = {.pixels = range_size(pixels),
                       .x = call->x + pixels.first * call->x_pixel,
                       .y = call->y + pixels.first * call->y_pixel + channel,
                       .x_pixel = call->x_pixel,
                       .residual_pixel = call->residual_pixel,
                       .y_pixel = call->y_pixel,
                       .y_is_cold = true};
    if (call->residual)
        band.residual = call->residual + pixels.first * call->residual_pixel + channel;
    if (plan->stages) {
        float *staged = job->scratch + thread * thread_floats(plan) + LINE;
        if (*band_held(job, thread) != index)
            (call->deferred  ? stage_deferred
             : call->windows ? stage_windows
                             : stage_band)(job, pixels, staged);
        *band_held(job, thread) = index;
        band.x = staged;
        band.x_pixel = staged_pixel(plan);
    }
    plan_fetches(job, pixels, part, &band);
    multiply_band(&plan->layer, panels, &band);
}

void pointwise_run(const cpu_team *cpu, const pointwise_plan *plan, const pointwise_call *call,
                   float *scratch)
{
    const int64_t pixels = call->n * shape_pixels(geometry_y_shape(&plan->geometry));
    const pointwise_job job = {plan, call, pixels, ceil_div(pixels, plan->band), scratch};
    for (int thread = 0; plan->stages && thread < cpu->threads; thread++)
        *band_held(&job, thread) = -1;
    parallel_for_nearby(cpu->threads, job.bands * plan->parts, run_task, &job);
}
