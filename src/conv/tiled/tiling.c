/* The geometry of tiles, and moving them between tensors and blocks of points. */
#include "conv/tiled/tiled.h"

const tile_transform *transforms_of(const conv_algorithm *algorithm, const cpu_team *cpu,
                                    value_type type)
{
    const tensor_kernels *kernels = cpu->kernels->tensors[type];
    return algorithm == &conv_fft ? kernels->fft_tiles : kernels->winograd_tiles;
}

tile_axis tile_axis_of(const conv_task *task, const conv_axis *axis,
                       const tile_transform *transform)
{
    const bool transposed = is_transposed(task);
    const int64_t size = transform->size, pad = transposed ? axis->taps - 1 - axis->pad : axis->pad;
    const int64_t sources = transposed ? axis->out : axis->in,
                  results = transposed ? axis->in : axis->out;
    if (axis->taps > size)
        return (tile_axis){0};
    /* In a circular correlation, the leading zeros also serve as the trailing ones. */
    const bool wraps = transform->taps == 0 && results <= size && pad + sources <= size &&
                       results + axis->taps - 1 - size <= pad;
    const int64_t step = wraps ? results : size - axis->taps + 1;
    return (tile_axis){step, ceil_div(results, step), pad};
}

static void lay_out_channels(const conv_plan *plan, tiling *t)
{
    enum {
        WINDOW_CHANNELS = 64,
        DEPTHWISE_FFT_CHANNELS = 16,
        PIECE_FLOATS = 4096,
        STAGE_LINES = 128,
        SLAB_CHANNELS = 64
    };
    const conv_geometry *g = &plan->task.geometry;
    const kernel_table *kernels = plan->cpu.kernels;
    t->sources = t->source.channels / g->groups;
    t->results = t->result.channels / g->groups;
    const int64_t wanted =
        t->depthwise && t->transform->taps == 0 ? DEPTHWISE_FFT_CHANNELS : WINDOW_CHANNELS;
    t->window_groups = clamp64(wanted / max64(t->sources, t->results), 1, g->groups);
    t->windows = ceil_div(g->groups, t->window_groups);

    const int64_t columns = t->depthwise ? t->window_groups : t->results;
    t->width = round_up(t->depthwise ? columns : min64(columns, kernels->panel), kernels->lanes);
    t->panels = ceil_div(columns, t->width);
    /* Chunks and pieces start on cache lines, as transforms need. */
    const int64_t longest =
        plan->task.pass == PLEAT_GRAD_WEIGHT ? t->sources : t->transform->longest_sum;
    const int64_t together = t->channel_fold * (t->width % LINE == 0         ? 1
                                                : t->width % (LINE / 2) == 0 ? 2
                                                                             : 4);
    t->chunk = round_up(even_block(t->sources, longest), together);
    if (t->swept)
        t->chunk = plan->variant.knobs[KNOB_BLOCK];
    t->chunks = ceil_div(t->sources, t->chunk);
    t->piece =
        round_up(even_block(t->chunk, PIECE_FLOATS / (geometry_taps(g) * t->width)), together);
    t->slab_panels = min64(SLAB_CHANNELS / t->width, t->panels);
    t->group_floats =
        (t->swept ? t->slab_panels : t->chunks * t->panels) * t->chunk / t->channel_fold * t->width;
    t->filter_point = odd_lines((t->depthwise ? 1 : t->window_groups) * t->group_floats);
    if (multiplies_bf16(plan))
        t->stage_channels = max64(STAGE_LINES / t->transform->points, 1) * 2 * LINE;
    t->thread_floats = t->transform->scratch_floats +
                       geometry_taps(g) * odd_lines(t->piece * t->width) + stage_floats(t);
}

tiling tiling_of(const conv_plan *plan)
{
    const conv_task *task = &plan->task;
    const conv_geometry *g = &task->geometry;
    const int64_t *knobs = plan->variant.knobs;
    tiling t = {
        .transform =
            &transforms_of(plan->variant.algorithm, &plan->cpu, VALUES_FP32)[knobs[KNOB_KIND]],
        .of_pixels =
            &transforms_of(plan->variant.algorithm, &plan->cpu, task->type)[knobs[KNOB_KIND]],
        .channel_fold = multiplies_bf16(plan) && task->pass != PLEAT_GRAD_WEIGHT ? 2 : 1,
        .tile_fold = multiplies_bf16(plan) && task->pass == PLEAT_GRAD_WEIGHT ? 2 : 1,
        .staged = knobs[KNOB_ORDER] == STAGED,
        .swept = knobs[KNOB_ORDER] == SWEPT,
        .depthwise = geometry_is_depthwise(g),
        .source = source_side(task),
        .result = result_side(task),
    };
    t.down = tile_axis_of(task, &g->rows, t.transform);
    t.across = tile_axis_of(task, &g->cols, t.transform);
    t.image_tiles = t.down.count * t.across.count;
    lay_out_channels(plan, &t);

    /* Equal blocks, and as many of them for each thread. */
    const int64_t tiles = g->n * t.image_tiles;
    const int64_t team = task->pass == PLEAT_GRAD_WEIGHT ? plan->cpu.workers : plan->cpu.threads;
    const int64_t sharing = t.staged || t.windows >= team ? 1 : team;
    t.block = ceil_div(tiles, round_up(ceil_div(tiles, knobs[KNOB_BLOCK]), sharing));
    t.block = round_up(t.swept ? tiles : t.block, t.tile_fold);
    t.source_tile = odd_lines(ceil_div(t.window_groups * t.sources, t.channel_fold));
    t.result_tile = odd_lines(t.window_groups * t.results);
    if (t.swept) {
        t.source_tile = t.chunk / t.channel_fold;
        t.result_tile = round_up(t.slab_panels * t.width, LINE);
    }
    t.source_point = odd_lines(t.block / t.tile_fold * t.source_tile);
    t.result_point = odd_lines(t.block / t.tile_fold * t.result_tile);
    return t;
}

range window_sources(const tiling *t, int64_t window)
{
    return block_range(window, t->window_groups * t->sources, t->source.channels);
}

range window_results(const tiling *t, int64_t window)
{
    return block_range(window, t->window_groups * t->results, t->result.channels);
}

int64_t kept_point_stride(const tiling *t, int64_t n)
{
    return odd_lines(n * t->image_tiles * t->source_tile);
}

tile_batch source_batch(const tiling *t, const conv_plan *plan, const conv_call *call,
                        int64_t window, range tiles, float *own, float **points)
{
    tile_batch batch = {tiles,
                        window_sources(t, window),
                        t->source_tile,
                        t->source_point,
                        outgrows_cache(t->transform->points * t->source_point),
                        t->windows == 1 ? call_source_survey(&plan->task, call) : NULL};
    *points = own;
    if (call->kept) {
        batch.point = kept_point_stride(t, plan->task.geometry.n);
        *points =
            call->kept + window * t->transform->points * batch.point + tiles.first * batch.tile;
    }
    return batch;
}

range tile_values(const tiling *t, tile_move move, range tiles)
{
    const bool source = move == SOURCE_TO_POINTS;
    const tensor_side side = source ? t->source : t->result;
    const int64_t pad = source ? t->down.pad : 0, size = source ? t->transform->size : t->down.step;
    if (t->windows > 1 || 2 * range_size(tiles) < t->across.count)
        return (range){0, 0};
    const int64_t first = tiles.first / t->across.count, last = (tiles.end - 1) / t->across.count;
    const int64_t top = first % t->down.count * t->down.step - pad,
                  bottom = last % t->down.count * t->down.step - pad + size;
    return (range){pixel_offset(side, first / t->down.count, clamp64(top, 0, side.h), 0),
                   pixel_offset(side, last / t->down.count, clamp64(bottom, 0, side.h), 0)};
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

/* The positions of tile `index` that have pixels, and through *first the first of those pixels. */
static range tile_positions(const move_job *job, const tile_axis *axis, int64_t index,
                            int64_t pixels, int64_t *first)
{
    const bool source = job->move == SOURCE_TO_POINTS;
    const int64_t size = source ? job->t->transform->size : axis->step,
                  origin = index * axis->step - (source ? axis->pad : 0);
    const range positions = {clamp64(-origin, 0, size), clamp64(pixels - origin, 0, size)};
    *first = range_size(positions) > 0 ? origin + positions.first : 0;
    return positions;
}

/* Returns the view of a tile, and through *pixels the index of its first value. */
static inline tile_view view_of_tile(const move_job *job, int64_t tile, range channels,
                                     float *scratch, int64_t *pixels)
{
    const tiling *t = job->t;
    const tile_batch *batch = job->batch;
    const tensor_side side = job->move == SOURCE_TO_POINTS ? t->source : t->result;
    const int64_t image = tile / t->image_tiles, place = tile - image * t->image_tiles;
    const int64_t down = place / t->across.count, across = place % t->across.count;
    int64_t row, col, next_row = 0, next_col = 0;
    tile_view view = {
        .channels = range_size(channels),
        .rows = tile_positions(job, &t->down, down, side.h, &row),
        .cols = tile_positions(job, &t->across, across, side.w, &col),
        .next_points = batch->tile,
        .row = side.w * side.channels,
        .col = side.channels,
        .point = batch->point,
        .stream = batch->stream,
        .bias = job->bias ? job->bias + channels.first : NULL,
        .relu = job->plan->task.relu,
        .scratch = scratch,
    };
    const bool ends_row = across + 1 == t->across.count, ends_image = place + 1 == t->image_tiles;
    if (!ends_image)
        tile_positions(job, &t->down, down + ends_row, side.h, &next_row);
    if (!ends_row)
        tile_positions(job, &t->across, across + 1, side.w, &next_col);
    *pixels = pixel_offset(side, image, row, col) + channels.first;
    view.next_pixels = pixel_offset(side, ends_image, next_row - row, next_col - col);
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
    for (int64_t tile = tiles.first; tile < tiles.end; tile += job->t->tile_fold)
        move_tile(job, batch->tiles.first + tile, channels,
                  job->scratch + thread * job->t->thread_floats);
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
