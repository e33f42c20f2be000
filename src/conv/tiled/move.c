/* Moving tiles between tensors and blocks of points. */
#include "base/memory.h"
#include "conv/tiled/tiled.h"

/* The values of the whole rows of pixels that some tiles read or write, or none if that is far more
 * than they do. A strip that is narrower than the image stands for its share of its rows. */
static range tile_values(const tiling *t, bool source, range tiles)
{
    const tensor_side side = source ? t->source : t->result;
    const tile_axis *down = &t->down;
    const int64_t step = source ? down->step * down->stride : down->step,
                  size = source ? down->size * down->stride : down->step,
                  pad = source ? down->pad : 0;
    if (range_size(tiles) == 0 || t->windows > 1 || down->dilation > 1 ||
        (!has_strips(t) && 2 * range_size(tiles) < t->across.count))
        return (range){0, 0};
    const int64_t first = tiles.first / t->across.count, last = (tiles.end - 1) / t->across.count;
    const int64_t top = first % down->count * step - pad,
                  bottom = last % down->count * step - pad + size;
    const range rows = {voxel_offset(side, 0, first / down->count, clamp64(top, 0, side.h), 0),
                        voxel_offset(side, 0, last / down->count, clamp64(bottom, 0, side.h), 0)};
    if (!has_strips(t))
        return rows;
    const range share =
        share_range(tiles.first % t->across.count, t->across.count, range_size(rows));
    return (range){rows.first + share.first, rows.first + share.end};
}

prefetcher pixel_prefetcher(const conv_plan *plan, const tiling *t, const conv_call *call,
                            range tiles, range next, int64_t steps)
{
    const conv_task *task = &plan->task;
    const float *source = call_source(task, call);
    /* Strips narrower than the image fetch the row below them, in the order of memory. */
    const bool partial = has_strips(t) && t->across.count > 1;
    if (partial) {
        next.first = min64(tiles.first + t->across.count, call->n * t->image_tiles - 1);
        next.end = next.first + 1;
    }
    const bool gradient = task->pass == PLEAT_GRAD_WEIGHT;
    const range sources = tile_values(t, true, next);
    /* The transforms of square tiles ask for the lines that they will write. */
    if (!has_strips(t))
        return tensor_prefetcher(task->type, source, sources, gradient ? call->dy : source,
                                 gradient ? tile_values(t, false, next) : (range){0, 0}, steps);
    return tensor_prefetcher(task->type, gradient ? call->dy : call_result(task, call),
                             tile_values(t, false, gradient || partial ? next : tiles), source,
                             sources, steps);
}

typedef struct {
    const conv_plan *plan;
    const tiling *t;
    tile_move move;
    const tile_batch *batch;
    const void *from;
    const float *bias;
    void *to;
    float *scratch;
    int64_t tile_block, channel_block, channel_blocks; /* of one task */
} move_job;

/* Down the rows, a strip's columns and channels are all alike: one long run. The transform skips
 * the columns of padding, whose points are zeros. */
static void move_strip(const move_job *job, int64_t strip)
{
    const tiling *t = job->t;
    const value_type type = job->plan->task.type;
    const bool source = job->move == SOURCE_TO_POINTS;
    const tensor_side side = source ? t->source : t->result;
    const int64_t line = strip / t->across.count, phases = source ? t->down.stride : 1;
    int64_t row, col;
    const range cols = tile_positions(&t->across, source, strip % t->across.count, 0, side.w, &col),
                run = {cols.first * side.channels, cols.end * side.channels};
    float *points = (float *)(job->move == POINTS_TO_RESULT ? job->from : job->to) +
                    (strip - job->batch->tiles.first) * job->batch->tile;
    const bool padded = source && range_size(cols) < t->across.size;
    for (int64_t phase = 0; phase < phases; phase++, points += t->source_phase) {
        const tile_view view = {
            .channels = range_size(run),
            .rows = tile_positions(&t->down, source, line % t->down.count, phase, side.h, &row),
            .row = phases * side.w * side.channels,
            .point = job->batch->point,
            .bias = job->bias,
            .relu = job->plan->task.relu,
        };
        for (int64_t i = 0; padded && i < t->transform->points; i++) {
            floats_zero(points + i * view.point, run.first);
            floats_zero(points + i * view.point + run.end, t->source_phase - run.end);
        }
        const int64_t at = voxel_offset(side, 0, line / t->down.count, row, col);
        if (job->move == POINTS_TO_RESULT)
            t->of_pixels->output(&view, points, value_at(type, job->to, at));
        else
            (source ? t->of_pixels->data : t->of_pixels->gradient)(
                &view, value_at(type, job->from, at), points + run.first);
    }
}

/* Returns the view of a tile, and through *pixels the index of its first value. */
static inline tile_view view_of_tile(const move_job *job, int64_t tile, range channels,
                                     float *scratch, int64_t *pixels)
{
    const tiling *t = job->t;
    const tile_batch *batch = job->batch;
    const bool source = job->move == SOURCE_TO_POINTS;
    const tensor_side side = source ? t->source : t->result;
    const int64_t plane = tile / t->plane_tiles, place = tile - plane * t->plane_tiles;
    const int64_t down = place / t->across.count, across = place % t->across.count;
    int64_t row, col, next_row = 0, next_col = 0;
    tile_view view = {
        .channels = range_size(channels),
        .rows = tile_positions(&t->down, source, down, 0, side.h, &row),
        .cols = tile_positions(&t->across, source, across, 0, side.w, &col),
        .next_points = batch->tile,
        .row = t->down.dilation * side.w * side.channels,
        .col = t->across.dilation * side.channels,
        .point = batch->point,
        .stream = batch->stream,
        .bias = job->bias ? job->bias + channels.first : NULL,
        .relu = job->plan->task.relu,
        .scratch = scratch,
    };
    const bool ends_row = across + 1 == t->across.count, ends_plane = place + 1 == t->plane_tiles;
    if (!ends_plane)
        tile_positions(&t->down, source, down + ends_row, 0, side.h, &next_row);
    if (!ends_row)
        tile_positions(&t->across, source, across + 1, 0, side.w, &next_col);
    *pixels = voxel_offset(side, 0, plane, row, col) + channels.first;
    view.next_pixels = voxel_offset(side, 0, ends_plane, next_row - row, next_col - col);
    return view;
}

/* One tile, or the two of a pair. */
static void move_tile(const move_job *job, int64_t tile, range channels, float *scratch)
{
    const tiling *t = job->t;
    const tile_batch *batch = job->batch;
    const value_type type = job->plan->task.type;
    int64_t at;
    const tile_view view = view_of_tile(job, tile, channels, scratch, &at);
    const int64_t channel = channels.first - batch->channels.first,
                  place = ((tile - batch->tiles.first) >> (t->tile_fold - 1)) * batch->tile;
    if (job->move == POINTS_TO_RESULT) {
        t->of_pixels->output(&view, (const float *)job->from + place + channel,
                             value_at(type, job->to, at));
        return;
    }
    tile_function *transform =
        job->move == SOURCE_TO_POINTS ? t->of_pixels->data : t->of_pixels->gradient;
    const void *pixels = value_at(type, job->from, at);
    float *points = (float *)job->to + place;
    if (t->channel_fold > 1) {
        transform_and_pair_channels(job->plan, t, &view, pixels, points + channel / 2);
    } else if (t->tile_fold > 1) {
        tile_operand two[2] = {{view, pixels}, {view, NULL}};
        if (tile + 1 < batch->tiles.end) {
            two[1].view = view_of_tile(job, tile + 1, channels, scratch, &at);
            two[1].pixels = value_at(type, job->from, at);
        }
        transform_and_pair_tiles(job->plan, t, transform, type, two, points + channel);
    } else {
        transform(&view, pixels, points + channel);
    }
}

static void move_some(const void *shared, int64_t item, int thread)
{
    const move_job *job = shared;
    const tile_batch *batch = job->batch;
    const range tiles =
        block_range(item / job->channel_blocks, job->tile_block, range_size(batch->tiles));
    const range part =
        block_range(item % job->channel_blocks, job->channel_block, range_size(batch->channels));
    const range channels = {batch->channels.first + part.first, batch->channels.first + part.end};
    for (int64_t tile = tiles.first; tile < tiles.end; tile += job->t->tile_fold) {
        if (has_strips(job->t))
            move_strip(job, batch->tiles.first + tile);
        else
            move_tile(job, batch->tiles.first + tile, channels,
                      job->scratch + thread * job->t->thread_floats);
    }
    if (part.first == 0)
        survey_parts(batch->survey,
                     (range){batch->tiles.first + tiles.first, batch->tiles.first + tiles.end},
                     job->t->image_tiles);
}

void move_tiles(const conv_plan *plan, const tiling *t, tile_move move, const tile_batch *batch,
                const void *from, void *to, const float *bias, bool team, float *scratch)
{
    const int threads = team ? plan->cpu.threads : 1;
    const int64_t tiles = range_size(batch->tiles), channels = range_size(batch->channels),
                  wanted = team ? 8 * threads : 1;
    move_job job = {plan,  t,       move,
                    batch, from,    bias,
                    to,    scratch, round_up(ceil_div(tiles, wanted), t->tile_fold),
                    0,     0};
    job.channel_block =
        round_up(ceil_div(channels, ceil_div(wanted, tiles)), t->channel_fold * LINE);
    job.channel_blocks = ceil_div(channels, job.channel_block);
    parallel_for(threads, ceil_div(tiles, job.tile_block) * job.channel_blocks, move_some, &job);
}
