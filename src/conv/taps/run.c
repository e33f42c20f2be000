#include "conv/ending.h"
#include "conv/taps/taps.h"

typedef struct {
    tap_tiling t;
    const float *w;
    float *packed;
} packing;

static void pack_panel(const void *shared, int64_t item, int thread)
{
    const packing *job = shared;
    const tap_tiling *t = &job->t;
    const kernel_table *kernels = t->plan->cpu.kernels;
    const int64_t panels = ceil_div(t->results, t->width),
                  taps = (int64_t)FILTER_TAPS * FILTER_TAPS, filter = t->sources * taps,
                  tap_row = FILTER_TAPS * t->width;
    const range results = block_range(item % panels, t->width, t->results);
    const float *w = job->w + (item / panels * t->results + results.first) * filter;
    _Alignas(64) float lines[CHUNK_FILTERS * FILTER_TAPS * FILTER_TAPS];
    for (int64_t first = 0; first < t->sources; first += t->chunk) {
        const int64_t count = min64(t->chunk, t->sources - first);
        transposition turn =
            plain_transposition(range_size(results), count * taps, filter, t->width);
        turn.padded_rows = t->width;
        kernels->to_lines(&turn, w + first * taps, lines);
        kernels->copy_panels(lines, count, taps * t->width, taps * t->width,
                             job->packed + (item * filter + first * taps) * t->width, tap_row,
                             count * tap_row);
    }
}

void taps_pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    const packing job = {tap_tiling_of(plan), w, packed};
    parallel_for(plan->cpu.threads,
                 plan->task.geometry.groups * ceil_div(job.t.results, job.t.width), pack_panel,
                 &job);
}

typedef struct {
    tap_tiling t;
    const conv_call *call;
    const tap_products_kernels *kernels;
    tap_schedule schedule;
    int64_t tiles, blocks;
    float *scratch;
} taps_job;

/* The tiles of a block that lie side by side in one row. */
typedef struct {
    int64_t image, row; /* of tiles */
    range cols;
    int64_t place, block; /* of the first among those of its block, and their count */
} tile_run;

static tile_run run_from(const tap_tiling *t, range block, int64_t place)
{
    const int64_t tile = block.first + place, col = tile % t->across.count;
    return (tile_run){tile / t->image_tiles,
                      tile % t->image_tiles / t->across.count,
                      {col, min64(col + block.end - tile, t->across.count)},
                      place,
                      range_size(block)};
}

/* Down the columns of the whole run, and then along the rows of each tile. `points` is at the
 * channels' first line. */
static void transform_sources(const taps_job *job, const tile_run *run, range channels,
                              float *half_way, float *points)
{
    const tap_tiling *t = &job->t;
    const conv_geometry *g = &t->plan->task.geometry;
    const int64_t count = range_size(channels), step = t->across.step;
    const range cols = axis_inputs(&g->cols, (range){run->cols.first * step, run->cols.end * step});
    int64_t row, col;
    const axis_view down = {.channels = count,
                            .inner = {range_size(cols), g->c, count},
                            .outer = ONCE,
                            .pixel = g->cols.in * g->c,
                            .point = odd_lines(range_size(cols) * count),
                            .size = t->down.size,
                            .real = tile_positions(&t->down, true, run->row, 0, g->rows.in, &row)};
    t->of_rows->roles[OF_DATA](
        &down, job->call->x + pixel_offset(x_side(g), run->image, row, cols.first) + channels.first,
        half_way);
    axis_view across = {.channels = LINE,
                        .inner = {t->down.size, down.point, t->across.size * t->source_point},
                        .outer = {count / LINE, LINE, run->block * LINE},
                        .pixel = count,
                        .point = t->source_point,
                        .size = t->across.size};
    for (int64_t i = 0; i < range_size(run->cols); i++) {
        across.real = tile_positions(&t->across, true, run->cols.first + i, 0, g->cols.in, &col);
        t->of_cols->roles[OF_DATA](&across, half_way + max64(col - cols.first, 0) * count,
                                   points + (run->place + i) * LINE);
    }
}

static void transform_block(const taps_job *job, range block, int64_t group, float *own)
{
    const tap_tiling *t = &job->t;
    for (int64_t place = 0; place < range_size(block);) {
        const tile_run run = run_from(t, block, place);
        for (int64_t first = 0; first < t->sources; first += TRANSFORMED_TOGETHER)
            transform_sources(
                job, &run,
                (range){group * t->sources + first,
                        group * t->sources + min64(first + TRANSFORMED_TOGETHER, t->sources)},
                own + t->at.half_way, own + t->at.sources + first * run.block);
        place += range_size(run.cols);
    }
}

static void transform_results(const taps_job *job, const tile_run *run, range channels, float *own)
{
    const tap_tiling *t = &job->t;
    const conv_plan *plan = t->plan;
    const conv_geometry *g = &plan->task.geometry;
    const int64_t tiles = range_size(run->cols), step = t->across.step,
                  point = odd_lines(tiles * step * t->slab), col = run->cols.first * step;
    const axis_view across = {.channels = t->width,
                              .inner = {t->down.size, point, t->across.size * t->result_point},
                              .outer = {tiles, step * t->slab, t->width},
                              .pixel = t->slab,
                              .point = t->result_point,
                              .size = t->across.size,
                              .real = {0, step}};
    for (int64_t first = 0; first < range_size(channels); first += t->width)
        t->of_cols->roles[TO_OUTPUT](
            &across, own + t->at.results + first * run->block + run->place * t->width,
            own + t->at.half_way + first);
    int64_t row;
    const axis_view down = {.channels = range_size(channels),
                            .inner = {min64(tiles * step, g->cols.out - col), g->k, t->slab},
                            .outer = ONCE,
                            .pixel = g->cols.out * g->k,
                            .point = point,
                            .size = t->down.size,
                            .real = tile_positions(&t->down, false, run->row, 0, g->rows.out, &row),
                            .bias = job->call->bias ? job->call->bias + channels.first : NULL,
                            .relu = plan->task.relu};
    float *y = job->call->y + pixel_offset(y_side(g), run->image, row, col) + channels.first;
    t->of_rows->roles[TO_OUTPUT](&down, own + t->at.half_way, y);
    for (int64_t i = 0; i < range_size(down.real); i++)
        end_pixels(plan, job->call, y + i * down.pixel, down.inner.count, down.channels);
}

static void multiply_slab(const taps_job *job, int64_t tiles, int64_t group, range results,
                          float *own)
{
    const tap_tiling *t = &job->t;
    const int64_t taps = (int64_t)FILTER_TAPS * FILTER_TAPS;
    tap_product p = {.schedule = &job->schedule,
                     .tiles = tiles,
                     .taps = job->call->packed + group * group_tap_floats(t) +
                             results.first * t->sources * taps,
                     .source_point = t->source_point,
                     .result_point = t->result_point,
                     .width = t->width,
                     .scratch = own + t->at.filters};
    for (int64_t result = 0; result < range_size(results); result += t->width) {
        for (int64_t first = 0; first < t->sources; first += t->chunk) {
            p.depth = min64(t->chunk, t->sources - first);
            p.sources = own + t->at.sources + first * tiles;
            p.results = own + t->at.results + result * tiles;
            p.accumulate = first > 0;
            p.is_last = first + p.depth == t->sources;
            job->kernels->multiply(&p);
            p.taps += p.depth * taps * t->width;
        }
    }
}

static int64_t *sources_held(const taps_job *job, int thread)
{
    return (int64_t *)(job->scratch + thread * job->t.at.end);
}

static void run_task(const void *shared, int64_t item, int thread)
{
    const taps_job *job = shared;
    const tap_tiling *t = &job->t;
    const int64_t groups = t->plan->task.geometry.groups, held = item / t->group_slabs,
                  group = held % groups, first = group * t->results;
    const range block = share_range(held / groups, job->blocks, job->tiles),
                results = block_range(item % t->group_slabs, t->slab, t->results);
    float *own = job->scratch + thread * t->at.end;
    if (*sources_held(job, thread) != held)
        transform_block(job, block, group, own);
    *sources_held(job, thread) = held;
    multiply_slab(job, range_size(block), group, results, own);
    for (int64_t place = 0; place < range_size(block);) {
        const tile_run run = run_from(t, block, place);
        transform_results(job, &run, (range){first + results.first, first + results.end}, own);
        place += range_size(run.cols);
    }
}

void taps_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    taps_job job = {tap_tiling_of(plan), call, tap_products_for(plan->cpu.kernels),
                    .scratch = scratch};
    job.kernels->schedule(job.t.of_rows->size, job.t.of_cols->size, &job.schedule);
    job.tiles = call->n * job.t.image_tiles;
    job.blocks = ceil_div(job.tiles, job.t.block);
    for (int thread = 0; thread < plan->cpu.threads; thread++)
        *sources_held(&job, thread) = -1;
    parallel_for_nearby(plan->cpu.threads,
                        job.blocks * plan->task.geometry.groups * job.t.group_slabs, run_task,
                        &job);
}
