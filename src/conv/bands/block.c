/* Running a block. */
#include "conv/bands/block.h"

#include "base/memory.h"
#include "conv/bands/vectors.h"

typedef struct {
    const block_plan *plan;
    const block_call *call;
    panel_layer expand;
    pointwise_plan project;
    /* The whole tensor that `project` reads, or else the result. */
    float *middle;
    int64_t middle_pixel;
} block_job;

/* One step of a task. */
typedef struct {
    const float *x; /* of the image */
    range rows;     /* of the middle */
    range sources;  /* the rows of x that no earlier step has expanded */
    int64_t upcoming_rows;
    float *middle, *sums; /* at channel 0; the sums are optional */
    int64_t middle_pixel;
} block_step;

static const float *bias_of(const block_plan *plan, const block_call *call, block_stage stage)
{
    return call->constants + plan->constants[stage];
}

static const float *filters_of(const block_plan *plan, const block_call *call, block_stage stage)
{
    return bias_of(plan, call, stage) + block_bias_floats(plan, stage);
}

/* Each chunk fetches its share of the next step's pixels, or if there is none, its own filters. */
static pixel_band band_to_expand(const block_job *job, const block_step *step, int64_t chunk)
{
    const block_plan *plan = job->plan;
    const int64_t x_pixel = job->call->tensors.x_pixel, x_row = plan->middle.cols.in * x_pixel;
    pixel_band band = {.x_pixel = x_pixel, .y_pixel = plan->ring_pixel};
    if (step->upcoming_rows > 0) {
        const range floats = share_range(chunk, plan->chunks, step->upcoming_rows * x_row);
        band.upcoming = step->x + step->sources.end * x_row + floats.first;
        band.upcoming_floats = range_size(floats);
    } else if (plan->problem.has[STAGE_DEPTHWISE]) {
        const range channels = channels_of_panels(&job->expand, panels_of_chunk(plan, chunk));
        const int64_t taps = geometry_taps(&plan->middle);
        band.upcoming = filters_of(plan, job->call, STAGE_DEPTHWISE) + channels.first * taps;
        band.upcoming_floats = range_size(channels) * taps;
    }
    return band;
}

static void expand_rows(const block_job *job, const block_step *step, int64_t chunk, float *ring)
{
    const block_plan *plan = job->plan;
    const int64_t cols = plan->middle.cols.in;
    pixel_band band = band_to_expand(job, step, chunk);
    for (int64_t row = step->sources.first, count; row < step->sources.end; row += count) {
        const int64_t slot = row % plan->ring_rows;
        count = min64(step->sources.end - row, plan->ring_rows - slot);
        band.pixels = count * cols;
        band.x = step->x + row * cols * band.x_pixel;
        band.y = ring + slot * cols * band.y_pixel;
        multiply_band(&job->expand, panels_of_chunk(plan, chunk), &band);
    }
}

static void convolve_chunk(const block_job *job, const block_step *step, int64_t chunk, float *ring)
{
    const block_plan *plan = job->plan;
    const conv_geometry *g = &plan->middle;
    const bool expands = plan->problem.has[STAGE_EXPAND];
    const range channels = channels_of_panels(&job->expand, panels_of_chunk(plan, chunk));
    const band_function function = plan->problem.functions[STAGE_DEPTHWISE];
    if (expands)
        expand_rows(job, step, chunk, ring);
    const depthwise_rows d = {.down = g->rows,
                              .across = g->cols,
                              .rows = step->rows,
                              .channels = range_size(channels),
                              .x = expands ? ring : step->x + channels.first,
                              .x_rows = expands ? plan->ring_rows : g->rows.in,
                              .bias = bias_of(plan, job->call, STAGE_DEPTHWISE) + channels.first,
                              .w = filters_of(plan, job->call, STAGE_DEPTHWISE) +
                                   channels.first * geometry_taps(g),
                              .y = step->middle + channels.first,
                              .x_pixel = expands ? plan->ring_pixel : job->call->tensors.x_pixel,
                              .y_pixel = step->middle_pixel,
                              .bounds = bounds_of(function)};
    job->expand.kernels->depthwise(&d);
    const band_function rest = beyond_bounds(function);
    if (rest.kind != ACTIVATION_NONE || step->sums)
        job->expand.kernels->map(
            &(band_map){.rows = range_size(step->rows) * g->cols.out,
                        .cols = d.channels,
                        .from = d.y,
                        .to = rest.kind != ACTIVATION_NONE ? d.y : NULL,
                        .sums = step->sums ? step->sums + channels.first : NULL,
                        .from_row = d.y_pixel,
                        .to_row = d.y_pixel,
                        .function = rest});
}

/* Without a depthwise stage, the middle is the expanded pixels, or those of x. */
static void take_pixels(const block_job *job, const block_step *step, int64_t chunk)
{
    const range panels = panels_of_chunk(job->plan, chunk),
                channels = channels_of_panels(&job->expand, panels);
    pixel_band band = band_to_expand(job, step, chunk);
    band.pixels = range_size(step->rows);
    band.x = step->x + step->rows.first * band.x_pixel;
    if (step->sums) {
        job->expand.kernels->map(&(band_map){.rows = band.pixels,
                                             .cols = range_size(channels),
                                             .from = band.x + channels.first,
                                             .sums = step->sums + channels.first,
                                             .from_row = band.x_pixel});
        return;
    }
    band.y = step->middle + channels.first;
    band.y_pixel = step->middle_pixel;
    multiply_band(&job->expand, panels, &band);
}

static void project_step(const block_job *job, const block_step *step, int64_t pixel)
{
    const pointwise_call *t = &job->call->tensors;
    pixel_band band = {.pixels = range_size(step->rows) * job->plan->middle.cols.out,
                       .x = step->middle,
                       .residual = t->residual ? t->residual + pixel * t->residual_pixel : NULL,
                       .y = t->y + pixel * t->y_pixel,
                       .x_pixel = step->middle_pixel,
                       .residual_pixel = t->residual_pixel,
                       .y_pixel = t->y_pixel,
                       .y_is_cold = true,
                       .next_filters = job->call->constants};
    if (!job->plan->problem.has[STAGE_EXPAND]) {
        const int64_t x_row = job->plan->middle.cols.in * t->x_pixel;
        band.upcoming = step->x + step->sources.end * x_row;
        band.upcoming_floats = step->upcoming_rows * x_row;
    }
    multiply_band(&job->project.layer, (range){0, job->project.layer.panels}, &band);
}

static float *start_sums(const block_job *job, int64_t strip, range chunks)
{
    const block_plan *plan = job->plan;
    if (!plan->problem.has[STAGE_SQUEEZE])
        return NULL;
    const range channels =
        channels_of_panels(&job->expand, (range){panels_of_chunk(plan, chunks.first).first,
                                                 panels_of_chunk(plan, chunks.end - 1).end});
    float *sums = job->call->scratch + plan->at.sums + strip * plan->middle_pixel;
    floats_zero(sums + channels.first, range_size(channels));
    return sums;
}

static void run_task(const void *shared, int64_t item, int thread)
{
    const block_job *job = shared;
    const block_plan *plan = job->plan;
    const conv_geometry *g = &plan->middle;
    const int64_t strip = item / plan->parts, image = strip / plan->strips,
                  ring = plan->step < g->rows.out ? plan->at.step / plan->chunks : 0;
    const range rows = share_range(strip % plan->strips, plan->strips, g->rows.out),
                chunks = share_range(item % plan->parts, plan->parts, plan->chunks);
    float *own = job->call->scratch + thread * plan->at.thread;
    const pointwise_call *t = &job->call->tensors;
    block_step step = {.x = t->x + image * g->rows.in * g->cols.in * t->x_pixel,
                       .sums = start_sums(job, strip, chunks),
                       .middle_pixel = job->middle_pixel};
    for (int64_t row = rows.first; row < rows.end; row += plan->step) {
        const int64_t pixel = (image * g->rows.out + row) * g->cols.out;
        step.rows = (range){row, min64(row + plan->step, rows.end)};
        const range read = axis_inputs(&g->rows, step.rows);
        step.sources = (range){max64(read.first, step.sources.end), read.end};
        step.upcoming_rows = min64(plan->step * g->rows.stride, g->rows.in - read.end);
        step.middle =
            plan->projects_at_once ? own + plan->at.step : job->middle + pixel * job->middle_pixel;
        for (int64_t chunk = chunks.first; chunk < chunks.end; chunk++) {
            if (plan->problem.has[STAGE_DEPTHWISE])
                convolve_chunk(job, &step, chunk, own + chunk * ring);
            else
                take_pixels(job, &step, chunk);
        }
        if (plan->projects_at_once)
            project_step(job, &step, pixel);
        parallel_poll();
    }
}

/* Returns [image][channel]. */
static const float *find_gates(const block_plan *plan, const block_call *call)
{
    const block_problem *p = &plan->problem;
    const kernel_table *kernels = plan->cpu.kernels;
    const int64_t n = call->tensors.n, channels = plan->middle.c, units = p->of[STAGE_SQUEEZE].k;
    float *means = call->scratch + plan->at.means, *hidden = call->scratch + plan->at.hidden,
          *gates = call->scratch + plan->at.gates;
    for (int64_t image = 0; image < n; image++)
        kernels->sum_rows(call->scratch + plan->at.sums + image * plan->strips * plan->middle_pixel,
                          plan->strips, plan->middle_pixel, means + image * channels, channels,
                          false);
    kernels->scale_floats(means, 1 / (float)shape_pixels(geometry_y_shape(&plan->middle)), 0, means,
                          n * channels);
    multiply_vectors(&plan->cpu,
                     &(matrix_vectors){n, units, channels, call->dense[0][0], means,
                                       call->dense[0][1], hidden, units},
                     p->functions[STAGE_SQUEEZE]);
    multiply_vectors(&plan->cpu,
                     &(matrix_vectors){n, channels, units, call->dense[1][0], hidden,
                                       call->dense[1][1], gates, channels},
                     p->functions[STAGE_EXCITE]);
    return gates;
}

static block_job job_of(const block_plan *plan, const block_call *call)
{
    block_job job = {
        plan, call, plan->expand, plan->project, call->tensors.y, call->tensors.y_pixel};
    job.expand.bias = bias_of(plan, call, STAGE_EXPAND);
    job.expand.filters = filters_of(plan, call, STAGE_EXPAND);
    if (plan->problem.has[STAGE_PROJECT]) {
        job.project.layer.bias = bias_of(plan, call, STAGE_PROJECT);
        job.project.layer.filters = filters_of(plan, call, STAGE_PROJECT);
        job.middle = call->scratch + plan->at.middle;
        job.middle_pixel = plan->middle_pixel;
    }
    return job;
}

void block_run(const block_plan *plan, const block_call *call)
{
    const bool *has = plan->problem.has;
    const block_job job = job_of(plan, call);
    pointwise_call last = call->tensors;
    if (has[STAGE_NORM])
        last.prelude = (pointwise_prelude){.scale = filters_of(plan, call, STAGE_NORM),
                                           .shift = bias_of(plan, call, STAGE_NORM),
                                           .function = plan->problem.functions[STAGE_NORM],
                                           .averages = plan->problem.averages};
    else
        parallel_for_nearby(plan->cpu.threads, last.n * plan->strips * plan->parts, run_task, &job);
    if (!has[STAGE_PROJECT] || plan->projects_at_once)
        return;
    if (has[STAGE_DEPTHWISE]) {
        last.x = job.middle;
        last.x_pixel = job.middle_pixel;
    }
    if (has[STAGE_SQUEEZE])
        last.prelude =
            (pointwise_prelude){.scale = find_gates(plan, call), .scale_image = plan->middle.c};
    pointwise_run(&plan->cpu, &job.project, &last, call->scratch + plan->at.project);
}
