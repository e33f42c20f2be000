/* A device's gradients, summed over the ranks through the host. Each piece comes down as the
 * backward pass leaves it, and joins the buckets; the sum goes up again in one copy. Gradients that
 * are in host memory already go to the buckets as they are. */
#pragma once

#include "backend/context.h"
#include "runtime/buckets.h"

enum { MAX_PIECES = 32 };

typedef struct {
    compute_device device;
    buckets *buckets;
    range floats; /* of the arena: all that the buckets hold */
    float *host;  /* the gradient's mirror; NULL if it needs none */
    struct {
        int64_t first;
        device_event arrival;
    } pieces[MAX_PIECES];
    /* Of the step in hand: */
    float *gradient;
    int fetched, arrived;
} staging;

/* Call staging_free even on failure. */
pleat_status staging_create(const compute_device *device, buckets *b, staging *made,
                            pleat_error *error);
void staging_free(staging *s);

/* As for the buckets. Work queued after the finish sees the sum. */
void staging_begin(staging *s, float *gradient);
void staging_settle(void *s, int64_t offset);
void staging_finish(staging *s);
