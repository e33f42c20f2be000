/* Where a transform's tiles lie. A strip is a row of tiles, or a part of a long one, with the tiles
 * of all sub-images that lie between them. */
#pragma once

#include "conv/nchw.h"

typedef struct {
    range tiles[SPATIAL_AXES];
    result_box sources, results;
} tile_strip;

int64_t image_strips(const conv_plan *plan);

/* Strips are counted through all images. */
tile_strip strip_at(const conv_plan *plan, int64_t index);

/* The most source pixels of any strip. */
int64_t strip_sources(const conv_plan *plan);

/* One tile. Along each axis it has the first place of a range, and those a spacing apart from it.
 */
typedef struct {
    range results[SPATIAL_AXES], sources[SPATIAL_AXES];
} spaced_tile;

/* From the first place that leaves the same remainder as `member`. */
static inline range starting_like(range places, int64_t member, int64_t spacing)
{
    return (range){member - floor_div(member - places.first, spacing) * spacing, places.end};
}

void place_tile(const conv_plan *plan, int axis, int64_t index, int64_t sub_image,
                spaced_tile *tile);
