/* What a graph is compiled for. */
#pragma once

#include "backend/backend.h"
#include "base/names.h"
#include "graph/graph.h"

/* What more there is to know of a pipeline's stage. It is {0} for a whole network. */
typedef struct {
    int slots;             /* micro-batches that it has in hand at once */
    bool puts_off_weights; /* backward runs in two halves, where a layer's can */
    const graph *whole;    /* the model's, whose later layers decide how exact this stage must be */
} stage_setup;

typedef struct {
    compute_device device; /* that holds the memory of every frame */
    tensor_layout layout;  /* NHWC, or lanes for a batch of at most LANE_IMAGES */
    int64_t batch;
    bool training;
    int64_t workspace_limit;
    const bool *frozen;               /* by node number: those that do not learn; optional */
    const name_list *earlier_choices; /* the `choices` of a net like this one; optional */
    bool estimates;                   /* the cost model makes the other choices, without tuning */
    value_type arithmetic; /* with bf16, convolutions and the layers after them hold that type */
    stage_setup stage;
    const value_type *output_types; /* by output; optional, if they are all floats */
} net_setup;
