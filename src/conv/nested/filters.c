/* Filters to points, and their gradients back, a piece at a time: a few sources of one panel. */
#include "conv/filters.h"

#include "conv/nested/nested.h"

typedef struct {
    range sources, results;       /* in the group */
    int64_t place;                /* among the section's filters */
    filter_block taps, as_stored; /* the same, in the order of the caller's */
    float *matrices; /* [outer tap][matrix]: the taps, or else their points along the row */
    axis_view along_row;
    outer_view outer;
} filter_piece;

axis_view filters_along_row(const nesting *n, int64_t sources)
{
    return (axis_view){.channels = sources * n->width,
                       .inner = ONCE,
                       .outer = ONCE,
                       .pixel = n->matrix,
                       .imaginary = n->filter_point,
                       .point = n->matrix,
                       .size = n->axes[AXIS_W].size,
                       .real = {0, n->matrices}};
}

static range section_sources(const nesting *n, const filter_section *section)
{
    return (range){section->chunks.first * n->chunk,
                   min64(section->chunks.end * n->chunk, n->source.channels)};
}

static int64_t panel_pieces(const nesting *n, const filter_section *section)
{
    return ceil_div(range_size(section_sources(n, section)), n->piece);
}

int64_t section_pieces(const nesting *n, const filter_section *section)
{
    return range_size(section->panels) * panel_pieces(n, section);
}

static filter_piece piece_at(const nesting *n, const filter_section *section, int64_t index,
                             float *scratch)
{
    const conv_geometry *g = &n->plan->task.geometry;
    const range all = section_sources(n, section);
    const int64_t panel = index / panel_pieces(n, section),
                  source = index % panel_pieces(n, section) * n->piece,
                  row = n->matrices * n->tap_stride;
    filter_piece p = {
        .sources = {all.first + source, min64(all.first + source + n->piece, all.end)},
        .results = block_range(section->panels.first + panel, n->width, n->result.channels),
        .place =
            (source / n->chunk * n->slab_panels + panel) * n->cell + source % n->chunk * n->width,
        .taps = {scratch + n->at.piece, n->tap_stride, n->width, n->width}};
    p.as_stored = is_grad_input(&n->plan->task) ? turned_filters(g, p.taps) : p.taps;
    const int64_t channels = range_size(p.sources) * n->width;
    p.matrices = p.taps.start + (n->choice.whole_filters ? geometry_taps(g) * n->tap_stride : 0);
    p.along_row =
        (axis_view){.channels = channels,
                    .inner = {g->planes.taps * g->rows.taps, g->cols.taps * n->tap_stride, row},
                    .outer = ONCE,
                    .pixel = n->tap_stride,
                    .point = n->tap_stride,
                    .size = n->matrices,
                    .real = {0, g->cols.taps}};
    p.outer = (outer_view){.real = {{0, g->planes.taps}, {0, g->rows.taps}},
                           .pixel = {g->rows.taps * row, row},
                           .parts = ONCE,
                           .columns = {n->matrices, n->tap_stride, n->matrix},
                           .channels = channels,
                           .point = n->filter_point};
    return p;
}

void pack_section(const nesting *n, const filter_section *section, range pieces, const float *w,
                  float *filters, float *scratch)
{
    for (int64_t index = pieces.first; index < pieces.end; index++) {
        const filter_piece p = piece_at(n, section, index, scratch);
        gather_filters(n->plan, w, section->group, p.sources, p.results, p.as_stored);
        if (n->choice.whole_filters)
            n->of_floats[AXIS_W]->roles[OF_FILTER](&p.along_row, p.taps.start, p.matrices);
        transform_outer(n, OF_FILTER, &p.outer, p.matrices, filters + p.place);
    }
}

void unpack_section(const nesting *n, const filter_section *section, float *filters, float *dw,
                    float *scratch)
{
    for (int64_t index = 0; index < section_pieces(n, section); index++) {
        const filter_piece p = piece_at(n, section, index, scratch);
        transform_outer(n, TO_WEIGHTS, &p.outer, p.matrices, filters + p.place);
        if (n->choice.whole_filters)
            n->of_floats[AXIS_W]->roles[TO_WEIGHTS](&p.along_row, p.matrices, p.taps.start);
        scatter_filters(n->plan, p.as_stored, section->group, p.sources, p.results, dw);
    }
}

void list_weights(const nesting *n, const filter_section *section, const float *w, run_list *list)
{
    const conv_geometry *g = &n->plan->task.geometry;
    const range sources = section_sources(n, section),
                results = {section->panels.first * n->width,
                           min64(section->panels.end * n->width, n->result.channels)};
    const bool back = is_grad_input(&n->plan->task);
    const range filters = back ? sources : results, channels = back ? results : sources;
    const int64_t taps = geometry_taps(g), filter = g->c / g->groups * taps,
                  run = range_size(channels) * taps;
    w += (section->group * (g->k / g->groups) + filters.first) * filter + channels.first * taps;
    list->count = min64(range_size(filters), MOST_FETCHED_RUNS);
    list->bytes = value_bytes(VALUES_FP32, list->count * run);
    for (int64_t i = 0; i < list->count; i++, w += filter)
        list->runs[i] = (byte_run){(const char *)w, (const char *)(w + run)};
}
