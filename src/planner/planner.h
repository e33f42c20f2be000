/* The time of a training step under any split, without running it. compile/price.h says what the
 * busiest rank of each stage computes and sends; the planner adds the links, follows the schedules
 * that would run, and searches for the best split. */
#pragma once

#include <pleat/train.h>

#include "compile/stage_cuts.h"
#include "planner/hardware.h"

/* Messages that a rank waits for, or that travel while it computes. */
typedef struct {
    double bytes;
    double latency, wire, host; /* seconds; `host` is the rank's own work on them */
} link_time;

/* The messages of one layer on the busiest rank. */
typedef struct {
    /* Of one micro-batch, by phase. Halos travel during the layer's own work. */
    link_time exchanges[2], halos[2];
    link_time gradient;
    double bytes_sent; /* by all ranks, in a step */
} layer_links;

/* One way to run a step. */
typedef struct {
    rank_split split;
    int64_t batch, micro_batches;
} step_plan;

/* Measured over estimated time, under a split that has been rehearsed. */
typedef struct {
    rank_split split;
    double (*factors)[PHASES]; /* by node number */
} correction;

struct pleat_planner {
    pleat_context *context;
    pleat_planner_options options; /* with its defaults filled in, but for the micro-batches */
    pleat_hardware hardware;
    graph graph;        /* of no nodes, for a model of two figures */
    const bool *frozen; /* by node number; optional, and the caller's */
    bool learns_norms;
    pleat_loss loss; /* of a segmentation; else PLEAT_LOSS_DEFAULT */
    rank_machine machine;
    rank_machine cutter; /* that a pipeline's stages are cut for */

    /* Of the step in hand: */
    step_plan plan;
    int64_t samples; /* the most that a rank has of a micro-batch, which the prices are for */
    step_price price;
    layer_links *links; /* by node number, as are the price's nodes */
    int cost_count;
    /* Sums that end a stage's step: of parameters that every part holds, or several stages. */
    link_time last_sums[MAX_STAGES];

    correction corrections[8];
    int correction_count;
    double alone_seconds; /* a step of one rank; 0 until it is asked for */

    pleat_planner_info info;
    struct listed_layer *listed;
    const pleat_planned_layer **layers;
};

/* planner.c. The graph is copied; with NULL, the options' two figures stand for it. */
pleat_status planner_create(pleat_context *context, const graph *g,
                            const pleat_planner_options *options, pleat_planner **made,
                            pleat_error *error);
void planner_destroy(pleat_planner *p);

/* links.c. `span` is how many neighbouring ranks the group lies among. */
bool is_within_node(const pleat_planner *p, int64_t span);
link_time link_time_of(const pleat_planner *p, int64_t span, double bytes, double hops);
link_time gradient_time(const pleat_planner *p, int64_t group, double floats);
/* Fills p->links and p->last_sums from p->price. */
void time_messages(pleat_planner *p);

/* prices.c. The batch and micro-batches that a run would have under a split. */
step_plan step_plan_for(const pleat_planner *p, rank_split split);
/* Makes this the step in hand: cuts its stages, and prices its layers and their messages. */
pleat_status price_layers(pleat_planner *p, step_plan plan, detail level, pleat_error *error);
/* Of one micro-batch, or of the update. */
double phase_seconds(const pleat_planner *p, range nodes, int phase);
/* Makes the estimates for this split, and for others of its kind, agree with each stage's measured
 * times. */
pleat_status planner_correct(pleat_planner *p, rank_split split, const double (*seconds)[PHASES],
                             pleat_error *error);

/* estimate.c. It leaves the step in hand, and no efficiency in the estimate. */
pleat_status estimate_step(pleat_planner *p, step_plan plan, detail level,
                           pleat_step_estimate *estimate, pleat_error *error);
/* The time of a step on one rank, which efficiencies are measured against. */
pleat_status estimate_alone(pleat_planner *p, double *seconds, pleat_error *error);
pleat_status estimate_timeline(pleat_planner *p, step_plan plan, pleat_timeline **made,
                               pleat_error *error);

/* choose.c */
typedef struct {
    step_plan plan;
    pleat_step_estimate estimate; /* it does not fit if there is no such candidate */
} candidate_step;

typedef struct {
    candidate_step best, runner_up;
    /* The fastest pipeline that was passed over, because micro-batches that nobody has asked for
     * would change what is trained. */
    candidate_step withheld;
} split_choice;

pleat_status choose_fastest(pleat_planner *p, int ranks, split_choice *choice, pleat_error *error);

/* advice.c; see pleat_planner_advise. */
pleat_status advise(pleat_planner *p, rank_split split, pleat_advice **made, pleat_error *error);

/* bandwidth.c. Gbit/s with the sum taken in the network; a ring needs ring_factor times that. */
pleat_status required_gbps(pleat_planner *p, int64_t ranks, double *gbps, pleat_error *error);
pleat_status link_limit(pleat_planner *p, int64_t *ranks, pleat_error *error);

static inline int64_t ranks_of_stage(rank_split split)
{
    return (int64_t)split.data * split_parts(split);
}

static inline int64_t ranks_in_all(rank_split split)
{
    return ranks_of_stage(split) * split_stages(split);
}

static inline double ring_factor(int64_t ranks)
{
    return 2 * (double)(ranks - 1) / (double)ranks;
}

static inline void link_time_add(link_time *sum, link_time more)
{
    *sum = (link_time){sum->bytes + more.bytes, sum->latency + more.latency, sum->wire + more.wire,
                       sum->host + more.host};
}
