/* The weight gradient: a matmul whose rows are taps and input channels, whose columns are filters,
 * and whose sum runs over pixels. Each *slot*, a run of patches, has its own partial gradient.
 *
 * A pair holds the same pixel of two images, so a batch of pairs is a batch of half the size. */
#include "conv/direct/direct.h"

#include "base/memory.h"
#include "conv/filters.h"

/* Floats that a thread may spend on its copy of a patch of x. */
#define MAX_X_COPY ((int64_t)1 << 18)

/* If no window spans planes, each may count as an image, and then the same goes for rows. So pairs
 * come from neighbouring planes or rows. It folds at most `axes` axes, and returns how many. */
static int fold_into_images(conv_plan *plan, int axes)
{
    conv_geometry *g = &plan->task.geometry;
    int folded = 0;
    for (; folded < axes && multiplies_bf16(plan); folded++) {
        conv_axis *a = &g->axes[folded];
        if (a->taps > 1 || a->pad != 0 || a->in != a->out * a->stride ||
            (folded > 0 && g->planes.in > 1))
            break;
        g->n *= a->out;
        a->in = a->stride;
        a->out = 1;
    }
    return folded;
}

static gradient_blocking blocking_of(const conv_plan *plan)
{
    const conv_geometry *g = &plan->task.geometry;
    const int64_t panel = plan->cpu.kernels->panel, workers = plan->cpu.workers;
    gradient_blocking b = {.depthwise = geometry_is_depthwise(g), .sources = g->c / g->groups};
    b.groups = b.depthwise ? 1 : g->groups;
    b.results = g->k / b.groups;
    b.window = even_block(b.sources, plan->variant.knobs[KNOB_SOURCES]);
    const int64_t n = images_summed(plan, g->n);
    b.grid = patch_grid_of(n, geometry_y_shape(g), plan->variant.knobs[KNOB_PIXELS]);

    /* Partial gradients cost memory and a final sum, so large filter banks are shared out instead.
     */
    const int64_t tensors = g->n * (geometry_x_size(g) + geometry_y_size(g));
    const int64_t affordable = min64(tensors / 8, 4 * MIB) / geometry_w_size(g);
    const int64_t wanted = workers > 1 ? 4 * workers : 1;
    b.slots = clamp64(affordable, 1, min64(wanted, patch_count(&b.grid, n)));
    b.slots -= b.slots > workers ? b.slots % workers : 0;
    const int64_t parts = b.slots % workers ? workers : 1;
    b.part_filters = round_up(even_block(b.results, min64(ceil_div(b.results, parts), 256)), panel);
    if (b.depthwise)
        b.part_filters = b.results;
    b.filter_parts = ceil_div(b.results, b.part_filters);

    const int64_t pixels = grid_pixels(&b.grid),
                  x_pixels = most_source_pixels(&plan->task, &b.grid);
    const bool copies = !b.depthwise && plan->variant.knobs[KNOB_KIND] != IN_PLACE;
    b.x_width = g->c < 64 && b.window == g->c ? g->c : odd_lines(b.window);
    if (multiplies_bf16(plan) || (copies && g->k > panel))
        b.dy_floats = round_up(pixels * b.part_filters, LINE);
    if (multiplies_bf16(plan) || (copies && g->c >= 64 && x_pixels <= MAX_X_COPY / b.x_width))
        b.x_floats = round_up(x_pixels * b.x_width + LINE, LINE);
    return b;
}

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    gradient_blocking b;
    int64_t n, summed; /* images, and images_summed */
    int64_t slots;     /* in use; a short batch may have fewer patches than the plan has slots */
    float *partials, *copies;
} gradient_job;

/* Copies some channels of each pixel of the box, in panels of `width`, and returns the first panel.
 */
static box_view copy_box(const gradient_job *job, const float *tensor, tensor_side side,
                         const patch *box, range channels, int64_t width, float *to)
{
    const kernel_table *kernels = job->plan->cpu.kernels;
    const value_type type = job->plan->task.type;
    const value_type operands = job->plan->variant.operands;
    const int64_t rows = range_size(box->planes) * range_size(box->rows),
                  cols = range_size(box->cols), count = range_size(box->images) * rows,
                  panel = count * cols * width;
    /* Whole pixels that keep their spacing are one run. */
    const bool run = width == side.channels && width == range_size(channels);
    value_matrix m = {NULL, type, run ? 1 : cols, run ? cols * width : range_size(channels),
                      side.channels};
    const int64_t pitch = run ? round_up(m.cols, kernels->lanes) : width;
    for (int64_t i = 0; i < count; i++) {
        const int64_t index = box->images.first + i / rows,
                      image = index * operands_per_float(operands);
        m.start = value_at(type, tensor,
                           patch_row_offset(side, box, i) +
                               (image - index) * pixel_offset(side, 1, 0, 0) + channels.first);
        const void *next =
            image + 1 < job->n ? value_at(type, m.start, pixel_offset(side, 1, 0, 0)) : NULL;
        if (operands == VALUES_BF16)
            kernels->bf16->pair_matrices(&m, next, to + i * cols * width, pitch, panel, false);
        else
            kernels->copy_panels(m.start, m.rows, m.row_stride, m.cols, to + i * cols * width,
                                 pitch, panel);
    }
    return view_of_copy(to, width, box);
}

/* Adds one patch to `dw`, a block of `sources` x `filters` in each tap of a partial gradient. */
static void multiply_block(const gradient_job *job, const patch *at, const box_view *x,
                           const box_view *dy, int64_t sources, int64_t filters, float *dw,
                           prefetcher *upcoming)
{
    const conv_geometry *g = &job->plan->task.geometry;
    const int64_t tap_floats = job->b.sources * g->k, tap_step = g->cols.dilation * x->col;
    const bool joined = joins_taps(g, &job->b);

    for (int64_t line = 0; line < g->planes.taps * g->rows.taps; line++) {
        const int64_t t = line / g->rows.taps, r = line % g->rows.taps;
        const range planes = outputs_of_tap(&g->planes, t, at->planes),
                    rows = outputs_of_tap(&g->rows, r, at->rows);
        if (planes.first >= planes.end || rows.first >= rows.end)
            continue;
        for (span s = {0}; next_gradient_span(&g->cols, joined, at->cols, &s);) {
            if (s.taps == 0)
                continue;
            matmul m = {
                .rows = s.taps * sources,
                .cols = filters,
                .a = view_pixel(x, axis_input(&g->planes, planes.first, t),
                                axis_input(&g->rows, rows.first, r), s.src),
                .b = view_pixel(dy, planes.first, rows.first, s.dst),
                .c = dw + (line * g->cols.taps + s.tap) * tap_floats,
                .a_row = job->b.depthwise ? tap_step : 1,
                .c_row = g->k,
                .upcoming = upcoming,
                .accumulate = true,
            };
            strided_loop sum[] = {{s.count, s.src_step * x->col, dy->col},
                                  {range_size(rows), g->rows.stride * x->row, dy->row},
                                  {range_size(planes), g->planes.stride * x->plane, dy->plane},
                                  {range_size(at->images), x->image, dy->image}};
            matmul_set_loops(&m, sum);
            plan_matmul(job->plan)(&m);
        }
    }
}

static void add_patch(const gradient_job *job, const patch *at, int64_t group, range filters,
                      float *partial, float *copies, prefetcher *upcoming)
{
    const conv_geometry *g = &job->plan->task.geometry;
    const kernel_table *kernels = job->plan->cpu.kernels;
    const gradient_blocking *b = &job->b;
    const patch inputs = patch_sources(g, false, at);
    if (patch_pixels(&inputs) == 0)
        return;
    const int64_t first_filter = group * b->results + filters.first;
    const int64_t width = b->dy_floats ? round_up(min64(kernels->panel, b->results), kernels->lanes)
                                       : range_size(filters);
    const range results = {first_filter, first_filter + range_size(filters)};
    const box_view dy = b->dy_floats ? copy_box(job, job->call->dy, y_side(g), at, results, width,
                                                copies + b->x_floats)
                                     : view_of(job->call->dy + first_filter, y_side(g), at);

    for (int64_t c = 0; c < b->sources; c += b->window) {
        const int64_t sources = min64(b->window, b->sources - c);
        const range channels = {group * b->sources + c, group * b->sources + c + sources};
        const box_view x = b->x_floats ? copy_box(job, job->call->x, x_side(g), &inputs, channels,
                                                  b->x_width, copies)
                                       : view_of(job->call->x + channels.first, x_side(g), &inputs);
        box_view panel = dy;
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
    patch at = patch_at(&job->b.grid, job->summed, index);
    const int64_t pixels = patch_pixels(&at),
                  steps = job->b.groups * matmul_steps(job->plan->cpu.kernels,
                                                       job->b.sources * geometry_taps(g), filters,
                                                       pixels);
    const bool apart = multiplies_bf16(job->plan) &&
                       range_size(at.planes) * range_size(at.rows) < g->planes.out * g->rows.out;
    if (multiplies_bf16(job->plan))
        at.images = (range){2 * at.images.first, min64(2 * at.images.end - apart, job->n)};
    const patch inputs = patch_sources(g, false, &at);
    const range x = patch_values(x_side(g), &inputs, 0), dy = patch_values(y_side(g), &at, 0),
                more_x = g->planes.stride > 1 ? patch_values(x_side(g), &inputs, 1) : (range){0, 0};
    if (!apart && range_size(more_x) > range_size(dy))
        return product_prefetcher(job->plan, job->call->x, more_x, job->call->x, x, filters, steps);
    if (!apart)
        return product_prefetcher(job->plan, job->call->x, x, job->call->dy,
                                  job->b.filter_parts > 1 ? (range){0, 0} : dy, filters, steps);
    /* Parts of two images are two runs, so only the larger tensor is fetched. */
    const bool of_x = range_size(x) > range_size(dy);
    const float *tensor = of_x ? job->call->x : job->call->dy;
    const int64_t image = of_x ? geometry_x_size(g) : geometry_y_size(g);
    const range first = of_x ? x : dy, second = {first.first + image, first.end + image};
    return product_prefetcher(job->plan, tensor, first, tensor,
                              at.images.end < job->n ? second : (range){0, 0}, filters, steps);
}

static void sum_slot(const void *shared, int64_t item, int thread)
{
    const gradient_job *job = shared;
    const conv_geometry *g = &job->plan->task.geometry;
    const gradient_blocking *b = &job->b;
    const int64_t slot = item / b->filter_parts;
    const range filters = block_range(item % b->filter_parts, b->part_filters, b->results);
    float *partial = job->partials + slot * partial_gradient_floats(g);
    for (int64_t line = 0; line < geometry_taps(g) * b->sources * b->groups; line++)
        floats_zero(partial + line * b->results + filters.first, range_size(filters));

    const range patches = share_range(slot, job->slots, patch_count(&b->grid, job->summed));
    for (int64_t index = patches.first; index < patches.end; index++) {
        const patch at = patch_at(&b->grid, job->summed, index);
        prefetcher upcoming = {0};
        if (index + 1 < patches.end)
            upcoming = patch_prefetcher(job, index + 1, range_size(filters));
        for (int64_t group = 0; group < b->groups; group++)
            add_patch(job, &at, group, filters, partial,
                      job->copies + thread * (b->x_floats + b->dy_floats), &upcoming);
        parallel_poll();
    }
}

void direct_gradient_run(const conv_plan *given, const conv_geometry *part, const conv_call *call,
                         float *scratch)
{
    conv_plan tiled = *given, plan = *given;
    plan.task.geometry = *part;
    fold_into_images(&plan, fold_into_images(&tiled, AXIS_W));
    const conv_geometry *g = &plan.task.geometry;
    gradient_blocking b = blocking_of(&tiled);
    b.grid.whole = geometry_y_shape(g);
    const int64_t n = call->n * (g->n / part->n), summed = images_summed(&plan, n);
    const gradient_job job = {&plan,   call,
                              b,       n,
                              summed,  min64(b.slots, patch_count(&b.grid, summed)),
                              scratch, scratch + b.slots * partial_gradient_floats(g)};
    parallel_for_nearby(plan.cpu.threads, job.slots * b.filter_parts, sum_slot, &job);
    finish_weight_gradient(&plan, job.partials, job.slots, call->dw);
}

conv_needs direct_gradient_needs(const conv_plan *given)
{
    conv_plan plan = *given;
    fold_into_images(&plan, AXIS_W);
    const gradient_blocking b = blocking_of(&plan);
    return (conv_needs){.scratch_floats = b.slots * partial_gradient_floats(&plan.task.geometry) +
                                          plan.cpu.threads * (b.x_floats + b.dy_floats),
                        .cycles = direct_gradient_cycles(&plan, &b)};
}
