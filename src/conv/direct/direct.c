/* The forward pass and the input gradient: a matmul whose rows are pixels, whose columns are result
 * channels, and whose sum runs over taps and source channels. */
#include "conv/direct/direct.h"

#include "base/memory.h"
#include "conv/cost.h"
#include "conv/filters.h"
#include "tensor/span.h"

/* Filters are packed as [source block][panel][tap][source channel][width], so that those of a tile
 * are contiguous and spread over all cache sets. A panel holds result channels of one group; a
 * depthwise layer is one panel. */
typedef struct {
    bool depthwise;
    int64_t sources, results; /* channels of a group */
    int64_t width, panels_per_group, panels;
    conv_tile tile;
    patch_grid grid;
    int64_t source_blocks, result_blocks;
    int64_t runs, panel_parts; /* a task is a run of patches, and a part of the panels */
} blocking;

static blocking blocking_of(const conv_plan *plan, int64_t n)
{
    const conv_task *task = &plan->task;
    const conv_geometry *g = &task->geometry;
    const kernel_table *kernels = plan->cpu.kernels;
    const tensor_side to = result_side(task);
    blocking b = {.depthwise = geometry_is_depthwise(g),
                  .sources = source_side(task).channels / g->groups,
                  .tile = direct_variant_tile(&plan->variant)};
    b.results = b.depthwise ? g->k : to.channels / g->groups;
    b.width = round_up(b.depthwise ? b.results : min64(b.results, kernels->panel), kernels->lanes);
    b.panels_per_group = ceil_div(b.results, b.width);
    b.panels = b.depthwise ? 1 : g->groups * b.panels_per_group;
    b.grid = patch_grid_of(g->n, to.h, to.w, b.tile.pixels);
    b.source_blocks = ceil_div(b.sources, b.tile.sources);
    b.result_blocks = min64(ceil_div(to.channels, b.tile.results), b.panels);

    const int64_t threads = plan->cpu.threads, wanted = threads > 1 ? 6 * threads : 1,
                  patches = patch_count(&b.grid, n);
    b.panel_parts = clamp64(ceil_div(wanted, patches), b.result_blocks, b.panels);
    /* Each run loads the filters anew if it takes them in several blocks. */
    b.runs = min64(patches,
                   b.tile.order == FILTERS_STAY ? ceil_div(wanted, b.panel_parts) : 24 * threads);
    return b;
}

/* Where a panel of a block of sources lies in the packed filters. */
static int64_t panel_offset(const blocking *b, int64_t taps, range sources, int64_t panel)
{
    return (sources.first * b->panels + panel * range_size(sources)) * taps * b->width;
}

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    blocking b;
    const float *w; /* while packing */
    float *packed;
    bool stream;
} direct_job;

static void pack_panel(const void *shared, int64_t panel, int thread)
{
    const direct_job *job = shared;
    const blocking *b = &job->b;
    const int64_t taps = geometry_taps(&job->plan->task.geometry);
    for (int64_t block = 0; block < b->source_blocks; block++) {
        const range sources = block_range(block, b->tile.sources, b->sources);
        const filter_block to = {job->packed + panel_offset(b, taps, sources, panel),
                                 range_size(sources) * b->width, b->width, b->width};
        gather_filters(job->plan, job->w, panel / b->panels_per_group, sources,
                       block_range(panel % b->panels_per_group, b->width, b->results), to);
    }
}

static void direct_pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    const direct_job job = {
        .plan = plan, .b = blocking_of(plan, plan->task.geometry.n), .w = w, .packed = packed};
    parallel_for(plan->cpu.threads, job.b.panels, pack_panel, &job);
}

/* Runs `m` over a box of pixels, given as loops over the source and the result. Tiles lie along a
 * row, or along a longer direction when the box is a narrow strip at the image's edge. */
static void cover_box(const direct_job *job, matmul m, strided_loop across, strided_loop down,
                      strided_loop images)
{
    join_three_loops(&across, &down, &images);
    const kernel_table *kernels = job->plan->cpu.kernels;
    const bool turn = across.count < kernels->tile_rows && down.count > across.count;
    const strided_loop along = turn ? down : across, beside = turn ? across : down;
    m.rows = along.count;
    m.a_row = along.a;
    m.c_row = along.b;
    /* Only the last row of taps reaches pixels that the tiles above have not read. */
    m.a_ahead = (m.outer.count - 1) * m.outer.a + (m.middle.count - 1) * m.middle.a + 12 * along.a;
    m.c_ahead = m.stream ? 0 : kernels->tile_rows * along.b;
    m.repeat = (matmul_repeat){beside.count - 1, beside.a, 0, beside.b};
    for (int64_t i = 0; i < images.count; i++, m.a += images.a, m.c += images.b)
        (job->b.depthwise ? kernels->matmul_columnwise : kernels->matmul)(&m);
}

/* Adds the share of some source channels to `count` panels of one group, over a patch. */
static void multiply_panels(const direct_job *job, const patch *at, int64_t panel, int64_t count,
                            range sources, prefetcher *upcoming)
{
    const conv_task *task = &job->plan->task;
    const conv_geometry *g = &task->geometry;
    const blocking *b = &job->b;
    const tensor_side from = source_side(task), to = result_side(task);
    const int64_t group = panel / b->panels_per_group, tap_floats = range_size(sources) * b->width,
                  panel_floats = geometry_taps(g) * tap_floats;
    const int64_t start = panel % b->panels_per_group * b->width;
    const range results = {start, min64(start + count * b->width, b->results)};
    const int64_t channel = group * b->results + results.first;
    const float *source = call_source(task, job->call) + group * b->sources + sources.first;
    const float *filters = job->call->packed + panel_offset(b, geometry_taps(g), sources, panel);
    const bool first = sources.first == 0, last = sources.end == b->sources;
    const bool filters_are_near =
        b->tile.order == FILTERS_STAY || (first && last && b->result_blocks > 1);

    for (span y = {0}; span_next(&g->rows, is_transposed(task), at->rows, &y);) {
        for (span x = {0}; span_next(&g->cols, is_transposed(task), at->cols, &x);) {
            matmul m = {
                .cols = range_size(results),
                .inner = {range_size(sources), 1, b->width},
                .middle = {x.taps, x.src_tap * from.channels, x.tap_step * tap_floats},
                .outer = {y.taps, y.src_tap * from.w * from.channels,
                          y.tap_step * g->cols.taps * tap_floats},
                .a = source + pixel_offset(from, at->images.first, y.src, x.src),
                .b = filters + (y.tap * g->cols.taps + x.tap) * tap_floats,
                .c = call_result(task, job->call) +
                     pixel_offset(to, at->images.first, y.dst, x.dst) + channel,
                .b_panel = count > 1 ? panel_floats : 0,
                .b_ahead = count > 1 || filters_are_near ? 8 * b->width : panel_floats,
                .across = count > 1,
                .upcoming = upcoming,
                .col_bias = last && job->call->bias ? job->call->bias + channel : NULL,
                .accumulate = !first,
                .relu = last && task->relu,
                .stream = first && last && job->stream && channel % LINE == 0,
            };
            matmul_join_loops(&m);
            cover_box(job, m,
                      (strided_loop){x.count, x.src_step * from.channels, x.dst_step * to.channels},
                      (strided_loop){y.count, pixel_offset(from, 0, y.src_step, 0),
                                     pixel_offset(to, 0, y.dst_step, 0)},
                      (strided_loop){range_size(at->images), pixel_offset(from, 1, 0, 0),
                                     pixel_offset(to, 1, 0, 0)});
        }
    }
}

/* Fetches the source of patch `index` during the work on one like it. */
static prefetcher patch_prefetcher(const direct_job *job, int64_t index, int64_t panels)
{
    const conv_task *task = &job->plan->task;
    const conv_geometry *g = &task->geometry;
    const patch at = patch_at(&job->b.grid, job->call->n, index);
    const patch outputs = {at.images, axis_outputs(&g->rows, at.rows),
                           axis_outputs(&g->cols, at.cols)},
                inputs = patch_inputs(g, &at);
    const patch *from = is_transposed(task) ? &outputs : &inputs,
                *windows = is_transposed(task) ? &outputs : &at;
    const range floats = patch_floats(source_side(task), from);
    const int64_t pixels =
        range_size(at.images) * range_size(windows->rows) * range_size(windows->cols);
    const int64_t sources =
        job->b.tile.order == FILTERS_STAY ? job->b.tile.sources : job->b.sources;
    const float *source = call_source(task, job->call) + floats.first;
    return prefetcher_of(source, range_size(floats), source, 0,
                         matmul_steps(job->plan->cpu.kernels, pixels, panels * job->b.width,
                                      sources * geometry_taps(g)));
}

/* Adds some blocks of sources to some panels, a patch at a time. */
static void sweep_patches(const direct_job *job, range patches, range blocks, range panels)
{
    const blocking *b = &job->b;
    const int64_t together =
        job->plan->variant.knobs[KNOB_KIND] == PIXELS_OUTSIDE ? range_size(panels) : 1;
    for (int64_t index = patches.first; index < patches.end; index++) {
        const patch at = patch_at(&b->grid, job->call->n, index);
        prefetcher upcoming = {0};
        if (index + 1 < patches.end && !b->depthwise)
            upcoming = patch_prefetcher(job, index + 1, range_size(panels));
        for (int64_t block = blocks.first; block < blocks.end; block++)
            for (int64_t panel = panels.first; panel < panels.end; panel += together)
                multiply_panels(job, &at, panel, together,
                                block_range(block, b->tile.sources, b->sources), &upcoming);
    }
}

/* Successive tasks share their filters if the cache cannot hold all, and else their patches. */
static void compute_task(const void *shared, int64_t item, int thread)
{
    const direct_job *job = shared;
    const blocking *b = &job->b;
    const int64_t run = b->result_blocks > 1 ? item % b->runs : item / b->panel_parts,
                  part = b->result_blocks > 1 ? item / b->runs : item % b->panel_parts;
    const range patches = share_range(run, b->runs, patch_count(&b->grid, job->call->n));
    const int64_t together = b->tile.order == FILTERS_STAY ? 1 : b->source_blocks;
    for (int64_t block = 0; block < b->source_blocks; block += together)
        sweep_patches(job, patches, (range){block, block + together},
                      share_range(part, b->panel_parts, b->panels));
}

static void direct_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    if (plan->task.pass == PLEAT_GRAD_WEIGHT) {
        direct_gradient_run(plan, call, scratch);
        return;
    }
    const tensor_side to = result_side(&plan->task);
    const bool stream =
        worth_streaming(call_result(&plan->task, call), call->n * to.h * to.w, to.channels);
    const direct_job job = {
        .plan = plan, .call = call, .b = blocking_of(plan, call->n), .stream = stream};
    parallel_for(plan->cpu.threads, job.b.runs * job.b.panel_parts, compute_task, &job);
}

static conv_needs direct_needs(const conv_plan *plan)
{
    if (plan->task.pass == PLEAT_GRAD_WEIGHT)
        return direct_gradient_needs(plan);
    const conv_geometry *g = &plan->task.geometry;
    const cpu_team *cpu = &plan->cpu;
    const blocking b = blocking_of(plan, g->n);
    const int64_t packed = b.panels * geometry_taps(g) * b.sources * b.width,
                  patches = patch_count(&b.grid, g->n);
    const tensor_side to = result_side(&plan->task);
    const double pixels = (double)(g->n * to.h * to.w), blocks = (double)b.source_blocks;
    const double depth = geometry_multiplies(g) / pixels / (double)to.channels;
    const double tensors = (double)(g->n * (geometry_x_size(g) + geometry_y_size(g)));
    double work = cost_matmul(cpu, pixels, b.results, depth / blocks) * blocks *
                  (b.depthwise ? 1.25 : (double)g->groups);
    work += (double)(patches * b.panels) * blocks * 900;
    const tile_problem cached = direct_tile_problem(&plan->task, DIRECT_CACHE_FLOATS);
    work += 0.3 * cost_traffic(cpu, tile_traffic(&cached, &b.tile), tensors + (double)packed);
    /* The estimate is too coarse to overrule the tile model; only a measurement may. */
    work *= plan->variant.knobs[KNOB_REFINES] ? 1.02 : 1;
    const double packing = plan->task.packed_once
                               ? 0
                               : cost_transpose(cpu, (double)packed) +
                                     cost_traffic(cpu, 2.0 * (double)packed, (double)packed);
    return (conv_needs){.packed_floats = packed,
                        .cycles = cost_shared(cpu, work, patches * b.panel_parts) +
                                  cost_shared(cpu, packing, b.panels)};
}

static const char *direct_declines(const conv_task *task)
{
    return task->layout == LAYOUT_NHWC ? NULL : "it needs channels in the vector lanes";
}

const conv_algorithm conv_direct = {"direct",     direct_declines, direct_variants,
                                    direct_needs, direct_pack,     direct_run};
