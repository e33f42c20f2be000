/* Gradients that a GPU computes, summed over the ranks through the host. Each piece comes down as
 * the backward pass leaves it, and joins the buckets; the sum goes up again in one copy. */
#pragma once

#include "backend/gpu/gpu.h"
#include "runtime/buckets.h"

enum { MAX_PIECES = 32 };

typedef struct {
    gpu *gpu;
    buckets *buckets;
    range floats; /* of the arena: all that the buckets hold */
    float *host;  /* an arena, pinned */
    struct {
        int64_t first;
        gpu_event arrival;
    } pieces[MAX_PIECES];
    /* Of the step in hand: */
    float *gradient;
    int fetched, arrived;
} staging;

/* Call staging_free even on failure. */
pleat_status staging_create(gpu *g, buckets *b, staging *made, pleat_error *error);
void staging_free(staging *s);

/* As for the buckets. Launches after the finish see the sum. */
void staging_begin(staging *s, float *gradient);
void staging_settle(void *s, int64_t offset);
void staging_finish(staging *s);
