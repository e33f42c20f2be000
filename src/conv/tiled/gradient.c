/* The weight gradient: the products of x and dy are summed over tiles while still transformed, and
 * transformed back once for each *slot*: a run of blocks with a partial gradient of its own. */
#include "conv/filters.h"
#include "conv/sums.h"
#include "conv/tiled/tiled.h"

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    tiling t;
    int64_t slots;
    float *scratch;  /* each thread's */
    float *blocks;   /* each worker's block of tiles, then its transformed gradient */
    float *partials; /* [slot] KCRS, if there are several */
} gradient_job;

/* One window of one slot. */
typedef struct {
    const gradient_job *job;
    int64_t window;
    float *sums, *dw, *scratch;
    /* The block in hand: */
    const float *x, *dy;
    range tiles, next_tiles;
    int64_t columns, x_point, point_block;
    bool first;
} slot_state;

static int64_t worker_floats(const tiling *t)
{
    return block_floats(t) + window_filter_floats(t);
}

int64_t gradient_slots(const conv_plan *plan, const tiling *t)
{
    /* A sum over very many blocks would gather rounding errors. */
    enum { MAX_SLOT_SUMS = 48, MAX_SLOTS = 256, MAX_STRIP_SUMS = 256, MAX_STRIP_SLOTS = 64 };
    const int64_t blocks = ceil_div(plan->task.geometry.n * t->image_tiles, t->block);
    if (has_strips(t))
        return min64(blocks, round_up(min64(ceil_div(blocks, MAX_STRIP_SUMS), MAX_STRIP_SLOTS),
                                      (int64_t)2 * plan->cpu.workers));
    const int64_t sharing = t->staged ? 1 : ceil_div(plan->cpu.workers, t->windows);
    const int64_t sums = blocks * ceil_div(t->block, t->transform->longest_sum);
    return min64(blocks, round_up(min64(ceil_div(sums, MAX_SLOT_SUMS), MAX_SLOTS), sharing));
}

int64_t gradient_scratch(const conv_plan *plan, const tiling *t)
{
    const int64_t slots = gradient_slots(plan, t);
    return plan->cpu.threads * t->thread_floats +
           (t->staged ? 1 : plan->cpu.threads) * worker_floats(t) +
           (slots > 1 ? slots * partial_gradient_floats(&plan->task.geometry) : 0);
}

/* sums[c][k] += x[tile][c] dy[tile][k], for some tiles and `count` points. */
static void multiply_tiles(const slot_state *s, range tiles, int64_t point, int64_t count,
                           prefetcher *upcoming)
{
    const tiling *t = &s->job->t;
    const kernel_table *kernels = s->job->plan->cpu.kernels;
    const int64_t channels = range_size(window_results(t, s->window));
    const int64_t groups = t->depthwise ? 1 : channels / t->results;
    const block_loops sum = loops_over(t, range_size(tiles), s->columns);
    const int64_t rows = t->across.summed * t->sources;
    const matmul_repeat repeat =
        count > 1 ? (matmul_repeat){count - 1, s->x_point, t->result_point, t->filter_point}
                  : (matmul_repeat){t->down.summed - 1, t->source_phase, 0, rows * t->width};
    for (int64_t part = 0; part < groups * t->panels; part++) {
        const int64_t group = part / t->panels;
        const range results = t->depthwise ? (range){0, channels}
                                           : block_range(part % t->panels, t->width, t->results);
        const matmul m = {
            .rows = rows,
            .cols = range_size(results),
            .inner = sum.inner,
            .middle = sum.outer,
            .outer = ONCE,
            .a = s->x + point * s->x_point + tiles.first * t->source_tile + group * t->sources,
            .b = s->dy + point * t->result_point + tiles.first * t->result_tile +
                 group * t->results + results.first,
            .c = s->sums + point * t->filter_point + part * panel_floats(t),
            .a_row = 1,
            .c_row = t->width,
            .b_ahead = t->width,
            .c_ahead = kernels->tile_rows * t->width,
            .upcoming = upcoming,
            .repeat = repeat,
            .accumulate = !s->first || tiles.first > 0,
        };
        plan_matmul(s->job->plan)(&m);
    }
}

static void multiply_points(const void *shared, int64_t item, int thread)
{
    const slot_state *s = shared;
    const tiling *t = &s->job->t;
    const range points = block_range(item, s->point_block, t->transform->points);
    const int64_t together = has_small_products(t) ? min64(range_size(points), 32) : 1;
    const int64_t tiles = ceil_div(range_size(s->tiles), t->tile_fold), /* or pairs of them */
        depth = has_strips(t) ? tiles : even_block(tiles, min64(t->transform->longest_sum, 128));
    const int64_t steps = matmul_steps(s->job->plan->cpu.kernels, t->summed * t->sources,
                                       t->results, tiles * s->columns);
    prefetcher upcoming = {0};
    if (!t->staged)
        upcoming = pixel_prefetcher(s->job->plan, t, s->job->call, s->tiles, s->next_tiles,
                                    steps * range_size(points));
    for (int64_t point = points.first; point < points.end; point += together) {
        /* A block too large for L2 has more need of its own next point. */
        if (outgrows_l2(t) && together == 1 && point + 1 < t->transform->points)
            upcoming =
                prefetcher_of(s->x + (point + 1) * s->x_point, tiles * t->source_tile,
                              s->dy + (point + 1) * t->result_point, tiles * t->result_tile, steps);
        for (int64_t run = 0; run * depth < tiles; run++)
            multiply_tiles(s, block_range(run, depth, tiles), point,
                           min64(together, points.end - point), &upcoming);
    }
}

static void unpack_some(const void *shared, int64_t piece, int thread)
{
    const slot_state *s = shared;
    const tiling *t = &s->job->t;
    unpack_piece(s->job->plan, t, s->window, piece, s->sums, s->dw,
                 s->scratch + thread * t->thread_floats);
}

static void run_slot(const void *shared, int64_t item, int thread)
{
    const gradient_job *job = shared;
    const conv_plan *plan = job->plan;
    const conv_call *call = job->call;
    const tiling *t = &job->t;
    const int threads = t->staged ? plan->cpu.threads : 1;
    const int64_t slot = item % job->slots, points = t->transform->points,
                  all_tiles = call->n * t->image_tiles;
    float *dy = job->blocks + thread * worker_floats(t), *x;
    slot_state s = {
        .job = job,
        .window = item / job->slots,
        .sums = dy + block_floats(t),
        .dw = job->slots > 1 ? job->partials + slot * partial_gradient_floats(&plan->task.geometry)
                             : call->dw,
        .scratch = job->scratch + thread * t->thread_floats,
        .dy = dy,
        .point_block = ceil_div(points, t->staged ? 32 * threads : 1),
    };
    const range blocks = share_range(slot, job->slots, ceil_div(all_tiles, t->block));
    for (int64_t block = blocks.first; block < blocks.end; block++) {
        const range tiles = block_range(block, t->block, all_tiles);
        const tile_batch inputs =
            source_batch(t, plan, call, s.window, tiles, dy + points * t->result_point, &x);
        const tile_batch gradients = {tiles,
                                      window_results(t, s.window),
                                      t->result_tile,
                                      t->result_point,
                                      outgrows_cache(points * t->result_point),
                                      t->windows == 1 ? call->dy_survey : NULL};
        if (!call->kept)
            move_tiles(plan, t, SOURCE_TO_POINTS, &inputs, call->x, x, NULL, t->staged, s.scratch);
        move_tiles(plan, t, GRADIENT_TO_POINTS, &gradients, call->dy, dy, NULL, t->staged,
                   s.scratch);
        s.x = x;
        s.x_point = inputs.point;
        s.tiles = tiles;
        s.columns = tile_columns(t, tiles.first);
        s.first = block == blocks.first;
        s.next_tiles =
            block + 1 < blocks.end ? block_range(block + 1, t->block, all_tiles) : (range){0, 0};
        parallel_for(threads, ceil_div(points, s.point_block), multiply_points, &s);
    }
    parallel_for(threads, filter_pieces(t), unpack_some, &s);
}

void gradient_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const conv_geometry *g = &plan->task.geometry;
    gradient_job job = {.plan = plan, .call = call, .t = tiling_of(plan), .scratch = scratch};
    const int workers = job.t.staged ? 1 : plan->cpu.threads;
    job.slots =
        min64(gradient_slots(plan, &job.t), ceil_div(call->n * job.t.image_tiles, job.t.block));
    job.blocks = scratch + plan->cpu.threads * job.t.thread_floats;
    job.partials = job.blocks + workers * worker_floats(&job.t);
    parallel_for(workers, job.t.windows * job.slots, run_slot, &job);
    if (job.slots > 1)
        sum_arrays(&plan->cpu, job.partials, job.slots, partial_gradient_floats(g), call->dw,
                   geometry_w_size(g), false);
}
