#include "task/answer_records.h"

#include <math.h>

#include "base/memory.h"
#include "data/classes.h"
#include "model/model_task.h"

pleat_status bind_answers(bound_task *t, pleat_error *error)
{
    const pleat_model *model = t->model;
    const pleat_task task = model->answers.task;
    if (t->data->answers.task != task && !(task == PLEAT_TASK_MULTILABEL && t->data->labels))
        return FAIL(
            error, PLEAT_ERROR_DATA,
            "%s does not have %s for each image, which a model of the task %s needs; a table "
            "gives them with --task %s",
            t->data->name, task == PLEAT_TASK_MULTILABEL ? "labels" : "numbers", task_name(task),
            task_name(task));
    t->record_length = 1 + model->info.classes;
    answer_places *places = t->state = calloc(1, sizeof *places);
    if (!places)
        return FAIL_MEMORY(error, sizeof *places, "the classes");
    return dataset_match_classes(t->data, &model->classes, model->classes_are_named,
                                 &places->outputs, error);
}

void release_answers(void *state)
{
    answer_places *places = state;
    free(places->outputs);
    free(places->positives);
    free(places);
}

pleat_status sum_up_answers(const bound_task *t, const double *records, int64_t count,
                            size_t score_bytes, pleat_evaluation **made, pleat_error *error)
{
    const int64_t classes = t->model->info.classes, values = count * classes,
                  head = (int64_t)(sizeof **made + (size_t)classes * score_bytes),
                  bytes = head + float_bytes(count + 2 * values);
    pleat_evaluation *r = *made = memory_zeroed(bytes, 1);
    if (!r)
        return FAIL_MEMORY(error, bytes, "the scores");
    *r = blank_evaluation(t->model->answers.task, count, classes);
    r->losses = (float *)((char *)r + head);
    r->answers = r->losses + count;
    r->truths = r->answers + values;
    for (int64_t i = 0; i < count; i++) {
        const double *record = records + i * t->record_length;
        if (!isfinite(*record))
            return output_is_not_finite(t, i, error);
        r->losses[i] = (float)*record;
        r->loss += *record / (double)count;
        floats_copy(r->answers + i * classes, outputs_in(record), classes);
        floats_copy(r->truths + i * classes, truths_in(t, record), classes);
    }
    return PLEAT_OK;
}
