/* The weight gradient: a matmul whose rows are taps and input channels, whose columns are filters,
 * and whose sum runs over pixels. Each slot of patches has its own partial gradient. */
#include "conv/direct/direct.h"

#include "base/memory.h"
#include "conv/cost.h"
#include "conv/filters.h"
#include "tensor/span.h"

typedef struct {
    bool depthwise;
    int64_t sources, results; /* channels of a group; a depthwise layer is one group */
    int64_t groups, window;   /* window: input channels that are worked on together */
    patch_grid grid;
    int64_t slots, filter_parts, part_filters; /* tasks are slots x parts of the filters */
    /* Patches are copied when a wide pixel would make them fight over a few cache sets. */
    int64_t x_floats, dy_floats; /* of a thread's copies; 0 to read in place */
} blocking;

/* Floats that a thread may spend on its copy of a patch of x. */
#define MAX_X_COPY ((int64_t)1 << 18)

static int64_t rows_spanned(const conv_axis *axis, int64_t outputs)
{
    return min64((outputs - 1) * axis->stride + axis_reach(axis), axis->in);
}

static blocking blocking_of(const conv_plan *plan)
{
    const conv_geometry *g = &plan->task.geometry;
    const int64_t panel = plan->cpu.kernels->panel, workers = plan->cpu.workers;
    blocking b = {.depthwise = geometry_is_depthwise(g), .sources = g->c / g->groups};
    b.groups = b.depthwise ? 1 : g->groups;
    b.results = g->k / b.groups;
    b.window = even_block(b.sources, plan->variant.knobs[KNOB_SOURCES]);
    b.grid = patch_grid_of(g->n, g->rows.out, g->cols.out, plan->variant.knobs[KNOB_PIXELS]);

    /* Partial gradients cost memory and a final sum, so large filter banks are shared out instead.
     */
    const int64_t tensors = g->n * (geometry_x_size(g) + geometry_y_size(g));
    const int64_t affordable = min64(tensors / 8, 4 * MIB) / geometry_w_size(g);
    const int64_t wanted = workers > 1 ? 4 * workers : 1;
    b.slots = clamp64(affordable, 1, min64(wanted, patch_count(&b.grid, g->n)));
    b.slots -= b.slots > workers ? b.slots % workers : 0;
    const int64_t parts = b.slots % workers ? workers : 1;
    b.part_filters = round_up(even_block(b.results, min64(ceil_div(b.results, parts), 256)), panel);
    if (b.depthwise)
        b.part_filters = b.results;
    b.filter_parts = ceil_div(b.results, b.part_filters);

    const int64_t pixels = b.grid.images * b.grid.rows * b.grid.cols;
    const int64_t x_pixels =
        b.grid.images * rows_spanned(&g->rows, b.grid.rows) * rows_spanned(&g->cols, b.grid.cols);
    const bool copies = !b.depthwise && plan->variant.knobs[KNOB_KIND] != IN_PLACE;
    if (copies && g->k > panel)
        b.dy_floats = round_up(pixels * b.part_filters, LINE);
    if (copies && g->c >= 64 && x_pixels <= MAX_X_COPY / odd_lines(b.window))
        b.x_floats = x_pixels * odd_lines(b.window);
    return b;
}

/* A box of pixels in memory. `start` is its first pixel, at (first_row, first_col) of the image. */
typedef struct {
    const float *start;
    int64_t first_row, first_col;
    int64_t image, row, col; /* strides */
} box_view;

static box_view view_of(const float *tensor, tensor_side side, const patch *box)
{
    return (box_view){tensor +
                          pixel_offset(side, box->images.first, box->rows.first, box->cols.first),
                      box->rows.first,
                      box->cols.first,
                      pixel_offset(side, 1, 0, 0),
                      pixel_offset(side, 0, 1, 0),
                      side.channels};
}

static const float *view_pixel(const box_view *view, int64_t row, int64_t col)
{
    return view->start + (row - view->first_row) * view->row + (col - view->first_col) * view->col;
}

/* Copies `channels` of each pixel of the box, in panels of `width`, and returns the first panel. */
static box_view copy_box(const kernel_table *kernels, box_view from, const patch *box,
                         int64_t channels, int64_t width, float *to)
{
    const int64_t rows = range_size(box->rows), cols = range_size(box->cols),
                  images = range_size(box->images);
    for (int64_t image = 0; image < images; image++)
        for (int64_t row = 0; row < rows; row++)
            kernels->copy_panels(from.start + image * from.image + row * from.row, cols, from.col,
                                 channels, to + (image * rows + row) * cols * width, width,
                                 images * rows * cols * width);
    return (box_view){to, from.first_row, from.first_col, rows * cols * width, cols * width, width};
}

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    blocking b;
    int64_t slots; /* in use; a short batch may have fewer patches than the plan has slots */
    float *partials, *copies;
} gradient_job;

/* Adds one patch to `dw`, a block of `sources` x `filters` in each tap of a partial gradient. */
static void multiply_block(const gradient_job *job, const patch *at, const box_view *x,
                           const box_view *dy, int64_t sources, int64_t filters, float *dw,
                           prefetcher *upcoming)
{
    const conv_geometry *g = &job->plan->task.geometry;
    const kernel_table *kernels = job->plan->cpu.kernels;
    const int64_t tap_floats = job->b.sources * g->k, tap_step = g->cols.dilation * x->col;
    /* With few channels, the taps of a row join them to fill the rows of a tile. */
    const bool joined = job->b.depthwise || (tap_step == sources && sources == job->b.sources);

    for (int64_t r = 0; r < g->rows.taps; r++) {
        const int64_t top = r * g->rows.dilation - g->rows.pad;
        const int64_t first = max64(at->rows.first, -floor_div(top, g->rows.stride));
        const int64_t end =
            min64(at->rows.end, floor_div(g->rows.in - 1 - top, g->rows.stride) + 1);
        for (span s = {0}; first < end && span_next(&g->cols, false, at->cols, &s);) {
            if (s.taps == 0)
                continue;
            matmul m = {
                .rows = joined ? s.taps * sources : sources,
                .cols = filters,
                .inner = {s.count, s.src_step * x->col, dy->col},
                .middle = {end - first, g->rows.stride * x->row, dy->row},
                .outer = {range_size(at->images), x->image, dy->image},
                .a = view_pixel(x, first * g->rows.stride + top, s.src),
                .b = view_pixel(dy, first, s.dst),
                .c = dw + (r * g->cols.taps + s.tap) * tap_floats,
                .a_row = job->b.depthwise ? tap_step : 1,
                .c_row = g->k,
                .repeat = {joined ? 0 : s.taps - 1, tap_step, 0, tap_floats},
                .upcoming = upcoming,
                .accumulate = true,
            };
            matmul_join_loops(&m);
            (job->b.depthwise ? kernels->matmul_columnwise : kernels->matmul)(&m);
        }
    }
}

static void add_patch(const gradient_job *job, const patch *at, int64_t group, range filters,
                      float *partial, float *copies, prefetcher *upcoming)
{
    const conv_geometry *g = &job->plan->task.geometry;
    const kernel_table *kernels = job->plan->cpu.kernels;
    const blocking *b = &job->b;
    const patch inputs = patch_inputs(g, at);
    if (range_size(inputs.rows) == 0 || range_size(inputs.cols) == 0)
        return;
    const int64_t first_filter = group * b->results + filters.first;
    const int64_t width = b->dy_floats ? round_up(min64(kernels->panel, b->results), kernels->lanes)
                                       : range_size(filters);
    box_view dy = view_of(job->call->dy + first_filter, y_side(g), at);
    if (b->dy_floats)
        dy = copy_box(kernels, dy, at, range_size(filters), width, copies + b->x_floats);

    for (int64_t c = 0; c < b->sources; c += b->window) {
        const int64_t sources = min64(b->window, b->sources - c);
        box_view x = view_of(job->call->x + group * b->sources + c, x_side(g), &inputs), panel = dy;
        if (b->x_floats)
            x = copy_box(kernels, x, &inputs, sources, odd_lines(b->window), copies);
        for (int64_t k = 0; k < range_size(filters); k += width) {
            panel.start = dy.start + k / width * dy.image * range_size(at->images);
            multiply_block(job, at, &x, &panel, sources, min64(width, range_size(filters) - k),
                           partial + c * g->k + first_filter + k, upcoming);
        }
    }
}

/* Fetches patch `index` during the work on one like it. */
static prefetcher patch_prefetcher(const gradient_job *job, int64_t index, int64_t filters)
{
    const conv_geometry *g = &job->plan->task.geometry;
    const patch at = patch_at(&job->b.grid, job->call->n, index), inputs = patch_inputs(g, &at);
    const range x = patch_floats(x_side(g), &inputs), dy = patch_floats(y_side(g), &at);
    const int64_t steps = matmul_steps(job->plan->cpu.kernels, job->b.sources * geometry_taps(g),
                                       filters, range_size(dy) / g->k);
    return prefetcher_of(job->call->x + x.first, range_size(x), job->call->dy + dy.first,
                         job->b.filter_parts > 1 ? 0 : range_size(dy), steps * job->b.groups);
}

static void sum_slot(const void *shared, int64_t item, int thread)
{
    const gradient_job *job = shared;
    const conv_geometry *g = &job->plan->task.geometry;
    const blocking *b = &job->b;
    const int64_t slot = item / b->filter_parts;
    const range filters = block_range(item % b->filter_parts, b->part_filters, b->results);
    float *partial = job->partials + slot * partial_gradient_floats(g);
    for (int64_t line = 0; line < geometry_taps(g) * b->sources * b->groups; line++)
        floats_zero(partial + line * b->results + filters.first, range_size(filters));

    const range patches = share_range(slot, job->slots, patch_count(&b->grid, job->call->n));
    for (int64_t index = patches.first; index < patches.end; index++) {
        const patch at = patch_at(&b->grid, job->call->n, index);
        prefetcher upcoming = {0};
        if (index + 1 < patches.end)
            upcoming = patch_prefetcher(job, index + 1, range_size(filters));
        for (int64_t group = 0; group < b->groups; group++)
            add_patch(job, &at, group, filters, partial,
                      job->copies + thread * (b->x_floats + b->dy_floats), &upcoming);
        parallel_poll();
    }
}

void direct_gradient_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const blocking b = blocking_of(plan);
    const gradient_job job = {
        plan,    call,
        b,       min64(b.slots, patch_count(&b.grid, call->n)),
        scratch, scratch + b.slots * partial_gradient_floats(&plan->task.geometry)};
    parallel_for(plan->cpu.threads, job.slots * b.filter_parts, sum_slot, &job);
    finish_weight_gradient(plan, job.partials, job.slots, call->dw);
}

conv_needs direct_gradient_needs(const conv_plan *plan)
{
    const conv_geometry *g = &plan->task.geometry;
    const cpu_team *cpu = &plan->cpu;
    const blocking b = blocking_of(plan);
    const int64_t partials = b.slots * partial_gradient_floats(g);
    const double patches = (double)patch_count(&b.grid, g->n), weights = (double)geometry_w_size(g);
    const double pixels = (double)(g->n * g->rows.out * g->cols.out);
    const double tensors = (double)(g->n * (geometry_x_size(g) + geometry_y_size(g)));
    const bool joined = b.depthwise || (g->groups == 1 && !b.x_floats && g->cols.dilation == 1);
    const double rows = (double)(b.window * (joined ? g->cols.taps : 1));
    double work = cost_matmul(cpu, rows, b.results, pixels / patches) * patches * weights / rows /
                  (double)b.results *
                  (b.depthwise                                  ? 1.3
                   : plan->variant.knobs[KNOB_KIND] == IN_PLACE ? 1.25
                                                                : 1.05);
    work += patches * (double)(b.groups * g->rows.taps * ceil_div(b.results, cpu->kernels->panel)) *
            600;
    work += 0.4 * cost_traffic(cpu, tensors, tensors) +
            0.3 * cost_traffic(cpu, weights * patches, weights);
    const double finish =
        cost_transpose(cpu, weights) + cost_traffic(cpu, 2.0 * (double)partials, (double)partials);
    return (conv_needs){.scratch_floats = partials + cpu->threads * (b.x_floats + b.dy_floats),
                        .cycles = cost_shared(cpu, work, b.slots * b.filter_parts) +
                                  cost_shared(cpu, finish, cpu->threads)};
}
