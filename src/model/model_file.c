#include "model/model_file.h"

#include "base/memory.h"
#include "formats/json.h"
#include "model/answer_task.h"
#include "model/model_metadata.h"
#include "model/scan_metadata.h"
#include "model/training_metadata.h"

#define KEY_GRAPH "pleat.graph"

static json_t *metadata_of(const pleat_model *model, bool with_run)
{
    text_buffer description = {0};
    description_format(&model->graph, &description);
    const int version =
        (int)max64(format_version(model, false), with_run ? training_version(model) : 1);
    json_t *metadata =
        json_pack("{s:o, s:s, s:o, s:o}", KEY_FORMAT, json_sprintf("%d", version), KEY_GRAPH,
                  description.failed ? NULL : description.chars, KEY_CLASSES,
                  json_from_owned_text(classes_to_json(model)), KEY_PREPROCESSING,
                  json_from_owned_text(preprocessing_to_json(model, false)));
    free(description.chars);
    metadata = json_with(metadata, KEY_TRAINED_ON,
                         json_from_owned_text(record_to_json(&model->record, with_run)));
    if (model->task != PLEAT_TASK_AUTO)
        metadata = json_with(metadata, KEY_SCANS, json_from_owned_text(scans_to_json(model)));
    if (model->answers.task)
        metadata = json_with(metadata, KEY_TASK, json_from_owned_text(answers_to_json(model)));
    return with_run
               ? json_with(metadata, KEY_TRAINING, json_from_owned_text(training_to_json(model)))
               : metadata;
}

/* The weights that are to be used, then each arena of the run. Returns how many tensors there are.
 */
static int64_t list_tensors(const pleat_model *model, bool with_run, stored_tensor *tensors,
                            moment_name *names)
{
    const graph *g = &model->graph;
    const training_state *run = &model->run;
    const bool swaps = keeps_earlier_weights(model) && !run->best.is_swapped;
    float *const arenas[] = {swaps ? run->best.spare : model->weights, run->moments[0],
                             run->moments[1], swaps ? model->weights : run->best.spare};
    int64_t count = 0;
    for (int arena = 0; arena < (with_run ? COUNT_OF(arenas) : 1); arena++) {
        for (const node *n = g->nodes; n < g->nodes + g->count; n++) {
            for (int i = 0; i < n->param_count; i++) {
                const parameter *p = &n->params[i];
                if (arena == 0)
                    memcpy(names[count].chars, parameter_name(n, i).chars, sizeof(tensor_name));
                else
                    names[count] = name_of_moment(model, arena - 1, n, i);
                if (!names[count].chars[0])
                    continue;
                tensors[count] =
                    (stored_tensor){.name = names[count].chars,
                                    .rank = p->rank,
                                    .values = p->is_copy ? NULL : arenas[arena] + p->offset,
                                    .part = {p->first, p->first + p->size}};
                checked_product(p->shape, p->rank, &tensors[count].count);
                memcpy(tensors[count++].shape, p->shape, sizeof p->shape);
            }
        }
    }
    return count;
}

pleat_status model_file_save(const comm *parts, const pleat_model *model, const char *path,
                             const pleat_save_options *options, pleat_error *error)
{
    const int64_t most = (int64_t)model->graph.count * MAX_NODE_PARAMS * (1 + RUN_ARENAS);
    stored_tensor *tensors = memory_zeroed(most, sizeof *tensors);
    moment_name *names = memory_zeroed(most, sizeof *names);
    /* A run could not go on from rounded weights as if it had never stopped. */
    const bool with_run = model->run.step > 0 && options->dtype <= PLEAT_DTYPE_FP32;
    json_t *metadata = metadata_of(model, with_run);
    pleat_status status = comm_agree(
        parts, tensors && names && metadata ? PLEAT_OK : FAIL_MEMORY(error, most * KIB, path),
        error);
    if (status == PLEAT_OK)
        status = safetensors_save(parts, path, metadata, tensors,
                                  list_tensors(model, with_run, tensors, names), options, error);
    json_decref(metadata);
    free(tensors);
    free(names);
    return status;
}

static const char *metadata_text(const safetensors *file, const char *key)
{
    const char *text = json_string_value(json_object_get(file->metadata, key));
    return text ? text : "";
}

static pleat_status read_metadata(const safetensors *file, pleat_model **model, pleat_error *error)
{
    TRY(check_format_version(metadata_text(file, KEY_FORMAT), error));
    graph g;
    const pleat_status status =
        description_parse(slice_of(metadata_text(file, KEY_GRAPH)), &(data_outline){0}, &g, error);
    if (status == PLEAT_ERROR_ARGUMENT) {
        error_prefix(error, KEY_GRAPH);
        return error_as(error, PLEAT_ERROR_DATA);
    }
    TRY(status);
    TRY(model_create_empty(&g, model, error));
    TRY(scans_from_json(metadata_text(file, KEY_SCANS), *model, error));
    TRY(answers_from_json(metadata_text(file, KEY_TASK), true, *model, error));
    TRY(classes_from_json(metadata_text(file, KEY_CLASSES), *model, error));
    TRY(preprocessing_from_json(metadata_text(file, KEY_PREPROCESSING), *model, error));
    const char *training = metadata_text(file, KEY_TRAINING);
    if (training[0])
        TRY(training_from_json(training, *model, error));
    return trained_on_from_json(metadata_text(file, KEY_TRAINED_ON), *model, error);
}

pleat_status model_file_describe(const safetensors *file, pleat_model **model, pleat_error *error)
{
    *model = NULL;
    const pleat_status status =
        json_object_get(file->metadata, KEY_FORMAT) ? read_metadata(file, model, error) : PLEAT_OK;
    if (status != PLEAT_OK) {
        model_destroy(*model);
        *model = NULL;
    }
    return status;
}
