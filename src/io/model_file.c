#include "io/model_file.h"

#include <math.h>

#include "base/memory.h"
#include "io/json.h"
#include "io/model_metadata.h"
#include "io/safetensors.h"

#define FORMAT_VERSION 1
#define KEY_FORMAT "pleat.format"
#define KEY_GRAPH "pleat.graph"

static json_t *metadata_of(const pleat_model *model)
{
    text_buffer description = {0};
    description_format(&model->graph, &description);
    json_t *metadata =
        json_pack("{s:o, s:s, s:o, s:o}", KEY_FORMAT, json_sprintf("%d", FORMAT_VERSION), KEY_GRAPH,
                  description.failed ? NULL : description.chars, KEY_CLASSES,
                  json_from_owned_text(classes_to_json(model)), KEY_PREPROCESSING,
                  json_from_owned_text(preprocessing_to_json(model)));
    free(description.chars);
    return metadata;
}

pleat_status model_file_save(const pleat_model *model, const char *path, pleat_error *error)
{
    const graph *g = &model->graph;
    const int64_t most = (int64_t)g->count * MAX_NODE_PARAMS;
    stored_tensor *tensors = memory_zeroed(most, sizeof *tensors);
    tensor_name *names = memory_zeroed(most, sizeof *names);
    json_t *metadata = metadata_of(model);
    pleat_status status =
        tensors && names && metadata ? PLEAT_OK : FAIL_MEMORY(error, most * KIB, path);
    int64_t count = 0;
    for (const node *n = g->nodes; n < g->nodes + g->count && status == PLEAT_OK; n++) {
        for (int i = 0; i < n->param_count; i++, count++) {
            const parameter *p = &n->params[i];
            names[count] = parameter_name(n, i);
            tensors[count] = (stored_tensor){.name = names[count].chars,
                                             .rank = p->rank,
                                             .count = p->size,
                                             .values = model->weights + p->offset};
            memcpy(tensors[count].shape, p->shape, sizeof p->shape);
        }
    }
    if (status == PLEAT_OK)
        status = safetensors_save(path, metadata, tensors, count, error);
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

static pleat_status match_tensors(const safetensors *file, pleat_model *model, pleat_error *error)
{
    for (const node *n = model->graph.nodes; n < model->graph.nodes + model->graph.count; n++) {
        for (int i = 0; i < n->param_count; i++) {
            const parameter *p = &n->params[i];
            const tensor_name name = parameter_name(n, i);
            stored_tensor *tensor = safetensors_find(file, name.chars);
            if (!tensor)
                return FAIL(error, PLEAT_ERROR_DATA, "tensor '%s' is missing", name.chars);
            if (tensor->rank != p->rank ||
                memcmp(tensor->shape, p->shape, (size_t)p->rank * sizeof *p->shape) != 0)
                return FAIL(error, PLEAT_ERROR_DATA, "tensor '%s' is %s, but the graph needs %s",
                            name.chars, format_sizes(tensor->shape, tensor->rank).chars,
                            format_sizes(p->shape, p->rank).chars);
            tensor->values = model->weights + p->offset;
        }
    }
    return PLEAT_OK;
}

static pleat_status model_from_header(const safetensors *file, pleat_model **model,
                                      pleat_error *error)
{
    int64_t version;
    if (!slice_to_sizes(slice_of(metadata_text(file, KEY_FORMAT)), &version, 1))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "these are bare weights, not a model that pleat saved: the metadata has "
                    "no " KEY_FORMAT);
    if (version > FORMAT_VERSION)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "saved in format %d, and this pleat reads up to %d; upgrade pleat",
                    (int)version, FORMAT_VERSION);
    const pleat_status status =
        model_parse(slice_of(metadata_text(file, KEY_GRAPH)), &(data_outline){0}, model, error);
    if (status == PLEAT_ERROR_ARGUMENT) {
        error_prefix(error, KEY_GRAPH);
        return error_as(error, PLEAT_ERROR_DATA);
    }
    TRY(status);
    (*model)->info.trained = 1;
    TRY(classes_from_json(metadata_text(file, KEY_CLASSES), *model, error));
    TRY(preprocessing_from_json(metadata_text(file, KEY_PREPROCESSING), *model, error));
    return match_tensors(file, *model, error);
}

pleat_status model_file_read(reader *in, pleat_model **model, pleat_error *error)
{
    safetensors file;
    pleat_model *made = NULL;
    pleat_status status = safetensors_read_header(in, &file, error);
    if (status == PLEAT_OK) {
        status = model_from_header(&file, &made, error);
        if (status == PLEAT_OK)
            status = safetensors_read_values(in, &file, error);
        else
            error_prefix(error, "%s", in->path);
    }
    safetensors_free(&file);
    if (status == PLEAT_OK)
        *model = made;
    else
        model_destroy(made);
    return status;
}
