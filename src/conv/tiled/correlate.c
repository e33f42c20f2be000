/* The forward pass and the input gradient. */
#include "base/memory.h"
#include "conv/tiled/tiled.h"

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    tiling t;
    float *scratch; /* each thread's, then the blocks, then a strip's bias */
    const float *bias;
    int64_t runs;   /* of blocks, that tasks take */
    const float *w; /* while packing */
    float *packed;
} correlate_job;

static void pack_some(const void *shared, int64_t item, int thread)
{
    const correlate_job *job = shared;
    const int64_t window = item / filter_pieces(&job->t);
    pack_piece(job->plan, &job->t, window, item % filter_pieces(&job->t), job->w,
               job->packed + window * window_filter_floats(&job->t),
               job->scratch + thread * job->t.thread_floats);
}

void correlate_pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    const correlate_job job = {
        .plan = plan, .t = tiling_of(plan), .scratch = scratch, .w = w, .packed = packed};
    parallel_for(plan->cpu.threads, job.t.windows * filter_pieces(&job.t), pack_some, &job);
}

typedef struct {
    const correlate_job *job;
    const float *filters, *sources;
    float *results;
    int64_t source_point, channels; /* channels: of the window's result */
    int64_t point_block;
    range tiles, next_tiles;
} product;

/* results[tile][k] = sources[tile][c] filters[c][k], at some points. */
static void multiply_points(const void *shared, int64_t item, int thread)
{
    const product *p = shared;
    const tiling *t = &p->job->t;
    const kernel_table *kernels = p->job->plan->cpu.kernels;
    const range points = block_range(item, p->point_block, t->transform->points);
    const int64_t tiles = range_size(p->tiles), columns = tile_columns(t, p->tiles.first);
    const block_loops rows = loops_over(t, tiles, columns);
    const int64_t together = has_small_products(t) ? range_size(points) : 1;
    const matmul_repeat repeat =
        together > 1
            ? (matmul_repeat){together - 1, p->source_point, t->filter_point, t->result_point}
            : (matmul_repeat){rows.outer.count - 1, rows.outer.a, 0, rows.outer.b};
    const int64_t groups = t->depthwise ? 1 : p->channels / t->results,
                  chunk = t->chunk / t->channel_fold, depth = ceil_div(t->sources, t->channel_fold),
                  panel = panel_floats(t);
    const int64_t steps = matmul_steps(kernels, tiles * columns, t->results, depth * t->summed);
    prefetcher upcoming = pixel_prefetcher(p->job->plan, t, p->job->call, p->tiles, p->next_tiles,
                                           steps * range_size(points));
    for (int64_t point = points.first; point < points.end; point += together) {
        /* A block too large for L2 has more need of its own next point. */
        if (outgrows_l2(t) && together == 1 && point + 1 < t->transform->points)
            upcoming = prefetcher_of(p->sources + (point + 1) * p->source_point,
                                     tiles * t->source_tile, p->sources, 0, steps);
        for (int64_t part = 0; part < groups * t->chunks; part++) {
            const int64_t group = part / t->chunks;
            const range sources = block_range(part % t->chunks, chunk, depth);
            const int64_t run = t->across.summed * range_size(sources);
            const matmul m = {
                .rows = rows.inner.count,
                .cols = t->depthwise ? p->channels : t->results,
                .inner = {run, 1, t->width},
                .middle = {t->down.summed, t->source_phase, run * t->width},
                .outer = ONCE,
                .a = p->sources + point * p->source_point + group * t->sources + sources.first,
                .b = p->filters + point * t->filter_point + part * t->panels * panel,
                .c = p->results + point * t->result_point + group * t->results,
                .a_row = rows.inner.a,
                .c_row = rows.inner.b,
                .b_panel = t->depthwise ? 0 : panel,
                .b_ahead = panel,
                .c_ahead = outgrows_l2(t) ? t->width : 0,
                .upcoming = &upcoming,
                .repeat = repeat,
                .accumulate = sources.first > 0,
            };
            plan_matmul(p->job->plan)(&m);
        }
    }
}

static void run_block(const correlate_job *job, int64_t window, range tiles, range next_tiles,
                      int thread)
{
    const conv_plan *plan = job->plan;
    const tiling *t = &job->t;
    const int threads = t->staged ? plan->cpu.threads : 1;
    float *scratch = job->scratch + thread * t->thread_floats;
    float *results = job->scratch + plan->cpu.threads * t->thread_floats + thread * block_floats(t),
          *sources;

    const tile_batch in = source_batch(t, plan, job->call, window, tiles,
                                       results + t->transform->points * t->result_point, &sources);
    const tile_batch out = {
        tiles, window_results(t, window), t->result_tile, t->result_point, false, NULL};
    const product p = {job,
                       job->call->packed + window * window_filter_floats(t),
                       sources,
                       results,
                       in.point,
                       range_size(out.channels),
                       ceil_div(t->transform->points, t->staged ? 32 * threads : 1),
                       tiles,
                       next_tiles};
    move_tiles(plan, t, SOURCE_TO_POINTS, &in, call_source(&plan->task, job->call), sources, NULL,
               t->staged, scratch);
    parallel_for(threads, ceil_div(t->transform->points, p.point_block), multiply_points, &p);
    move_tiles(plan, t, POINTS_TO_RESULT, &out, results, call_result(&plan->task, job->call),
               job->bias, t->staged, scratch);
}

static void run_blocks(const void *shared, int64_t item, int thread)
{
    const correlate_job *job = shared;
    const tiling *t = &job->t;
    const int64_t tiles = job->call->n * t->image_tiles;
    const range blocks = share_range(item % job->runs, job->runs, ceil_div(tiles, t->block));
    for (int64_t block = blocks.first; block < blocks.end; block++)
        run_block(job, item / job->runs, block_range(block, t->block, tiles),
                  block + 1 < blocks.end ? block_range(block + 1, t->block, tiles) : (range){0, 0},
                  thread);
}

static int64_t bias_offset(const conv_plan *plan, const tiling *t)
{
    return plan->cpu.threads * t->thread_floats +
           (t->staged ? 1 : plan->cpu.threads) * block_floats(t);
}

int64_t correlate_scratch(const conv_plan *plan, const tiling *t)
{
    return bias_offset(plan, t) + (has_strips(t) ? t->result_tile : 0);
}

static const float *bias_of_a_tile(const conv_plan *plan, const tiling *t, const float *bias,
                                   float *scratch)
{
    if (!bias || !has_strips(t))
        return bias;
    float *repeated = scratch + bias_offset(plan, t);
    for (int64_t column = 0; column < t->across.step; column++)
        floats_copy(repeated + column * t->results, bias, t->results);
    return repeated;
}

void correlate_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    correlate_job job = {.plan = plan, .call = call, .t = tiling_of(plan), .scratch = scratch};
    job.bias = bias_of_a_tile(plan, &job.t, call->bias, scratch);
    job.runs = correlate_runs(plan, ceil_div(call->n * job.t.image_tiles, job.t.block));
    parallel_for(job.t.staged ? 1 : plan->cpu.threads, job.t.windows * job.runs, run_blocks, &job);
}
