#include "conv/bands/panels.h"

#include <math.h>

#include "base/memory.h"

/* A panel's filters for so many sources stay in L2 beside the next as many. */
enum { LONGEST_SUM = 512 };

panel_layer panel_layer_of(const cpu_team *cpu, int64_t sources, int64_t results, int64_t parts)
{
    const kernel_table *table = cpu->kernels;
    const int64_t vectors = ceil_div(results, table->lanes), usual = table->panel / table->lanes;
    /* A lone vector loads as often as it multiplies, so it joins a panel of two. */
    const int64_t fewest = usual > 2 ? ceil_div(vectors, usual) : max64(vectors / usual, 1),
                  even = round_up(fewest, parts);
    return (panel_layer){.kernels = bands_kernels_for(table),
                         .lanes = table->lanes,
                         .sources = sources,
                         .results = results,
                         .taps = 1,
                         .panels = 2 * even <= vectors ? even : fewest};
}

typedef struct {
    const kernel_table *table;
    const panel_layer *layer;
    const float *w;
    float *packed;
} packing;

static void pack_panel(const void *shared, int64_t panel, int thread)
{
    const packing *job = shared;
    const panel_layer *p = job->layer;
    const range channels = channels_of_panels(p, (range){panel, panel + 1});
    const int64_t width = round_up(range_size(channels), p->lanes),
                  first = channels.first * p->sources;
    const transposition t = {.rows = range_size(channels),
                             .cols = p->sources,
                             .row_stride = p->sources,
                             .period = p->taps,
                             .major = width,
                             .minor = p->sources / p->taps * width,
                             .padded_rows = width};
    job->table->to_lines(&t, job->w + first, job->packed + first);
}

void pack_panels(const cpu_team *cpu, const panel_layer *p, const float *w, float *packed)
{
    parallel_for(cpu->threads, p->panels, pack_panel, &(packing){cpu->kernels, p, w, packed});
}

result_bounds bounds_of(band_function function)
{
    switch (function.kind) {
    case ACTIVATION_RELU:
        return (result_bounds){true, 0, INFINITY};
    case ACTIVATION_RELU6:
        return (result_bounds){true, 0, 6};
    case ACTIVATION_CLIP:
        return (result_bounds){true, function.settings.alpha, function.settings.beta};
    default:
        return (result_bounds){0};
    }
}

band_function beyond_bounds(band_function function)
{
    return bounds_of(function).applies ? (band_function){0} : function;
}

void apply_band_function(const bands_kernels *kernels, band_function function, float *values,
                         int64_t rows, int64_t cols, int64_t stride)
{
    if (function.kind != ACTIVATION_NONE)
        kernels->map(&(band_map){.rows = rows,
                                 .cols = cols,
                                 .from = values,
                                 .to = values,
                                 .from_row = stride,
                                 .to_row = stride,
                                 .function = function});
}

static fetch_cursor fetching(const float *first, int64_t floats, int64_t turns)
{
    return (fetch_cursor){(const char *)first,
                          min64(ceil_div(float_bytes(floats), max64(turns, 1)), float_bytes(LINE))};
}

static void multiply_panel(const panel_layer *p, range channels, const pixel_band *band)
{
    const int64_t vectors = ceil_div(range_size(channels), p->lanes), width = vectors * p->lanes,
                  tiles = ceil_div(band->pixels, p->kernels->tile_rows[vectors]),
                  depth = even_block(p->sources, LONGEST_SUM);
    panel_product m = {
        .rows = band->pixels,
        .cols = range_size(channels),
        .a = band->x,
        .b = p->filters + channels.first * p->sources,
        .bias = p->bias ? p->bias + channels.first : NULL,
        .addend = band->residual,
        .c = band->y,
        .a_row = band->x_pixel,
        .addend_row = band->residual_pixel,
        .c_row = band->y_pixel,
        .fetches_results = band->y_is_cold,
        .fetches[1] = fetching(band->upcoming, band->upcoming_floats, tiles * (p->sources / 2))};
    for (int64_t left = p->sources; left > 0; left -= m.depth) {
        m.depth = min64(depth, left);
        const bool last = m.depth == left;
        const float *next = m.b + m.depth * width;
        m.fetches[0] = fetching(last && band->next_filters ? band->next_filters : next,
                                m.depth * width, tiles * (m.depth / 2));
        m.bounds = last ? bounds_of(p->function) : (result_bounds){0};
        p->kernels->multiply(&m);
        m.a += m.depth;
        m.b = next;
        m.bias = NULL;
        m.addend = m.c;
        m.addend_row = m.c_row;
        m.fetches_results = false;
    }
    apply_band_function(p->kernels, beyond_bounds(p->function), m.c, m.rows, m.cols, m.c_row);
}

void multiply_band(const panel_layer *p, range panels, const pixel_band *band)
{
    pixel_band own = *band;
    own.upcoming = band->upcoming ? band->upcoming : band->x;
    own.upcoming_floats = ceil_div(band->upcoming_floats, range_size(panels));
    for (int64_t panel = panels.first; panel < panels.end; panel++) {
        const range channels = channels_of_panels(p, (range){panel, panel + 1});
        own.next_filters = panel + 1 == panels.end ? band->next_filters : NULL;
        multiply_panel(p, channels, &own);
        own.y += range_size(channels);
        own.residual = own.residual ? own.residual + range_size(channels) : NULL;
        own.upcoming += own.upcoming_floats;
    }
}
