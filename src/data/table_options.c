#include "data/table_options.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "data/labels/image_index.h"
#include "formats/class_name.h"

/* Stands for the folder of a table outside the data: exports are published, and paths are private.
 */
#define ELSEWHERE "..."

enum { TABLE, FILE_COLUMN, SPLIT_COLUMN, OPTIONS };

/* The flags' names are the keys too. */
static const char *const flags[OPTIONS] = {"labels", "file-column", "split-column"};

static const char **field_of(pleat_dataset_options *o, int option)
{
    const char **const fields[OPTIONS] = {&o->labels, &o->file_column, &o->split_column};
    return fields[option];
}

static const char *kept_value(const json_t *object, int option)
{
    return json_string_value(json_object_get(object, flags[option]));
}

/* A table that is given as the data counts as --labels. */
static pleat_dataset_options options_of(const pleat_dataset *data)
{
    pleat_dataset_options given = data->options;
    if (!given.labels && data->is_from_table && !is_folder(data->path))
        given.labels = data->path;
    return given;
}

/* Of the folder that `path` is or lies in, with a last slash. The file itself may be a link. */
static path_text real_folder(const char *path)
{
    path_text folder = path_join("", path), real;
    if (!is_folder(path))
        folder.chars[path_last(path) - path] = '\0';
    return path_join(realpath(path_join(folder.chars, ".").chars, real.chars) ? real.chars : "",
                     "");
}

static path_text place_of_table(const char *data, const char *table)
{
    const path_text root = real_folder(data), folder = real_folder(table);
    const size_t length = strlen(root.chars);
    const bool is_inside = length > 0 && strncmp(folder.chars, root.chars, length) == 0;
    return path_join(is_inside ? folder.chars + length : ELSEWHERE, path_last(table));
}

json_t *with_table_options(json_t *object, const pleat_dataset *data)
{
    pleat_dataset_options given = options_of(data);
    const path_text table =
        given.labels ? place_of_table(data->path, given.labels) : (path_text){""};
    for (int i = 0; i < OPTIONS; i++) {
        const char *value = i == TABLE ? table.chars : *field_of(&given, i);
        if (*field_of(&given, i))
            object = json_with(object, flags[i], json_string(is_utf8(value) ? value : ELSEWHERE));
    }
    return object;
}

/* One that is named as a split, such as train.csv, may have others beside it to be scored. */
static bool is_whole_table(const char *place, const char *path)
{
    return place[0] != '/' && !strstr(place, "../") &&
           split_of_words(slice_of(path_last(place))) == STORED_SPLITS && access(path, F_OK) == 0;
}

/* A number, or none, fits any table, and so does not show that this is the same one. */
static bool is_column_name(const char *value)
{
    return value[strspn(value, "0123456789")] && !is_among(value, "none");
}

bool adopt_table_options(const pleat_context *context, const json_t *object, const char *path,
                         pleat_dataset_options *options, path_text *table)
{
    if (options->folders_are_classes || options->label_pattern)
        return false;
    bool adopts = false;
    for (int i = 0; i < OPTIONS; i++) {
        const char *value = kept_value(object, i), **field = field_of(options, i);
        if (!value || *field)
            continue;
        if (i == TABLE)
            *table = path_join(path, value);
        if (i == TABLE ? !comm_any(&context->world, is_whole_table(value, table->chars))
                       : !is_column_name(value))
            continue;
        *field = i == TABLE ? table->chars : value;
        adopts = true;
    }
    return adopts;
}

void tell_of_other_table(const pleat_context *context, const json_t *object,
                         const pleat_dataset *data)
{
    const char *table = kept_value(object, TABLE);
    if (table && strncmp(table, ELSEWHERE, strlen(ELSEWHERE)) == 0 && data->is_from_table &&
        !options_of(data).labels)
        context_notice(context,
                       "the model was trained with --labels %s, and not with %s; pass it again if "
                       "it has the labels of these images",
                       table, data->name);
}

pleat_status check_table_options(const char *labelled_by, const pleat_dataset *data,
                                 pleat_error *error)
{
    pleat_dataset_options given = options_of(data);
    if (!labelled_by || given.folders_are_classes || given.label_pattern)
        return PLEAT_OK;
    json_t *object;
    TRY(json_parse(slice_of(labelled_by), "the options for labels", &object, error));
    pleat_status status = PLEAT_OK;
    for (int i = 0; i < OPTIONS && status == PLEAT_OK; i++) {
        const char *value = kept_value(object, i);
        if (value && !*field_of(&given, i))
            status = FAIL(error, PLEAT_ERROR_ARGUMENT,
                          "%s: the run that is resumed read its data with --%s '%.300s'; pass that "
                          "flag again",
                          data->name, flags[i], value);
    }
    json_decref(object);
    return status;
}
