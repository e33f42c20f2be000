/* y = scale (f(x W1 + b1) W2 + b2) + residual, as in a block of ConvNeXt, a band of pixels at a
 * time. Of the wide tensors only h = x W1 + b1 goes to memory, and it is read once.
 *
 * The hidden channels are taken a *slice* at a time, whose weights and gradients stay in L2. Later
 * slices add to y and to dx.
 *
 * The scale is folded into W2 and b2. Backward sums the gradients of the folded ones, and those
 * give all three. */
#include "base/memory.h"
#include "ops/joined/mlp_slice.h"

static pleat_status prepare(layer *l, layer_budget *budget, pleat_error *error)
{
    const cpu_team *cpu = &l->device.cpu;
    const mlp_job ahead = job_of(l, NULL, 0, false), back = job_of(l, NULL, 0, true);
    l->saved_floats = ahead.pixels * ahead.all_hidden;
    l->forward_scratch = packed_floats(&ahead) + cpu->threads * band_floats(&ahead) + ahead.outputs;
    l->backward_scratch = packed_floats(&back) + band_floats(&back) * 2 * cpu->threads +
                          cpu->workers * sum_floats(&back);
    l->in_place_gradient_input = l->input_count > 1 && l->needs_dx[1] ? 1 : NO_INPUT;
    return PLEAT_OK;
}

static void activate_rows(const mlp_job *job, const float *h, float *to, int64_t rows)
{
    for (int64_t row = 0; row < rows; row++)
        job->kernels->activate(job->function.kind, job->function.settings, h + row * job->hidden,
                               to + row * job->pitch, job->hidden);
}

/* An item is a panel, and the widening layer's come first. */
static void pack_panel(const mlp_job *job, int64_t item, bool backward)
{
    const bool widens = item < job->widen.panels, is_second = widens == backward;
    const panel_layer *p = widens ? &job->widen : &job->narrow;
    const int64_t panel = widens ? item : item - job->widen.panels;
    const range own = channels_of_panels(p, (range){panel, panel + 1});
    const int64_t count = range_size(own), width = round_up(count, p->lanes),
                  row = is_second ? job->all_hidden : job->inputs;
    const float *w = parameter_in(job, is_second ? JOINED_SECOND : JOINED_FIRST, WEIGHT);
    const float *scales = is_second ? parameter_in(job, JOINED_SCALE, WEIGHT) : NULL;
    float *to = (float *)p->filters + own.first * p->sources;
    transposition t = plain_transposition(count, p->sources, row, width);
    t.padded_rows = width;
    if (backward)
        job->kernels->copy_panels(w + own.first, p->sources, row, count, to, width, 0);
    else
        job->kernels->to_lines(&t, w + own.first * row, to);
    for (int64_t source = 0; scales && source < p->sources; source++, to += width) {
        if (backward) {
            job->kernels->scale_floats(to, scales[source], 0, to, width);
            continue;
        }
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            to[i] *= scales[own.first + i];
    }
}

/* ---- Forward ---- */

static void pack_forward(const void *job, int64_t item, int thread)
{
    pack_panel(job, item, false);
}

static void forward_band(const void *shared, int64_t item, int thread)
{
    const mlp_job *job = shared;
    const layer_call *call = job->call;
    const range own = block_range(item, job->band, job->pixels);
    const int64_t rows = range_size(own), next_rows = min64(job->band, job->pixels - own.end);
    float *h = h_of(job, own.first), *active = job->bands + thread * band_floats(job);
    const float *addend = job->first_hidden > 0 ? call->y : call->x[1];
    multiply_band(&job->widen, (range){0, job->widen.panels},
                  &(pixel_band){.pixels = rows,
                                .x = call->x[0] + own.first * job->inputs,
                                .y = h,
                                .x_pixel = job->inputs,
                                .y_pixel = job->hidden,
                                .y_is_cold = true});
    activate_rows(job, h, active, rows);
    multiply_band(&job->narrow, (range){0, job->narrow.panels},
                  &(pixel_band){.pixels = rows,
                                .x = active,
                                .residual = addend ? addend + own.first * job->outputs : NULL,
                                .y = call->y + own.first * job->outputs,
                                .x_pixel = job->pitch,
                                .residual_pixel = job->outputs,
                                .y_pixel = job->outputs,
                                .y_is_cold = true,
                                .upcoming = call->x[0] + own.end * job->inputs,
                                .upcoming_floats = next_rows * job->inputs,
                                .next_filters = job->widen.filters});
}

static void forward(const layer *l, const layer_call *call)
{
    const cpu_team *cpu = &l->device.cpu;
    for (int64_t first = 0; first < hidden_channels(l); first += slice_width(l)) {
        mlp_job job = job_of(l, call, first, false);
        lay_out(&job);
        parallel_for(cpu->threads, job.widen.panels + job.narrow.panels, pack_forward, &job);
        float *bias = job.bands + cpu->threads * band_floats(&job);
        const float *b2 = parameter_in(&job, JOINED_SECOND, BIAS),
                    *shift = parameter_in(&job, JOINED_SCALE, BIAS);
        for (int64_t i = 0; i < job.outputs; i++)
            bias[i] = (b2 ? b2[i] * scale_of(&job, i) : 0) + (shift ? shift[i] : 0);
        job.widen.bias = parameter_in(&job, JOINED_FIRST, BIAS);
        job.narrow.bias = first == 0 ? bias : NULL;
        parallel_for_nearby(cpu->threads, ceil_div(job.pixels, job.band), forward_band, &job);
    }
}

/* ---- Backward ---- */

static void pack_backward(const void *job, int64_t item, int thread)
{
    pack_panel(job, item, true);
}

/* sums[channels][hidden] += the transpose of narrow[rows][channels], times wide[rows][hidden]. */
static void add_products(const mlp_job *job, const float *narrow, int64_t channels,
                         const float *wide, int64_t rows, float *sums, bool is_first,
                         prefetcher *upcoming)
{
    job->kernels->matmul(&(matmul){.rows = channels,
                                   .cols = job->hidden,
                                   .inner = {rows, channels, job->pitch},
                                   .middle = ONCE,
                                   .outer = ONCE,
                                   .a = narrow,
                                   .b = wide,
                                   .c = sums,
                                   .a_row = 1,
                                   .c_row = job->pitch,
                                   .c_ahead = job->kernels->tile_rows * job->pitch,
                                   .upcoming = upcoming,
                                   .accumulate = !is_first});
}

static void backward_band(const mlp_job *job, range own, float *bands, float *sums, bool is_first)
{
    const layer_call *call = job->call;
    const int64_t rows = range_size(own), next_rows = min64(job->band, job->pixels - own.end);
    const float *x = call->x[0] + own.first * job->inputs,
                *dy = call->dy + own.first * job->outputs, *h = h_of(job, own.first);
    float *active = bands, *dh = bands + band_floats(job);
    float *b2_sums = sums + b2_row(job) * job->pitch,
          *dx = call->dx[0] ? call->dx[0] + own.first * job->inputs : NULL;
    multiply_band(&job->widen, (range){0, job->widen.panels},
                  &(pixel_band){.pixels = rows,
                                .x = dy,
                                .y = dh,
                                .x_pixel = job->outputs,
                                .y_pixel = job->pitch,
                                .upcoming = h,
                                .upcoming_floats = rows * job->hidden});
    for (int64_t row = 0; row < rows; row++) {
        activate_rows(job, h + row * job->hidden, active + row * job->pitch, 1);
        derive_joined(job->l, job->function, h + row * job->hidden, active + row * job->pitch,
                      dh + row * job->pitch, job->hidden);
    }
    prefetcher upcoming =
        prefetcher_of(x, rows * job->inputs, dy + rows * job->outputs, next_rows * job->outputs,
                      matmul_steps(job->kernels, job->outputs, job->hidden, rows));
    add_products(job, dy, job->outputs, active, rows, sums + job->inputs * job->pitch, is_first,
                 &upcoming);
    add_products(job, x, job->inputs, dh, rows, sums, is_first, &upcoming);
    job->kernels->sum_rows(dh, rows, job->pitch, b2_sums - job->pitch, job->hidden, !is_first);
    if (job->first_hidden == 0)
        job->kernels->sum_rows(dy, rows, job->outputs, b2_sums, job->outputs, !is_first);
    if (dx)
        multiply_band(&job->narrow, (range){0, job->narrow.panels},
                      &(pixel_band){.pixels = rows,
                                    .x = dh,
                                    .residual = job->first_hidden > 0 ? dx : NULL,
                                    .y = dx,
                                    .x_pixel = job->pitch,
                                    .residual_pixel = job->inputs,
                                    .y_pixel = job->inputs,
                                    .y_is_cold = true,
                                    .upcoming = h + rows * job->hidden,
                                    .upcoming_floats = next_rows * job->hidden,
                                    .next_filters = job->widen.filters});
}

static int64_t part_count(const mlp_job *job)
{
    return min64(job->l->device.cpu.workers, job->pixels);
}

static void backward_part(const void *shared, int64_t part, int thread)
{
    const mlp_job *job = shared;
    const range pixels = share_range(part, part_count(job), job->pixels);
    const int64_t bands = ceil_div(range_size(pixels), job->band);
    for (int64_t band = 0; band < bands; band++) {
        const range own = share_range(band, bands, range_size(pixels));
        backward_band(job, (range){pixels.first + own.first, pixels.first + own.end},
                      job->bands + band_floats(job) * 2 * thread,
                      job->sums + part * sum_floats(job), band == 0);
        parallel_poll();
    }
}

/* Adds the other parts' sums to some rows of the first's. */
static float *total_rows(const mlp_job *job, int64_t first, int64_t rows, int64_t cols)
{
    float *totals = job->sums + first * job->pitch;
    for (float *row = totals; row < totals + rows * job->pitch; row += job->pitch)
        job->kernels->sum_rows(row, part_count(job), sum_floats(job), row, cols, false);
    return totals;
}

/* These two start from the sums for the folded bias and weights. The first comes first. */
static void finish_biases(const mlp_job *job)
{
    const float *sums = total_rows(job, b2_row(job), 1, job->outputs),
                *b2 = parameter_in(job, JOINED_SECOND, BIAS);
    float *db2 = gradient_in(job, JOINED_SECOND, BIAS),
          *dscale = gradient_in(job, JOINED_SCALE, WEIGHT),
          *dshift = gradient_in(job, JOINED_SCALE, BIAS);
    for (int64_t i = 0; i < job->outputs; i++) {
        if (db2)
            db2[i] = scale_of(job, i) * sums[i];
        if (dscale)
            dscale[i] = b2 ? b2[i] * sums[i] : 0;
        if (dshift)
            dshift[i] = sums[i];
    }
}

static void finish_output(const mlp_job *job, int64_t i)
{
    const float *sums = total_rows(job, job->inputs + i, 1, job->hidden),
                *w = parameter_in(job, JOINED_SECOND, WEIGHT) + i * job->all_hidden;
    job->kernels->scale_floats(sums, scale_of(job, i), 0,
                               gradient_in(job, JOINED_SECOND, WEIGHT) + i * job->all_hidden,
                               job->hidden);
    float *dscale = gradient_in(job, JOINED_SCALE, WEIGHT), total = 0;
    if (!dscale)
        return;
#pragma omp simd reduction(+ : total)
    for (int64_t j = 0; j < job->hidden; j++)
        total += sums[j] * w[j];
    dscale[i] += total;
}

/* An item is a line's worth of inputs, or after those, of outputs. */
static void finish_gradients(const void *shared, int64_t item, int thread)
{
    const mlp_job *job = shared;
    const int64_t of_inputs = ceil_div(job->inputs, LINE);
    if (item < of_inputs) {
        const range own = block_range(item, LINE, job->inputs);
        const transposition t =
            plain_transposition(range_size(own), job->hidden, job->pitch, job->inputs);
        job->kernels->to_lines(&t, total_rows(job, own.first, range_size(own), job->hidden),
                               gradient_in(job, JOINED_FIRST, WEIGHT) + own.first);
        return;
    }
    const range own = block_range(item - of_inputs, LINE, job->outputs);
    for (int64_t i = own.first; i < own.end; i++)
        finish_output(job, i);
}

static void backward(const layer *l, const layer_call *call)
{
    const cpu_team *cpu = &l->device.cpu;
    for (int64_t first = 0; first < hidden_channels(l); first += slice_width(l)) {
        mlp_job job = job_of(l, call, first, true);
        lay_out(&job);
        job.sums = job.bands + band_floats(&job) * 2 * cpu->threads;
        parallel_for(cpu->threads, job.widen.panels + job.narrow.panels, pack_backward, &job);
        parallel_for_nearby(cpu->threads, part_count(&job), backward_part, &job);
        float *db1 = gradient_in(&job, JOINED_FIRST, BIAS);
        if (db1)
            floats_copy(db1, total_rows(&job, b2_row(&job) - 1, 1, job.hidden), job.hidden);
        if (first == 0)
            finish_biases(&job);
        parallel_for(cpu->threads, ceil_div(job.inputs, LINE) + ceil_div(job.outputs, LINE),
                     finish_gradients, &job);
    }
}

static const op_runner on_cpu = {.prepare = prepare, .forward = forward, .backward = backward};

static op_cost cost(const node *n, const tensor_shape *inputs)
{
    return cost_of_joined(n, inputs, 2);
}

const op op_mlp = {.name = "mlp",
                   .backward_reads.inputs = INPUT(0),
                   .cost = cost,
                   .run = {[BACKEND_CPU] = &on_cpu}};
