/* Bringing each part the region of a tensor that it wants, and the gradient back. All tensors are
 * channels-last. */
#pragma once

#include "graph/op.h"
#include "ops/ranks/regions.h"
#include "ops/ranks/spread.h"

typedef struct {
    const rank_grid *grid;
    tensor_cut from;
    spread to;
} exchange_plan;

part_messages exchange_messages(const exchange_plan *plan, int part);

/* What goes to, or comes from, one other part. */
typedef struct {
    int peer;
    tensor_region values;
    transfer message;
} exchange_piece;

/* What a part holds before or after, and the pieces of it that travel. */
typedef struct {
    tensor_region held;
    exchange_piece *pieces;
    int count;
} exchange_side;

typedef struct {
    cpu_team cpu;
    const comm *parts;
    int tag;
    exchange_side sides[2]; /* from, to */
    int64_t scratch_floats; /* for each sample */
} exchange;

/* Takes room for up to 2 * grid->parts.size pieces. */
exchange exchange_create(const exchange_plan *plan, const cpu_team *cpu, int tag,
                         exchange_piece *room);

/* The same where the tensor before it has only some of the channels. Nothing may cut those. */
void exchange_keep_channels(exchange *e, range channels);

typedef struct {
    enum { EXCHANGE_VALUES, EXCHANGE_GRADIENT, EXCHANGE_ADD_GRADIENT } direction;
    int64_t n;
    const float *source;
    float *result, *scratch;
} exchange_call;

/* Other work may come between the two, and may write the result. */
void exchange_start(const exchange *e, const exchange_call *call);
void exchange_finish(const exchange *e, const exchange_call *call);
