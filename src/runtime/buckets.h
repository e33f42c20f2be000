/* Summing gradients over the ranks that hold the same parameters, a bucket at a time, while the
 * backward pass goes on. Every rank gets the same bits. */
#pragma once

#include "backend/context.h"
#include "base/bf16.h"
#include "compile/partition.h"

/* A piece is one message of a ring. It stays in L2 from its arrival until it is added. Buckets with
 * tiny pieces are bound by latency, and left to MPI. */
enum { PIECE_FLOATS = 32 * 1024, LEAST_PIECE_FLOATS = 2 * 1024 };

enum { MAX_RINGS = 8 };

typedef struct {
    range floats; /* of the gradient's arena */
    const comm *group;
    int tag; /* counts the group's buckets: ranks differ in how many others they have */
} bucket;

/* A bucket on its way round. */
typedef struct {
    const bucket *bucket; /* NULL while the ring is free */
    int step;
    transfer sending, receiving;
    float *inbox; /* a piece in floats; or in bf16, the one that arrives and the one that leaves */
} ring;

/* A parameter that is summed over all parts once the buckets are through; see partition.h. */
typedef struct {
    range floats;
    bool is_repeat; /* an earlier strip brings the same sum */
} whole_parameter;

typedef struct {
    const kernel_table *kernels;
    /* Their own, because ranks reach a bucket at different moments among other collectives. */
    comm data, replicas;
    bucket *items; /* in the order of the backward pass */
    int64_t count;
    ring rings[MAX_RINGS];
    float *inboxes;
    value_type message_type;
    bf16 *small; /* with bf16, the bucket that MPI is summing */
    comm parts;  /* the grid's */
    whole_parameter *whole;
    int64_t whole_count;
    float *packed; /* those, end to end */
    /* Of the step in hand: */
    float *gradient;
    int64_t settled, started;
    int open_rings;
} buckets;

/* Collective, and `made` must stay in place. `frozen` is by node number, and optional. Call
 * buckets_free even on failure. */
pleat_status buckets_create(const cpu_team *cpu, const graph *g, const partition *cut,
                            const rank_grid *grid, const bool *frozen, value_type message_type,
                            buckets *made, pleat_error *error);
void buckets_free(buckets *b);

/* Begin, tell of each offset from which the gradient has become final, and finish. */
void buckets_begin(buckets *b, float *gradient);
void buckets_settle(void *b, int64_t offset);
void buckets_finish(buckets *b);
