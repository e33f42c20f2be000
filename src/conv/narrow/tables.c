/* Describing a box to the kernels. */
#include "conv/narrow/narrow.h"

/* Whether a tap takes any source to a result; if so, which, counted from the box's first. It may be
 * in the padding. */
static bool find_source(const narrow_job *job, const narrow_box *box, int axis, int64_t result,
                        int64_t tap, int64_t *source)
{
    const conv_axis *a = &job->plan->task.geometry.axes[axis];
    int64_t at = axis_input(a, result, tap);
    if (is_grad_input(&job->plan->task)) {
        at = result + a->pad - (a->taps - 1 - tap) * a->dilation;
        if (a->stride > 1 && at % a->stride != 0)
            return false;
        at = a->stride > 1 ? at / a->stride : at;
    }
    *source = at - box->sources[axis].first;
    return true;
}

static bool find_real_source(const narrow_job *job, const narrow_box *box, int axis, int64_t result,
                             int64_t tap, int64_t *source)
{
    return find_source(job, box, axis, result, tap, source) && *source >= 0 &&
           *source < range_size(box->sources[axis]);
}

swept_box swept_box_of(const narrow_job *job, const narrow_box *box, const box_steps *steps)
{
    const range rows = box->results[AXIS_H], cols = box->results[AXIS_W];
    int64_t source;
    return (swept_box){.rows = range_size(rows),
                       .cols = range_size(cols),
                       .stride = job->plan->task.geometry.cols.stride,
                       .source_row = steps->source.along[AXIS_H],
                       .source_col = steps->source.along[AXIS_W],
                       .result_row = steps->result.along[AXIS_H],
                       .result_col = steps->result.along[AXIS_W],
                       .top = !find_real_source(job, box, AXIS_H, rows.first, 0, &source),
                       .bottom = !find_real_source(job, box, AXIS_H, rows.end - 1, 2, &source),
                       .left = !find_real_source(job, box, AXIS_W, cols.first, 0, &source),
                       .right = !find_real_source(job, box, AXIS_W, cols.end - 1, 2, &source)};
}

/* The tables of a box, each at its next free place. */
typedef struct {
    const narrow_job *job;
    const narrow_box *box;
    const box_steps *steps;
    result_row *row;
    tap_line *line;
    tile_column *column;
    tap_run *run;
} box_tables;

/* For each sheet, or each channel that is broadcast, the line that starts at a row of taps and of
 * sources. */
static void add_lines(box_tables *t, int64_t tap_plane, int64_t tap_row, int64_t plane, int64_t row)
{
    const conv_geometry *g = &t->job->plan->task.geometry;
    const lane_plan *l = &t->job->lanes;
    const side_steps *steps = &t->steps->source;
    const int64_t sheet_step = t->job->stages_source ? steps->channel : l->turns,
                  source = plane * steps->along[AXIS_D] + row * steps->along[AXIS_H],
                  tap = (tap_plane * g->rows.taps + tap_row) * g->cols.taps;
    for (int64_t sheet = 0; sheet < l->sheets; sheet++)
        for (int64_t lane = 0; lane < (l->broadcasts ? l->lanes : 1); lane++)
            *t->line++ = (tap_line){
                .source = source + sheet * sheet_step + lane,
                .filters = (int32_t)(((sheet * l->turns + lane) * l->taps + tap) * l->lanes)};
}

/* Planes, rows and columns count from the box's first. */
static void add_row(box_tables *t, int64_t plane, int64_t row)
{
    const conv_geometry *g = &t->job->plan->task.geometry;
    const range *results = t->box->results;
    const int64_t *along = t->steps->result.along, first = results[AXIS_H].first + row;
    const bool is_3x3 = IS_3X3(t->job->tiles.style);
    result_row *added = t->row++;
    *added = (result_row){.result = plane * along[AXIS_D] + row * along[AXIS_H], .height = 1};
    int64_t top = 0, d, h;
    if (is_3x3) {
        added->height =
            g->rows.stride == 1 && first + g->rows.dilation < results[AXIS_H].end ? 2 : 1;
        added->no_top = !find_real_source(t->job, t->box, AXIS_H, first, 0, &top);
        added->no_bottom = !find_real_source(t->job, t->box, AXIS_H,
                                             first + (added->height - 1) * g->rows.dilation, 2, &h);
    }
    for (int64_t deep = 0; deep < g->planes.taps; deep++) {
        if (!find_real_source(t->job, t->box, AXIS_D, results[AXIS_D].first + plane, deep, &d))
            continue;
        if (is_3x3)
            add_lines(t, deep, 0, d, top);
        for (int64_t down = 0; down < g->rows.taps && !is_3x3; down++)
            if (find_real_source(t->job, t->box, AXIS_H, first, down, &h))
                add_lines(t, deep, down, d, h);
    }
    added->lines_end = t->line;
}

/* Of a run whose first source is `source`, and whose others follow `step` columns apart. */
static range sources_inside(const box_tables *t, int64_t source, int64_t step)
{
    const int64_t cols = range_size(t->box->sources[AXIS_W]);
    return (range){-floor_div(source, step), -floor_div(source - cols, step)};
}

static void add_runs(box_tables *t, int64_t col)
{
    const row_pattern *p = &t->job->pattern;
    const int64_t taps = t->job->plan->task.geometry.cols.taps,
                  apart = p->has_runs ? min64(p->tap_step, taps) : taps;
    for (int64_t start = 0, source; start < apart; start++) {
        if (!find_source(t->job, t->box, AXIS_W, t->box->results[AXIS_W].first + col, start,
                         &source))
            continue;
        for (int64_t left = ceil_div(taps - start, apart), tap = start, count; left > 0;
             left -= count) {
            count = even_block(left, LONGEST_SPLIT_RUN);
            *t->run++ =
                (tap_run){count, source * t->steps->source.along[AXIS_W], tap * t->job->lanes.lanes,
                          sources_inside(t, source, p->source_step)};
            tap += count * p->tap_step;
            source += count * p->source_step;
        }
    }
}

/* All the taps along an axis as one run, for the special tiles. */
static const tap_run *add_whole_run(box_tables *t, int axis)
{
    int64_t source = 0;
    find_source(t->job, t->box, axis, t->box->results[axis].first, 0, &source);
    *t->run = (tap_run){.taps = t->job->plan->task.geometry.axes[axis].taps,
                        .source = source * t->steps->source.along[axis],
                        .inside = {-source, range_size(t->box->sources[axis]) - source}};
    return t->run++;
}

/* The results of one phase, from column `col` on. */
static void add_columns(box_tables *t, int64_t col, const tap_run *whole)
{
    const tile_set *tiles = &t->job->tiles;
    const int64_t phases = t->job->pattern.phases, stride = t->job->pattern.source_step,
                  count = ceil_div(range_size(t->box->results[AXIS_W]) - col, phases);
    const tap_run *runs = t->run;
    add_runs(t, col);
    for (int64_t first = 0, width; first < count; first += width) {
        width = next_tile_width(tiles, count - first);
        const int64_t result = (col + first * phases) * t->steps->result.along[AXIS_W],
                      shift = first * stride, end = shift + (width - 1) * stride + whole->taps;
        if (tiles->special[width] && whole->inside.first - shift <= whole->taps / 2 &&
            end - whole->inside.end <= whole->taps / 2) {
            *t->column++ =
                (tile_column){tiles->special[width], result, shift, whole, .runs_end = whole + 1};
            continue;
        }
        while (!tiles->general[width])
            width--;
        *t->column++ =
            (tile_column){tiles->general[width], result, first, runs, .runs_end = t->run};
    }
}

static void add_3x3_columns(box_tables *t, int64_t col)
{
    const conv_axis *a = &t->job->plan->task.geometry.cols;
    const range cols = t->box->results[AXIS_W];
    const int64_t count = ceil_div(range_size(cols) - col, a->dilation);
    int64_t source = 0;
    find_source(t->job, t->box, AXIS_W, cols.first + col, 0, &source);
    tap_run *run = t->run++;
    *run = (tap_run){a->taps, source * t->steps->source.along[AXIS_W], 0,
                     sources_inside(t, source, a->dilation)};
    for (int64_t first = 0, width; first < count; first += width) {
        width = next_tile_width(&t->job->tiles, count - first);
        *t->column++ = (tile_column){t->job->tiles.special[width],
                                     (col + first * a->dilation) * t->steps->result.along[AXIS_W],
                                     first * a->stride, run, .runs_end = run + 1};
    }
}

/* Each tile has a run of its own, which starts at its first source. */
static void add_spread_columns(box_tables *t)
{
    const tile_set *tiles = &t->job->tiles;
    const range cols = t->box->results[AXIS_W];
    const int64_t taps = t->job->plan->task.geometry.cols.taps;
    for (int64_t col = cols.first, width, source = 0; col < cols.end; col += width) {
        const bool leads = !find_source(t->job, t->box, AXIS_W, col, taps / 2, &source);
        width = leads ? 1 : next_tile_width(tiles, cols.end - col);
        if (!find_source(t->job, t->box, AXIS_W, col, 0, &source))
            find_source(t->job, t->box, AXIS_W, col, 1, &source);
        *t->run = (tap_run){.taps = taps,
                            .source = source * t->steps->source.along[AXIS_W],
                            .inside = sources_inside(t, source, 1)};
        *t->column++ = (tile_column){leads ? tiles->leading : tiles->special[width],
                                     (col - cols.first) * t->steps->result.along[AXIS_W], 0, t->run,
                                     .runs_end = t->run + 1};
        t->run++;
    }
}

/* Planar tiles read the filters as they are given, and so the input gradient from their end. */
static int64_t planar_tap_step(const narrow_job *job)
{
    return is_grad_input(&job->plan->task) ? -1 : job->lanes.vector_floats / job->lanes.taps;
}

static void add_strip(box_tables *t, int64_t plane, int64_t col, int64_t lanes)
{
    const conv_geometry *g = &t->job->plan->task.geometry;
    const range *results = t->box->results;
    const int64_t step = planar_tap_step(t->job), first_tap = step < 0 ? t->job->lanes.taps - 1 : 0;
    const bool shifts = t->job->tiles.style == TILE_PLANAR_3X3;
    const int64_t loaded = shifts ? (lanes - 1) * g->cols.stride + 3 : lanes;
    for (int64_t deep = 0, d, w = 0; deep < g->planes.taps; deep++) {
        if (!find_real_source(t->job, t->box, AXIS_D, results[AXIS_D].first + plane, deep, &d))
            continue;
        for (int64_t across = 0; across < (shifts ? 1 : g->cols.taps); across++) {
            find_source(t->job, t->box, AXIS_W, results[AXIS_W].first + col, across, &w);
            const int64_t first = clamp64(-w, 0, loaded),
                          end = clamp64(range_size(t->box->sources[AXIS_W]) - w, first, loaded),
                          tap = deep * g->rows.taps * g->cols.taps + across;
            if (end > first)
                *t->line++ =
                    (tap_line){d * t->steps->source.along[AXIS_D] + w,
                               (int32_t)(first_tap + tap * step), (1U << end) - (1U << first)};
        }
    }
    *t->row++ = (result_row){plane * t->steps->result.along[AXIS_D] + col, t->line,
                             .lanes = (int32_t)lanes};
}

/* Strips for the columns [first, end). A last one starts early, unless it would add pixels twice.
 */
static void add_strips(box_tables *t, int64_t plane, int64_t first, int64_t end)
{
    const int64_t lanes = min64(strip_lanes(t->job), end - first);
    for (int64_t col = first; col < end; col += lanes)
        add_strip(t, plane, t->job->gradient ? col : min64(col, end - lanes),
                  t->job->gradient ? min64(lanes, end - col) : lanes);
}

/* The columns of a signal that its long tiles take: whole vectors, far from the padding. */
static range signal_tile_cols(const box_tables *t)
{
    const conv_axis *a = &t->job->plan->task.geometry.cols;
    const range cols = t->box->results[AXIS_W];
    const int64_t lanes = strip_lanes(t->job), tile = SIGNAL_TILE * lanes;
    int64_t source = 0;
    find_source(t->job, t->box, AXIS_W, cols.first, 0, &source);
    const int64_t first = round_up(max64(-source, 0), lanes),
                  end = min64(range_size(t->box->sources[AXIS_W]) - source - axis_reach(a) + 1,
                              range_size(cols));
    return t->job->tiles.signal && end - first >= tile
               ? (range){first, first + (end - first) / tile * tile}
               : (range){0, 0};
}

static void describe_planar(box_tables *t, tiled_box *tiled)
{
    const narrow_job *job = t->job;
    const range *results = t->box->results, middle = signal_tile_cols(t);
    const int64_t planes = range_size(results[AXIS_D]), rows = range_size(results[AXIS_H]),
                  lanes = strip_lanes(job);
    const tap_run *whole = add_whole_run(t, AXIS_H);
    tiled->source_step = job->tiles.signal ? lanes : t->steps->source.along[AXIS_H];
    tiled->result_step = job->tiles.signal ? lanes : t->steps->result.along[AXIS_H];
    tiled->tap_step =
        planar_tap_step(job) *
        (job->tiles.style == TILE_PLANAR_3X3 ? 1 : job->plan->task.geometry.cols.taps);
    if (job->tiles.folded) {
        *t->column++ = (tile_column){job->tiles.folded, .strips = {0, rows}};
        return;
    }
    for (int64_t plane = 0; plane < planes; plane++)
        for (int64_t col = middle.first; col < middle.end; col += SIGNAL_TILE * lanes)
            add_strip(t, plane, col, lanes);
    const int64_t long_strips = t->row - tiled->rows;
    if (long_strips > 0)
        *t->column++ = (tile_column){job->tiles.signal, 0, 0, whole, whole + 1, {0, long_strips}};
    for (int64_t plane = 0; plane < planes; plane++) {
        add_strips(t, plane, 0, middle.first);
        add_strips(t, plane, middle.end, range_size(results[AXIS_W]));
    }
    for (int64_t first = 0, height; first < rows; first += height) {
        height = next_tile_width(&job->tiles, rows - first);
        *t->column++ = (tile_column){job->tiles.special[height],
                                     first * tiled->result_step,
                                     first * job->plan->task.geometry.rows.stride,
                                     whole,
                                     whole + 1,
                                     {long_strips, t->row - tiled->rows}};
    }
}

static void describe_rows(box_tables *t, tiled_box *tiled)
{
    const row_pattern *p = &t->job->pattern;
    const lane_plan *l = &t->job->lanes;
    const range *results = t->box->results;
    const tile_style style = t->job->tiles.style;
    const int64_t rows = range_size(results[AXIS_H]),
                  phases = min64(p->phases, range_size(results[AXIS_W])),
                  apart = IS_3X3(style) ? t->job->plan->task.geometry.rows.dilation : 1;
    for (int64_t plane = 0; plane < range_size(results[AXIS_D]); plane++)
        for (int64_t phase = 0; phase < min64(apart, rows); phase++)
            for (int64_t row = phase; row < rows; row += t->row[-1].height * apart)
                add_row(t, plane, row);
    if (IS_SPREAD(style)) {
        add_spread_columns(t);
    } else if (IS_3X3(style)) {
        for (int64_t col = 0; col < phases; col++)
            add_3x3_columns(t, col);
    } else {
        const tap_run *whole = add_whole_run(t, AXIS_W);
        for (int64_t col = 0; col < phases; col++)
            add_columns(t, col, whole);
    }
    tiled->source_row = apart * t->steps->source.along[AXIS_H];
    tiled->result_row = apart * t->steps->result.along[AXIS_H];
    tiled->source_step = (IS_3X3(style) ? apart : p->source_step) * t->steps->source.along[AXIS_W];
    tiled->result_step = (IS_SPREAD(style) ? 1 : p->phases) * t->steps->result.along[AXIS_W];
    tiled->tap_step = p->tap_step * l->lanes;
    tiled->turns = l->turns;
    tiled->turn_floats = l->taps * l->lanes;
}

tiled_box tiled_box_of(const narrow_job *job, const narrow_box *box, const box_steps *steps,
                       float *scratch)
{
    const thread_layout *at = &job->layout;
    box_tables t = {job,
                    box,
                    steps,
                    (result_row *)(scratch + at->rows),
                    (tap_line *)(scratch + at->lines),
                    (tile_column *)(scratch + at->columns),
                    (tap_run *)(scratch + at->runs)};
    tiled_box tiled = {
        .rows = t.row,
        .lines = t.line,
        .columns = t.column,
        .next_source = steps->source.channel * (job->stages_source ? 1 : job->lanes.lanes),
        .next_result = steps->result.channel * (job->stages_result ? 1 : job->lanes.lanes),
        .next_filters = job->lanes.vector_floats};
    (job->lanes.is_planar ? describe_planar : describe_rows)(&t, &tiled);
    tiled.rows_end = t.row;
    tiled.columns_end = t.column;
    return tiled;
}
