/* A new model with several labels, or with numbers, for an image. */
#include <math.h>

#include "base/memory.h"
#include "data/answers.h"
#include "model/answer_task.h"
#include "model/model_task.h"
#include "open/opening.h"

pleat_status settle_answers(opening *o, pleat_error *error)
{
    const pleat_dataset *data = o->options->data;
    const pleat_model *known = described(o);
    const pleat_task asked = (pleat_task)o->options->task,
                     stored = known ? known->answers.task : PLEAT_TASK_AUTO,
                     of_data = !data ? PLEAT_TASK_AUTO : data->answers.task;
    const bool learns = o->options->fine_tune && data && o->weights != &o->checkpoint;
    const pleat_task task = asked ? asked : learns ? of_data : stored ? stored : of_data;
    if (stored && task != stored && !learns)
        return FAIL(error, PLEAT_ERROR_DATA, "%s was trained for the task %s, not %s",
                    o->weights->in.path, task_name(stored), task_name(task));
    if (!stored && is_task_of_answers(task) && known && known->classes_are_named && !learns &&
        (task == PLEAT_TASK_REGRESSION || known->info.output_kind == PLEAT_OUTPUT_SOFTMAX))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "%s was trained to give an image one class, not for the task %s",
                    o->weights->in.path, task_name(task));
    /* Arrays as targets have the shape of any output, and are fitted as they are. */
    const bool fits_arrays = data && dataset_has_targets(data) && !(stored && !learns);
    o->answers = is_task_of_answers(task) && !fits_arrays ? task : PLEAT_TASK_AUTO;
    return PLEAT_OK;
}

static void fit_units(const pleat_dataset *data, pleat_model *model)
{
    const double count = (double)data->images.count;
    for (int64_t k = 0; k < data->classes.count; k++) {
        double sum = 0, squares = 0;
        for (int64_t i = 0; i < data->images.count; i++)
            sum += answer_numbers(data, i)[k];
        for (int64_t i = 0; i < data->images.count; i++) {
            const double gap = answer_numbers(data, i)[k] - sum / count;
            squares += gap * gap;
        }
        const float deviation = (float)sqrt(squares / count);
        model->answers.mean[k] = (float)(sum / count);
        model->answers.deviation[k] = isnormal(deviation) ? deviation : 1;
    }
}

pleat_status fill_answers(const opening *o, pleat_error *error)
{
    pleat_model *model = o->model;
    const pleat_dataset *data = o->options->data;
    const pleat_model *known = o->new_head ? NULL : described(o);
    const bool is_new = !o->weights || o->new_head;
    TRY(model_set_answers(model, o->answers, error));
    const int64_t outputs = model->info.output[0];
    /* A classifier with a single output names its own class last. */
    if (known && known->classes_are_named && known->classes.count >= outputs)
        TRY(model_set_classes(
            model,
            &(name_list){.items = known->classes.items + known->classes.count - outputs,
                         .count = outputs},
            error));
    else if (data && (is_new || data->classes.count == outputs))
        TRY(model_set_classes(model, &data->classes, error));
    else
        TRY(model_set_classes(model, &(name_list){0}, error));
    if (model->answers.mean && known && known->answers.mean && known->info.classes == outputs)
        floats_copy(model->answers.mean, known->answers.mean, 2 * outputs);
    else if (model->answers.mean && is_new && data && data->answers.numbers)
        fit_units(data, model);
    return PLEAT_OK;
}
