/* The pass after sharding, which keeps one stage of a pipeline. A tensor that another stage makes
 * becomes an input, and one that another reads an output, so the stage runs like any other graph.
 * Each part trades its own regions with the same part of the other stages. */
#pragma once

#include "graph/graph.h"

/* A tensor that goes straight from one stage to a later one. Its gradient comes back that way. */
typedef struct {
    int source;     /* its place in the rank's graph of all stages */
    int peer;       /* the stage at the other end */
    int index;      /* among the ports between these two stages, which both count alike */
    int64_t values; /* of each sample; may be 0 */
    bool has_gradient;
    value_type type; /* of both; see types.h */
} stage_port;

typedef struct {
    /* Its first inputs are the model's, with no values if the stage does not read them. The rest
     * are `ins`, in order. Its outputs are `outs`, or in the last stage the model's. */
    graph graph;
    stage_port *ins, *outs;
    int in_count, out_count;
    value_type output_types[MAX_STAGE_OUTPUTS];
} pipeline_stage;

typedef struct {
    const graph *whole; /* the model's, whose nodes know their stages */
    int stage, stages;  /* with one stage, it keeps all nodes */
    bool training;
    const bool *frozen; /* by node number; optional */
} stage_options;

/* `shard` is a rank's graph of all stages. Call stage_free even on failure. */
pleat_status stage_create(const graph *shard, const stage_options *options, pipeline_stage *made,
                          pleat_error *error);
void stage_free(pipeline_stage *s);

/* The place in its graph of the first of `ins`. */
static inline int stage_first_in(const pipeline_stage *s)
{
    return s->graph.input_count - s->in_count;
}

/* By node number and role: whether a layer of another stage shares the tensor. */
typedef struct {
    bool of[MAX_NODES][LEARNT_ROLES];
} ties_across_stages;

ties_across_stages find_ties_across_stages(const graph *whole);

/* Drops the parameters of the other stages from a model's graph, but for those tensors. */
void graph_keep_stage(graph *whole, int stage);
