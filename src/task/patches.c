#include "task/patches.h"

#include "base/memory.h"
#include "data/cases/declared_names.h"
#include "data/cases/fit.h"
#include "model/model_task.h"

bool patches_suit(pleat_task task, const pleat_model *model, const pleat_dataset *data)
{
    return data && data->cases ? data->info.task == task : model->task == task;
}

pleat_status bind_patches(pleat_task task, bound_task *t, pleat_error *error)
{
    const pleat_model *model = t->model;
    if (!t->data->cases)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s holds no scans with masks or targets, which a model of the task %s needs",
                    t->data->name, task_name(task));
    if (model->task != task)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s is for the task %s, but the model is not; open the model with these data",
                    t->data->name, task_name(task));
    t->target = graph_output(&model->graph);
    t->target.c = task == PLEAT_TASK_SEGMENT ? 1 : t->target.c;
    TRY(check_class_names(t->data, model, error));
    return check_cases_fit(t->data, &model->scans, error);
}

void read_patch_target(const bound_task *t, const batch *samples, int64_t i, float *to)
{
    floats_copy(to, samples->targets + i * shape_values(t->target), shape_values(t->target));
}

/* Patches are drawn at random anyway, and each has many voxels. */
pleat_status draw_patches(const bound_task *t, int64_t most, sample_draw *draw, pleat_error *error)
{
    enum { ENOUGH = 24 };
    for (; draw->count < min64(most, ENOUGH); draw->count++) {
        draw->indices[draw->count] = draw->count;
        draw->weights[draw->count] = 1;
    }
    return PLEAT_OK;
}
