/* A 1x1 layer whose filters are packed in panels, and its product with one band of pixels. */
#pragma once

#include "backend/cpu/team.h"
#include "kernels/bands.h"

/* The results are shared among the panels as evenly as whole vectors allow. The packed filters are
 * [panel][source][the panel's vectors], which is the order in which they are read. */
typedef struct {
    const bands_kernels *kernels;
    int64_t lanes;
    int64_t sources, results, panels;
    int64_t
        taps; /* the sources are [tap][channel], where the caller's filters are [channel][tap] */
    band_function function;
    const float *filters, *bias; /* the bias is optional */
} panel_layer;

/* Where it can, it has a multiple of `parts` panels. */
panel_layer panel_layer_of(const cpu_team *cpu, int64_t sources, int64_t results, int64_t parts);

static inline int64_t panel_layer_floats(const panel_layer *p)
{
    return round_up(p->sources * round_up(p->results, p->lanes), LINE);
}

static inline range channels_of_panels(const panel_layer *p, range panels)
{
    const int64_t vectors = ceil_div(p->results, p->lanes);
    return (range){panels.first * vectors / p->panels * p->lanes,
                   min64(panels.end * vectors / p->panels * p->lanes, p->results)};
}

/* From w[result][source]. */
void pack_panels(const cpu_team *cpu, const panel_layer *p, const float *w, float *packed);

/* The arrays of results start at the first channel of the panels that are asked for. */
typedef struct {
    int64_t pixels;
    const float *x, *residual; /* the residual is optional */
    float *y;
    int64_t x_pixel, residual_pixel, y_pixel;
    bool y_is_cold;
    /* Fetched meanwhile: some floats, and the filters that are read after these. By default those
     * are the next in memory, which after a network's layer are the next layer's. */
    const float *upcoming, *next_filters;
    int64_t upcoming_floats;
} pixel_band;

/* y = function(x filters + bias + residual). */
void multiply_band(const panel_layer *p, range panels, const pixel_band *band);

/* In place, on rows that start `stride` apart. */
void apply_band_function(const bands_kernels *kernels, band_function function, float *values,
                         int64_t rows, int64_t cols, int64_t stride);

/* As much of a function as kernels apply in their registers, and the rest. */
result_bounds bounds_of(band_function function);
band_function beyond_bounds(band_function function);
