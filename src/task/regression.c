/* The network's first output is fitted to an array for each sample, by the mean squared error. */
#include "data/companions.h"
#include "task/gpu/misses.h"
#include "task/task.h"

static bool suits(const pleat_model *model, const pleat_dataset *data)
{
    return data && dataset_has_targets(data);
}

static pleat_status bind(bound_task *t, pleat_error *error)
{
    t->target = graph_output(&t->model->graph);
    t->record_length = 1;
    return PLEAT_OK;
}

static void read_target(const bound_task *t, const batch *samples, int64_t i, float *to)
{
    companion_read(t->data, 0, sample_index(&samples->run, i), &t->model->graph, to);
}

static void score(const bound_task *t, const float *output, const float *target, double *record)
{
    *record = mean_miss(SQUARED_MISSES, t, output, target);
}

const task_row task_regression = {
    .name = "regression",
    .suits = suits,
    .bind = bind,
    .read_target = read_target,
    .loss = {[BACKEND_CPU] = {squared_loss_on_cpu},
             [BACKEND_GPU] = {squared_loss_on_gpu, .scratch_floats = MISS_GROUPS}},
    .takes_strips = true,
    .score = score,
    .sum_up = sum_up_losses,
};
