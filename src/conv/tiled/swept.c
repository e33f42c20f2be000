/* Winograd and FFT for few tiles and many filters, whose points would not fit in any cache. The
 * points of all the source tiles are made first, as [chunk][point][tile][source]. A task then takes
 * a slab of result channels past every chunk, and transforms those filters, or their gradient, just
 * as they meet the tiles. So with small tiles, the filters' points stay in cache. */
#include "conv/tiled/tiled.h"

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    tiling t;
    range tiles;
    float *sources;
    float *scratch; /* for each thread: that of the transforms, a slab of tiles, and of filters */
} swept_job;

static int64_t chunk_floats(const tiling *t)
{
    return t->transform->points * t->source_point;
}

static int64_t worker_floats(const tiling *t)
{
    return t->thread_floats + t->transform->points * t->result_point + window_filter_floats(t);
}

int64_t swept_scratch(const conv_plan *plan, const tiling *t)
{
    return t->chunks * chunk_floats(t) + plan->cpu.threads * worker_floats(t);
}

static void transform_chunk(const void *shared, int64_t chunk, int thread)
{
    const swept_job *job = shared;
    const tiling *t = &job->t;
    const tile_batch batch = {job->tiles,     block_range(chunk, t->chunk, t->sources),
                              t->source_tile, t->source_point,
                              false,          NULL};
    move_tiles(job->plan, t, SOURCE_TO_POINTS, &batch, call_source(&job->plan->task, job->call),
               job->sources + chunk * chunk_floats(t), NULL, false,
               job->scratch + thread * worker_floats(t));
}

typedef struct {
    const swept_job *job;
    range panels;
    tile_batch batch;
    float *scratch, *results, *filters;
} slab;

/* The pieces of filters that join a chunk to the slab. */
static range pieces_of(const slab *s, int64_t chunk)
{
    const tiling *t = &s->job->t;
    return (range){(chunk * t->panels + s->panels.first) * panel_pieces(t),
                   (chunk * t->panels + s->panels.end) * panel_pieces(t)};
}

static prefetcher next_point(const slab *s, const float *sources, int64_t point)
{
    const tiling *t = &s->job->t;
    const int64_t steps = matmul_steps(s->job->plan->cpu.kernels, t->block / t->tile_fold,
                                       t->result_tile, t->source_tile);
    return prefetcher_of(sources + (point + 1) * t->source_point, t->source_point,
                         s->results + (point + 1) * t->result_point, t->result_point, steps);
}

static void correlate_chunk(const slab *s, int64_t chunk)
{
    const swept_job *job = s->job;
    const tiling *t = &job->t;
    const float *sources = job->sources + chunk * chunk_floats(t);
    const range pieces = pieces_of(s, chunk);
    for (int64_t piece = pieces.first; piece < pieces.end; piece++)
        pack_piece(job->plan, t, 0, piece, job->call->packed, s->filters, s->scratch);
    const int64_t depth =
        ceil_div(range_size(block_range(chunk, t->chunk, t->sources)), t->channel_fold);
    for (int64_t point = 0; point < t->transform->points; point++) {
        prefetcher upcoming = next_point(s, sources, point);
        const matmul m = {.rows = range_size(job->tiles),
                          .cols = range_size(s->batch.channels),
                          .inner = {depth, 1, t->width},
                          .middle = ONCE,
                          .outer = ONCE,
                          .a = sources + point * t->source_point,
                          .b = s->filters + point * t->filter_point,
                          .c = s->results + point * t->result_point,
                          .a_row = t->source_tile,
                          .c_row = t->result_tile,
                          .b_panel = t->source_tile * t->width,
                          .b_ahead = t->filter_point,
                          .upcoming = &upcoming,
                          .accumulate = chunk > 0};
        plan_matmul(job->plan)(&m);
    }
}

static void differentiate_chunk(const slab *s, int64_t chunk)
{
    const swept_job *job = s->job;
    const tiling *t = &job->t;
    const float *sources = job->sources + chunk * chunk_floats(t);
    const int64_t tiles = ceil_div(range_size(job->tiles), t->tile_fold),
                  depth = even_block(tiles, t->transform->longest_sum);
    for (int64_t point = 0; point < t->transform->points; point++) {
        prefetcher upcoming = next_point(s, sources, point);
        for (int64_t first = 0; first < tiles; first += depth) {
            for (int64_t panel = 0; panel < range_size(s->panels); panel++) {
                const matmul m = {
                    .rows = range_size(block_range(chunk, t->chunk, t->sources)),
                    .cols = range_size(block_range(panel, t->width, range_size(s->batch.channels))),
                    .inner = {min64(depth, tiles - first), t->source_tile, t->result_tile},
                    .middle = ONCE,
                    .outer = ONCE,
                    .a = sources + point * t->source_point + first * t->source_tile,
                    .b = s->results + point * t->result_point + first * t->result_tile +
                         panel * t->width,
                    .c = s->filters + point * t->filter_point + panel * t->chunk * t->width,
                    .a_row = 1,
                    .c_row = t->width,
                    .c_ahead = t->filter_point,
                    .upcoming = &upcoming,
                    .accumulate = first > 0};
                plan_matmul(job->plan)(&m);
            }
        }
    }
    const range pieces = pieces_of(s, chunk);
    for (int64_t piece = pieces.first; piece < pieces.end; piece++)
        unpack_piece(job->plan, t, 0, piece, s->filters, job->call->dw, s->scratch);
}

static void sweep_slab(const void *shared, int64_t index, int thread)
{
    const swept_job *job = shared;
    const conv_plan *plan = job->plan;
    const tiling *t = &job->t;
    const bool gradient = plan->task.pass == PLEAT_GRAD_WEIGHT;
    float *scratch = job->scratch + thread * worker_floats(t),
          *results = scratch + t->thread_floats;
    const slab s = {job,
                    block_range(index, t->slab_panels, t->panels),
                    {job->tiles, block_range(index, t->slab_panels * t->width, t->results),
                     t->result_tile, t->result_point, false, NULL},
                    scratch,
                    results,
                    results + t->transform->points * t->result_point};
    if (gradient)
        move_tiles(plan, t, GRADIENT_TO_POINTS, &s.batch, job->call->dy, results, NULL, false,
                   scratch);
    for (int64_t chunk = 0; chunk < t->chunks; chunk++) {
        (gradient ? differentiate_chunk : correlate_chunk)(&s, chunk);
        parallel_poll();
    }
    if (!gradient)
        move_tiles(plan, t, POINTS_TO_RESULT, &s.batch, results,
                   call_result(&plan->task, job->call), job->call->bias, false, scratch);
}

void swept_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    swept_job job = {.plan = plan, .call = call, .t = tiling_of(plan), .sources = scratch};
    job.tiles = (range){0, call->n * job.t.image_tiles};
    job.scratch = scratch + job.t.chunks * chunk_floats(&job.t);
    parallel_for(plan->cpu.threads, job.t.chunks, transform_chunk, &job);
    parallel_for(plan->cpu.threads, ceil_div(job.t.panels, job.t.slab_panels), sweep_slab, &job);
}
