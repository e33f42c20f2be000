/* The time of a training step under any split, without running it. compile/price.h says what the
 * busiest rank computes and sends; the planner adds the links, and searches for the best split. */
#pragma once

#include "compile/price.h"
#include "planner/hardware.h"

/* Messages that a rank waits for, or that travel while it computes. */
typedef struct {
    double bytes;
    double latency, wire, host; /* seconds; `host` is the rank's own work on them */
} link_time;

/* The messages of one layer on the busiest rank. */
typedef struct {
    link_time exchanges[2], halos[2]; /* by phase; halos travel during the layer's own work */
    link_time gradient;
    double bytes_sent; /* by all ranks */
} layer_links;

/* Measured over estimated time, under a split that has been rehearsed. */
typedef struct {
    rank_split split;
    double factors[PHASES];
} correction;

struct pleat_planner {
    pleat_context *context;
    pleat_planner_options options; /* with its defaults filled in */
    pleat_hardware hardware;
    graph graph; /* of no nodes, for a model of two figures */
    rank_machine machine;
    /* Of the split in hand: */
    step_price price;
    layer_links *links; /* by node number, as are the price's nodes */
    int cost_count;
    link_time last_sum; /* of the parameters that every part holds */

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

/* links.c. `span` is how many neighbouring ranks the group lies among, of `ranks` in all. */
link_time link_time_of(const pleat_planner *p, int64_t span, int64_t ranks, double bytes,
                       double hops);
link_time gradient_time(const pleat_planner *p, int64_t group, int64_t ranks, double floats);
/* Fills p->links from p->price. */
void time_messages(pleat_planner *p, const step_setup *setup);

/* step.c. These leave the split's layers in the planner, and no efficiency in the estimate. */
pleat_status price_layers(pleat_planner *p, rank_split split, int64_t images, detail level,
                          pleat_error *error);
pleat_status estimate_split(pleat_planner *p, rank_split split, detail level,
                            pleat_step_estimate *estimate, pleat_error *error);
/* The time of a step on one rank, which efficiencies are measured against. */
pleat_status estimate_alone(pleat_planner *p, double *seconds, pleat_error *error);
double phase_seconds(const pleat_planner *p, int phase);
/* Fills in what follows from the times, the memory and the messages that a rank waits for. */
void finish_estimate(const pleat_planner *p, link_time exchanged, pleat_step_estimate *estimate);
/* Makes the estimates for this split, and for others of its kind, agree with measured times. */
pleat_status planner_correct(pleat_planner *p, rank_split split, const double seconds[PHASES],
                             pleat_error *error);

/* pipeline.c */
pleat_status estimate_pipeline(pleat_planner *p, int stages, pleat_step_estimate *estimate,
                               pleat_error *error);

/* choose.c */
typedef struct {
    rank_split split;
    pleat_step_estimate estimate, runner_up; /* the latter has no time if there is none */
} split_choice;

pleat_status choose_fastest(pleat_planner *p, int ranks, split_choice *choice, pleat_error *error);

/* bandwidth.c. Gbit/s with the sum taken in the network; a ring needs ring_factor times that. */
pleat_status required_gbps(pleat_planner *p, int64_t ranks, double *gbps, pleat_error *error);
pleat_status link_limit(pleat_planner *p, int64_t *ranks, pleat_error *error);

static inline double ring_factor(int64_t ranks)
{
    return 2 * (double)(ranks - 1) / (double)ranks;
}

static inline void link_time_add(link_time *sum, link_time more)
{
    *sum = (link_time){sum->bytes + more.bytes, sum->latency + more.latency, sum->wire + more.wire,
                       sum->host + more.host};
}
