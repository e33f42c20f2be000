/* Batches for the engine, one ahead: the next is asked for before this one is worked on. */
#pragma once

#include "data/loader.h"

typedef struct {
    const sample_source *source;
    sample_run run;
    const float *images;  /* NCDHW; NULL if the engine is to copy each from the source itself */
    int64_t first, whole; /* its place among the images of all ranks, and how many those are */
    /* Of patches, in NCDHW: each voxel's class, or -1 where it is ignored; or the target image. */
    const float *targets;
} batch;

typedef struct {
    sample_source source;
    const comm *sharers; /* the ranks that share out each batch */
    loader *loader;      /* NULL if the images are at hand */
    int64_t capacity;
    int64_t *indices; /* [2][capacity] */
    int turn;
    batch requested;
} feed;

/* `capacity` and the runs are those of all ranks. Call feed_free even on failure. */
pleat_status feed_create(const cpu_team *cpu, const comm *sharers, const sample_source *source,
                         int64_t capacity, feed *made, pleat_error *error);
void feed_free(feed *f);

/* These alternate. A batch is this rank's share, which may be empty. It stays valid until the next
 * is taken. */
void feed_request(feed *f, const sample_run *run);
pleat_status feed_take(feed *f, batch *taken, pleat_error *error);
