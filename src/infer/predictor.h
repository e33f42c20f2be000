/* Running a model over a data set, a batch at a time. The ranks share out each batch. */
#pragma once

#include "infer/model_engine.h"

struct pleat_predictor {
    pleat_context *context;
    const pleat_model *model;
    int64_t batch;
    engine engine;
    tensor_shape input, output;
    float *outputs;            /* of one batch, of all ranks */
    preprocessing raw_scaling; /* of pixels from 0 to 255, if the model's graph did that */
};

pleat_status predictor_create(pleat_context *context, const pleat_model *model,
                              int64_t batch_images, pleat_predictor **made, pleat_error *error);
void predictor_destroy(pleat_predictor *p);

/* Is handed the outputs of the samples in `images`, in NCHW. */
typedef pleat_status output_sink(void *user, range images, const float *outputs,
                                 pleat_error *error);

/* Every rank gets every output. With `raw`, the images have the input's shape and are not
 * preprocessed, except as the graph in the model's file would. */
pleat_status predictor_run(pleat_predictor *p, const pleat_dataset *data, bool raw,
                           output_sink *sink, void *user, pleat_error *error);

/* Is handed this rank's share of a batch that starts at place `first` of the run. `outputs` has
 * room for the whole batch's, and holds the share's in their place. */
typedef pleat_status share_sink(void *user, const batch *samples, int64_t first, float *outputs,
                                pleat_error *error);

/* Each rank gets only the outputs that it computed. `steps` is optional. */
pleat_status predictor_run_shares(pleat_predictor *p, const pleat_dataset *data,
                                  const preprocessing *steps, const sample_run *run,
                                  share_sink *sink, void *user, pleat_error *error);
