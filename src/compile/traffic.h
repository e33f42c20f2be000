/* What the layers of a compiled graph send in a training step, as their rows and the partition say.
 */
#pragma once

#include "compile/shard.h"
#include "compile/stage.h"
#include "graph/op.h"

/* Of `count` values on each of `ranks`. */
typedef struct {
    int64_t ranks, count;
} all_reduce;

typedef struct {
    /* Of the busiest part. Pairs are forward and backward. */
    part_messages awaited[2], overlapped[2]; /* the latter travel while the layer computes */
    all_reduce batch_sums[2];                /* of doubles */
    all_reduce gradient;
    int64_t floats_over_parts; /* of the gradient, which are then summed over all parts */

    /* What all ranks send. */
    double sample_values;   /* for each sample of the whole batch */
    double gradient_values; /* in the type of the gradient's messages */
    double sum_bytes;       /* for each micro-batch */
    double other_bytes;
} node_traffic;

typedef struct {
    const partition *cut;
    bool local_statistics;
    bool asks_all_parts; /* or else only a few, and then what all ranks send is left out */
} traffic_count;

/* The layer is one of the first part's. */
void add_traffic(const traffic_count *count, const layer *l, node_traffic *sum);

/* What all parts of a stage send through one of its ports, and get back. */
void add_port_traffic(const shard *own, const stage_port *port, node_traffic *sum);
