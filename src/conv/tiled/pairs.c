/* Transforms whose points become pairs. A few channels at a time go through a stage in the thread's
 * scratch, so that whole cache lines of pairs are written. */
#include "conv/tiled/tiled.h"

static float *stage_of(const tiling *t, const tile_view *tile)
{
    return tile->scratch + t->thread_floats - stage_floats(t);
}

static tile_view staged_view(const tiling *t, tile_view tile, int64_t first, int64_t channels)
{
    tile.next_pixels = first + channels < tile.channels ? channels : tile.next_pixels - first;
    tile.next_points = 0;
    tile.channels = channels;
    tile.point = t->stage_channels;
    tile.stream = false;
    return tile;
}

void transform_and_pair_channels(const conv_plan *plan, const tiling *t, const tile_view *tile,
                                 const void *pixels, float *points)
{
    float *stage = stage_of(t, tile);
    for (int64_t c = 0; c < tile->channels; c += t->stage_channels) {
        const tile_view part =
            staged_view(t, *tile, c, min64(t->stage_channels, tile->channels - c));
        t->of_pixels->data(&part, value_at(plan->task.type, pixels, c), stage);
        const value_matrix staged = {stage, VALUES_FP32, t->transform->points, part.channels,
                                     part.point};
        plan->cpu.kernels->bf16->pair_columns(&staged, points + c / 2, tile->point, tile->stream);
    }
}

void transform_and_pair_tiles(const conv_plan *plan, const tiling *t, tile_function *transform,
                              value_type type, const tile_operand tiles[2], float *points)
{
    const tile_view *first = &tiles[0].view;
    const int64_t half = t->stage_channels / 2;
    float *stage = stage_of(t, first);
    for (int64_t c = 0; c < first->channels; c += half) {
        const int64_t channels = min64(half, first->channels - c);
        for (int i = 0; i < 2 && tiles[i].pixels; i++) {
            const tile_view part = staged_view(t, tiles[i].view, c, channels);
            transform(&part, value_at(type, tiles[i].pixels, c), stage + i * half);
        }
        const value_matrix staged = {stage, VALUES_FP32, t->transform->points, channels,
                                     t->stage_channels};
        plan->cpu.kernels->bf16->pair_matrices(&staged, tiles[1].pixels ? stage + half : NULL,
                                               points + c, first->point, 0,
                                               first->stream && channels % LINE == 0);
    }
}
