/* Filters to points, and their gradients back. A piece is laid out as [tap][source][width], so that
 * the transform sees one long run of channels. In a strip, that takes in the taps that are summed.
 */
#include "conv/filters.h"

#include "base/memory.h"
#include "conv/tiled/tiled.h"

typedef struct {
    int64_t group;
    range sources, results; /* in the group; empty if the window has no such piece */
    int64_t points;         /* offset in the window's filters */
    filter_block staged;
    tile_view view;
} filter_piece;

int64_t filter_pieces(const tiling *t)
{
    return (t->depthwise ? 1 : t->window_groups) * t->chunks * t->panels * panel_pieces(t);
}

static filter_piece piece_at(const conv_plan *plan, const tiling *t, int64_t window, int64_t index,
                             float *scratch)
{
    const conv_geometry *g = &plan->task.geometry;
    const int64_t parts = panel_pieces(t), panel = index / parts;
    const int64_t chunk = panel / t->panels % t->chunks, group = panel / t->panels / t->chunks;
    const int64_t place = t->swept ? panel % t->panels % t->slab_panels : panel;
    const range part = block_range(index % parts, t->piece, t->chunk);
    filter_piece p = {
        .group = t->depthwise ? 0 : window * t->window_groups + group,
        .sources = {min64(chunk * t->chunk + part.first, t->sources),
                    min64(chunk * t->chunk + part.end, t->sources)},
        .results = t->depthwise ? window_results(t, window)
                                : block_range(panel % t->panels, t->width, t->results),
        .points = place * panel_floats(t) + part.first / t->channel_fold * t->width,
        .staged = {scratch + t->transform->scratch_floats, t->tap_stride, t->width, t->width},
    };
    if (p.group >= g->groups)
        p.sources.end = p.sources.first;
    p.view = (tile_view){
        .channels = t->summed * range_size(p.sources) * t->width,
        .rows = {0, phase_taps(&g->rows)},
        .cols = {0, g->cols.taps},
        .row = t->down.stride * g->cols.taps * p.staged.tap_stride,
        .col = p.staged.tap_stride,
        .point = t->filter_point,
        .stream = outgrows_cache(window_filter_floats(t)),
        .scratch = scratch,
    };
    return p;
}

void pack_piece(const conv_plan *plan, const tiling *t, int64_t window, int64_t piece,
                const float *w, float *points, float *scratch)
{
    filter_piece p = piece_at(plan, t, window, piece, scratch);
    if (p.view.channels == 0)
        return;
    const float *staged = p.staged.start;
    /* The last phases may be a row of taps short. */
    const int64_t taps = geometry_taps(&plan->task.geometry);
    floats_zero(p.staged.start + taps * t->tap_stride, (t->piece_taps - taps) * t->tap_stride);
    if (is_grad_input(&plan->task))
        p.staged = turned_filters(&plan->task.geometry, p.staged);
    gather_filters(plan, w, p.group, p.sources, p.results, p.staged);
    if (t->channel_fold == 1) {
        t->transform->filter(&p.view, staged, points + p.points);
        return;
    }
    p.view.channels = t->width;
    for (int64_t i = 0, count = range_size(p.sources); i < count; i += 2) {
        const tile_operand two[2] = {{p.view, staged + i * t->width},
                                     {p.view, i + 1 < count ? staged + (i + 1) * t->width : NULL}};
        transform_and_pair_tiles(plan, t, t->transform->filter, VALUES_FP32, two,
                                 points + p.points + i / 2 * t->width);
    }
}

void unpack_piece(const conv_plan *plan, const tiling *t, int64_t window, int64_t piece,
                  const float *points, float *dw, float *scratch)
{
    const filter_piece p = piece_at(plan, t, window, piece, scratch);
    if (p.view.channels == 0)
        return;
    t->transform->weights(&p.view, points + p.points, p.staged.start);
    scatter_filters(plan, p.staged, p.group, p.sources, p.results, dw);
}
