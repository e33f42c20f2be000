#include "conv/guard/tiles.h"

#include "tensor/region.h"

static int64_t tiles_along(const conv_plan *plan, int axis)
{
    const conv_rounding *r = &plan->needs.rounding;
    return ceil_div(ceil_div(results_along(&plan->whole, axis), r->spacing[axis]) + r->shift[axis],
                    r->step[axis]);
}

/* Of all sub-images, and not clipped. */
static range tile_places(const conv_plan *plan, int axis, range tiles, int64_t margin)
{
    const conv_rounding *r = &plan->needs.rounding;
    return (range){(tiles.first * r->step[axis] - r->shift[axis] - margin) * r->spacing[axis],
                   (tiles.end * r->step[axis] - r->shift[axis] + margin) * r->spacing[axis]};
}

static range tile_results(const conv_plan *plan, int axis, range tiles)
{
    return range_overlap(tile_places(plan, axis, tiles, 0),
                         (range){0, results_along(&plan->whole, axis)});
}

static range tile_sources(const conv_plan *plan, int axis, range tiles)
{
    return sources_of_results(&plan->whole, axis,
                              tile_places(plan, axis, tiles, plan->needs.rounding.margin[axis]));
}

/* Along a strip, so that the scratch does not grow with the image. */
static int64_t tiles_together(const conv_plan *plan)
{
    enum { LEAST_COLUMNS = 256, RESULTS = 4096 };
    const int64_t lines = range_size(tile_places(plan, AXIS_D, (range){0, 1}, 0)) *
                          range_size(tile_places(plan, AXIS_H, (range){0, 1}, 0));
    return ceil_div(max64(RESULTS / lines, LEAST_COLUMNS),
                    range_size(tile_places(plan, AXIS_W, (range){0, 1}, 0)));
}

static int64_t strips_across(const conv_plan *plan)
{
    return ceil_div(tiles_along(plan, AXIS_W), tiles_together(plan));
}

int64_t image_strips(const conv_plan *plan)
{
    return tiles_along(plan, AXIS_D) * tiles_along(plan, AXIS_H) * strips_across(plan);
}

static int64_t most_sources(const conv_plan *plan, int axis, int64_t tiles)
{
    const conv_axis *a = &plan->whole.geometry.axes[axis];
    const int64_t results = min64(
        range_size(tile_places(plan, axis, (range){0, tiles}, plan->needs.rounding.margin[axis])),
        MAX_DIMENSION);
    return is_grad_input(&plan->whole) ? min64(results + axis_reach(a) - 1, a->out)
                                       : min64((results - 1) * a->stride + axis_reach(a), a->in);
}

int64_t strip_sources(const conv_plan *plan)
{
    return most_sources(plan, AXIS_D, 1) * most_sources(plan, AXIS_H, 1) *
           most_sources(plan, AXIS_W, tiles_together(plan));
}

tile_strip strip_at(const conv_plan *plan, int64_t index)
{
    const int64_t image = index / image_strips(plan),
                  line = index % image_strips(plan) / strips_across(plan),
                  down = tiles_along(plan, AXIS_H);
    tile_strip strip = {.tiles = {{line / down, line / down + 1},
                                  {line % down, line % down + 1},
                                  block_range(index % strips_across(plan), tiles_together(plan),
                                              tiles_along(plan, AXIS_W))}};
    strip.sources.along[BOX_IMAGES] = strip.results.along[BOX_IMAGES] = (range){image, image + 1};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        strip.sources.along[axis] = tile_sources(plan, axis, strip.tiles[axis]);
        strip.results.along[axis] = tile_results(plan, axis, strip.tiles[axis]);
    }
    return strip;
}

void place_tile(const conv_plan *plan, int axis, int64_t index, int64_t sub_image,
                spaced_tile *tile)
{
    const int64_t spacing = plan->needs.rounding.spacing[axis],
                  pad = plan->whole.geometry.axes[axis].pad;
    const range one = {index, index + 1};
    tile->results[axis] = starting_like(tile_results(plan, axis, one), sub_image, spacing);
    tile->sources[axis] =
        starting_like(tile_sources(plan, axis, one),
                      sub_image + (is_grad_input(&plan->whole) ? pad : -pad), spacing);
}
