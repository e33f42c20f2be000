/* SGD and AdamW over the tensors that are not frozen, with the schedule and clipping. */
#pragma once

#include "backend/context.h"
#include "model/model.h"

typedef struct {
    range floats; /* of the arena */
    bool is_copy;
    double squares; /* of its gradient */
} update_block;

typedef struct {
    cpu_team cpu;
    const comm *parts; /* that hold the rest of the model */
    update_block *blocks;
    int64_t count;
    struct gpu_optimizer *on_gpu; /* see optimizer_gpu.h; optional */
} optimizer;

/* For the model's recipe. Call optimizer_free even on failure. */
pleat_status optimizer_create(const cpu_team *cpu, const comm *parts, const pleat_model *model,
                              optimizer *made, pleat_error *error);
void optimizer_free(optimizer *o);

/* Takes the step after model->run.step, but does not count it. */
void optimizer_step(const optimizer *o, pleat_model *model, const float *gradient, double rate);

/* The rate of step `step`, counted from 0, in a run of `steps`. */
double scheduled_rate(const pleat_train_options *options, int64_t step, int64_t steps);
