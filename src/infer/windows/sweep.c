/* Windows go row by row and layer by layer, in *rounds* of a batch on each rank. The first rank
 * adds them all up in that order, so the sums do not depend on the ranks. */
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
    float *in_transit; /* one rank's outputs of a round, on their way to the first */
    transfer delivery;
    /* Whether any rank had failed by the end of the round before. */
    int64_t any_failed;
    transfer verdict;
} sweep;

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
    window_run run = {.layer = line / s->axes[AXIS_H].count,
                      .row = line % s->axes[AXIS_H].count,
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

/* The first rank adds its own outputs, and the others start to send theirs. */
static pleat_status hand_in(sweep *s, range round, const float *outputs, pleat_error *error)
{
    const window_net *n = &s->w->net;
    const int64_t own = range_size(window_net_share(n, n->sharers->rank, range_size(round))),
                  bytes = own * float_bytes(shape_values(n->output));
    if (windows_leads(s->w))
        return outputs ? add_outputs(s, round.first, own, outputs, error) : PLEAT_OK;
    if (!n->delivers || own == 0)
        return PLEAT_OK;
    if (outputs)
        memcpy(s->in_transit, outputs, (size_t)bytes);
    comm_send(n->sharers, s->in_transit, bytes, 0, 0, &s->delivery);
    return PLEAT_OK;
}

/* Ends a round that was handed in. After a failure the first rank still takes what the others send,
 * or they would wait for ever. */
static pleat_status settle(sweep *s, range round, pleat_status status, pleat_error *error)
{
    const window_net *n = &s->w->net;
    const int64_t count = range_size(round), bytes = float_bytes(shape_values(n->output));
    comm_wait(&s->verdict);
    comm_wait(&s->delivery);
    for (int rank = 1; windows_leads(s->w) && rank < min64(n->sharers->size, count); rank++) {
        const range theirs = window_net_share(n, rank, count);
        comm_receive(n->sharers, s->in_transit, range_size(theirs) * bytes, rank, 0, &s->delivery);
        comm_wait(&s->delivery);
        if (status == PLEAT_OK && !s->any_failed)
            status = add_outputs(s, round.first + theirs.first, range_size(theirs), s->in_transit,
                                 error);
    }
    return status != PLEAT_OK || s->any_failed
               ? status
               : report_progress(&s->w->options, round.end / s->flips, s->w->info.windows, error);
}

/* The parts of a split network must all run or none. */
static pleat_status run_round(sweep *s, range round, pleat_status status, const float **outputs,
                              pleat_error *error)
{
    window_net *n = &s->w->net;
    if (status == PLEAT_OK)
        status = cut_windows(s, round.first,
                             window_net_share(n, n->sharers->rank, range_size(round)), error);
    if (n->sharers != &s->w->context->world)
        status = windows_agree(s->w, status, error);
    return status == PLEAT_OK ? window_net_run(n, range_size(round), outputs, error) : status;
}

/* Among several ranks, a round is settled only after the next has run. So its outputs travel
 * meanwhile, and a rank that is slow for a moment holds up no other. */
static pleat_status run_rounds(sweep *s, pleat_error *error)
{
    pleat_windows *w = s->w;
    const comm *world = &w->context->world;
    const int64_t runs = w->info.windows * s->flips,
                  each_round = w->net.batch * w->net.sharers->size;
    pleat_status status = report_progress(&w->options, 0, w->info.windows, error);
    for (int64_t i = 0; i * each_round < runs; i++) {
        const range round = block_range(i, each_round, runs);
        const float *outputs = NULL;
        comm_poll_while_computing(world->size > 1 ? world->fabric : NULL);
        status = run_round(s, round, status, &outputs, error);
        if (i > 0 && world->size > 1)
            status = settle(s, block_range(i - 1, each_round, runs), status, error);
        if (s->any_failed)
            break;
        s->any_failed = status != PLEAT_OK;
        comm_start_all_reduce(world, &s->any_failed, 1, MAX_INT64, &s->verdict);
        const pleat_status handed = hand_in(s, round, status == PLEAT_OK ? outputs : NULL, error);
        status = status == PLEAT_OK ? handed : status;
        if (round.end == runs || world->size == 1)
            status = settle(s, round, status, error);
    }
    comm_poll_while_computing(NULL);
    return windows_agree(w, status, error);
}

/* An image's sums are a mere row of windows, so they get a small share: a slide should not take as
 * much as a volume may. */
static int64_t room_for_sums(const sweep *s, tensor_shape result, int64_t taken)
{
    const int64_t limit = s->w->options.memory_limit;
    return clamp64(limit - taken - window_net_bytes(&s->w->net) - slab_bytes(&s->slab), limit / 40,
                   result.d > 1 ? limit : limit / 10);
}

static pleat_status start(sweep *s, const window_plan *plan, int64_t held_bytes, pleat_error *error)
{
    pleat_windows *w = s->w;
    const window_net *n = &w->net;
    memcpy(w->info.patch, n->input.size, sizeof w->info.patch);
    w->info.is_exact = plan->is_exact;
    w->info.windows = 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        TRY(place_windows(&plan->axes[axis], &s->axes[axis], error));
        w->info.windows *= s->axes[axis].count;
    }
    const int64_t arriving =
        n->sharers->size > 1 && n->delivers ? float_bytes(n->batch * shape_values(n->output)) : 0;
    s->in_transit = memory_alloc(arriving);
    if (!s->in_transit)
        return FAIL_MEMORY(error, arriving, "windows on their way between ranks");
    if (!windows_leads(w))
        return PLEAT_OK;
    return window_sums_create(plan->result, n->output, &s->axes[AXIS_D],
                              room_for_sums(s, plan->result, held_bytes + arriving),
                              w->context->cpu.threads, &s->sums, error);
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
    pleat_status status = windows_agree(w, start(&s, plan, held_bytes, error), error);
    if (status == PLEAT_OK)
        status = run_rounds(&s, error);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        free(s.axes[axis].places);
    free(s.slab.values);
    window_sums_free(&s.sums);
    free(s.in_transit);
    return status;
}
