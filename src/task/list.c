#include "task/list.h"

#include "data/preprocess.h"

extern const task_row task_multilabel, task_numbers, task_regression, task_segmentation, task_image,
    task_classification;

static const task_row *const tasks[] = {&task_multilabel,   &task_numbers, &task_regression,
                                        &task_segmentation, &task_image,   &task_classification};

const task_row *task_of(const pleat_model *model, const pleat_dataset *data)
{
    for (int i = 0; i < COUNT_OF(tasks); i++)
        if (tasks[i]->suits(model, data))
            return tasks[i];
    return &task_classification;
}

pleat_status task_bind(const pleat_model *model, const pleat_dataset *data, bound_task *made,
                       pleat_error *error)
{
    *made = (bound_task){.row = task_of(model, data), .model = model, .data = data};
    if (made->row != &task_segmentation && made->row != &task_image)
        TRY(check_images_fit(model, data, error));
    return made->row->bind(made, error);
}

void task_release(bound_task *t)
{
    if (t->state)
        t->row->release(t->state);
    *t = (bound_task){0};
}

loss_needs task_loss_needs(const bound_task *t, const compute_device *device)
{
    return (loss_needs){.target_floats = shape_values(t->target),
                        .scratch_floats =
                            task_loss_on(t, device)->scratch_floats + t->scratch_floats,
                        .sums_over_batch = t->row->sums_over_batch,
                        .takes_strips = t->row->takes_strips};
}
