#include "model/model_metadata.h"

#include <math.h>
#include <string.h>

#include "formats/json.h"

static const char *const standardize_names[] = {
    [PLEAT_STANDARDIZE_CHANNEL] = "channel",
    [PLEAT_STANDARDIZE_IMAGE] = "image",
    [PLEAT_STANDARDIZE_NONE] = "none",
};

pleat_status check_format_version(const char *text, pleat_error *error)
{
    int64_t version;
    if (!slice_to_sizes(slice_of(text), &version, 1))
        return FAIL(error, PLEAT_ERROR_DATA, KEY_FORMAT " is not a version number");
    if (version > FORMAT_VERSION)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "saved in format %d, and this pleat reads up to %d; upgrade pleat",
                    (int)version, FORMAT_VERSION);
    return PLEAT_OK;
}

int format_version(const pleat_model *model, bool scaling_in_graph)
{
    const bool names_both_labels = has_one_output(model) && model->classes_are_named;
    return description_version(&model->graph) > 1 || model->preprocessing.bicubic ||
                   names_both_labels || scaling_in_graph || model->task != PLEAT_TASK_AUTO ||
                   model->answers.task
               ? 2
               : 1;
}

pleat_status trained_on_from_json(const char *text, pleat_model *model, pleat_error *error)
{
    if (text && text[0])
        TRY(record_from_json(text, &model->record, error));
    else /* a checkpoint still tells its last run's data, and a trained model has names */
        model->record = (training_record){.source = model->info.trained_on,
                                          .images = model->run.images,
                                          .unlisted = model->classes_are_named};
    model->info.trained_on = model->record.source;
    return PLEAT_OK;
}

char *classes_to_json(const pleat_model *model)
{
    json_t *classes = json_array();
    for (int64_t i = 0; i < model->classes.count && model->classes_are_named; i++)
        classes = json_appended(classes, json_string(model->classes.items[i]));
    return json_to_text(classes, 9);
}

json_t *json_of_floats(const float *values, int64_t count)
{
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++)
        list = json_appended(list, json_real(values[i]));
    return list;
}

char *preprocessing_to_json(const pleat_model *model, bool in_graph)
{
    const preprocessing *p = &model->preprocessing;
    const int64_t channels = model->info.input[0];
    json_t *object =
        json_pack("{s:s, s:o, s:o, s:I}", "standardize", standardize_names[p->standardize], "mean",
                  json_of_floats(p->mean, channels), "std", json_of_floats(p->deviation, channels),
                  "resize", (json_int_t)p->resize);
    if (p->bicubic)
        object = json_with(object, "interpolation", json_string("bicubic"));
    return json_to_text(in_graph ? json_with(object, "in_graph", json_true()) : object, 9);
}

pleat_status classes_from_json(const char *text, pleat_model *model, pleat_error *error)
{
    json_t *list;
    TRY(json_parse(slice_of(text), KEY_CLASSES, &list, error));
    name_list names = {0};
    const int64_t count = (int64_t)json_array_size(list);
    bool valid = json_is_array(list) &&
                 (count == 0 || count == shape_values(graph_output(&model->graph)) ||
                  (count == 2 && has_one_output(model)) || model->task == PLEAT_TASK_SEGMENT);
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

bool read_channel_values(const json_t *list, float *values, int64_t count, bool positive)
{
    bool valid = (int64_t)json_array_size(list) == count;
    for (int64_t i = 0; i < count && valid; i++) {
        const json_t *number = json_array_get(list, (size_t)i);
        values[i] = (float)json_number_value(number);
        valid = json_is_number(number) && isfinite(values[i]) && (!positive || values[i] > 0);
    }
    return valid;
}

bool read_interpolation(const json_t *object, bool *bicubic)
{
    const json_t *given = json_object_get(object, "interpolation");
    const char *name = json_is_string(given) ? json_string_value(given) : "";
    *bicubic = strcmp(name, "bicubic") == 0;
    return !given || *bicubic || strcmp(name, "bilinear") == 0;
}

pleat_status preprocessing_from_json(const char *text, pleat_model *model, pleat_error *error)
{
    preprocessing *p = &model->preprocessing;
    json_t *object;
    TRY(json_parse(slice_of(text), KEY_PREPROCESSING, &object, error));
    const char *name = json_string_value(json_object_get(object, "standardize"));
    int kind = PLEAT_STANDARDIZE_CHANNEL;
    while (kind < COUNT_OF(standardize_names) &&
           !(name && strcmp(name, standardize_names[kind]) == 0))
        kind++;
    p->standardize = (pleat_standardize)kind;
    const json_t *resize = json_object_get(object, "resize");
    p->resize = json_integer_value(resize);
    p->is_stated = true;
    p->in_graph = json_is_true(json_object_get(object, "in_graph"));
    const bool valid = read_interpolation(object, &p->bicubic) &&
                       (!resize || json_is_integer(resize)) && p->resize >= 0 &&
                       p->resize <= 2 * max64(model->info.input[1], model->info.input[2]) &&
                       kind < COUNT_OF(standardize_names) &&
                       read_channel_values(json_object_get(object, "mean"), p->mean,
                                           model->info.input[0], false) &&
                       read_channel_values(json_object_get(object, "std"), p->deviation,
                                           model->info.input[0], true);
    json_decref(object);
    return valid ? PLEAT_OK
                 : FAIL(error, PLEAT_ERROR_DATA, KEY_PREPROCESSING " is missing or damaged");
}
