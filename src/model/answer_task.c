#include "model/answer_task.h"

#include "base/memory.h"
#include "formats/json.h"
#include "model/model_metadata.h"
#include "model/model_task.h"
#include "model/outputs.h"

static pleat_status check_end(const graph *g, pleat_task task, pleat_error *error)
{
    const tensor_shape output = graph_output(g);
    if (shape_pixels(output) > 1 || output.c > MAX_CLASSES)
        return FAIL(
            error, PLEAT_ERROR_DATA,
            "the network ends in %s, but the task %s needs one value for each of at most %d "
            "answers; add 'dense outputs=classes'",
            format_shape(output).chars, task_name(task), MAX_CLASSES);
    if (graph_last_softmax(g) || (task == PLEAT_TASK_REGRESSION && graph_last_sigmoid(g)))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "the network ends in a %s, which the task %s has no use for; leave that out",
                    graph_last_softmax(g) ? "softmax" : "sigmoid", task_name(task));
    return PLEAT_OK;
}

pleat_status model_set_answers(pleat_model *model, pleat_task task, pleat_error *error)
{
    TRY(check_end(&model->graph, task, error));
    model->info.task = model->answers.task = task;
    if (task == PLEAT_TASK_MULTILABEL) {
        if (model->info.output_kind == PLEAT_OUTPUT_SOFTMAX)
            model->info.output_kind = PLEAT_OUTPUT_SIGMOID;
        return PLEAT_OK;
    }
    const int64_t count = model->info.output[0];
    if (!(model->answers.mean = memory_zeroed(2 * count, sizeof(float))))
        return FAIL_MEMORY(error, float_bytes(2 * count), "the model");
    model->answers.deviation = model->answers.mean + count;
    for (int64_t k = 0; k < count; k++)
        model->answers.deviation[k] = 1;
    return PLEAT_OK;
}

void model_restore_units(const pleat_model *model, float *outputs, int64_t samples)
{
    const float *mean = model->answers.mean, *deviation = model->answers.deviation;
    for (int64_t i = 0; mean && outputs && i < samples; i++)
        for (int64_t k = 0; k < model->info.classes; k++, outputs++)
            *outputs = *outputs * deviation[k] + mean[k];
}

char *answers_to_json(const pleat_model *model)
{
    json_t *object = json_pack("{s:s}", "task", task_name(model->answers.task));
    const int64_t count = model->info.classes;
    if (model->answers.mean)
        object = json_with(json_with(object, "mean", json_of_floats(model->answers.mean, count)),
                           "std", json_of_floats(model->answers.deviation, count));
    return json_to_text(object, 9);
}

static pleat_status take_object(const json_t *object, bool units, pleat_model *model,
                                pleat_error *error)
{
    const char *name = json_string_value(json_object_get(object, "task"));
    const pleat_task task = name && strcmp(name, task_name(PLEAT_TASK_MULTILABEL)) == 0
                                ? PLEAT_TASK_MULTILABEL
                                : PLEAT_TASK_REGRESSION;
    if (!name || strcmp(name, task_name(task)) != 0 || model->task != PLEAT_TASK_AUTO)
        return FAIL(error, PLEAT_ERROR_DATA, KEY_TASK " names no task that this model can have");
    TRY(model_set_answers(model, task, error));
    const int64_t count = model->info.output[0];
    const bool valid =
        task == PLEAT_TASK_MULTILABEL || !units ||
        (read_channel_values(json_object_get(object, "mean"), model->answers.mean, count, false) &&
         read_channel_values(json_object_get(object, "std"), model->answers.deviation, count,
                             true));
    return valid ? PLEAT_OK
                 : FAIL(error, PLEAT_ERROR_DATA, KEY_TASK " lacks a mean or a std for an output");
}

pleat_status answers_from_json(const char *text, bool units, pleat_model *model, pleat_error *error)
{
    if (!text || !text[0])
        return PLEAT_OK;
    json_t *object;
    TRY(json_parse(slice_of(text), KEY_TASK, &object, error));
    const pleat_status status = take_object(object, units, model, error);
    json_decref(object);
    return status;
}
