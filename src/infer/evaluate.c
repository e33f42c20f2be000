#include "infer/evaluate.h"

#include "base/memory.h"
#include "compile/stage_cuts.h"
#include "infer/predictor.h"
#include "infer/windows/evaluate_cases.h"
#include "task/list.h"

/* As many images as make about 32 MiB in the widest layer. A power of two, so that data sets of
 * many sizes share their tuning. */
static int64_t batch_for(const graph *g, int64_t images)
{
    int64_t widest = 1, size = 1;
    for (int i = 0; i < g->count; i++)
        widest = max64(widest, shape_values(g->nodes[i].shape));
    while (size < min64(images, 512) && 2 * size * widest <= 8 * MIB)
        size *= 2;
    return size;
}

typedef struct {
    const bound_task *task;
    double *records; /* of all the samples; zeros for those of other ranks */
    float *target;
} scoring;

static pleat_status score_batch(void *user, const batch *samples, int64_t first, float *outputs,
                                pleat_error *error)
{
    const scoring *s = user;
    const bound_task *t = s->task;
    const int64_t floats = shape_values(graph_output(&t->model->graph));
    for (int64_t i = 0; i < samples->run.count; i++) {
        const int64_t place = samples->first + i;
        t->row->read_target(t, samples, i, s->target);
        t->row->score(t, outputs + place * floats, s->target,
                      s->records + (first + place) * t->record_length);
    }
    return PLEAT_OK;
}

static pleat_status fill_records(pleat_context *context, const sample_run *run, scoring *s,
                                 pleat_error *error)
{
    const pleat_model *model = s->task->model;
    /* Each rank has a share of each micro-batch. */
    const int64_t shares = max64(context->world.size / split_holders(model->split), 1) *
                           busy_micro_batches(model->split, run->count);
    pleat_predictor *p;
    TRY(predictor_create(context, model,
                         shares * batch_for(&model->graph, ceil_div(run->count, shares)), false, &p,
                         error));
    const sample_source source = samples_of_task(s->task);
    const pleat_status status = predictor_run_shares(p, &source, run, score_batch, s, error);
    /* Sums of the bits gather the records exactly. */
    if (status == PLEAT_OK)
        comm_all_reduce(&p->engine.grid.data, s->records, run->count * s->task->record_length,
                        SUM_INT64);
    predictor_destroy(p);
    return status;
}

pleat_status evaluate_samples(pleat_context *context, const bound_task *t, const sample_run *run,
                              pleat_evaluation **evaluation, pleat_error *error)
{
    const comm *world = &context->world;
    const size_t record_bytes = (size_t)t->record_length * sizeof(double);
    scoring s = {t, memory_zeroed(run->count, record_bytes), floats_alloc(shape_values(t->target))};
    *evaluation = NULL;
    pleat_status status = comm_agree(
        world,
        s.records && s.target
            ? PLEAT_OK
            : FAIL_MEMORY(error, (double)run->count * (double)record_bytes, "the scores"),
        error);
    if (status == PLEAT_OK)
        status = fill_records(context, run, &s, error);
    if (status == PLEAT_OK)
        status =
            comm_agree(world, t->row->sum_up(t, s.records, run->count, evaluation, error), error);
    if (status != PLEAT_OK) {
        free(*evaluation);
        *evaluation = NULL;
    }
    free(s.records);
    free(s.target);
    return status;
}

pleat_status evaluate(pleat_context *context, const pleat_model *model, const pleat_dataset *data,
                      pleat_evaluation **evaluation, pleat_error *error)
{
    if (data->cases) {
        const pleat_window_options options = default_window_options();
        return evaluate_cases(context, model, data, &options, evaluation, error);
    }
    bound_task t;
    pleat_status status = comm_agree(&context->world, task_bind(model, data, &t, error), error);
    if (status == PLEAT_OK)
        status = evaluate_samples(context, &t, &(sample_run){.count = data->images.count},
                                  evaluation, error);
    task_release(&t);
    return status;
}
