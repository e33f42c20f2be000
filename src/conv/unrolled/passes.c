/* A thread's work on its share of each pass. */
#include "base/memory.h"
#include "conv/unrolled/unrolled.h"

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    const windows_kernels *kernels;
    unrolled_sizes s;
    float *scratch;
} unrolled_job;

typedef struct {
    const unrolled_job *job;
    window_source x; /* has one more pixel, which stands for the padding */
    float *y, *rows, *panels;
} worker;

static void list_places(const unrolled_job *job, int32_t *places)
{
    const conv_geometry *g = &job->plan->task.geometry;
    const conv_axis d = g->planes, h = g->rows, w = g->cols;
    const int64_t pixel_row = job->s.pixel_row, taps = job->s.taps, place_row = job->s.place_row;
    const int32_t padding = job->s.reads_in_place ? 0 : (int32_t)(job->s.pixels * pixel_row);
    for (int64_t i = 0; i < taps * place_row; i += LINE)
        for (int64_t j = 0; j < LINE; j++)
            places[i + j] = padding;
    for (int64_t tap = 0; tap < taps; tap++, places += place_row) {
        const int64_t t = tap / w.taps / h.taps, r = tap / w.taps % h.taps, s = tap % w.taps;
        int64_t first = 0, end = w.out;
        while (first < end && axis_input(&w, first, s) < 0)
            first++;
        while (first < end && axis_input(&w, end - 1, s) >= w.in)
            end--;
        for (int64_t sheet = 0; sheet < job->call->n * d.out; sheet++) {
            const int64_t plane = axis_input(&d, sheet % d.out, t),
                          first_row = (sheet / d.out * d.in + plane) * h.in;
            for (int64_t p = 0; p < h.out && plane >= 0 && plane < d.in; p++) {
                const int64_t row = axis_input(&h, p, r);
                if (row < 0 || row >= h.in)
                    continue;
                int32_t *to = places + (sheet * h.out + p) * w.out;
                int64_t place = ((first_row + row) * w.in + axis_input(&w, first, s)) * pixel_row;
                for (int64_t q = first; q < end; q++, place += w.stride * pixel_row)
                    to[q] = (int32_t)place;
            }
        }
    }
}

/* Some channels of a batch. Each image is a matrix with a row for each pixel, or each channel. */
typedef struct {
    float *start;
    int64_t image, row;
    bool is_planar;
} view;

static view tensor_view(const unrolled_job *job, const float *tensor, tensor_side side,
                        int64_t channel)
{
    const int64_t pixels = side_pixels(side);
    const bool is_planar = job->plan->task.layout == LAYOUT_NCHW && pixels > 1;
    return (view){(float *)tensor + channel * (is_planar ? pixels : 1), pixels * side.channels,
                  is_planar ? pixels : side.channels, is_planar};
}

static view buffer_view(float *buffer, tensor_side side, int64_t row, bool is_planar)
{
    return (view){buffer, side_pixels(side) * (is_planar ? 1 : row), row, is_planar};
}

static void move(const unrolled_job *job, view from, view to, tensor_side side, int64_t channels)
{
    int64_t images = job->call->n, pixels = side_pixels(side);
    if (from.image == pixels * (from.is_planar ? 1 : from.row) &&
        to.image == pixels * (to.is_planar ? 1 : to.row)) {
        pixels *= images;
        images = 1;
    }
    const row_copy shape = {.rows = from.is_planar ? channels : pixels,
                            .cols = from.is_planar ? pixels : channels,
                            .from_row = from.row,
                            .to_row = to.row};
    const transposition t = plain_transposition(shape.rows, shape.cols, from.row, to.row);
    for (int64_t i = 0; i < images; i++) {
        if (from.is_planar == to.is_planar)
            job->kernels->copy(&shape, from.start + i * from.image, to.start + i * to.image);
        else
            job->plan->cpu.kernels->to_lines(&t, from.start + i * from.image,
                                             to.start + i * to.image);
    }
}

/* Finishes some channels of y or dx in their buffer, and copies them out. */
static void write_result(const unrolled_job *job, view buffer, range channels)
{
    const conv_task *task = &job->plan->task;
    const tensor_side side = result_side(task);
    const int64_t pixels = job->call->n * side_pixels(side), count = range_size(channels);
    const float *bias = job->call->bias ? job->call->bias + channels.first : NULL;
    row_copy shape = {pixels, count, buffer.row, buffer.row, NULL, bias, task->relu};
    if (buffer.is_planar)
        shape = (row_copy){count, pixels, buffer.row, buffer.row, bias, NULL, task->relu};
    if (bias || task->relu)
        job->kernels->copy(&shape, buffer.start, buffer.start);
    move(job, buffer, tensor_view(job, call_result(task, job->call), side, channels.first), side,
         count);
}

static void read_x(worker *w, range channels)
{
    const unrolled_job *job = w->job;
    const tensor_side side = x_side(&job->plan->task.geometry);
    w->x.channels = range_size(channels);
    if (job->s.reads_in_place) {
        w->x.pixels = (float *)job->call->x + channels.first;
        return;
    }
    move(job, tensor_view(job, job->call->x, side, channels.first),
         buffer_view(w->x.pixels, side, job->s.pixel_row, false), side, w->x.channels);
    floats_zero(w->x.pixels + job->s.pixels * job->s.pixel_row, w->x.channels);
}

/* Where it already lies as is wanted, it stays there. */
static view read_dy(const worker *w, bool is_planar)
{
    const unrolled_job *job = w->job;
    const tensor_side side = y_side(&job->plan->task.geometry);
    const view dy = tensor_view(job, job->call->dy, side, 0),
               buffer = buffer_view(w->y, side, job->s.y_row, is_planar);
    if (dy.is_planar == is_planar && (!is_planar || job->call->n == 1))
        return dy;
    move(job, dy, buffer, side, side.channels);
    return buffer;
}

static range chunk_at(const unrolled_sizes *s, int64_t first, int64_t end)
{
    return (range){first, min64(first + s->chunk, end)};
}

static void multiply_dots(const unrolled_job *job, const window_product *p)
{
    int32_t offsets[LINE];
    for (int64_t i = 0; i < p->extras; i++)
        offsets[i] = (int32_t)(i * p->extra_row);
    const dot_products d = {.rows = p->rows,
                            .cols = p->extras,
                            .length = p->depth,
                            .runs = ONCE,
                            .a = p->a,
                            .b = p->extra,
                            .c = p->c,
                            .a_row = p->a_row,
                            .c_row = p->c_row,
                            .b_offsets = offsets,
                            .accumulate = p->accumulate};
    job->plan->cpu.kernels->dot_products(&d);
}

static void find_output(worker *w, range filters)
{
    const unrolled_job *job = w->job;
    const unrolled_sizes *s = &job->s;
    const conv_geometry *g = &job->plan->task.geometry;
    for (int64_t first = 0; first < g->c; first += s->chunk) {
        read_x(w, chunk_at(s, first, g->c));
        const window_product p = {.rows = range_size(filters),
                                  .cols = s->in_lanes,
                                  .depth = w->x.channels * s->taps,
                                  .a = job->call->packed + filters.first * s->features +
                                       first * s->taps,
                                  .b = w->panels,
                                  .c = w->y,
                                  .a_row = s->features,
                                  .c_row = s->y_row,
                                  .accumulate = first > 0,
                                  .extra = w->rows,
                                  .extras = max64(s->outputs - s->in_lanes, 0),
                                  .extra_row = s->feature_row};
        job->kernels->to_columns(&w->x, s->in_lanes, w->panels);
        for (int64_t i = 0; i < p.extras; i++)
            job->kernels->to_row(&w->x, s->in_lanes + i, w->rows + i * s->feature_row,
                                 PANEL_WIDTH * job->plan->cpu.kernels->lanes);
        if (s->in_lanes > 0)
            job->kernels->multiply_panels(&p, true);
        else
            multiply_dots(job, &p);
        parallel_poll();
    }
    write_result(job, buffer_view(w->y, y_side(g), s->y_row, true), filters);
}

/* Returns a chunk of dx, which the rows of dU may be already. */
static view add_windows(const worker *w)
{
    const unrolled_sizes *s = &w->job->s;
    const tensor_side side = x_side(&w->job->plan->task.geometry);
    if (s->is_pointwise)
        return buffer_view(w->rows, side, s->feature_row, false);
    floats_zero(w->x.pixels, (s->pixels + 1) * s->pixel_row);
    for (int64_t output = 0; output < s->outputs; output++)
        w->job->kernels->add_row(&w->x, output, w->rows + output * s->feature_row);
    return buffer_view(w->x.pixels, side, s->pixel_row, false);
}

static void find_input_gradient(worker *w, range channels)
{
    const unrolled_job *job = w->job;
    const unrolled_sizes *s = &job->s;
    const conv_geometry *g = &job->plan->task.geometry;
    const view dy = read_dy(w, false);
    for (int64_t first = channels.first; first < channels.end; first += s->chunk) {
        const range chunk = chunk_at(s, first, channels.end);
        w->x.channels = range_size(chunk);
        for (int64_t k = 0; k < g->k; k += s->block) {
            const window_product p = {.rows = s->outputs,
                                      .cols = w->x.channels * s->taps,
                                      .depth = min64(s->block, g->k - k),
                                      .a = dy.start + k,
                                      .b = job->call->packed + k * s->features + first * s->taps,
                                      .c = w->rows,
                                      .a_row = dy.row,
                                      .c_row = s->feature_row,
                                      .accumulate = k > 0};
            const float *next = k + p.depth < g->k ? p.b + p.depth * s->features
                                                   : job->call->packed + chunk.end * s->taps;
            job->kernels->multiply_filters(&p, s->features, next, w->panels);
        }
        write_result(job, add_windows(w), chunk);
        parallel_poll();
    }
}

static void find_weight_gradient(worker *w, range channels)
{
    const unrolled_job *job = w->job;
    const unrolled_sizes *s = &job->s;
    const kernel_table *table = job->plan->cpu.kernels;
    const int64_t k = job->plan->task.geometry.k, width = PANEL_WIDTH * table->lanes;
    const view dy = read_dy(w, true);
    for (int64_t first = channels.first; first < channels.end; first += s->chunk) {
        read_x(w, chunk_at(s, first, channels.end));
        const window_product p = {.rows = k,
                                  .cols = w->x.channels * s->taps,
                                  .depth = s->outputs,
                                  .a = dy.start,
                                  .b = w->panels,
                                  .c = job->call->dw + first * s->taps,
                                  .a_row = dy.row,
                                  .c_row = s->features,
                                  .stream =
                                      table->lanes == LINE &&
                                      worth_streaming(VALUES_FP32, job->call->dw, k, s->features)};
        for (int64_t output = 0; output < s->outputs; output++)
            job->kernels->to_row(&w->x, output, w->panels + output * width, s->outputs * width);
        job->kernels->multiply_panels(&p, false);
        parallel_poll();
    }
}

static void run_share(const void *shared, int64_t share, int thread)
{
    const unrolled_job *job = shared;
    const unrolled_sizes *s = &job->s;
    const conv_task *task = &job->plan->task;
    float *const room = job->scratch + thread * s->floats;
    worker w = {job,
                {room + s->x_at, (int32_t *)room, s->place_row, s->taps, 0},
                room + s->y_at,
                room + s->rows_at,
                room + s->panels_at};
    list_places(job, (int32_t *)room);
    const int64_t count = task->pass == PLEAT_FORWARD ? task->geometry.k : task->geometry.c;
    const range lines = share_range(share, s->shares, ceil_div(count, LINE)),
                channels = {lines.first * LINE, min64(lines.end * LINE, count)};
    if (task->pass == PLEAT_FORWARD)
        find_output(&w, channels);
    else if (is_grad_input(task))
        find_input_gradient(&w, channels);
    else
        find_weight_gradient(&w, channels);
}

void unrolled_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const unrolled_job job = {plan, call, windows_kernels_for(plan->cpu.kernels),
                              unrolled_sizes_of(plan, call->n), scratch};
    parallel_for(plan->cpu.threads, job.s.shares, run_share, &job);
}
