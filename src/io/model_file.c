#include "io/model_file.h"

#include <math.h>

#include "base/memory.h"
#include "io/safetensors.h"

#define FORMAT_VERSION 1
#define KEY_FORMAT "pleat.format"
#define KEY_GRAPH "pleat.graph"
#define KEY_CLASSES "pleat.classes"
#define KEY_PREPROCESSING "pleat.preprocessing"

static const char *const standardize_names[] = {
    [PLEAT_STANDARDIZE_CHANNEL] = "channel",
    [PLEAT_STANDARDIZE_IMAGE] = "image",
    [PLEAT_STANDARDIZE_NONE] = "none",
};

/* Jansson passes NULL along, so a failed allocation anywhere below ends as NULL metadata. */

/* Metadata values are strings, so structures are nested as JSON text. Consumes `value`. */
static json_t *nested(json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_REAL_PRECISION(9));
    json_t *string = json_string(text);
    free(text);
    json_decref(value);
    return string;
}

static json_t *appended(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *metadata_of(const pleat_model *model)
{
    const preprocessing *p = &model->preprocessing;
    json_t *classes = json_array(), *mean = json_array(), *deviation = json_array();
    for (int64_t i = 0; i < model->classes.count; i++)
        classes = appended(classes, json_string(model->classes.items[i]));
    for (int64_t c = 0; c < model->info.input[0]; c++) {
        mean = appended(mean, json_real(p->mean[c]));
        deviation = appended(deviation, json_real(p->deviation[c]));
    }
    text_buffer description = {0};
    description_format(&model->graph, &description);
    json_t *metadata = json_pack(
        "{s:o, s:s, s:o, s:o}", KEY_FORMAT, json_sprintf("%d", FORMAT_VERSION), KEY_GRAPH,
        description.failed ? NULL : description.chars, KEY_CLASSES, nested(classes),
        KEY_PREPROCESSING,
        nested(json_pack("{s:s, s:o, s:o}", "standardize", standardize_names[p->standardize],
                         "mean", mean, "std", deviation)));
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

static pleat_status read_classes(const safetensors *file, pleat_model *model, pleat_error *error)
{
    json_t *list = json_loads(metadata_text(file, KEY_CLASSES), 0, NULL);
    name_list names = {0};
    const int64_t count = (int64_t)json_array_size(list);
    bool valid =
        json_is_array(list) && (count == 0 || count == image_size(graph_output(&model->graph)));
    pleat_status status = PLEAT_OK;
    for (int64_t i = 0; i < count && valid && status == PLEAT_OK; i++) {
        const char *name = json_string_value(json_array_get(list, (size_t)i));
        valid = name;
        status = valid ? names_add(&names, name, error) : status;
    }
    if (status == PLEAT_OK)
        status = valid ? model_set_classes(model, &names, error)
                       : FAIL(error, PLEAT_ERROR_DATA,
                              KEY_CLASSES " is not a list with one name for each output");
    names_free(&names);
    json_decref(list);
    return status;
}

static bool read_numbers(const json_t *list, float *values, int64_t count, bool positive)
{
    bool valid = (int64_t)json_array_size(list) == count;
    for (int64_t i = 0; i < count && valid; i++) {
        const json_t *number = json_array_get(list, (size_t)i);
        values[i] = (float)json_number_value(number);
        valid = json_is_number(number) && isfinite(values[i]) && (!positive || values[i] > 0);
    }
    return valid;
}

static pleat_status read_preprocessing(const safetensors *file, pleat_model *model,
                                       pleat_error *error)
{
    preprocessing *p = &model->preprocessing;
    json_t *object = json_loads(metadata_text(file, KEY_PREPROCESSING), 0, NULL);
    const char *name = json_string_value(json_object_get(object, "standardize"));
    int kind = 0;
    while (kind < COUNT_OF(standardize_names) &&
           !(name && strcmp(name, standardize_names[kind]) == 0))
        kind++;
    p->standardize = (pleat_standardize)kind;
    const bool valid =
        kind < COUNT_OF(standardize_names) &&
        read_numbers(json_object_get(object, "mean"), p->mean, model->info.input[0], false) &&
        read_numbers(json_object_get(object, "std"), p->deviation, model->info.input[0], true);
    json_decref(object);
    return valid ? PLEAT_OK
                 : FAIL(error, PLEAT_ERROR_DATA, KEY_PREPROCESSING " is missing or damaged");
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
        model_create(slice_of(metadata_text(file, KEY_GRAPH)), &(data_outline){0}, model, error);
    if (status == PLEAT_ERROR_ARGUMENT) {
        error_prefix(error, KEY_GRAPH);
        return error_as(error, PLEAT_ERROR_DATA);
    }
    TRY(status);
    (*model)->info.trained = 1;
    TRY(read_classes(file, *model, error));
    TRY(read_preprocessing(file, *model, error));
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
