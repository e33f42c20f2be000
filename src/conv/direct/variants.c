/* The tiles that direct convolution can be run with. */
#include <string.h>

#include "conv/direct/direct.h"

/* Fewer pixels than this cannot fill the rows of the register tiles at an image's edges. */
enum { LEAST_PIXELS = 48, ANY_DEPTH = 1 << 14, WHOLE_DEPTH = 0 };

/* What to ask of the tile model. Pixels and depth, which is the multiply-adds of one sum between
 * visits to memory, are upper limits, and for each phase of a strided input gradient. */
typedef struct {
    int64_t cache_floats, pixels, depth;
    int kind; /* FILTERS_HELD allows that order, and does not demand it */
} tile_request;

/* The model's choice comes first. The others suit other caches, or keep more in L1. */
static const tile_request requests[] = {
    {DIRECT_CACHE_FLOATS, 448, ANY_DEPTH, FILTERS_HELD},
    {DIRECT_CACHE_FLOATS / 2, 448, ANY_DEPTH, FILTERS_HELD},
    {DIRECT_CACHE_FLOATS * 2, 784, ANY_DEPTH, FILTERS_HELD},
    {DIRECT_CACHE_FLOATS * 2, 224, 576, 0},
    {DIRECT_CACHE_FLOATS * 2, 84, 576, 0},
    {DIRECT_CACHE_FLOATS, 224, 576, PIXELS_OUTSIDE},
};

/* A cache holds twice as many values in pairs, and their sums are never cut. */
static const tile_request bf16_requests[] = {
    {DIRECT_CACHE_FLOATS * 2, 448, WHOLE_DEPTH, 0},
    {DIRECT_CACHE_FLOATS, 224, WHOLE_DEPTH, 0},
    {DIRECT_CACHE_FLOATS * 2, 84, WHOLE_DEPTH, 0},
    {DIRECT_CACHE_FLOATS * 2, 224, WHOLE_DEPTH, PIXELS_OUTSIDE},
};

tile_problem direct_tile_problem(const conv_task *task, int64_t cache_floats)
{
    /* Pixels so wide that a few would fill the cache leave no choice but to count their slices. */
    const conv_geometry *g = &task->geometry;
    return (tile_problem){g, is_grad_input(task), cache_floats,
                          2 * (g->c + g->k) * LEAST_PIXELS <= cache_floats};
}

conv_tile direct_variant_tile(const conv_variant *variant)
{
    const int64_t *knobs = variant->knobs;
    return (conv_tile){knobs[KNOB_PIXELS], knobs[KNOB_SOURCES], knobs[KNOB_RESULTS],
                       knobs[KNOB_KIND] == FILTERS_HELD ? FILTERS_STAY : RESULTS_STAY};
}

static bool choose(const conv_task *task, const cpu_team *cpu, const tile_request *request,
                   conv_tile *tile)
{
    const conv_geometry *g = &task->geometry;
    int64_t phases = 1;
    for (int axis = 0; axis < SPATIAL_AXES && is_grad_input(task); axis++)
        phases *= min64(g->axes[axis].stride, g->axes[axis].in);
    const tile_problem problem = direct_tile_problem(task, request->cache_floats);
    const int64_t step =
        request->depth == WHOLE_DEPTH ? source_side(task).channels / g->groups : LINE;
    const int64_t depth =
        task->guarded ? min64(request->depth, LONGEST_GUARDED_SUM) : request->depth;
    const tile_limits limits = {.source_step = step,
                                .result_step = cpu->kernels->panel,
                                .least_pixels = LEAST_PIXELS * phases,
                                .most_pixels = request->pixels * phases,
                                .most_sources =
                                    max64(depth / ceil_div(geometry_taps(g), phases), step),
                                .results_stay = request->kind != FILTERS_HELD};
    const bool fits = tile_choose(&problem, &limits, tile);
    /* Its kernel takes whole pixels, and has too little to keep for the patch's size to matter. */
    if (geometry_is_depthwise(g))
        *tile = (conv_tile){fits && tile->results == g->k ? tile->pixels : limits.most_pixels, 1,
                            g->k, RESULTS_STAY};
    return fits;
}

bool direct_best_tile(const conv_task *task, const cpu_team *cpu, int64_t cache_floats,
                      conv_tile *tile)
{
    tile_request request = requests[0];
    request.cache_floats = cache_floats;
    return choose(task, cpu, &request, tile);
}

static void list_gradient_variants(value_type operands, variant_list *list)
{
    static const int64_t tiles[][KNOBS] = {{224, 96}, {112, 192}, {448, 48}, {112, 96, IN_PLACE}};
    for (int i = 0; i < COUNT_OF(tiles); i++)
        if (operands == VALUES_FP32 || tiles[i][KNOB_KIND] != IN_PLACE)
            variant_add(list, &conv_direct, tiles[i], "%dx%d%s", (int)tiles[i][KNOB_PIXELS],
                        (int)tiles[i][KNOB_SOURCES], tiles[i][KNOB_KIND] ? "-inplace" : "");
}

static void list_variants(const conv_task *task, const cpu_team *cpu, value_type operands,
                          variant_list *list)
{
    if (task->pass == PLEAT_GRAD_WEIGHT) {
        list_gradient_variants(operands, list);
        return;
    }
    const conv_geometry *g = &task->geometry;
    const tile_request *asked = operands == VALUES_BF16 ? bf16_requests : requests;
    const int64_t count = operands == VALUES_BF16 ? COUNT_OF(bf16_requests) : COUNT_OF(requests),
                  filter_floats = geometry_w_size(g) / operands_per_float(operands);
    const bool across_suits = g->groups == 1 && filter_floats <= DIRECT_CACHE_FLOATS * 3 / 8 &&
                              result_side(task).channels > cpu->kernels->panel;
    const int first = list->count;
    for (const tile_request *r = asked; r < asked + count; r++) {
        const bool across = r->kind == PIXELS_OUTSIDE;
        if (across && !across_suits)
            continue;
        conv_tile tile;
        choose(task, cpu, r, &tile);
        const bool held = tile.order == FILTERS_STAY;
        const int64_t knobs[KNOBS] = {tile.pixels, tile.sources,
                                      across ? PIXELS_OUTSIDE : held * FILTERS_HELD, tile.results};
        bool is_new = true;
        for (int i = first; i < list->count; i++)
            is_new = is_new && memcmp(list->items[i].knobs, knobs, sizeof knobs) != 0;
        if (is_new)
            variant_add(list, &conv_direct, knobs, "%dx%dx%d%s", (int)tile.pixels,
                        (int)tile.sources, (int)tile.results,
                        across ? "-across"
                        : held ? "-held"
                               : "");
    }
}

void direct_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    if (task->type == VALUES_FP32)
        list_variants(task, cpu, VALUES_FP32, list);
    const int first = list->count;
    if (task->arithmetic == VALUES_BF16 && !geometry_is_depthwise(&task->geometry))
        list_variants(task, cpu, VALUES_BF16, list);
    variants_use_bf16(list, first);
}
