/* The forward pass and the input gradient: a matmul whose rows are pixels, whose columns are result
 * channels, and whose sum runs over taps and source channels. */
#include "conv/direct/direct.h"

#include "base/memory.h"
#include "conv/ending.h"
#include "conv/filters.h"
#include "tensor/span.h"

enum { PACKED_TOGETHER = 32 }; /* channels whose filters wait in the scratch to be paired */

static void count_in_pairs(const conv_task *task, direct_blocking *b)
{
    const conv_geometry *g = &task->geometry;
    const bool in_place = task->type == VALUES_BF16 && b->sources % 2 == 0;
    b->tile.sources = b->sources = ceil_div(b->sources, 2);
    if (!in_place)
        b->copy_floats =
            round_up(most_source_pixels(task, &b->grid) * g->groups * b->sources, LINE);
}

static direct_blocking blocking_of(const conv_plan *plan, int64_t n)
{
    const conv_task *task = &plan->task;
    const conv_geometry *g = &task->geometry;
    const kernel_table *kernels = plan->cpu.kernels;
    const tensor_shape to = results_shape(task);
    direct_blocking b = {.depthwise = geometry_is_depthwise(g),
                         .sources = source_side(task).channels / g->groups,
                         .tile = direct_variant_tile(&plan->variant)};
    b.results = b.depthwise ? g->k : to.c / g->groups;
    b.width = round_up(b.depthwise ? b.results : min64(b.results, kernels->panel), kernels->lanes);
    b.panels_per_group = ceil_div(b.results, b.width);
    b.panels = b.depthwise ? 1 : g->groups * b.panels_per_group;
    b.grid = patch_grid_of(g->n, to, b.tile.pixels);
    if (multiplies_bf16(plan))
        count_in_pairs(task, &b);
    b.source_blocks = ceil_div(b.sources, b.tile.sources);
    b.result_blocks = min64(ceil_div(to.c, b.tile.results), b.panels);

    const int64_t threads = plan->cpu.threads, wanted = threads > 1 ? 6 * threads : 1,
                  patches = patch_count(&b.grid, n);
    b.panel_parts = clamp64(ceil_div(wanted, patches), b.result_blocks, b.panels);
    /* Each run loads the filters anew if it takes them in several blocks. */
    b.runs = min64(patches,
                   b.tile.order == FILTERS_STAY ? ceil_div(wanted, b.panel_parts) : 24 * threads);
    return b;
}

/* Where a panel of a block of sources lies in the packed filters. */
static int64_t panel_offset(const direct_blocking *b, int64_t taps, range sources, int64_t panel)
{
    return (sources.first * b->panels + panel * range_size(sources)) * taps * b->width;
}

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    direct_blocking b;
    const float *w; /* while packing */
    float *packed, *scratch;
    bool stream;
} direct_job;

static void pack_panel(const void *shared, int64_t panel, int thread)
{
    const direct_job *job = shared;
    const direct_blocking *b = &job->b;
    const int64_t taps = geometry_taps(&job->plan->task.geometry);
    for (int64_t block = 0; block < b->source_blocks; block++) {
        const range sources = block_range(block, b->tile.sources, b->sources);
        const filter_block to = {job->packed + panel_offset(b, taps, sources, panel),
                                 range_size(sources) * b->width, b->width, b->width};
        gather_filters(job->plan, job->w, panel / b->panels_per_group, sources,
                       block_range(panel % b->panels_per_group, b->width, b->results), to);
    }
}

static int64_t pack_floats(const conv_plan *plan, const direct_blocking *b)
{
    return multiplies_bf16(plan) ? geometry_taps(&plan->task.geometry) * PACKED_TOGETHER * b->width
                                 : 0;
}

static void pack_panel_of_pairs(const void *shared, int64_t panel, int thread)
{
    const direct_job *job = shared;
    const direct_blocking *b = &job->b;
    const conv_task *task = &job->plan->task;
    const int64_t taps = geometry_taps(&task->geometry), width = b->width,
                  channels = source_side(task).channels / task->geometry.groups;
    const filter_block staged = {job->scratch + thread * pack_floats(job->plan, b),
                                 PACKED_TOGETHER * width, width, width};
    float *packed = job->packed + panel_offset(b, taps, (range){0, b->sources}, panel);
    for (int64_t first = 0; first < channels; first += PACKED_TOGETHER) {
        const int64_t count = min64(PACKED_TOGETHER, channels - first);
        gather_filters(job->plan, job->w, panel / b->panels_per_group,
                       (range){first, first + count},
                       block_range(panel % b->panels_per_group, width, b->results), staged);
        for (int64_t tap = 0; tap < taps; tap++) {
            float *rows = staged.start + tap * staged.tap_stride;
            floats_zero(rows + count * width, count % 2 * width);
            job->plan->cpu.kernels->bf16->pair_matrices(
                &(value_matrix){rows, VALUES_FP32, ceil_div(count, 2), width, 2 * width},
                rows + width, packed + (tap * b->sources + first / 2) * width, width, 0, false);
        }
    }
}

static void direct_pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    const direct_job job = {.plan = plan,
                            .b = blocking_of(plan, plan->task.geometry.n),
                            .w = w,
                            .packed = packed,
                            .scratch = scratch};
    parallel_for(plan->cpu.threads, job.b.panels,
                 multiplies_bf16(plan) ? pack_panel_of_pairs : pack_panel, &job);
}

/* Runs `m` over a box of pixels, given as loops over the source and the result, from columns to
 * images. Tiles lie along a row, or along a longer direction when the box is a narrow strip. */
static void cover_box(const direct_job *job, matmul m, strided_loop box[4])
{
    join_four_loops(box);
    const kernel_table *kernels = job->plan->cpu.kernels;
    for (int i = 1; i < 3 && box[0].count < kernels->tile_rows; i++) {
        const strided_loop other = box[i];
        if (other.count > box[0].count) {
            box[i] = box[0];
            box[0] = other;
        }
    }
    m.rows = box[0].count;
    m.a_row = box[0].a;
    m.c_row = box[0].b;
    /* Only the last row of taps reaches pixels that the tiles above have not read. */
    m.a_ahead = m.outermost.extra * m.outermost.a + (m.outer.count - 1) * m.outer.a +
                (m.middle.count - 1) * m.middle.a + 12 * box[0].a;
    m.c_ahead = m.stream ? 0 : kernels->tile_rows * box[0].b;
    m.repeat = (matmul_repeat){box[1].count - 1, box[1].a, 0, box[1].b};
    const float *a = m.a;
    void *c = m.c;
    for (int64_t i = 0; i < box[3].count; i++) {
        for (int64_t j = 0; j < box[2].count; j++) {
            m.a = a + i * box[3].a + j * box[2].a;
            m.c = value_at(m.c_type, c, i * box[3].b + j * box[2].b);
            plan_matmul(job->plan)(&m);
        }
    }
}

/* Runs `m`, whose arrays start at pixel and tap 0, on the results of one span along each axis. */
static void multiply_spans(const direct_job *job, matmul m, const span spans[SPATIAL_AXES],
                           const patch *at, const box_view *from, int64_t channel)
{
    const conv_geometry *g = &job->plan->task.geometry;
    const tensor_shape to = results_shape(&job->plan->task);
    const int64_t source_steps[] = {from->plane, from->row, from->col};
    strided_loop sum[4] = {m.inner}, box[4];
    int64_t tap_floats = m.inner.count * m.inner.b, result_step = to.c;
    for (int i = 0; i < SPATIAL_AXES; i++) {
        const int axis = AXIS_W - i;
        const span *s = &spans[axis];
        sum[i + 1] =
            (strided_loop){s->taps, s->src_tap * source_steps[axis], s->tap_step * tap_floats};
        box[i] =
            (strided_loop){s->count, s->src_step * source_steps[axis], s->dst_step * result_step};
        m.b += s->tap * tap_floats;
        m.c = value_at(m.c_type, m.c, s->dst * result_step);
        tap_floats *= g->axes[axis].taps;
        result_step *= to.size[axis];
    }
    box[3] = (strided_loop){range_size(at->images), from->image, result_step};
    m.a = view_pixel(from, spans[AXIS_D].src, spans[AXIS_H].src, spans[AXIS_W].src) + channel;
    matmul_set_loops(&m, sum);
    cover_box(job, m, box);
}

/* Whole rows follow each other, and are ended together. */
static void end_patch(const direct_job *job, const patch *at, int64_t channel, int64_t channels)
{
    const conv_task *task = &job->plan->task;
    const tensor_side side = result_side(task);
    const int64_t cols = range_size(at->cols), together = cols == side.w ? range_size(at->rows) : 1;
    for (int64_t row = 0; row * cols < patch_pixels(at); row += together)
        end_pixels(job->plan, job->call,
                   call_result(task, job->call) + patch_row_offset(side, at, row) + channel,
                   together * cols, channels);
}

/* Adds the share of some source channels to `count` panels of one group, over a patch. */
static void multiply_panels(const direct_job *job, const patch *at, const box_view *from,
                            int64_t panel, int64_t count, range sources, prefetcher *upcoming)
{
    const conv_task *task = &job->plan->task;
    const conv_geometry *g = &task->geometry;
    const direct_blocking *b = &job->b;
    const int64_t group = panel / b->panels_per_group,
                  panel_floats = geometry_taps(g) * range_size(sources) * b->width;
    const int64_t start = panel % b->panels_per_group * b->width;
    const range results = {start, min64(start + count * b->width, b->results)};
    const int64_t channel = group * b->results + results.first;
    const bool first = sources.first == 0, last = sources.end == b->sources;
    const bool filters_are_near =
        b->tile.order == FILTERS_STAY || (first && last && b->result_blocks > 1);
    const matmul m = {
        .cols = range_size(results),
        .inner = {range_size(sources), 1, b->width},
        .b = job->call->packed + panel_offset(b, geometry_taps(g), sources, panel),
        .c = value_at(task->type, call_result(task, job->call),
                      at->images.first * shape_values(results_shape(task)) + channel),
        .c_type = task->type,
        .b_panel = count > 1 ? panel_floats : 0,
        .b_ahead = count > 1 || filters_are_near ? 8 * b->width : panel_floats,
        .across = count > 1,
        .upcoming = upcoming,
        .col_bias = last && job->call->bias ? job->call->bias + channel : NULL,
        .accumulate = !first,
        .relu = last && task->relu,
        .stream = first && last && job->stream && floats_holding(task->type, channel) % LINE == 0 &&
                  channel % 2 == 0,
    };
    const bool transposed = is_grad_input(task);
    for (span z = {0}; span_next(&g->planes, transposed, at->planes, &z);)
        for (span y = {0}; span_next(&g->rows, transposed, at->rows, &y);)
            for (span x = {0}; span_next(&g->cols, transposed, at->cols, &x);)
                multiply_spans(job, m, (span[]){z, y, x}, at, from,
                               group * b->sources + sources.first);
    if (last && has_ending(job->call))
        end_patch(job, at, channel, m.cols);
}

/* The sources of a patch, where they lie or as pairs in `copy`. */
static box_view view_sources(const direct_job *job, const patch *at, float *copy)
{
    const conv_task *task = &job->plan->task;
    const patch box = patch_sources(&task->geometry, is_grad_input(task), at);
    tensor_side side = source_side(task);
    const int64_t groups = task->geometry.groups, pixel = groups * job->b.sources;
    if (!job->b.copy_floats) {
        side.channels = pixel;
        return view_of(call_source(task, job->call), side, &box);
    }

    const int64_t cols = range_size(box.cols), channels = side.channels / groups;
    /* Only groups of an odd size need a zero between them. */
    value_matrix run = {NULL, task->type, cols * groups, channels, channels};
    if (channels % 2 == 0)
        run = (value_matrix){NULL, task->type, 1, cols * side.channels, 0};
    for (int64_t i = 0; i * cols < patch_pixels(&box); i++) {
        run.start =
            value_at(task->type, call_source(task, job->call), patch_row_offset(side, &box, i));
        job->plan->cpu.kernels->bf16->pair_columns(&run, copy + i * cols * pixel, job->b.sources,
                                                   false);
    }
    return view_of_copy(copy, pixel, &box);
}

/* Fetches the source of patch `index` during the work on one like it. */
static prefetcher patch_prefetcher(const direct_job *job, int64_t index, int64_t panels)
{
    const conv_task *task = &job->plan->task;
    const conv_geometry *g = &task->geometry;
    const patch at = patch_at(&job->b.grid, job->call->n, index),
                from = patch_sources(g, is_grad_input(task), &at);
    const int64_t pixels = patch_pixels(is_grad_input(task) ? &from : &at);
    const int64_t sources =
        job->b.tile.order == FILTERS_STAY ? job->b.tile.sources : job->b.sources;
    const float *source = call_source(task, job->call);
    const bool skips_planes = !is_grad_input(task) && g->planes.stride > 1;
    return product_prefetcher(
        job->plan, source, patch_values(source_side(task), &from, 0), source,
        skips_planes ? patch_values(source_side(task), &from, 1) : (range){0, 0}, job->b.width,
        matmul_steps(job->plan->cpu.kernels, pixels, panels * job->b.width,
                     sources * geometry_taps(g)));
}

/* Adds some blocks of sources to some panels, a patch at a time. */
static void sweep_patches(const direct_job *job, range patches, range blocks, range panels,
                          float *copy)
{
    const direct_blocking *b = &job->b;
    const int64_t together =
        job->plan->variant.knobs[KNOB_KIND] == PIXELS_OUTSIDE ? range_size(panels) : 1;
    for (int64_t index = patches.first; index < patches.end; index++) {
        const patch at = patch_at(&b->grid, job->call->n, index);
        const box_view from = view_sources(job, &at, copy);
        prefetcher upcoming = {0};
        if (index + 1 < patches.end && !b->depthwise)
            upcoming = patch_prefetcher(job, index + 1, range_size(panels));
        for (int64_t block = blocks.first; block < blocks.end; block++)
            for (int64_t panel = panels.first; panel < panels.end; panel += together)
                multiply_panels(job, &at, &from, panel, together,
                                block_range(block, b->tile.sources, b->sources), &upcoming);
    }
}

/* Successive tasks share their filters if the cache cannot hold all, and else their patches. */
static void compute_task(const void *shared, int64_t item, int thread)
{
    const direct_job *job = shared;
    const direct_blocking *b = &job->b;
    const int64_t run = b->result_blocks > 1 ? item % b->runs : item / b->panel_parts,
                  part = b->result_blocks > 1 ? item / b->runs : item % b->panel_parts;
    const range patches = share_range(run, b->runs, patch_count(&b->grid, job->call->n));
    const int64_t together = b->tile.order == FILTERS_STAY ? 1 : b->source_blocks;
    for (int64_t block = 0; block < b->source_blocks; block += together)
        sweep_patches(job, patches, (range){block, block + together},
                      share_range(part, b->panel_parts, b->panels),
                      job->scratch + thread * b->copy_floats);
}

void direct_run_part(const conv_plan *plan, const conv_geometry *part, const conv_call *call,
                     float *scratch)
{
    if (plan->task.pass == PLEAT_GRAD_WEIGHT) {
        direct_gradient_run(plan, part, call, scratch);
        return;
    }
    conv_plan of_part = *plan;
    of_part.task.geometry = *part;
    const tensor_shape to = results_shape(&of_part.task);
    const bool stream =
        !has_ending(call) && worth_streaming(plan->task.type, call_result(&plan->task, call),
                                             call->n * shape_pixels(to), to.c);
    direct_job job = {.plan = &of_part,
                      .call = call,
                      .b = blocking_of(plan, call->n),
                      .scratch = scratch,
                      .stream = stream};
    job.b.grid.whole = to;
    parallel_for_nearby(plan->cpu.threads, job.b.runs * job.b.panel_parts, compute_task, &job);
}

static void direct_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    direct_run_part(plan, &plan->task.geometry, call, scratch);
}

static conv_needs direct_needs(const conv_plan *plan)
{
    if (plan->task.pass == PLEAT_GRAD_WEIGHT)
        return direct_gradient_needs(plan);
    const direct_blocking b = blocking_of(plan, plan->task.geometry.n);
    const int64_t packed = b.panels * geometry_taps(&plan->task.geometry) * b.sources * b.width;
    return (conv_needs){.packed_floats = packed,
                        .scratch_floats =
                            plan->cpu.threads * max64(b.copy_floats, pack_floats(plan, &b)),
                        .cycles = direct_cycles(plan, &b, (double)packed),
                        .ends_results = true};
}

static const char *direct_declines(const conv_task *task)
{
    return task->layout == LAYOUT_NHWC ? NULL : NEEDS_NHWC;
}

const conv_algorithm conv_direct = {"direct",     direct_declines, direct_variants,
                                    direct_needs, direct_pack,     direct_run};
