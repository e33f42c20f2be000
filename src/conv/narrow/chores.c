/* What the narrow kernels spend on one vector of one box, besides its multiply-adds. The figures
 * are cycles, of which an instruction takes about a fifth. */
#include <math.h>

#include "base/memory.h"
#include "conv/cost.h"
#include "conv/narrow/narrow.h"

#define INSTRUCTION 0.2
#define L2_LINE 0.4 /* a source that L1 does not hold */

static double within(double value, double low, double high)
{
    return fmax(fmin(value, high), low);
}

/* The vectors that L1 can be counted on to hold, of a stage or of a source with this column step.
 */
static double l1_vectors(const narrow_job *job, bool in_place, int64_t step)
{
    const cpu_team *cpu = &job->plan->cpu;
    const double sets =
        in_place ? (double)sets_reached(job->plan->task.type, job->source.channels * step)
                 : L1_SETS;
    return 0.7 * (double)cache_bytes(cpu, 0) / (double)float_bytes(cpu->kernels->lanes) * sets /
           L1_SETS;
}

/* Whether a tile's neighbouring results are not neighbours in the tensor. */
static bool goes_by_phases(const narrow_job *job)
{
    return !job->sweeps &&
           (job->tiles.style == TILE_GENERAL || job->plan->task.geometry.cols.dilation > 1);
}

static double sweep_chores(const narrow_job *job)
{
    const cpu_team *cpu = &job->plan->cpu;
    const value_type type = job->plan->task.type;
    const int64_t stride = job->plan->task.geometry.cols.stride;
    const bool has_32_registers = cpu->kernels->panel > 2 * cpu->kernels->lanes;
    const double per_source = job->stages_source || stride > 1 ? 0.5 : 0.9;
    double chores = 0;
    for (int64_t left = job->box[AXIS_H], rows; left > 0; left -= rows) {
        rows = next_strip_rows(left, stride, has_32_registers);
        chores += 20 + per_source * (double)(((rows - 1) * stride + 3) * job->source_box[AXIS_W]);
    }
    if (job->stages_source || value_bytes(type, job->lanes.lanes) >= float_bytes(LINE))
        return chores;
    /* A vector that is part of a cache line finds the line again only if L1 has kept the box. */
    const int64_t ways = cache_bytes(cpu, 0) / (L1_SETS * float_bytes(LINE));
    const double lines = (double)(box_pixels(job->source_box) + box_pixels(job->box));
    return chores +
           0.5 * lines * fmin(lines / (double)(ways * sets_reached(type, job->source.channels)), 1);
}

/* A tile, in one row of results and one turn. */
typedef struct {
    double instructions; /* besides multiply-adds */
    double window;       /* the sources that it reads */
    double fresh;        /* those of them that the row before did not */
    double idle;         /* cycles in which a narrow tile waits for its sums */
} tile_counts;

static tile_counts count_tile(const narrow_job *job, const double mean_taps[SPATIAL_AXES],
                              int64_t tile_width)
{
    const conv_task *task = &job->plan->task;
    const conv_axis *cols = &task->geometry.cols;
    const bool backward = is_grad_input(task);
    const tile_style style = job->tiles.special[tile_width] ? job->tiles.style : TILE_GENERAL;
    const double width = (double)tile_width, stride = (double)cols->stride;
    const double planes = (double)job->lanes.sheets * mean_taps[AXIS_D],
                 lines = planes * mean_taps[AXIS_H];
    const double taps = (double)cols->taps / (backward ? stride : 1),
                 per_weight = job->gradient ? 4 : 1;
    tile_counts c = {.idle = lines * taps * fmax(2 - 0.5 * width, 0)};
    if (IS_3X3(style)) {
        const double height = stride == 1 && job->box[AXIS_H] > cols->dilation ? 2 : 1;
        const double sources = (width - 1) * stride + 3;
        c.window = planes * (height + 2) * sources;
        c.instructions = (1.3 * c.window + planes * (9 * per_weight + 15)) / height;
        /* With one row of results, the misses come too close together to be hidden. */
        c.fresh = planes * stride * sources * (height == 1 && job->lanes.turns == 1 ? 2.5 : 1);
        return c;
    }
    if (style == TILE_GENERAL) {
        const double chains = backward ? 1 : fmin(taps, (double)job->pattern.tap_step);
        const double runs =
            job->pattern.has_runs ? chains * ceil(taps / chains / LONGEST_SPLIT_RUN) : taps;
        c.window = lines * (runs * (width - 1) + taps);
        c.instructions =
            runs * (35 + 2 * width + 10 * lines) + 1.7 * (c.window + lines * taps * per_weight);
    } else {
        c.window = lines * (IS_SPREAD(style) ? width / 2 + taps : (width - 1) * stride + taps);
        c.instructions = 8 + c.window + lines * (10 + (double)cols->taps * per_weight);
    }
    const double new_rows = backward ? 1 : (double)task->geometry.rows.stride;
    c.fresh = c.window / fmax(mean_taps[AXIS_H] / new_rows, 1);
    return c;
}

static double tile_chores(const narrow_job *job, const double mean_taps[SPATIAL_AXES])
{
    const tile_style style = job->tiles.style;
    const double turns = (double)job->lanes.turns,
                 rows = (double)(job->box[AXIS_D] * job->box[AXIS_H]);
    const double room = l1_vectors(job, true, goes_by_phases(job) ? job->pattern.source_step : 1);
    const double start = IS_3X3(style) && job->plan->task.geometry.cols.stride == 1 ? 20 : 55;
    const int64_t phases = IS_SPREAD(style) ? 1 : min64(job->pattern.phases, job->box[AXIS_W]);
    double chores = 0;
    for (int64_t left = ceil_div(job->box[AXIS_W], phases); left > 0;) {
        const int64_t width = next_tile_width(&job->tiles, left),
                      alike = max64((left - LONGEST_COVERED) / width, 1);
        const tile_counts c = count_tile(job, mean_taps, width);
        const double instructions = start + 2 * (double)width + turns * c.instructions;
        double column =
            20 / (double)job->bundle + rows * (INSTRUCTION * instructions + turns * c.idle);
        if (!job->stages_source) {
            /* A window that its sets of L1 cannot hold is missed again in every row and turn. */
            const double lost = within(2 * c.window / room - 1.5, 0, 1);
            column += L2_LINE *
                      (c.window - c.fresh + rows * (c.fresh + lost * (turns * c.window - c.fresh)));
        }
        chores += (double)(alike * phases) * column;
        left -= alike * width;
    }
    return chores;
}

/* The pixels of a box that follow each other in a plane of NCHW. */
static int64_t run_of_pixels(const int64_t box[SPATIAL_AXES], const tensor_side *side)
{
    return box[AXIS_W] < side->w   ? box[AXIS_W]
           : box[AXIS_H] < side->h ? box[AXIS_H] * box[AXIS_W]
                                   : box_pixels(box);
}

/* Of one channel, with its multiply-adds. Most loads cross a cache line. */
static double planar_cycles(const narrow_job *job, const double mean_taps[SPATIAL_AXES])
{
    if (job->tiles.folded)
        return 36;
    const conv_geometry *g = &job->plan->task.geometry;
    const double strips = (double)(job->box[AXIS_D] * ceil_div(job->box[AXIS_W], strip_lanes(job)));
    const double lines = mean_taps[AXIS_D] * (double)g->cols.taps, taps = mean_taps[AXIS_H];
    const double stride = (double)g->rows.stride;
    const double load = job->plan->cpu.kernels->lanes < 8     ? 8
                        : job->tiles.style == TILE_PLANAR_3X3 ? 0.3 * stride
                                                              : 0.7;
    const double joined = job->tiles.signal ? within(strips / 4, 1, SIGNAL_TILE) : 1;
    double cycles = 0;
    for (int64_t left = job->box[AXIS_H], height; left > 0; left -= height) {
        height = next_tile_width(&job->tiles, left);
        const double rows = (double)height * joined;
        const double line = 2 + load * (stride * stride * rows + taps) + 0.5 * taps * fmax(rows, 4);
        cycles += strips / joined * (6 + rows + lines * line) + 25 / (double)job->bundle;
    }
    return cycles;
}

static double planar_chores(const narrow_job *job, const double mean_taps[SPATIAL_AXES])
{
    const double pixels = (double)box_pixels(job->box),
                 vectors = pixels / (double)job->plan->cpu.kernels->lanes;
    const double runs = box_pixels(job->cuts) > 1
                            ? pixels / (double)run_of_pixels(job->box, &job->result)
                            : 1 / (double)job->bundle;
    const double multiplies = vectors * mean_taps[AXIS_D] * mean_taps[AXIS_H] * mean_taps[AXIS_W];
    return fmax(planar_cycles(job, mean_taps) - 0.5 * multiplies, 0) +
           (job->stages_result ? 100 * runs + 1.5 * vectors : 0);
}

static double copy_chores(const narrow_job *job, const int64_t box[SPATIAL_AXES],
                          const tensor_side *side, bool permutes)
{
    const int64_t run = run_of_pixels(box, side);
    const double each = job->plan->task.layout == LAYOUT_NCHW
                            ? 10 + 4 * (double)round_up(run - 1, job->lanes.lanes)
                            : (permutes ? 3 : 1.6) * (double)run;
    return 30 / (double)job->bundle + (double)box_pixels(box) / (double)run * (6 + each);
}

static double staging_chores(const narrow_job *job)
{
    const lane_plan *l = &job->lanes;
    double chores = 0, vectors = 0;
    if (job->stages_source) {
        chores +=
            (double)l->sheets * copy_chores(job, job->source_box, &job->source, !l->is_aligned);
        vectors += (double)(l->sheets * box_pixels(job->source_box));
    }
    if (job->stages_result) {
        chores += copy_chores(job, job->box, &job->result, false);
        vectors += (double)box_pixels(job->box);
    }
    /* What L1 cannot hold goes to L2 and back. */
    const double held = vectors * (double)job->bundle + (double)(l->source_group * l->taps);
    return chores + 2.5 * vectors * fmax(1 - l1_vectors(job, false, 1) / held, 0);
}

/* For each pixel, when they lie `step` values apart. Misses in the same few sets of L1 wait for
 * each other, stores most of all; and from beyond L2, single lines of long pixels come slowly
 * unless they are fetched ahead. */
static double crowding(const narrow_job *job, int64_t step, bool staged, bool stores)
{
    const conv_task *task = &job->plan->task;
    const conv_geometry *g = &task->geometry;
    const cpu_team *cpu = &job->plan->cpu;
    const double lines =
        fmax((double)floats_holding(task->type, job->bundle * job->lanes.lanes) / LINE, 1);
    const double sets = (double)sets_reached(task->type, step) * (staged        ? lines
                                                                  : job->sweeps ? 1
                                                                                : fmin(lines, 4));
    const double floats =
        (double)floats_holding(task->type, g->n * (geometry_x_size(g) + geometry_y_size(g)));
    const double lone = g->c > 4 * job->lanes.lanes && !job->fetches
                            ? cache_misses(cpu, 1, floats / cpu->threads) / lines
                            : 0;
    return lone + fmax(stores ? 32 / sets - 4 : 12 / sets - 0.75, 0);
}

/* In place, crowding shows less beside many multiply-adds. */
static double crowding_chores(const narrow_job *job, double multiplies)
{
    if (job->plan->task.layout != LAYOUT_NHWC)
        return 0;
    const bool in_phases = goes_by_phases(job);
    const double shown = 1 / (1 + multiplies / 30);
    const double source =
        job->stages_source
            ? crowding(job, job->source.channels, true, false)
            : shown * crowding(job,
                               job->source.channels * (in_phases ? job->pattern.source_step : 1),
                               false, false);
    const double result =
        job->stages_result
            ? crowding(job, job->result.channels, true, !job->gradient)
            : shown * crowding(job, job->result.channels * (in_phases ? job->pattern.phases : 1),
                               false, !job->gradient);
    return source * (double)box_pixels(job->source_box) +
           (narrow_may_stream(job) ? 0 : result * (double)box_pixels(job->box));
}

/* The share of a block's planar gradients, a vector for each tap, that L1 fails to keep. */
static double spilled_gradients(const narrow_job *job)
{
    return fmax(
        1 - 0.5 * l1_vectors(job, false, 1) / (double)(job->lanes.taps * job->largest_block), 0);
}

double narrow_box_chores(const narrow_job *job, const double mean_taps[SPATIAL_AXES])
{
    const lane_plan *l = &job->lanes;
    const double filters = (double)(l->source_group * l->taps);
    if (l->is_planar)
        return planar_chores(job, mean_taps) +
               (job->gradient ? (0.5 + 2 * spilled_gradients(job)) * filters : 0);
    const double multiplies =
        (double)l->source_group * mean_taps[AXIS_D] * mean_taps[AXIS_H] * mean_taps[AXIS_W];
    return 15 / (double)job->bundle + 0.5 * filters +
           (job->sweeps ? sweep_chores(job) : tile_chores(job, mean_taps)) + staging_chores(job) +
           crowding_chores(job, multiplies);
}

double narrow_packing_chores(const narrow_job *job)
{
    const conv_task *task = &job->plan->task;
    const lane_plan *l = &job->lanes;
    const double filters = (double)(l->source_group * l->taps);
    if (l->is_planar)
        return job->gradient ? (3 + 2 * spilled_gradients(job)) * filters : 0;
    if (task->packed_once)
        return 0;
    /* Only broadcast filters follow each other without gaps, and so fill whole squares. */
    if (l->broadcasts && !is_grad_input(task))
        return 4 * filters;
    return (double)l->source_group * (25 + 3 * (double)round_up(l->taps, l->lanes));
}
