/* The sizes of strips, of blocks of them, of the transformed filters and of the scratch. */
#include "conv/cost.h"

#include "conv/nested/nested.h"

static void lay_out_axes(nesting *n)
{
    const conv_task *task = &n->plan->task;
    const kernel_table *kernels = n->plan->cpu.kernels;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int row = n->choice.rows[axis];
        n->of_floats[axis] = transforms_along(kernels, VALUES_FP32, n->choice.fft, axis) + row;
        n->of_pixels[axis] = transforms_along(kernels, task->type, n->choice.fft, axis) + row;
        n->axes[axis] = axis_under(task, axis, n->of_floats[axis]);
    }
    n->clear = axis_transforms_for(kernels, VALUES_FP32)->winograd[PLAIN_SUM].roles[OF_GRADIENT];
    n->points = n->axes[AXIS_D].size * n->axes[AXIS_H].size;
    n->row_points = max64(n->of_floats[AXIS_W]->points, n->axes[AXIS_W].size);
    n->fold = n->choice.fft ? 2 : 1;
    n->folded_points = n->points / n->fold;
}

/* A strip may be a third longer than a block should be, rather than be cut in two. */
static void cut_rows(nesting *n)
{
    const conv_plan *plan = n->plan;
    const tile_axis *across = &n->axes[AXIS_W];
    const int64_t rounds = ceil_div(across->count, across->dilation);
    n->rounds = even_block(rounds, n->choice.tiles * 4 / 3 / across->dilation);
    n->segments = ceil_div(rounds, n->rounds);
    n->strip_tiles = n->rounds * across->dilation;
    n->image_strips = n->axes[AXIS_D].count * n->axes[AXIS_H].count * n->segments;

    /* Equal blocks, and as many of them for each thread. */
    const int64_t strips = all_strips(n, plan->task.geometry.n),
                  most = max64((n->choice.tiles + n->strip_tiles / 2) / n->strip_tiles, 1),
                  team = n->gradient ? plan->cpu.workers : plan->cpu.threads,
                  sharing = is_swept(n) || plan->task.geometry.groups >= team ? 1 : team;
    n->block = ceil_div(strips, round_up(ceil_div(strips, most), sharing));
}

/* The widest panel, unless a narrower one leaves fewer columns empty. A panel of one vector loads
 * as often as it multiplies, so it counts as a quarter wider. */
static int64_t panel_width(const kernel_table *kernels, int64_t results, int64_t most)
{
    int64_t best = LINE, least = INT64_MAX;
    for (int64_t width = max64(min64(kernels->panel, most), LINE); width > 0; width -= LINE) {
        const int64_t columns = round_up(results, width) * (width == kernels->lanes ? 5 : 4);
        if (columns < least) {
            best = width;
            least = columns;
        }
    }
    return best;
}

static strip_layout strips_of(const nesting *n, tensor_side side, int64_t part, int64_t parts,
                              int64_t overlap)
{
    const conv_task *task = &n->plan->task;
    const tile_axis *across = &n->axes[AXIS_W];
    strip_layout s = {.side = side,
                      .steps = steps_of_side(side, task->layout),
                      .channels = side.channels / task->geometry.groups,
                      .part = part,
                      .columns = (n->rounds * across->step + overlap) * across->dilation};
    s.part_floats = n->block * s.columns * part;
    s.point = odd_lines(parts * s.part_floats);
    return s;
}

static void cut_channels(nesting *n)
{
    const conv_task *task = &n->plan->task;
    const int64_t sources = source_side(task).channels / task->geometry.groups,
                  results = result_side(task).channels / task->geometry.groups;
    n->chunk = round_up(even_block(sources, n->choice.chunk), LINE);
    n->chunks = ceil_div(sources, n->chunk);
    n->section_chunks = n->choice.sectioned ? 1 : n->chunks;
    const int64_t slab = n->choice.thin ? LINE : is_swept(n) ? n->choice.slab : INT32_MAX;
    n->width = panel_width(n->plan->cpu.kernels, results, slab);
    n->panels = ceil_div(results, n->width);
    n->slab_panels = min64(slab / n->width, n->panels);
    n->source = strips_of(n, source_side(task), n->chunk, n->chunks,
                          n->axes[AXIS_W].size - n->axes[AXIS_W].step);
    n->result = strips_of(n, result_side(task), n->slab_panels * n->width, 1, 0);
}

static void lay_out_filters(nesting *n)
{
    enum { PIECE_FLOATS = 32768 };
    const conv_geometry *g = &n->plan->task.geometry;
    n->matrices = n->choice.whole_filters ? n->row_points : g->cols.taps;
    n->matrix = odd_lines((n->choice.thin ? n->source.channels : n->chunk) * n->width);
    n->cell = n->matrices * n->matrix;
    n->filter_point = odd_lines(n->section_chunks * n->slab_panels * n->cell);
    n->piece = LINE;
    while (n->piece > 1 && n->piece * n->width * geometry_taps(g) > PIECE_FLOATS)
        n->piece /= 2;
    n->tap_stride = odd_lines(n->piece * n->width);
}

static int64_t take(int64_t *end, int64_t floats)
{
    const int64_t start = *end;
    *end += round_up(floats, LINE);
    return start;
}

/* Results that are made at once take the place of the sources of the point before, which are still
 * in L1. */
static void lay_out_rows(nesting *n)
{
    const int64_t tiles = round_up(n->block * n->strip_tiles, 2), size = n->row_points;
    n->source_row_point = odd_lines(tiles * n->chunk);
    n->result_row_point = odd_lines(tiles * n->width);
    if (!n->gradient && n->chunks == 1 && n->slab_panels == 1) {
        n->source_row_point = n->result_row_point = max64(n->source_row_point, n->result_row_point);
        n->at.row_results = take(&n->at.end, n->result_row_point);
    } else {
        const int64_t panel = size * n->result_row_point;
        n->results_per_panel = n->chunks > 1 ? panel : 0;
        n->results_per_point = n->section_chunks < n->chunks ? n->slab_panels * panel : 0;
        const int64_t floats = max64(max64(panel, n->slab_panels * n->results_per_panel),
                                     n->folded_points * n->results_per_point);
        n->at.row_results = n->at.row_gradients = take(&n->at.end, floats);
        /* With one chunk, a panel's results take the place of what has just been multiplied. */
        if (does_both(n) && n->chunks > 1)
            n->at.row_gradients = take(&n->at.end, floats);
    }
    n->at.row_sources = take(&n->at.end, size * n->source_row_point);
    n->at.row_filters = take(&n->at.end, n->choice.whole_filters ? 0 : size * n->matrix);
}

/* Staged sources, the taps of a slab and the results take turns in one place. */
static void lay_out_thin(nesting *n)
{
    n->lanes = round_up(n->block * n->strip_tiles * n->source.channels, LINE);
    n->staged_row = odd_lines(n->axes[AXIS_W].size * n->lanes);
    n->at.row_sources = take(&n->at.end, n->folded_points * n->row_points * n->lanes);
    n->at.row_filters = take(&n->at.end, n->row_points * n->matrix);
    n->at.results =
        take(&n->at.end, n->points * max64(max64(n->staged_row, n->filter_point), n->result.point));
    n->at.filters = take(&n->at.end, n->gradient ? filter_floats(n) : 0);
}

/* A fused block's results take the place of its sources. */
static void lay_out_scratch(nesting *n)
{
    const conv_geometry *g = &n->plan->task.geometry;
    const int64_t piece_taps = geometry_taps(g) + g->planes.taps * g->rows.taps * n->matrices;
    n->at.piece = take(&n->at.end, piece_taps * n->tap_stride);
    n->at.runs = take(&n->at.end, MOST_FETCHED_RUNS * (int64_t)(sizeof(byte_run) / sizeof(float)));
    if (n->choice.thin) {
        lay_out_thin(n);
        return;
    }
    lay_out_rows(n);
    const bool in_place = !is_swept(n) && !n->gradient;
    if (in_place)
        n->source.point = n->result.point = max64(n->source.point, n->result.point);
    n->at.sources = take(&n->at.end, is_swept(n) || in_place ? 0 : n->points * n->source.point);
    n->at.results = take(&n->at.end, n->points * n->result.point);
    n->at.filters = take(&n->at.end, in_place || n->choice.stored ? 0 : filter_floats(n));
}

/* An FFT's blocks that the last cache cannot keep push the results out of it too. Strips are
 * streamed only if nothing reads them back at once. */
static void choose_streams(nesting *n)
{
    const conv_task *task = &n->plan->task;
    const cpu_team *cpu = &n->plan->cpu;
    const tensor_side *side = &n->result.side;
    if (cpu->kernels->lanes < LINE || task->layout != LAYOUT_NHWC)
        return;
    const working_set own = private_set(cpu, (double)(n->at.filters - n->at.sources));
    const double shared = is_swept(n) ? (double)(n->points * n->source.point) : 0;
    const bool spills = n->choice.fft && !n->choice.thin &&
                        cache_misses(cpu, CACHE_LEVELS - 1, own.all + shared) > 0;
    n->streams_strips = spills && n->axes[AXIS_D].size == 1;
    n->streams_results =
        n->correlates && task->type == VALUES_FP32 && n->result.channels % LINE == 0 &&
        (spills || worth_streaming(task->type, NULL, task->geometry.n * side->d * side->h * side->w,
                                   side->channels));
}

nesting nesting_of(const conv_plan *plan)
{
    nesting n = {.plan = plan,
                 .choice = nesting_choice_of(&plan->variant),
                 .correlates = plan->task.pass != PLEAT_GRAD_WEIGHT,
                 .gradient = gives_weight_gradient(&plan->task),
                 .products = point_products_for(plan->cpu.kernels)};
    lay_out_axes(&n);
    cut_rows(&n);
    cut_channels(&n);
    lay_out_filters(&n);
    lay_out_scratch(&n);
    choose_streams(&n);
    return n;
}
