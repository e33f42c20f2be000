/* The convolution along the rows of a block of strips, at one outer point after another. */
#include "conv/nested/nested.h"

typedef struct {
    const nesting *n;
    const block_product *block;
    int64_t tiles;
    fetch_stream streams[FETCH_STREAMS];
    byte_run filter_runs[2], strip_runs[4];
    /* In hand: */
    int64_t point, chunk, sources;
} row_work;

/* Of the products of so many sources with one panel, at one outer point. */
static int64_t turns_of(const row_work *w, int64_t sources)
{
    const nesting *n = w->n;
    return n->row_points * w->tiles * sources * (n->width / n->plan->cpu.kernels->lanes) /
           TURN_MULTIPLIES;
}

/* Between some channels of the strips, and their points along the row, `tile` floats to a tile. */
static void transform_rows(const row_work *w, transform_role role, const float *strips,
                           int64_t channels, float *points)
{
    const nesting *n = w->n;
    const tile_axis *across = &n->axes[AXIS_W];
    const bool source = role == OF_DATA;
    const strip_layout *s = source ? &n->source : &n->result;
    const int64_t tile = source ? n->chunk : n->width, pixel = across->dilation * s->part;
    axis_view view = {.channels = channels,
                      .inner = {n->rounds, across->step * pixel, across->dilation * tile},
                      .outer = {w->block->strips, s->columns * s->part, n->strip_tiles * tile},
                      .pixel = pixel,
                      .imaginary = s->point,
                      .point = source ? n->source_row_point : n->result_row_point,
                      .size = across->size,
                      .real = {0, source ? across->size : across->step}};
    axis_function *transform = n->of_floats[AXIS_W]->roles[role];
    for (int64_t phase = 0; phase < across->dilation; phase++, strips += s->part, points += tile) {
        if (role == TO_OUTPUT)
            transform(&view, points, (float *)strips);
        else
            transform(&view, strips, points);
    }
}

/* Lists the same floats of each outer point that goes along the row. */
static void list_points(const nesting *n, const float *first, int64_t floats, int64_t point,
                        run_list *list)
{
    for (int64_t i = 0; i < n->fold; i++)
        list_run(list, first + i * point, value_bytes(VALUES_FP32, floats));
}

static void start_fetching(row_work *w, int stream, const run_list *list, int64_t turns)
{
    w->streams[stream] = (fetch_stream){.step = fetch_step(stream, list->bytes, turns),
                                        .later = list->runs,
                                        .later_count = list->count};
}

/* Whole filters are fetched a little ahead of their products. Taps are needed all at once, before
 * the products of the next cell or after those of this one. */
static void fetch_filters(row_work *w, const float *cell, bool of_sums, bool last)
{
    const nesting *n = w->n;
    const int64_t ahead = n->choice.whole_filters ? min64(n->cell, max64(n->matrix, 4 * KIB))
                          : of_sums               ? 0
                                    : n->cell + last * (n->fold - 1) * n->filter_point;
    run_list list = {.runs = w->filter_runs};
    list_points(n, cell + ahead, n->cell, n->filter_point, &list);
    start_fetching(w, FETCH_FILTERS, &list, turns_of(w, w->sources));
}

/* The next chunk of sources, and after the last the results that are touched next. */
static void fetch_strips(row_work *w)
{
    const nesting *n = w->n;
    const block_product *b = w->block;
    const bool last = w->chunk + 1 == b->section.chunks.end;
    const int64_t point = w->point + last * n->fold,
                  chunk = last ? b->section.chunks.first : w->chunk + 1;
    run_list list = {.runs = w->strip_runs};
    list_points(n, b->sources + point * n->source.point + chunk * n->source.part_floats,
                b->strips * n->source.columns * n->chunk, n->source.point, &list);
    if (last && b->results != b->sources && n->results_per_point == 0)
        list_points(n, b->results + point * n->result.point,
                    b->strips * n->result.columns * n->result.part, n->result.point, &list);
    start_fetching(w, FETCH_STRIPS, &list,
                   (1 + does_both(n)) * range_size(b->section.panels) * turns_of(w, w->sources));
}

static point_product product_of(row_work *w)
{
    const nesting *n = w->n;
    return (point_product){.points = n->row_points,
                           .width = n->width,
                           .a = w->block->scratch + n->at.row_sources,
                           .a_point = n->source_row_point,
                           .a_stride = n->chunk,
                           .streams = w->streams};
}

/* results[tile][k] += sources[tile][c] filters[c][k]. */
static void correlate_cell(row_work *w, const float *cell, float *strips, float *results)
{
    const nesting *n = w->n;
    point_product p = product_of(w);
    p.rows = w->tiles;
    p.depth = w->sources;
    p.b = cell;
    p.b_point = n->matrix;
    p.c = results;
    p.c_point = n->result_row_point;
    p.accumulate = w->chunk > 0;
    if (!n->choice.whole_filters) {
        const axis_view view = filters_along_row(n, w->sources);
        float *points = w->block->scratch + n->at.row_filters;
        n->of_floats[AXIS_W]->roles[OF_FILTER](&view, cell, points);
        p.b = points;
    }
    n->products->multiply(&p);
    if (w->chunk + 1 == n->chunks)
        transform_rows(w, TO_OUTPUT, strips, n->width, results);
}

/* sums[c][k] += x[tile][c] dy[tile][k]. */
static void differentiate_cell(row_work *w, float *cell, const float *strips, float *gradients)
{
    const nesting *n = w->n;
    if (w->chunk == 0)
        transform_rows(w, OF_GRADIENT, strips, n->width, gradients);
    point_product p = product_of(w);
    p.transposed = true;
    p.rows = w->sources;
    p.depth = w->tiles;
    p.b = gradients;
    p.b_point = n->result_row_point;
    p.c = n->choice.whole_filters ? cell : w->block->scratch + n->at.row_filters;
    p.c_point = n->matrix;
    p.accumulate = n->choice.whole_filters && w->block->adds;
    n->products->multiply(&p);
    if (!n->choice.whole_filters) {
        axis_view view = filters_along_row(n, w->sources);
        view.accumulate = w->block->adds;
        n->of_floats[AXIS_W]->roles[TO_WEIGHTS](&view, p.c, cell);
    }
}

static void multiply_chunk(row_work *w)
{
    const nesting *n = w->n;
    const block_product *b = w->block;
    w->sources = range_size(block_range(w->chunk, n->chunk, n->source.channels));
    transform_rows(
        w, OF_DATA, b->sources + w->point * n->source.point + w->chunk * n->source.part_floats,
        round_up(w->sources, n->plan->cpu.kernels->lanes), b->scratch + n->at.row_sources);
    fetch_strips(w);
    for (int64_t panel = 0; panel < range_size(b->section.panels); panel++) {
        const int64_t cell =
            w->point * n->filter_point +
            ((w->chunk - b->section.chunks.first) * n->slab_panels + panel) * n->cell;
        float *strips = b->results + w->point * n->result.point + panel * n->width,
              *points = b->scratch + w->point / n->fold * n->results_per_point +
                        panel * n->results_per_panel;
        const bool last =
            w->chunk + 1 == b->section.chunks.end && panel + 1 == range_size(b->section.panels);
        if (n->gradient) {
            fetch_filters(w, b->sums + cell, true, last);
            differentiate_cell(w, b->sums + cell, strips, points + n->at.row_gradients);
        }
        if (n->correlates) {
            fetch_filters(w, b->filters + cell, false, last);
            correlate_cell(w, b->filters + cell, strips, points + n->at.row_results);
        }
    }
}

/* What is fetched too early is pushed out again by the filters. So the upcoming runs take only the
 * last outer points, at about a line to a turn. Returns how many, and sets the turns to spread the
 * runs over: a register tile stays with one run, which makes each take longer than its share. */
static int64_t points_for_upcoming(const row_work *w, int64_t *turns)
{
    enum { TURN_BYTES = 64 };
    const nesting *n = w->n;
    const filter_section *section = &w->block->section;
    const run_list *upcoming = &w->block->upcoming;
    const int64_t sources = min64(range_size(section->chunks) * n->chunk, n->source.channels),
                  each = max64(
                      (1 + does_both(n)) * range_size(section->panels) * turns_of(w, sources), 1),
                  lost = upcoming->count * min64(n->gradient ? w->tiles : n->chunk, 64) / 4,
                  groups = clamp64(ceil_div(upcoming->bytes / TURN_BYTES + lost, each), 1,
                                   n->folded_points);
    *turns = max64(groups * each - lost, groups * each / 4);
    return groups * n->fold;
}

void multiply_block(const nesting *n, const block_product *product)
{
    const range chunks = product->section.chunks;
    row_work w = {.n = n, .block = product, .tiles = product->strips * n->strip_tiles};
    int64_t turns;
    const int64_t fetching_from = n->points - points_for_upcoming(&w, &turns);
    for (w.point = 0; w.point < n->points; w.point += n->fold) {
        if (w.point == fetching_from)
            start_fetching(&w, FETCH_PIXELS, &product->upcoming, turns);
        for (w.chunk = chunks.first; w.chunk < chunks.end; w.chunk++)
            multiply_chunk(&w);
        parallel_poll();
    }
}
