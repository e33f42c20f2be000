/* The engine knows graphs and arrays. This gives it a model, and batches of a data set. */
#pragma once

#include "runtime/step.h"
#include "task/task.h"

/* As engine_create, with the model's graph, weights and split. */
pleat_status engine_create_for(pleat_context *context, const pleat_model *model,
                               const engine_setup *setup, engine *made, pleat_error *error);

/* The same with a graph that has the model's parameters in their places, at another size. */
pleat_status engine_create_on(pleat_context *context, const pleat_model *model, const graph *g,
                              const engine_setup *setup, engine *made, pleat_error *error);

/* A feed of the engine's share of the samples. A pipeline's stage may need none of their pixels. */
pleat_status feed_create_for(const engine *e, sample_source source, int64_t capacity, feed *made,
                             pleat_error *error);

typedef struct {
    const engine *e;
    const batch *samples;
    const bound_task *task; /* NULL for no loss */
} fed_batch;

/* A step's samples and its loss. `fed` must outlive the step. */
step_work work_on(const fed_batch *fed);
