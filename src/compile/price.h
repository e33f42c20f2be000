/* What a training step costs one rank, read off that rank's compiled graph. Nothing runs, and no
 * other rank need exist. How long messages take is left to the caller, who knows the links. */
#pragma once

#include "compile/net.h"
#include "compile/traffic.h"

enum { FORWARD, BACKWARD, UPDATE, PHASES };

typedef struct {
    const pleat_context *context;   /* for its threads, precision and workspace limit */
    double flops, memory_bandwidth; /* a second, at the peak */
    double efficiency;              /* a fixed share of the peak; 0 lets the layers decide */
    bool runs_our_kernels;          /* so their layouts and their cost model apply */

    /* Kept from one price to the next. They start as zeros. */
    struct conv_price *known; /* the cost model's answers */
    net outline;
} rank_machine;

void rank_machine_free(rank_machine *machine);

/* A rough price takes every convolution for a direct one, looks for the busiest part among only a
 * few, and leaves out what all ranks send. It is much quicker. */
typedef enum { ROUGH, DETAILED } detail;

typedef struct {
    rank_split split;
    int64_t samples; /* of one rank */
    bool local_statistics;
    detail level;
    const bool *frozen;   /* by node number; optional */
    bool adds_gradients;  /* the samples are one of several micro-batches */
    bool joins_gradients; /* a convolution takes both in one pass, if it puts off neither */
    /* One for each stage, if the split has a pipeline. The graph's nodes then know their stages. */
    const stage_setup *stages;
} step_setup;

/* One node of the whole graph, with all that passes have added for it or fused into it. */
typedef struct {
    double seconds[PHASES];
    double put_off_share;  /* of backward's: a weight gradient that its stage puts off */
    double backward_flops; /* for one sample */
    double parameter_bytes, activation_bytes; /* the latter are kept for backward */
    node_traffic traffic;
} node_price;

typedef struct {
    range nodes;           /* by number */
    double intake_seconds; /* to take in the tensors of earlier stages */
    double memory_bytes;   /* without workspaces */
} stage_price;

/* All that one stage sends to a later one for each sample, and what comes back. */
typedef struct {
    int from, to;
    double values[2]; /* by phase; one in bf16 counts half */
} crossing;

typedef struct {
    node_price *nodes;   /* by number; the caller gives the room */
    stage_price *stages; /* likewise, and optional; a split with no pipeline has one */
    crossing *crossings; /* likewise, for a pipeline; one for each pair of stages that trade */
    int crossing_count;
    bool in_chunks; /* the batch runs a chunk at a time, so gradients are ready only at its end */
    bool output_in_strips; /* so each strip takes its own part of a loss on pixels */
} step_price;

/* Time and memory are those of each stage's first part, whose region of every result is the
 * largest.
 */
pleat_status price_step(rank_machine *machine, const graph *whole, const step_setup *setup,
                        step_price *price, pleat_error *error);

/* Of a pass that does this arithmetic, and moves this many floats to or from memory. */
double pass_seconds(const rank_machine *machine, double flops, double floats);

/* Fills in the update's time and the memory of so many parameters. */
void price_parameters(const rank_machine *machine, double floats, node_price *price);
