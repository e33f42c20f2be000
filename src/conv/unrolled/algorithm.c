/* The row direct-unrolled: its sizes, and their cost. */
#include <math.h>

#include "base/memory.h"
#include "conv/cost.h"
#include "conv/unrolled/unrolled.h"

enum { MOST_OUTPUTS = 256, MOST_PIXELS = 4096, LEAST_WEIGHTS = 1 << 13 };

/* No sum depends on the shares, but those of the forward pass depend on the chunks. */
static int64_t chunk_channels(const conv_task *task, int64_t shares)
{
    enum { MOST_FEATURES = 1152, CHUNK_FLOATS = 32 * KIB, PANELS = PANEL_WIDTH * LINE };
    const conv_geometry *g = &task->geometry;
    const int64_t taps = geometry_taps(g),
                  own = task->pass == PLEAT_FORWARD ? g->c : ceil_div(g->c / LINE, shares) * LINE,
                  wanted = min64(MOST_FEATURES / taps,
                                 CHUNK_FLOATS / max64(geometry_outputs(g) * taps,
                                                      g->n * side_pixels(x_side(g)))),
                  unit = wanted >= PANELS && taps % PANEL_WIDTH != 0 ? PANELS : LINE;
    return min64(round_up(ceil_div(own, ceil_div(own, max64(wanted / unit, 1) * unit)), unit), own);
}

/* A panel's rows must fit L1, and the next one's the few sets of L2 that they may fall in. But
 * the blocks' sums are added in a row, and too many would gather rounding errors. */
static int64_t filters_in_block(const conv_plan *plan, const unrolled_sizes *s)
{
    enum { MOST = 128, L2_FLOATS = 128 * KIB };
    const bool is_light = s->outputs <= windows_kernels_for(plan->cpu.kernels)->tile_rows;
    return max64(is_light ? LINE / 2
                          : clamp64(L2_FLOATS / (s->features & -s->features), LINE, MOST),
                 ceil_div(plan->task.geometry.k, LONGEST_GUARDED_SUM / 2));
}

static int64_t outputs_in_lanes(int64_t outputs, int64_t lanes)
{
    return 2 * outputs <= lanes             ? 0
           : 4 * (outputs % lanes) <= lanes ? outputs / lanes * lanes
                                            : round_up(outputs, lanes);
}

static bool has_padding(const conv_geometry *g)
{
    for (const conv_axis *a = g->axes; a < g->axes + SPATIAL_AXES; a++)
        if (a->pad > 0 || axis_input(a, a->out - 1, a->taps - 1) >= a->in)
            return true;
    return false;
}

unrolled_sizes unrolled_sizes_of(const conv_plan *plan, int64_t n)
{
    const conv_task *task = &plan->task;
    const conv_geometry *g = &task->geometry;
    const bool forward = task->pass == PLEAT_FORWARD, back = is_grad_input(task);
    const int64_t lanes = plan->cpu.kernels->lanes, width = PANEL_WIDTH * lanes,
                  most_outputs = geometry_outputs(g), lines = ceil_div(forward ? g->k : g->c, LINE);
    unrolled_sizes s = {.outputs = n * side_pixels(y_side(g)),
                        .pixels = n * side_pixels(x_side(g)),
                        .taps = geometry_taps(g),
                        .features = g->c * geometry_taps(g),
                        .shares = min64(plan->cpu.threads, lines),
                        .place_row = round_up(most_outputs, LINE)};
    s.in_lanes = outputs_in_lanes(s.outputs, lanes);
    s.chunk = chunk_channels(task, s.shares);
    s.block = filters_in_block(plan, &s);
    s.is_pointwise = s.taps == 1 && s.outputs == s.pixels && !has_padding(g);
    s.reads_in_place = !back && task->layout == LAYOUT_NHWC && !has_padding(g) &&
                       g->n * geometry_x_size(g) <= INT32_MAX;
    s.pixel_row = s.reads_in_place ? g->c : odd_lines(s.chunk);
    s.feature_row = odd_lines(s.chunk * s.taps);
    s.y_row = back ? odd_lines(g->k) : forward ? s.place_row : most_outputs;
    const int64_t y_rows = back      ? most_outputs
                           : forward ? ceil_div(lines, s.shares) * LINE
                                     : g->k,
                  rows = back      ? most_outputs
                         : forward ? lanes / 2
                                   : 0,
                  panels = back      ? s.block * width
                           : forward ? s.chunk * s.taps * round_up(most_outputs, width)
                                     : most_outputs * round_up(s.chunk * s.taps, width);
    s.x_at = s.taps * s.place_row;
    s.y_at = s.x_at + !s.reads_in_place * (g->n * side_pixels(x_side(g)) + 1) * s.pixel_row;
    s.rows_at = s.y_at + round_up(y_rows * s.y_row, LINE);
    s.panels_at = s.rows_at + rows * s.feature_row;
    s.floats = s.panels_at + round_up(panels, LINE);
    return s;
}

/* One product, with operands in L2. */
static double tiles_cost(const conv_plan *plan, int64_t rows, int64_t cols, int64_t depth)
{
    enum { SUMS_IN_FLIGHT = 9 };
    const cpu_team *cpu = &plan->cpu;
    const int64_t vectors = cols / cpu->kernels->lanes, panels = vectors / PANEL_WIDTH,
                  rest = vectors % PANEL_WIDTH,
                  down = ceil_div(rows, windows_kernels_for(cpu->kernels)->tile_rows),
                  least = down * SUMS_IN_FLIGHT,
                  sums = panels * max64(rows * PANEL_WIDTH, least) +
                         (rest > 0) * max64(rows * rest + down, least);
    return (double)(sums * depth) * price(cpu, PRICE_MULTIPLY) +
           (double)(down * (panels + (rest > 0))) * price(cpu, PRICE_TILE);
}

/* Of one chunk, for all the filters. */
static double product_cost(const conv_plan *plan, const unrolled_sizes *s)
{
    const cpu_team *cpu = &plan->cpu;
    const int64_t k = plan->task.geometry.k, length = s->chunk * s->taps;
    if (plan->task.pass == PLEAT_GRAD_WEIGHT)
        return tiles_cost(plan, k, length, s->outputs);
    if (is_grad_input(&plan->task))
        return (double)k / (double)s->block * tiles_cost(plan, s->outputs, length, s->block);
    return s->in_lanes == 0
               ? cost_dot_products(cpu, k, s->outputs, length)
               : tiles_cost(plan, k, s->in_lanes, length) +
                     2 * cost_vectors(cpu, PRICE_DOT_MULTIPLY,
                                      (double)(max64(s->outputs - s->in_lanes, 0) * k * length));
}

/* Staging the tensors, and unrolling x. What is not shared out is repeated by every share. */
static double moving_cost(const conv_plan *plan, const unrolled_sizes *s)
{
    const cpu_team *cpu = &plan->cpu;
    const conv_geometry *g = &plan->task.geometry;
    const bool forward = plan->task.pass == PLEAT_FORWARD;
    const int64_t taps =
        forward || s->taps == 1 || s->taps == 9 ? s->taps : round_up(s->taps, cpu->kernels->lanes);
    const double x = (double)(s->pixels * g->c), y = (double)(s->outputs * g->k),
                 shares = (double)s->shares;
    return (forward ? shares : 1) *
               (!s->reads_in_place * cost_copy(cpu, x) +
                cost_vectors(cpu, PRICE_STRAND_TURN, (double)(s->outputs * g->c * taps))) +
           (forward ? 1 : shares) * cost_copy(cpu, y) +
           shares * price(cpu, PRICE_SCALAR) * (double)(s->outputs * s->taps);
}

static conv_needs needs(const conv_plan *plan)
{
    const cpu_team *cpu = &plan->cpu;
    const conv_geometry *g = &plan->task.geometry;
    const unrolled_sizes s = unrolled_sizes_of(plan, g->n);
    const double weights = (double)geometry_w_size(g), chunks = (double)g->c / (double)s.chunk,
                 product = chunks * product_cost(plan, &s),
                 reading = cost_traffic(cpu, PRICE_SWEPT, weights, filter_set(weights)),
                 /* The filters are fetched while others are multiplied. */
        work = fmax(product, reading) + 0.1 * fmin(product, reading) + moving_cost(plan, &s) +
               cost_traffic(cpu, PRICE_FETCHED, chunks * (double)(s.outputs * g->k),
                            private_set(cpu, (double)s.floats));
    return (conv_needs){.scratch_floats = cpu->threads * s.floats,
                        .cycles = cost_shared(cpu, work, s.shares),
                        .skips_padding = is_grad_input(&plan->task) || !has_padding(g)};
}

static const char *declines(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (task->type != VALUES_FP32 || task->layout == LAYOUT_LANES)
        return "it needs tensors of floats in NHWC or NCHW";
    if (g->groups > 1 || g->c % LINE != 0 || geometry_taps(g) > MOST_WINDOW_TAPS)
        return "it needs one group, a multiple of 16 channels, and at most 128 taps";
    return geometry_outputs(g) > MOST_OUTPUTS || g->n * side_pixels(x_side(g)) > MOST_PIXELS ||
                   geometry_w_size(g) < LEAST_WEIGHTS
               ? "it is for many filters, at most 256 outputs, and at most 4096 input pixels"
               : NULL;
}

static void list_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    variant_add(list, &conv_direct_unrolled, (int64_t[KNOBS]){0}, "windows");
}

const conv_algorithm conv_direct_unrolled = {
    "direct-unrolled", declines, list_variants, needs, NULL, unrolled_run};
