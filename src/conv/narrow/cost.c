/* The cost of a narrow variant. *Chores* are counted in cycles, of which an instruction that is no
 * multiply-add takes about a fifth. Unless said otherwise, they are those of one vector of one box.
 */
#include "conv/cost.h"

#include <math.h>

#include "base/memory.h"
#include "conv/narrow/narrow.h"

#define INSTRUCTION 0.2

/* The taps that a result has along an axis, on average, without those in the padding. */
static double mean_taps(const conv_task *task, int axis)
{
    const conv_axis *a = &task->geometry.axes[axis];
    int64_t terms = 0;
    for (int64_t tap = 0; tap < a->taps; tap++)
        terms += range_size(axis_outputs_of_tap(a, tap));
    return (double)terms / (double)results_along(task, axis);
}

/* What the chores and the cost both need. */
typedef struct {
    const narrow_job *job;
    double taps[SPATIAL_AXES];
    double results, sources; /* pixels of a box */
    double multiplies;       /* for one result */
    double l1_vectors;       /* that L1 can be counted on to hold */
} box_facts;

static box_facts facts_of(const narrow_job *job)
{
    box_facts f = {.job = job,
                   .results = (double)box_pixels(job->box),
                   .sources = (double)box_pixels(job->source_box),
                   .multiplies = (double)job->lanes.source_group,
                   .l1_vectors = 0.7 * (double)narrow_cache_bytes(&job->plan->cpu, 0) /
                                 (double)float_bytes(job->plan->cpu.kernels->lanes)};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        f.taps[axis] = mean_taps(&job->plan->task, axis);
        f.multiplies *= f.taps[axis];
    }
    return f;
}

static double sweep_chores(const box_facts *f)
{
    const narrow_job *job = f->job;
    const int64_t stride = job->plan->task.geometry.cols.stride;
    double chores = 0;
    for (int64_t left = job->box[AXIS_H], rows; left > 0; left -= rows) {
        rows = next_strip_rows(left, stride, job->plan->cpu.kernels->panel > 2 * job->lanes.lanes);
        chores += 20 + (job->stages_source || stride > 1 ? 0.5 : 0.9) *
                           (double)(((rows - 1) * stride + 3) * job->source_box[AXIS_W]);
    }
    /* A vector that is part of a cache line finds the line again only if L1 has kept the box. */
    const value_type type = job->plan->task.type;
    const double lines = f->sources + f->results,
                 room = (double)(narrow_cache_bytes(&job->plan->cpu, 0) / 4096 *
                                 sets_reached(type, job->source.channels));
    const bool shares_lines =
        !job->stages_source && value_bytes(type, job->lanes.lanes) < float_bytes(LINE);
    return chores + (shares_lines ? 0.5 * lines * fmin(lines / room, 1) : 0);
}

/* A column of tiles, in one row of results and one turn. */
typedef struct {
    double instructions; /* besides multiply-adds */
    double window,
        fresh;   /* the sources that it reads, and those of them that the row before did not */
    double idle; /* cycles in which a narrow tile waits for its sums */
} tile_counts;

static tile_counts count_tile(const box_facts *f, int64_t tile_width)
{
    const narrow_job *job = f->job;
    const conv_task *task = &job->plan->task;
    const conv_axis *cols = &task->geometry.cols;
    const tile_style style = job->tiles.special[tile_width] ? job->tiles.style : TILE_GENERAL;
    const double width = (double)tile_width, stride = (double)cols->stride,
                 planes = (double)job->lanes.sheets * f->taps[AXIS_D],
                 lines = planes * f->taps[AXIS_H],
                 taps = (double)cols->taps / (is_grad_input(task) ? stride : 1),
                 per_weight = job->gradient ? 4 : 1;
    tile_counts c = {.idle = lines * taps * fmax(2 - 0.5 * width, 0)};
    if (IS_3X3(style)) {
        const double height = stride == 1 && job->box[AXIS_H] > 1 ? 2 : 1,
                     sources = (width - 1) * stride + 3;
        c.window = planes * (height + 2) * sources;
        c.instructions = (1.3 * c.window + planes * (9 * per_weight + 15)) / height;
        /* With one row of results, the misses come too close together to be hidden. */
        c.fresh = planes * stride * sources * (height == 1 && job->lanes.turns == 1 ? 2.5 : 1);
        return c;
    }
    if (style == TILE_GENERAL) {
        const double chains = is_grad_input(task) ? 1 : fmin(taps, (double)job->pattern.tap_step),
                     runs = job->pattern.has_runs ? chains * ceil(taps / chains / LONGEST_SPLIT_RUN)
                                                  : taps;
        c.window = lines * (runs * (width - 1) + taps);
        c.instructions =
            runs * (35 + 2 * width + 10 * lines) + 1.7 * (c.window + lines * taps * per_weight);
    } else {
        c.window = lines * (IS_SPREAD(style) ? width / 2 + taps : (width - 1) * stride + taps);
        c.instructions = 8 + c.window + lines * (10 + (double)cols->taps * per_weight);
    }
    c.fresh =
        c.window /
        fmax(f->taps[AXIS_H] / (is_grad_input(task) ? 1 : (double)task->geometry.rows.stride), 1);
    return c;
}

static double tile_chores(const box_facts *f)
{
    const narrow_job *job = f->job;
    const double turns = (double)job->lanes.turns,
                 rows = (double)(job->box[AXIS_D] * job->box[AXIS_H]);
    const bool is_general = job->tiles.style == TILE_GENERAL;
    /* In place, a tile's window must stay in the sets of L1 that it falls into. */
    const double room = f->l1_vectors / 64 *
                        (double)sets_reached(job->plan->task.type,
                                             job->source.channels *
                                                 (is_general ? job->pattern.source_step : 1)),
                 start = IS_3X3(job->tiles.style) && job->plan->task.geometry.cols.stride == 1 ? 20
                                                                                               : 55;
    const int64_t phases =
        IS_SPREAD(job->tiles.style) ? 1 : min64(job->pattern.phases, job->box[AXIS_W]);
    double chores = 0;
    for (int64_t left = ceil_div(job->box[AXIS_W], phases), width, alike; left > 0;
         left -= alike * width) {
        width = next_tile_width(&job->tiles, left);
        alike = max64((left - LONGEST_COVERED) / width, 1);
        const tile_counts c = count_tile(f, width);
        const double crowded = fmax(fmin(2 * c.window / room - 1.5, 1), 0),
                     misses =
                         job->stages_source ? 0 : c.fresh + crowded * (turns * c.window - c.fresh);
        chores +=
            (double)(alike * phases) *
            (20 / (double)job->bundle + (job->stages_source ? 0 : 0.4 * (c.window - c.fresh)) +
             rows * (INSTRUCTION * (start + 2 * (double)width + turns * c.instructions) +
                     turns * c.idle + 0.4 * misses));
    }
    return chores;
}

/* Of one channel, with the multiply-adds of its spare lanes. Most loads cross a cache line. */
static double planar_chores(const box_facts *f)
{
    const narrow_job *job = f->job;
    const int64_t lanes = job->plan->cpu.kernels->lanes;
    const bool shifts = job->tiles.style == TILE_PLANAR_3X3;
    const double strips = (double)(job->box[AXIS_D] * ceil_div(job->box[AXIS_W], strip_lanes(job))),
                 lines = f->taps[AXIS_D] * (double)job->plan->task.geometry.cols.taps,
                 stride = (double)job->plan->task.geometry.rows.stride, taps = f->taps[AXIS_H],
                 load = lanes < 8 ? 8
                        : shifts  ? 0.3 * stride
                                  : 0.7;
    double chores = job->tiles.folded ? 36 : 0;
    for (int64_t left = job->tiles.folded ? 0 : job->box[AXIS_H], height; left > 0;
         left -= height) {
        height = next_tile_width(&job->tiles, left);
        const double joined = job->tiles.signal ? fmax(fmin(strips / 4, SIGNAL_TILE), 1) : 1,
                     rows = (double)height * joined;
        chores += strips / joined *
                      (6 + rows +
                       lines * (2 + load * (stride * stride * rows + taps) +
                                0.5 * taps * fmax(rows, 4))) +
                  25 / (double)job->bundle;
    }
    const double runs = job->cuts[AXIS_W] > 1   ? (double)(job->box[AXIS_D] * job->box[AXIS_H])
                        : job->cuts[AXIS_H] > 1 ? (double)job->box[AXIS_D]
                                                : 1 / (double)job->bundle,
                 streaming = job->stages_result ? 100 * runs + 1.5 * f->results / (double)lanes : 0;
    return chores + streaming - 0.5 * f->multiplies * f->results / (double)lanes;
}

static double staging_chores(const box_facts *f)
{
    const narrow_job *job = f->job;
    const bool planes = job->plan->task.layout == LAYOUT_NCHW;
    double chores = 0, vectors = 0;
    for (int side = !job->stages_source; side < 1 + job->stages_result; side++) {
        const int64_t *box = side ? job->box : job->source_box,
                      *whole = side ? job->result.size : job->source.size;
        const int64_t run = box[AXIS_W] < whole[AXIS_W]   ? box[AXIS_W]
                            : box[AXIS_H] < whole[AXIS_H] ? box[AXIS_H] * box[AXIS_W]
                                                          : box_pixels(box);
        const double copies = side ? 1 : (double)job->lanes.sheets,
                     pixels = side ? f->results : f->sources,
                     each = planes ? 4 * (double)round_up(run - 1, job->lanes.lanes) + 10
                            : side || job->lanes.is_aligned ? 1.6 * (double)run
                                                            : 3 * (double)run;
        chores += copies * (30 / (double)job->bundle + pixels / (double)run * (6 + each));
        vectors += copies * pixels;
    }
    /* What L1 cannot hold goes to L2 and back. */
    const double held =
        vectors * (double)job->bundle + (double)(job->lanes.source_group * job->lanes.taps);
    return chores + 2.5 * vectors * fmax(1 - f->l1_vectors / held, 0);
}

/* Misses in the same few sets of L1 wait for each other, stores most of all. Beside arithmetic that
 * shows less. */
static double crowding_chores(const box_facts *f)
{
    const narrow_job *job = f->job;
    const conv_task *task = &job->plan->task;
    if (task->layout != LAYOUT_NHWC)
        return 0;
    const conv_geometry *g = &task->geometry;
    const double lines =
                     fmax((double)value_bytes(task->type, job->bundle * job->lanes.lanes) / 64, 1),
                 hidden = 1 + f->multiplies / 30,
                 floats = (double)floats_holding(task->type,
                                                 g->n * (geometry_x_size(g) + geometry_y_size(g))),
                 /* From beyond L2, single lines of long pixels come slowly. */
        lone = g->c > 4 * job->lanes.lanes
                   ? cache_misses(&job->plan->cpu, 1, floats / job->plan->cpu.threads) / lines
                   : 0;
    const bool is_general = !job->sweeps && job->tiles.style == TILE_GENERAL;
    double chores = 0;
    for (int side = 0; side < 2; side++) {
        const bool staged = side ? job->stages_result : job->stages_source,
                   stores = side && !job->gradient;
        const int64_t step =
            side ? job->result.channels * (staged || !is_general ? 1 : job->pattern.phases)
                 : job->source.channels * (staged || !is_general ? 1 : job->pattern.source_step);
        const double sets =
                         (double)sets_reached(task->type, step) * (staged        ? lines
                                                                   : job->sweeps ? 1
                                                                                 : fmin(lines, 4)),
                     each = lone +
                            (stores ? 32 : 12) * fmax(1 / sets - (stores ? 1.0 / 8 : 1.0 / 16), 0);
        if (!stores || !narrow_may_stream(job))
            chores += (side ? f->results : f->sources) * each / (staged ? 1 : hidden);
    }
    return chores;
}

/* Memory is slower in short runs, and gives a box's halo again along all but the first axis that is
 * cut. A task's first box is not fetched ahead, and a result that is not streamed is read first. */
static double cost_memory(const narrow_job *job)
{
    const conv_task *task = &job->plan->task;
    double halo = 1, run = (double)value_bytes(task->type, 1);
    bool is_cut = false;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        if (is_cut)
            halo *= fmax((double)(job->cuts[axis] * job->source_box[axis]) /
                             (double)job->source.size[axis],
                         1);
        is_cut = is_cut || job->cuts[axis] > 1;
    }
    const double channels = (double)(job->largest_block * job->lanes.lanes);
    bool is_whole = task->layout == LAYOUT_NCHW || job->blocks == 1;
    run *= task->layout == LAYOUT_NHWC ? channels : 1;
    for (int axis = AXIS_W; axis >= 0 && is_whole; axis--) {
        run *= (double)job->box[axis];
        is_whole = job->cuts[axis] == 1;
    }
    run *= is_whole && task->layout == LAYOUT_NCHW ? channels : 1;
    const double waited = job->fetches
                              ? (double)job->tasks / (double)(job->blocks * job->block_boxes)
                              : 0,
                 sources = (double)(side_pixels(job->source) * job->source.channels),
                 results = (double)(side_pixels(job->result) * job->result.channels),
                 visits = job->fetches && !job->gradient && !narrow_may_stream(job) ? 1.8 : 1;
    return cost_tensors(job->plan, PRICE_FETCHED) * (halo * sources + visits * results) /
           (sources + results) * (1 + 512 / run) * (0.7 + waited);
}

/* A box, its filters and what is fetched beside them should fit in L2. Without fetching, that
 * matters little. */
static double cost_overflow(const box_facts *f)
{
    const narrow_job *job = f->job;
    const double values =
                     (double)(job->largest_block * job->lanes.lanes) *
                     (f->sources * (double)job->source.channels / (double)job->result.channels +
                      f->results),
                 box = values * (double)value_bytes(job->plan->task.type, 1) / sizeof(float),
                 filters = (double)(job->largest_block * job->lanes.vector_floats),
                 boxes = (double)(job->blocks * job->block_boxes);
    return cost_traffic(&job->plan->cpu, PRICE_SWEPT,
                        boxes * ((job->fetches ? 1 : 0.1) * box + filters),
                        (working_set){(job->fetches ? 3 : 1) * box + filters, 0});
}

double narrow_cycles(const narrow_job *job)
{
    const conv_task *task = &job->plan->task;
    const cpu_team *cpu = &job->plan->cpu;
    const lane_plan *l = &job->lanes;
    const box_facts f = facts_of(job);
    const double results =
                     (double)(task->geometry.n * side_pixels(job->result) * l->vectors * l->lanes) /
                     (double)cpu->kernels->lanes,
                 boxes = (double)(job->blocks * job->block_boxes),
                 visits = (double)(job->block_boxes * l->vectors),
                 filters = (double)(l->source_group * l->taps),
                 spilled = fmax(1 - 0.5 * f.l1_vectors / (filters * (double)job->largest_block), 0);
    const double visit = l->is_planar ? planar_chores(&f) +
                                            (job->gradient ? (0.5 + 2 * spilled) * filters : 0)
                                      : 15 / (double)job->bundle + 0.5 * filters +
                                            (job->sweeps ? sweep_chores(&f) : tile_chores(&f)) +
                                            staging_chores(&f) + crowding_chores(&f),
                 packing =
                     task->packed_once ? 0
                     : l->is_planar    ? (3 + 2 * spilled) * job->gradient * filters
                     : l->broadcasts && !is_grad_input(task)
                         ? 4 * filters
                         : (double)l->source_group * (25 + 3 * (double)round_up(l->taps, l->lanes)),
                 tables = job->sweeps ? 0
                                      : (15 + (l->broadcasts ? 2 * (double)l->source_group : 0)) *
                                            (double)(job->box[AXIS_D] * job->box[AXIS_H]);
    /* Boxes are not all of the largest size. */
    const double filled =
                     (double)side_pixels(job->result) / f.results / (double)box_pixels(job->cuts),
                 chores = visits * visit * (0.2 + 0.8 * filled) + boxes * (200 + tables) +
                          (double)(job->parts * l->vectors) * packing;
    const double work =
        price(cpu, PRICE_NARROW_MULTIPLY) * results * f.multiplies +
        price(cpu, PRICE_NARROW_TURN) * results * (double)(l->broadcasts ? 0 : l->turns - 1) +
        price(cpu, PRICE_NARROW_CHORE) * chores + cost_memory(job) + cost_overflow(&f);
    /* The longest task sets the time. */
    const double tasks = (double)job->tasks, whole = (double)whole_vectors(l),
                 blocks_each = ceil((double)job->blocks / tasks),
                 uneven = job->parts == 1
                              ? ceil(blocks_each * whole / (double)job->blocks) * tasks / whole
                              : ceil(boxes / tasks) * tasks / boxes;
    return cost_shared(cpu, work * uneven, job->tasks) +
           cost_crossing(cpu, PRICE_SHARED_LINE, (double)job->totals_floats);
}
