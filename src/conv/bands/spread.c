/* The row of transposed layers whose filters are the size of their stride, and packed ahead of
 * time. Each source pixel spreads over a box of its own. So each *line* of that box, a plane and a
 * row of the filters, is a 1x1 layer whose results are the line's pixels side by side. */
#include "conv/algorithm.h"

#include <math.h>

#include "base/memory.h"
#include "conv/bands/panels.h"
#include "conv/cost.h"
#include "conv/deferred.h"

/* A task takes a band of whole rows, or a part of one, through some of the lines. */
typedef struct {
    const conv_plan *plan;
    panel_layer layer; /* of the first line */
    int64_t lines, line_parts;
    int64_t band_rows, band_cols, row_parts;
    bool stages;
    /* In a run: */
    const conv_call *call;
    float *scratch;
} spreading;

static int64_t band_count(const spreading *s, int64_t images)
{
    const conv_geometry *g = &s->plan->task.geometry;
    return images * ceil_div(g->planes.out * g->rows.out, s->band_rows) * s->row_parts;
}

static spreading spreading_of(const conv_plan *plan)
{
    enum { BAND_PIXELS = 96, LONGEST_ROW = 192, THREAD_TASKS = 8 };
    const conv_geometry *g = &plan->task.geometry;
    spreading s = {plan,
                   panel_layer_of(&plan->cpu, g->k, g->cols.taps * g->c, 1),
                   .lines = g->planes.taps * g->rows.taps,
                   .band_rows =
                       even_block(g->planes.out * g->rows.out, ceil_div(BAND_PIXELS, g->cols.out)),
                   .band_cols = even_block(g->cols.out, LONGEST_ROW),
                   .stages = plan->task.is_deferred};
    s.row_parts = ceil_div(g->cols.out, s.band_cols);
    s.line_parts = band_count(&s, g->n) < (int64_t)THREAD_TASKS * plan->cpu.threads ? s.lines : 1;
    return s;
}

static const char *declines(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (task->type != VALUES_FP32 || task->layout != LAYOUT_NHWC)
        return "it needs tensors of floats in NHWC";
    if (!is_grad_input(task) || !task->packed_once)
        return "it needs a transposed layer whose filters are packed ahead of time";
    bool tiles = g->groups == 1;
    for (const conv_axis *a = g->axes; a < g->axes + SPATIAL_AXES; a++)
        tiles = tiles && a->pad == 0 && axis_reach(a) == a->taps && a->taps == a->stride &&
                a->in == a->out * a->stride;
    return tiles ? NULL : "it needs one group, no padding, and filters the size of the stride";
}

static void list_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    variant_add(list, &conv_direct_spread, (int64_t[KNOBS]){0}, "packed");
}

/* A run's scratch has the bias of a line, and then each thread's band. */
static int64_t band_offset(const spreading *s, int64_t thread)
{
    return round_up(s->layer.results, LINE) +
           (s->stages ? thread * s->band_rows * s->band_cols * odd_lines(s->layer.sources) : 0);
}

static conv_needs needs(const conv_plan *plan)
{
    const cpu_team *cpu = &plan->cpu;
    const conv_geometry *g = &plan->task.geometry;
    const spreading s = spreading_of(plan);
    const double pixels = (double)geometry_outputs(g),
                 sums = pixels * (double)(s.lines * ceil_div(s.layer.results, s.layer.lanes)),
                 work = sums *
                            ((double)g->k * price(cpu, PRICE_BAND_MULTIPLY) +
                             price(cpu, PRICE_LISTED_SUM)) *
                            fmax(1, (double)cpu->kernels->tile_rows / (double)s.band_cols) +
                        s.stages * cost_vectors(cpu, PRICE_STAGED_VECTOR, pixels * (double)g->k) +
                        cost_tensors(plan, PRICE_PIXEL_LINE);
    return (conv_needs){.packed_floats = s.lines * panel_layer_floats(&s.layer),
                        .scratch_floats =
                            max64(band_offset(&s, cpu->threads), s.layer.results * s.layer.sources),
                        .cycles = cost_shared(cpu, work, band_count(&s, g->n) * s.line_parts),
                        .skips_padding = true,
                        .takes_deferred = s.stages};
}

static void pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    const conv_geometry *g = &plan->task.geometry;
    const spreading s = spreading_of(plan);
    const int64_t taps = geometry_taps(g);
    for (int64_t line = 0; line < s.lines; line++, w += g->cols.taps) {
        for (int64_t col = 0; col < g->cols.taps; col++)
            for (int64_t k = 0; k < g->k; k++)
                for (int64_t c = 0; c < g->c; c++)
                    scratch[(col * g->c + c) * g->k + k] = w[(k * g->c + c) * taps + col];
        pack_panels(&plan->cpu, &s.layer, scratch, packed + line * panel_layer_floats(&s.layer));
    }
}

/* `rows` are counted through the planes and images of the source, and `band` starts on the first.
 */
static void spread_line(const spreading *s, int64_t line, range rows, int64_t col, pixel_band band)
{
    const conv_geometry *g = &s->plan->task.geometry;
    const int64_t turns = s->lines / s->line_parts * s->layer.panels * range_size(rows);
    const float *x = band.x;
    panel_layer layer = s->layer;
    layer.filters += line * panel_layer_floats(&layer);
    band.upcoming_floats = ceil_div(band.upcoming_floats, turns);
    band.upcoming +=
        line % (s->lines / s->line_parts) * layer.panels * range_size(rows) * band.upcoming_floats;
    for (int64_t panel = 0; panel < layer.panels; panel++) {
        const range one = {panel, panel + 1};
        for (int64_t row = rows.first; row < rows.end; row++) {
            const int64_t plane = row / g->rows.out * g->planes.taps + line / g->rows.taps,
                          own = row % g->rows.out * g->rows.taps + line % g->rows.taps;
            band.x = x + (row - rows.first) * s->band_cols * band.x_pixel;
            band.y = s->call->dx + (plane * g->rows.in + own) * g->cols.in * g->c +
                     col * layer.results + channels_of_panels(&layer, one).first;
            multiply_band(&layer, one, &band);
            band.upcoming += band.upcoming_floats;
        }
    }
}

static void run_task(const void *shared, int64_t item, int thread)
{
    const spreading *s = shared;
    const conv_geometry *g = &s->plan->task.geometry;
    const deferred_source *deferred = still_deferred(s->call);
    const int64_t index = item / s->line_parts, image = index / band_count(s, 1),
                  image_rows = g->planes.out * g->rows.out;
    const range own =
                    block_range(index % band_count(s, 1) / s->row_parts, s->band_rows, image_rows),
                rows = {image * image_rows + own.first, image * image_rows + own.end},
                cols = block_range(index % s->row_parts, s->band_cols, g->cols.out),
                lines = share_range(item % s->line_parts, s->line_parts, s->lines);
    const int64_t first = rows.first * g->cols.out + cols.first,
                  pixels = range_size(rows) * range_size(cols);
    const float *source = deferred ? deferred->tensors[0].values : s->call->dy;
    const int64_t source_pixel = deferred ? deferred->tensors[0].channels : g->k;
    pixel_band band = {.pixels = range_size(cols),
                       .x = s->call->dy + first * g->k,
                       .x_pixel = g->k,
                       .y_pixel = s->layer.results,
                       .y_is_cold = true,
                       .upcoming = source + (first + pixels) * source_pixel,
                       .upcoming_floats = pixels * source_pixel};
    if (deferred) {
        float *staged = s->scratch + band_offset(s, thread);
        band.x = staged;
        band.x_pixel = odd_lines(g->k);
        make_pixels(s->plan, deferred, first, (strided_loop){pixels, 1, band.x_pixel}, staged);
    }
    for (int64_t line = lines.first; line < lines.end; line++)
        spread_line(s, line, rows, cols.first, band);
}

static void run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const conv_geometry *g = &plan->task.geometry;
    spreading s = spreading_of(plan);
    s.call = call;
    s.scratch = scratch;
    s.layer.filters = call->packed;
    s.layer.bias = call->bias ? scratch : NULL;
    s.layer.function.kind = plan->task.relu ? ACTIVATION_RELU : ACTIVATION_NONE;
    for (int64_t col = 0; call->bias && col < g->cols.taps; col++)
        floats_copy(scratch + col * g->c, call->bias, g->c);
    parallel_for_nearby(plan->cpu.threads, band_count(&s, call->n) * s.line_parts, run_task, &s);
}

const conv_algorithm conv_direct_spread = {"direct-spread", declines, list_variants,
                                           needs,           pack,     run};
