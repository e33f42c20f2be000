/* Windows go row by row and layer by layer, in *rounds* of a batch on each rank. The first rank
 * adds them all up in that order, so the sums do not depend on the ranks.
 *
 * Where the sums between two layers would not fit, the rows of the result are cut into *strips*,
 * each with a sweep of its own. A row of windows that lies across a cut then runs twice. */
#include "infer/windows/sweep.h"

#include "base/memory.h"
#include "model/model_task.h"

#define SLAB_BYTES (64 * MIB)

typedef struct {
    pleat_windows *w;
    const band_sink *sink;
    axis_windows axes[SPATIAL_AXES];
    unsigned mirror_axes; /* a bit for each axis */
    int64_t flips;        /* runs of each window */
    slab slab;
    window_sums sums;
    float *arrivals;    /* another rank's outputs */
    range rows;         /* of windows, over the strip in hand */
    int64_t done, runs; /* in all strips */
} sweep;

/* Cuts lie where a window starts. */
static range strip_of(const axis_windows *rows, int64_t index, int64_t strips)
{
    int64_t ends[2];
    for (int side = 0; side < 2; side++) {
        const int64_t place = (index + side) * (rows->count + 1) / strips;
        ends[side] = place < rows->count ? rows->places[place].used.first : rows->result_size;
    }
    return (range){ends[0], ends[1]};
}

/* The planes that one layer of windows leaves to the next are open all over the strip, and the rest
 * of a layer's only under one row of windows. */
static int64_t open_bytes(const sweep *s, tensor_shape result, int64_t strips)
{
    const axis_windows *layers = &s->axes[AXIS_D];
    const tensor_shape patch = s->w->net.output;
    int64_t left = 0, rows = 0;
    for (int64_t i = 0; i < layers->count; i++)
        left = max64(left, layers->places[i].used.end - finished_after(layers, i));
    for (int64_t i = 0; i < strips; i++)
        rows = max64(rows, range_size(strip_of(&s->axes[AXIS_H], i, strips)));
    const int64_t under_a_row = patch.h + rows_in_a_band(result, s->w->context->cpu.threads);
    return float_bytes(result.w * result.c) *
           (left * rows + (min64(patch.d, result.d) - left) * min64(under_a_row, rows));
}

/* The fewest that fit, or else the fewest that more would hardly improve on. */
static int64_t count_strips(const sweep *s, tensor_shape result, int64_t room)
{
    const int64_t most =
        s->axes[AXIS_D].count > 1 && s->w->net.output.d > 1 ? (s->axes[AXIS_H].count + 1) / 2 : 1;
    const int64_t least = open_bytes(s, result, most);
    int64_t strips = 1;
    while (strips < most && open_bytes(s, result, strips) > max64(room, least))
        strips++;
    return strips;
}

static int64_t runs_over(const sweep *s, range rows)
{
    return s->axes[AXIS_D].count * range_size(rows) * s->axes[AXIS_W].count * s->flips;
}

typedef struct {
    window window;
    int64_t layer, row;
    bool ends_row;
} window_run;

/* The bits of `flip` go to the mirrored axes in turn. */
static unsigned axes_of_flip(unsigned mirror_axes, int64_t flip)
{
    unsigned axes = 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        axes |= (unsigned)(flip & 1) << axis & mirror_axes;
        flip >>= mirror_axes >> axis & 1;
    }
    return axes;
}

static window_run run_at(const sweep *s, int64_t index)
{
    const int64_t each_row = s->axes[AXIS_W].count * s->flips, line = index / each_row,
                  flip = index % s->flips;
    window_run run = {.layer = line / range_size(s->rows),
                      .row = s->rows.first + line % range_size(s->rows),
                      .ends_row = index % each_row == each_row - 1};
    run.window = (window){{&s->axes[AXIS_D].places[run.layer], &s->axes[AXIS_H].places[run.row],
                           &s->axes[AXIS_W].places[index % each_row / s->flips]},
                          axes_of_flip(s->mirror_axes, flip)};
    return run;
}

static pleat_status cut_windows(sweep *s, int64_t first, range own, pleat_error *error)
{
    const window_net *n = &s->w->net;
    for (int64_t i = own.first; i < own.end; i++) {
        const window_run run = run_at(s, first + i);
        TRY(slab_cut(&s->slab, &run.window, s->w->context->cpu.threads,
                     n->inputs + (i - own.first) * shape_values(n->input), error));
    }
    return PLEAT_OK;
}

static pleat_status add_outputs(sweep *s, int64_t first, int64_t count, const float *outputs,
                                pleat_error *error)
{
    for (int64_t i = 0; i < count; i++) {
        const window_run run = run_at(s, first + i);
        TRY(window_sums_add(&s->sums, &run.window, 1 / (float)s->flips,
                            outputs + i * shape_values(s->w->net.output), error));
        if (!run.ends_row)
            continue;
        const range planes = {run.window.places[AXIS_D]->used.first,
                              finished_after(&s->axes[AXIS_D], run.layer)};
        TRY(window_sums_finish(&s->sums, planes, finished_after(&s->axes[AXIS_H], run.row), s->sink,
                               error));
    }
    return PLEAT_OK;
}

/* After a failure the first rank still takes what the others send, or they would wait for ever. */
static pleat_status collect(sweep *s, int64_t first, int64_t count, const float *outputs,
                            pleat_error *error)
{
    const window_net *n = &s->w->net;
    const comm *sharers = n->sharers;
    const int64_t bytes = float_bytes(shape_values(n->output)),
                  own = range_size(window_net_share(n, sharers->rank, count));
    transfer t = {0};
    if (!windows_leads(s->w)) {
        if (n->delivers && own > 0)
            comm_send(sharers, outputs, own * bytes, 0, 0, &t);
        comm_wait(&t);
        return PLEAT_OK;
    }
    pleat_status status = add_outputs(s, first, own, outputs, error);
    for (int rank = 1; rank < min64(sharers->size, count); rank++) {
        const range theirs = window_net_share(n, rank, count);
        comm_receive(sharers, s->arrivals, range_size(theirs) * bytes, rank, 0, &t);
        comm_wait(&t);
        if (status == PLEAT_OK)
            status = add_outputs(s, first + theirs.first, range_size(theirs), s->arrivals, error);
    }
    return status;
}

/* The ranks meet once a round, after the network. So the others cut and run their next windows
 * while the first adds up. The parts of a split network must all run or none, and meet before too.
 */
static pleat_status sweep_strip(sweep *s, pleat_error *error)
{
    pleat_windows *w = s->w;
    window_net *n = &w->net;
    const int64_t runs = runs_over(s, s->rows), each_round = n->batch * n->sharers->size;
    pleat_status status = PLEAT_OK;
    for (int64_t first = 0; first < runs; first += each_round) {
        const int64_t count = min64(each_round, runs - first);
        const float *outputs = NULL;
        if (status == PLEAT_OK)
            status = cut_windows(s, first, window_net_share(n, n->sharers->rank, count), error);
        if (n->sharers != &w->context->world)
            TRY(windows_agree(w, status, error));
        if (status == PLEAT_OK)
            status = window_net_run(n, count, &outputs, error);
        TRY(windows_agree(w, status, error));
        status = collect(s, first, count, outputs, error);
        s->done += count;
        if (status == PLEAT_OK)
            status = report_progress(&w->options, s->done / s->flips, s->runs / s->flips, error);
    }
    return windows_agree(w, status, error);
}

static pleat_status start(sweep *s, const window_plan *plan, int64_t held_bytes, int64_t *strips,
                          pleat_error *error)
{
    const pleat_windows *w = s->w;
    const window_net *n = &w->net;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        TRY(place_windows(&plan->axes[axis], &s->axes[axis], error));
    if (!windows_leads(w))
        return PLEAT_OK;
    const int64_t arriving = n->sharers->size > 1 ? n->batch * shape_values(n->output) : 0;
    *strips = count_strips(s, plan->result,
                           w->options.memory_limit - held_bytes - window_net_bytes(n) -
                               slab_bytes(&s->slab) - float_bytes(arriving));
    const int64_t bytes = open_bytes(s, plan->result, *strips) + float_bytes(arriving);
    s->arrivals = memory_can_hold(bytes) ? floats_alloc(arriving) : NULL;
    if (!s->arrivals)
        return FAIL_MEMORY(error, bytes, "a layer of windows' results");
    return window_sums_create(plan->result, n->output, w->context->cpu.threads, &s->sums, error);
}

static pleat_status sweep_strips(sweep *s, int64_t strips, pleat_error *error)
{
    pleat_windows *w = s->w;
    const axis_windows *rows = &s->axes[AXIS_H];
    for (int64_t i = 0; i < strips; i++)
        s->runs += runs_over(s, windows_over(rows, strip_of(rows, i, strips)));
    w->info.windows = s->runs / s->flips;
    TRY(windows_agree(w, report_progress(&w->options, 0, w->info.windows, error), error));
    for (int64_t i = 0; i < strips; i++) {
        s->sums.rows = strip_of(rows, i, strips);
        s->rows = windows_over(rows, s->sums.rows);
        TRY(sweep_strip(s, error));
    }
    return PLEAT_OK;
}

pleat_status sweep_windows(pleat_windows *w, const window_plan *plan, const window_source *source,
                           const band_sink *sink, int64_t held_bytes, pleat_error *error)
{
    const unsigned mirror_axes =
        w->options.mirror ? axes_of_input(w->model) & ~source->sided_axes : 0;
    sweep s = {
        .w = w,
        .sink = sink,
        .mirror_axes = mirror_axes,
        .flips = 1 << __builtin_popcount(mirror_axes),
        .slab = slab_start(source, w->net.input, min64(SLAB_BYTES, w->options.memory_limit / 16))};
    memcpy(w->info.patch, w->net.input.size, sizeof w->info.patch);
    w->info.is_exact = plan->is_exact;
    int64_t strips = 1;
    pleat_status status = windows_agree(w, start(&s, plan, held_bytes, &strips, error), error);
    if (status == PLEAT_OK) {
        comm_broadcast(&w->context->world, &strips, sizeof strips, 0);
        status = sweep_strips(&s, strips, error);
    }
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        free(s.axes[axis].places);
    free(s.slab.values);
    window_sums_free(&s.sums);
    free(s.arrivals);
    return status;
}
