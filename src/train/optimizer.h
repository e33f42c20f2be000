/* SGD and AdamW over the tensors that are not frozen, with the schedule and clipping. */
#pragma once

#include "backend/backend.h"
#include "model/model.h"

typedef struct {
    compute_device device;
    weight_update update; /* its moments mirror the model's */
    float *memory;        /* on the device: the blocks, then the scratch */
} optimizer;

/* For the model's recipe. Steps change `weights`, which is the device's mirror of the model's.
 * `parts` are the ranks that hold the rest of the model. Call optimizer_free even on failure. */
pleat_status optimizer_create(const compute_device *device, const comm *parts,
                              const pleat_model *model, float *weights, optimizer *made,
                              pleat_error *error);
void optimizer_free(optimizer *o);

/* Takes the step after model->run.step, but does not count it. */
void optimizer_step(const optimizer *o, const pleat_model *model, const float *gradient,
                    double rate);

/* Brings the model's weights and moments up to date with their mirrors. */
pleat_status optimizer_copy_back(const optimizer *o, pleat_model *model, pleat_error *error);

/* The rate of step `step`, counted from 0, in a run of `steps`. */
double scheduled_rate(const pleat_train_options *options, int64_t step, int64_t steps);
