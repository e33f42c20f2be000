/* Where the values of the three matrices lie in the tensors. */
#include "conv/matrix/matrix.h"

enum { PIXELS, FEATURES, FILTERS, DIMENSIONS };

static index_map joined(index_map map)
{
    join_four_loops(map.loops);
    if (map.loops[0].count == 1)
        map.loops[0].a = 1;
    return map;
}

static index_map evenly_spaced(int64_t count, int64_t step)
{
    return joined((index_map){{{count, step, 0}, ONCE, ONCE, ONCE}});
}

/* The pixels of y, or the first pixels of their windows in x. */
static index_map pixels_in(const conv_geometry *g, int64_t n, const side_steps *steps, bool strided)
{
    index_map map = {{[3] = {n, steps->image, 0}}};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const conv_axis *a = &g->axes[axis];
        map.loops[AXIS_W - axis] =
            (strided_loop){a->out, steps->along[axis] * (strided ? a->stride : 1), 0};
    }
    return joined(map);
}

static index_map features_in(const conv_geometry *g, bool filter_order, int64_t channel,
                             const int64_t taps[SPATIAL_AXES])
{
    index_map map;
    map.loops[filter_order ? 3 : 0] = (strided_loop){g->c, channel, 0};
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        map.loops[AXIS_W - axis + !filter_order] =
            (strided_loop){g->axes[axis].taps, taps[axis], 0};
    return joined(map);
}

matrix_product product_of(const conv_task *task, int64_t n, bool filter_order)
{
    const conv_geometry *g = &task->geometry;
    const side_steps x = steps_of_side(x_side(g), task->layout),
                     y = steps_of_side(y_side(g), task->layout);
    const int64_t taps = geometry_taps(g),
                  counts[] = {n * side_pixels(y_side(g)), g->c * taps, g->k};
    const int64_t taps_in_w[] = {g->rows.taps * g->cols.taps, g->cols.taps, 1},
                  nowhere[SPATIAL_AXES] = {0};
    int64_t taps_in_x[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        taps_in_x[axis] = x.along[axis] * g->axes[axis].dilation;
    const bool reorders = task->pass == PLEAT_GRAD_WEIGHT && !filter_order && taps > 1 && g->c > 1;
    const index_map maps[][DIMENSIONS] = {
        [PLEAT_FORWARD] =
            {[PIXELS] = pixels_in(g, n, &y, false), [FILTERS] = evenly_spaced(g->k, y.channel)},
        [PLEAT_GRAD_INPUT] = {[PIXELS] = pixels_in(g, n, &x, true),
                              [FEATURES] = features_in(g, filter_order, x.channel, taps_in_x)},
        [PLEAT_GRAD_WEIGHT] = {[FEATURES] = reorders
                                                ? evenly_spaced(counts[FEATURES], 1)
                                                : features_in(g, filter_order, taps, taps_in_w),
                               [FILTERS] = evenly_spaced(g->k, counts[FEATURES])},
    };
    /* The dimension that each tensor lacks is the one that its pass sums over. */
    static const int summed[] = {
        [PLEAT_FORWARD] = FEATURES, [PLEAT_GRAD_INPUT] = FILTERS, [PLEAT_GRAD_WEIGHT] = PIXELS};
    static const pleat_pass lacking[] = {
        [FEATURES] = PLEAT_FORWARD, [FILTERS] = PLEAT_GRAD_INPUT, [PIXELS] = PLEAT_GRAD_WEIGHT};
    const int terms = summed[task->pass], channels = terms == FEATURES ? FILTERS : FEATURES,
              other = terms == PIXELS ? FILTERS : PIXELS;
    /* The result's columns are the dimension that runs through its memory. */
    const bool planar =
        terms != PIXELS && task->layout == LAYOUT_NCHW && side_pixels(y_side(g)) > 1;
    const int dimensions[SIDES] = {planar ? channels : other, planar ? other : channels};
    matrix_product p = {.terms = counts[terms], .reorders = reorders};
    for (int side = 0; side < SIDES; side++) {
        const int own = dimensions[side];
        const pleat_pass tensor = lacking[dimensions[1 - side]];
        p.sides[side] = (product_side){counts[own],
                                       tensor,
                                       maps[tensor][own],
                                       maps[tensor][terms],
                                       maps[task->pass][own],
                                       terms != PIXELS && own == channels,
                                       own == FEATURES ? features_in(g, filter_order, 1, nowhere)
                                                       : evenly_spaced(g->k, 1)};
    }
    return p;
}

static inline place_list list_places(const index_map *map, range indices, bool every, place *room)
{
    const strided_loop *loops = map->loops;
    const int64_t count = range_size(indices), step = loops[0].a, longest = loops[0].count;
    int64_t digits[4] = {0}, offset = 0;
    for (int64_t level = 0, rest = indices.first; rest > 0; level++) {
        const bool carries = rest >= loops[level].count;
        digits[level] = carries ? rest % loops[level].count : rest;
        rest = carries ? rest / loops[level].count : 0;
        offset += digits[level] * loops[level].a;
    }
    for (int64_t i = 0; i < count;) {
        const int64_t run = longest - digits[0];
        for (int64_t j = 0; j < (every ? min64(run, count - i) : 1); j++)
            room[i + j] = (place){offset + j * step, run - j};
        i += run;
        offset += run * step;
        digits[0] = longest;
        for (int level = 0; level < 3 && digits[level] == loops[level].count; level++) {
            offset += loops[level + 1].a - digits[level] * loops[level].a;
            digits[level] = 0;
            digits[level + 1]++;
        }
    }
    return (place_list){room, count, step, longest};
}

place_list list_lines(const index_map *map, range indices, place *room)
{
    return list_places(map, indices, true, room);
}

place_list list_terms(const index_map *map, range indices, place *room)
{
    return list_places(map, indices, false, room);
}

void add_fetches(fetch_list *list, fetch_run run)
{
    if (list->count == MOST_FETCH_RUNS || run.count == 0)
        return;
    list->runs[list->count++] = run;
    list->places += run.count;
}

/* `lines` pieces of memory, `pitch` apart, each of `count` floats that are `step` apart. */
static void add_box(fetch_list *list, const float *start, int64_t count, int64_t step,
                    int64_t lines, int64_t pitch)
{
    const int64_t span = (count - 1) * step + 1,
                  skew = (int64_t)((uintptr_t)start / sizeof *start % LINE);
    if (pitch <= span + LINE && step <= FETCHED_FLOATS) {
        add_fetches(list, (fetch_run){start, FETCHED_FLOATS,
                                      ceil_div(skew + (lines - 1) * pitch + span, FETCHED_FLOATS)});
        return;
    }
    /* A piece that does not start a cache line may reach into one more. */
    const int64_t stride = max64(step, FETCHED_FLOATS),
                  places = step >= FETCHED_FLOATS
                               ? count
                               : ceil_div(span + (pitch % LINE ? LINE - 1 : skew), FETCHED_FLOATS);
    for (int64_t i = 0; i < min64(places, lines); i++)
        add_fetches(list, places > lines ? (fetch_run){start + i * pitch, stride, places}
                                         : (fetch_run){start + i * stride, pitch, lines});
}

void list_fetches(const float *matrix, const place_list *lines, const place_list *terms,
                  fetch_list *list)
{
    const bool by_terms =
        places_in_reach(terms, FETCHED_FLOATS) > places_in_reach(lines, FETCHED_FLOATS);
    const place_list *along = by_terms ? terms : lines, *across = by_terms ? lines : terms;
    for (int64_t i = 0; i < across->count && list->count < MOST_FETCH_RUNS; i += across->at[i].run)
        for (int64_t j = 0; j < along->count; j += along->at[j].run)
            add_box(list, matrix + across->at[i].offset + along->at[j].offset,
                    min64(along->at[j].run, along->count - j), along->step,
                    min64(across->at[i].run, across->count - i), across->step);
}
