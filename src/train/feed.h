/* Batches for the engine, one ahead: the next is asked for before this one is worked on. */
#pragma once

#include "data/loader.h"

typedef struct {
    const sample_source *source;
    sample_run run;
    const float *images; /* NCHW; NULL if the engine is to copy each from the source itself */
} batch;

typedef struct {
    sample_source source;
    loader *loader; /* NULL if the images are at hand */
    int64_t capacity;
    int64_t *indices; /* [2][capacity] */
    int turn;
    sample_run requested;
} feed;

/* Call feed_free even on failure. */
pleat_status feed_create(const cpu_team *cpu, const sample_source *source, int64_t capacity,
                         feed *made, pleat_error *error);
void feed_free(feed *f);

/* These alternate. A batch stays valid until the next is taken. */
void feed_request(feed *f, const sample_run *run);
pleat_status feed_take(feed *f, batch *taken, pleat_error *error);
