/* Moving a tensor from one spread to another, and its gradient back. All tensors are NHWC. */
#pragma once

#include "backend/context.h"
#include "ops/ranks/spread.h"

typedef struct {
    const rank_grid *grid;
    tensor_shape shape; /* of the whole tensor */
    spread from, to;
} exchange_plan;

/* What goes to, or comes from, one other part. */
typedef struct {
    int peer;
    box values;
    transfer message;
} exchange_piece;

/* What a part holds under one of the two spreads, and the pieces of it that travel. */
typedef struct {
    box held;
    exchange_piece *pieces;
    int count;
} exchange_side;

typedef struct {
    cpu_team cpu;
    const comm *parts;
    int tag;
    int64_t width;
    exchange_side sides[2]; /* from, to */
    int64_t scratch_floats; /* for each image */
} exchange;

/* Takes room for up to 2 * grid->parts.size pieces. */
exchange exchange_create(const exchange_plan *plan, const cpu_team *cpu, int tag,
                         exchange_piece *room);

typedef struct {
    enum { EXCHANGE_VALUES, EXCHANGE_GRADIENT, EXCHANGE_ADD_GRADIENT } direction;
    int64_t n;
    const float *source;
    float *result, *scratch;
} exchange_call;

/* Other work may come between the two, and may write the result. */
void exchange_start(const exchange *e, const exchange_call *call);
void exchange_finish(const exchange *e, const exchange_call *call);

/* `n` images that each hold one box. */
typedef struct {
    float *values;
    box held;
} boxed_images;

/* Copies or adds the values in `b`; with no source, sets them to zero. */
void box_move(const cpu_team *cpu, int64_t n, int64_t width, box b, boxed_images from,
              boxed_images to, bool add);
