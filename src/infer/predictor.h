/* Running a model over a data set, a batch at a time. The ranks share out each batch. */
#pragma once

#include <pthread.h>

#include "data/frames.h"
#include "infer/embedding.h"
#include "infer/model_engine.h"

struct pleat_predictor {
    pleat_context *context;
    const pleat_model *model;
    int64_t batch;
    engine engine;
    tensor_shape input, output;  /* the first of each */
    float *outputs[MAX_OUTPUTS]; /* of one batch, of all ranks; a lone rank has only the first */
    preprocessing raw_scaling;   /* of pixels from 0 to 255, if the model's graph did that */
    /* The model's, whose nodes it shares. If it gives embeddings, those are one more output. */
    graph graph;
    embedding_place embedding; /* {0} if it gives none */
    frame_scratch frames;
    pthread_mutex_t frame_lock;
};

pleat_status predictor_create(pleat_context *context, const pleat_model *model,
                              int64_t batch_images, bool for_embeddings, pleat_predictor **made,
                              pleat_error *error);
void predictor_destroy(pleat_predictor *p);

/* Fills in the other ranks' samples around `own`, in a batch of `count` in p->outputs[index]. */
void predictor_gather(const pleat_predictor *p, int index, range own, int64_t count);

/* Runs the engine on a batch, of which this rank has `own`. `outputs` are for the model's own.
 * Every rank gets the embeddings of the whole batch, unless that is NULL. */
pleat_status predictor_step(pleat_predictor *p, step_work work, float **outputs, range own,
                            float *embeddings, pleat_error *error);

pleat_status check_same_samples(const comm *world, int64_t count, pleat_error *error);
pleat_status check_not_stopped(pleat_error *error);

/* Is handed the first output of the samples in `images`, in the order of its end. */
typedef pleat_status output_sink(void *user, range images, const float *outputs,
                                 pleat_error *error);

/* Prepares the images as in training. Every rank gets the results of all. `embeddings` may be NULL.
 */
pleat_status predictor_run(pleat_predictor *p, const pleat_dataset *data, float *embeddings,
                           output_sink *sink, void *user, pleat_error *error);

/* Is handed this rank's share of a batch that starts at place `first` of the run. `outputs` has
 * room for the whole batch's, and holds the share's in their place. */
typedef pleat_status share_sink(void *user, const batch *samples, int64_t first, float *outputs,
                                pleat_error *error);

/* Each rank gets only the outputs that it computed. */
pleat_status predictor_run_shares(pleat_predictor *p, const sample_source *source,
                                  const sample_run *run, share_sink *sink, void *user,
                                  pleat_error *error);

/* Whether it has arrays for all outputs, because other ranks compute some or all of them. */
static inline bool predictor_keeps_outputs(const pleat_predictor *p)
{
    return p->engine.grid.data.size > 1 || p->engine.grid.stages.size > 1;
}
