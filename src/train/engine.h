/* Runs batches of a data set through a network, in memory that is all allocated at the start.
 *
 * A large network takes the batch whole, a layer at a time, with every thread in each layer. A
 * small one takes it in chunks of 16 images: a thread carries a chunk through the whole network and
 * back while it is in that core's cache, and meets the other threads once a batch. */
#pragma once

#include "data/dataset.h"
#include "nn/model.h"
#include "nn/net.h"

typedef struct {
    net net;
    cpu_team cpu;
    image_shape input, output;
    int64_t gradient_floats;
    int64_t chunk;        /* images */
    int frames;           /* threads that work on chunks */
    int64_t frame_floats; /* the net's arena, then a chunk of inputs or outputs in NCHW */
    float *memory;
    int64_t wave;    /* chunks whose gradients are kept apart, then added in order */
    float *partials; /* [wave][gradient_floats], if a batch has several chunks */
    double *losses;  /* [wave] */
} engine;

/* Samples [first, first + count) of a data set, or those that `order` lists there. */
typedef struct {
    const pleat_dataset *data;
    const preprocessing *preprocessing; /* NULL for none */
    const int32_t *class_map;           /* from the data's labels to the network's outputs */
    const int64_t *order;
    int64_t first, count;
} batch;

/* For inference give the weights, which must then not change; for training give NULL. Call
 * engine_free even on failure. */
pleat_status engine_create(pleat_context *context, const graph *g, int64_t batch_images,
                           float *fixed_weights, engine *made, pleat_error *error);
void engine_free(engine *e);

/* Writes the outputs in NCHW. The batch may have any length. */
void engine_forward(const engine *e, float *weights, const batch *samples, float *outputs);

/* Writes the gradient of the batch's mean loss, and returns that loss. */
double engine_gradient(const engine *e, float *weights, const batch *samples, float *gradient);
