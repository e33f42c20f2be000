#include "data/label_options.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "comm/sameness.h"
#include "data/open.h"
#include "data/table_options.h"
#include "formats/class_name.h"
#include "formats/json.h"
#include "formats/onnx/message.h"
#include "formats/safetensors.h"
#include "model/model_metadata.h"

pleat_status label_options_to_json(const pleat_dataset *data, char **text, pleat_error *error)
{
    const pleat_dataset_options *options = &data->options;
    json_t *object = with_table_options(json_object(), data);
    const char *const texts[][2] = {{"column", options->label_column},
                                    {"separator", options->label_separator},
                                    {"pattern", options->label_pattern}};
    for (int i = 0; i < COUNT_OF(texts); i++)
        if (texts[i][1] && is_utf8(texts[i][1]))
            object = json_with(object, texts[i][0], json_string(texts[i][1]));
    if (options->blanks)
        object = json_with(object, "blanks", json_integer(options->blanks));
    if (options->uncertain)
        object = json_with(object, "uncertain", json_integer(options->uncertain));
    if (options->alpha)
        object = json_with(object, "alpha", json_integer(options->alpha));
    if (options->task == PLEAT_TASK_CLASSIFY) /* a model has any other task by itself */
        object = json_with(object, "task", json_string("classify"));
    const bool is_empty = object && json_object_size(object) == 0;
    *text = is_empty ? NULL : json_to_text(json_incref(object), 9);
    json_decref(object);
    return *text || is_empty ? PLEAT_OK : FAIL_MEMORY(error, KIB, "the options for labels");
}

/* Either may be NULL. */
typedef struct {
    json_t *options, *classes;
} remembered;

static json_t *parsed(const char *text)
{
    json_t *value = NULL;
    return text && json_parse(slice_of(text), "", &value, NULL) == PLEAT_OK ? value : NULL;
}

static remembered from_metadata(const char *trained_on, const char *classes)
{
    json_t *record = trained_on && strstr(trained_on, KEY_LABELLED_BY) ? parsed(trained_on) : NULL;
    json_t *options = json_incref(json_object_get(record, KEY_LABELLED_BY));
    json_decref(record);
    return (remembered){options, options ? parsed(classes) : NULL};
}

/* Any fault of the file is left for opening the model to report. */
static remembered recall(const char *path)
{
    remembered found = {0};
    struct stat about;
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode))
        return found;
    reader in;
    safetensors tensors = {0};
    onnx_file onnx;
    pleat_error ignored;
    const bool is_open = reader_open(path, &in, &ignored) == PLEAT_OK;
    if (is_open && is_safetensors(&in)) {
        if (safetensors_read_header(&in, &tensors, &ignored) == PLEAT_OK)
            found =
                from_metadata(json_string_value(json_object_get(tensors.metadata, KEY_TRAINED_ON)),
                              json_string_value(json_object_get(tensors.metadata, KEY_CLASSES)));
        safetensors_free(&tensors);
    } else if (is_open && is_onnx(&in) && message_read(&in, &onnx, &ignored) == PLEAT_OK) {
        const Onnx__Model *m = onnx.model;
        found = from_metadata(entry_value(m->metadata_props, m->n_metadata_props, KEY_TRAINED_ON),
                              entry_value(m->metadata_props, m->n_metadata_props, KEY_CLASSES));
        message_free(&onnx);
    }
    reader_close(&in);
    return found;
}

/* Fills what the caller left open. False if the caller has chosen other labels. */
static bool adopt(const json_t *kept, pleat_dataset_options *o)
{
    const char *column = json_string_value(json_object_get(kept, "column")),
               *separator = json_string_value(json_object_get(kept, "separator")),
               *pattern = json_string_value(json_object_get(kept, "pattern"));
    if (!kept || o->folders_are_classes || o->label_pattern ||
        (o->label_column && !(column && strcmp(column, o->label_column) == 0)) ||
        (pattern && (o->labels || o->file_column || o->split_column || o->group_column)))
        return false;
    o->label_column = column;
    o->label_pattern = pattern;
    if (!o->label_separator && separator && strlen(separator) == 1)
        o->label_separator = separator;
    const uint64_t blanks = (uint64_t)json_integer_value(json_object_get(kept, "blanks")),
                   uncertain = (uint64_t)json_integer_value(json_object_get(kept, "uncertain"));
    if (!o->blanks && blanks <= PLEAT_MARK_SKIP)
        o->blanks = (int64_t)blanks;
    if (!o->uncertain && uncertain <= PLEAT_MARK_YES)
        o->uncertain = (int64_t)uncertain;
    if (o->task == PLEAT_TASK_AUTO && json_object_get(kept, "task"))
        o->task = PLEAT_TASK_CLASSIFY;
    return true;
}

/* A pattern fits many names by chance, as '{label}.*' does cat/7.png. */
static bool has_known_class(const pleat_dataset *data, const json_t *classes)
{
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const char *name = json_string_value(json_array_get(classes, i));
        if (name && names_find(&data->classes, name, 0) >= 0)
            return true;
    }
    return false;
}

/* Of CSV files, only those with all pixels in one cell have a rule. */
static bool has_columns(const pleat_dataset *data)
{
    return data->is_from_table || (data->rule && strcmp(data->format, "csv") == 0);
}

static pleat_status refuse_reading(const pleat_dataset_options *o, const pleat_error *cause,
                                   pleat_error *error)
{
    const char *flag = o->label_pattern  ? "pattern"
                       : o->label_column ? "column"
                                         : "separator",
               *value = o->label_pattern  ? o->label_pattern
                        : o->label_column ? o->label_column
                                          : o->label_separator;
    return FAIL(error, cause->status,
                "%.700s. The model was trained with --label-%s '%.120s', which holds unless you "
                "pass --label-column, --label-pattern or --folders-are-classes",
                cause->message, flag, value);
}

/* Data that the model's options do not fit may have labels of another kind, such as folders. But
 * no other column stands in for the model's. */
static pleat_status open_as_trained(const pleat_context *context, const char *path,
                                    const remembered *kept, const pleat_dataset_options *given,
                                    const pleat_dataset_options *adopted, pleat_dataset *data,
                                    pleat_error *error)
{
    if (!adopted->label_column && !adopted->label_pattern && !adopted->label_separator)
        return dataset_open(context, path, adopted, data, error);
    pleat_error cause, plain_cause;
    const pleat_status status = dataset_open(context, path, adopted, data, &cause);
    if (status == PLEAT_OK && (!adopted->label_pattern || has_known_class(data, kept->classes)))
        return PLEAT_OK;
    pleat_dataset plain = {.is_reopened = true};
    const pleat_status plain_status = dataset_open(context, path, given, &plain, &plain_cause);
    const bool serves =
        plain_status == PLEAT_OK && (adopted->label_pattern || !has_columns(&plain));
    dataset_clear(serves ? data : &plain);
    if (serves) {
        *data = plain;
        for (int64_t i = 0; i < data->remarks.count && given->split != PLEAT_SPLIT_TRAIN; i++)
            context_notice(context, "%s", data->remarks.items[i]);
    }
    if (serves || status == PLEAT_OK)
        return PLEAT_OK;
    return plain_status != PLEAT_OK && strcmp(cause.message, plain_cause.message) == 0
               ? FAIL(error, status, "%s", cause.message)
               : refuse_reading(adopted, &cause, error);
}

static pleat_status open_with_its_labels(const pleat_context *context, const char *path,
                                         const remembered *kept, const pleat_dataset_options *given,
                                         pleat_dataset *data, pleat_error *error)
{
    pleat_dataset_options adopted = *given;
    return adopt(kept->options, &adopted)
               ? open_as_trained(context, path, kept, given, &adopted, data, error)
               : dataset_open(context, path, given, data, error);
}

/* Data with no table, or one that lacks the model's columns, are other data, and open as usual. Any
 * other fault stands: to pass over a mistyped split would be to mix the splits. */
static pleat_status open_with_its_table(const pleat_context *context, const char *path,
                                        const remembered *kept, const pleat_dataset_options *given,
                                        pleat_dataset *data, pleat_error *error)
{
    pleat_dataset_options adopted = *given;
    path_text table;
    if (!adopt_table_options(context, kept->options, path, &adopted, &table))
        return open_with_its_labels(context, path, kept, given, data, error);
    pleat_error cause;
    const pleat_status status = open_with_its_labels(context, path, kept, &adopted, data, &cause);
    if (status == PLEAT_OK)
        return PLEAT_OK;
    dataset_clear(data);
    TRY(open_with_its_labels(context, path, kept, given, data, error));
    return status == PLEAT_ERROR_ARGUMENT || !has_columns(data)
               ? PLEAT_OK
               : FAIL(error, status, "%s", cause.message);
}

pleat_status dataset_open_for_model(const pleat_context *context, const char *path,
                                    const char *model, const pleat_dataset_options *options,
                                    pleat_dataset *data, pleat_error *error)
{
    const remembered kept = recall(model);
    /* Ranks with different models must still make the same calls, until that is reported. */
    char *text = kept.options ? json_to_text(json_incref(kept.options), 9) : NULL;
    const bool ranks_agree = comm_find_difference(&context->world, text ? text : "").rank == 0;
    free(text);
    pleat_dataset_options given = *options;
    const uint64_t alpha = (uint64_t)json_integer_value(json_object_get(kept.options, "alpha"));
    if (ranks_agree && !given.alpha && alpha <= PLEAT_ALPHA_KEEP)
        given.alpha = (int64_t)alpha; /* whichever labels are chosen */
    const pleat_status status = ranks_agree
                                    ? open_with_its_table(context, path, &kept, &given, data, error)
                                    : dataset_open(context, path, &given, data, error);
    if (status == PLEAT_OK)
        tell_of_other_table(context, kept.options, data);
    json_decref(kept.options);
    json_decref(kept.classes);
    return status;
}
