/* The sizes of tiles, of blocks of them, and of the transformed filters. */
#include "conv/tiled/tiled.h"

const tile_transform *transforms_of(const conv_algorithm *algorithm, const cpu_team *cpu,
                                    value_type type)
{
    const tensor_kernels *kernels = cpu->kernels->tensors[type];
    return algorithm == &conv_fft             ? kernels->fft_tiles
           : algorithm == &conv_winograd_rows ? kernels->winograd_rows
                                              : kernels->winograd_tiles;
}

static void lay_out_axes(const conv_plan *plan, tiling *t)
{
    const conv_task *task = &plan->task;
    const int64_t size = t->transform->size;
    const bool circular = t->transform->taps == 0;
    t->deep = untransformed_axis(task, AXIS_D, 1);
    t->down = transformed_axis(task, AXIS_H, size, circular);
    t->across = plan->variant.algorithm == &conv_winograd_rows
                    ? untransformed_axis(task, AXIS_W, plan->variant.knobs[KNOB_BLOCK])
                    : transformed_axis(task, AXIS_W, size, circular);
    t->plane_tiles = t->down.count * t->across.count;
    t->image_tiles = t->summed = 1;
    for (const tile_axis *a = t->axes; a < t->axes + SPATIAL_AXES; a++) {
        t->image_tiles *= a->count;
        t->summed *= a->summed;
    }
}

static void lay_out_channels(const conv_plan *plan, tiling *t)
{
    enum { WINDOW_CHANNELS = 64, DEPTHWISE_FFT_CHANNELS = 16, SLAB_CHANNELS = 64 };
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
    /* Strips have few filters, whose sums need no panels. */
    if (has_strips(t) && plan->task.pass == PLEAT_GRAD_WEIGHT)
        t->width = columns;
    t->panels = ceil_div(columns, t->width);
    t->slab_panels = min64(SLAB_CHANNELS / t->width, t->panels);
}

/* The sources of a strip's product run on through its taps, and so cannot be cut. */
static void cut_sources(const conv_plan *plan, tiling *t)
{
    enum { PIECE_FLOATS = 4096 };
    if (has_strips(t)) {
        t->chunk = t->piece = t->sources;
        t->tap_stride = t->piece * t->width;
        return;
    }
    /* Chunks and pieces start on cache lines, as the transforms of whole tiles need. */
    const int64_t longest =
        plan->task.pass == PLEAT_GRAD_WEIGHT ? t->sources : t->transform->longest_sum;
    const int64_t together = t->channel_fold * (t->width % LINE == 0         ? 1
                                                : t->width % (LINE / 2) == 0 ? 2
                                                                             : 4);
    t->chunk = t->swept ? plan->variant.knobs[KNOB_BLOCK]
                        : round_up(even_block(t->sources, longest), together);
    t->piece = round_up(even_block(t->chunk, PIECE_FLOATS / (t->piece_taps * t->width)), together);
    t->tap_stride = odd_lines(t->piece * t->width);
}

static void lay_out_filters(const conv_plan *plan, tiling *t)
{
    enum { STAGE_LINES = 128 };
    t->piece_taps = 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        t->piece_taps *= round_up(plan->task.geometry.axes[axis].taps,
                                  t->axes[axis].transformed ? t->axes[axis].stride : 1);
    cut_sources(plan, t);
    t->chunks = ceil_div(t->sources, t->chunk);
    t->group_floats = (t->swept ? t->slab_panels : t->chunks * t->panels) * panel_floats(t);
    t->filter_point = odd_lines((t->depthwise ? 1 : t->window_groups) * t->group_floats);
    if (multiplies_bf16(plan))
        t->stage_channels = max64(STAGE_LINES / t->transform->points, 1) * 2 * LINE;
    t->thread_floats = t->transform->scratch_floats +
                       round_up(t->piece_taps * t->tap_stride, LINE) + stage_floats(t);
}

static int64_t block_tiles(const conv_plan *plan, const tiling *t)
{
    const int64_t tiles = plan->task.geometry.n * t->image_tiles,
                  most = plan->variant.knobs[KNOB_BLOCK];
    /* Strips that are narrower than the image may differ in width. */
    if (has_strips(t))
        return t->across.count > 1 ? 1 : even_block(tiles, most / t->across.step);
    if (t->swept)
        return tiles;
    /* Equal blocks, and as many of them for each thread. */
    const int64_t team =
        plan->task.pass == PLEAT_GRAD_WEIGHT ? plan->cpu.workers : plan->cpu.threads;
    const int64_t sharing = t->staged || t->windows >= team ? 1 : team;
    return ceil_div(tiles, round_up(ceil_div(tiles, most), sharing));
}

static void lay_out_block(const conv_plan *plan, tiling *t)
{
    t->block = round_up(block_tiles(plan, t), t->tile_fold);
    if (has_strips(t)) {
        t->source_phase = t->across.size * t->sources;
        t->result_tile = t->across.step * t->results;
    } else if (t->swept) {
        t->source_phase = t->chunk / t->channel_fold;
        t->result_tile = round_up(t->slab_panels * t->width, LINE);
    } else {
        t->source_phase = odd_lines(ceil_div(t->window_groups * t->sources, t->channel_fold));
        t->result_tile = odd_lines(t->window_groups * t->results);
    }
    t->source_tile = t->down.stride * t->source_phase;
    t->source_point = odd_lines(t->block / t->tile_fold * t->source_tile);
    t->result_point = odd_lines(t->block / t->tile_fold * t->result_tile);
}

tiling tiling_of(const conv_plan *plan)
{
    const conv_task *task = &plan->task;
    const conv_variant *variant = &plan->variant;
    const int64_t kind = variant->knobs[KNOB_KIND], fold = operands_per_float(variant->operands);
    tiling t = {
        .transform = &transforms_of(variant->algorithm, &plan->cpu, VALUES_FP32)[kind],
        .of_pixels = &transforms_of(variant->algorithm, &plan->cpu, task->type)[kind],
        .channel_fold = task->pass == PLEAT_GRAD_WEIGHT ? 1 : fold,
        .tile_fold = task->pass == PLEAT_GRAD_WEIGHT ? fold : 1,
        .staged = variant->knobs[KNOB_ORDER] == STAGED,
        .swept = variant->knobs[KNOB_ORDER] == SWEPT,
        .depthwise = geometry_is_depthwise(&task->geometry),
        .source = source_side(task),
        .result = result_side(task),
    };
    lay_out_axes(plan, &t);
    lay_out_channels(plan, &t);
    lay_out_filters(plan, &t);
    lay_out_block(plan, &t);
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
