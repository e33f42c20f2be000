#include "data/table_options.h"

#include <stdlib.h>

#include "base/content_hash.h"
#include "formats/class_name.h"

#define KEY_OF_DATA "of_data"

enum { TABLE, FILE_COLUMN, SPLIT_COLUMN, GROUP_COLUMN, OPTIONS };

/* The flags' names are the keys too. */
static const char *const flags[OPTIONS] = {"labels", "file-column", "split-column", "group-column"};

static const char **field_of(pleat_dataset_options *o, int option)
{
    const char **const fields[OPTIONS] = {&o->labels, &o->file_column, &o->split_column,
                                          &o->group_column};
    return fields[option];
}

static const char *kept_value(const json_t *kept, int option)
{
    return json_string_value(json_object_get(kept, flags[option]));
}

static path_text real_path(const char *path)
{
    path_text real;
    return realpath(path, real.chars) ? real : path_join("", path);
}

/* A hash, since exports are published. It is the same wherever the data are moved. */
static json_int_t name_of_data(const char *path)
{
    const path_text real = real_path(path);
    const char *name = path_last(real.chars);
    return (json_int_t)(hash_content(0, name, strlen(name)) >> 32);
}

/* Its path inside the data. Of one elsewhere, only ".../NAME" is kept. */
static path_text place_of_table(const char *data, const char *table)
{
    const path_text folder = path_join(real_path(data).chars, ""), file = real_path(table);
    const size_t length = strlen(folder.chars);
    return strncmp(file.chars, folder.chars, length) == 0 ? path_join("", file.chars + length)
                                                          : path_join("...", path_last(table));
}

json_t *with_table_options(json_t *object, const pleat_dataset *data)
{
    pleat_dataset_options given = data->options;
    if (data->grouped_by[0]) /* the record has that by itself; what is left is "none" */
        given.group_column = NULL;
    if (!data->path ||
        !(given.labels || given.file_column || given.split_column || given.group_column))
        return object;
    const path_text table =
        given.labels ? place_of_table(data->path, given.labels) : (path_text){""};
    given.labels = given.labels ? table.chars : NULL;
    json_t *kept = json_pack("{s:I}", "name", name_of_data(data->path));
    for (int i = 0; i < OPTIONS; i++) {
        const char *value = *field_of(&given, i);
        if (value)
            kept = json_with(kept, flags[i], json_string(is_utf8(value) ? value : "..."));
    }
    return json_with(object, KEY_OF_DATA, kept);
}

pleat_status adopt_table_options(const pleat_context *context, const json_t *object,
                                 const char *path, pleat_dataset_options *options, path_text *table,
                                 pleat_error *error)
{
    const json_t *kept = json_object_get(object, KEY_OF_DATA);
    const bool is_its_data =
        kept && json_integer_value(json_object_get(kept, "name")) == name_of_data(path);
    if (!comm_any(&context->world, is_its_data) || options->folders_are_classes ||
        options->label_pattern)
        return PLEAT_OK;
    text_buffer adopted = {0};
    for (int i = 0; i < OPTIONS; i++) {
        const char *value = kept_value(kept, i), **field = field_of(options, i);
        if (!value || *field)
            continue;
        if (i == TABLE && (strncmp(value, "...", 3) == 0 || strstr(value, "../")))
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "%s: the model was trained on data of this name with --labels %.300s; pass "
                        "--labels with that table or another, or --folders-are-classes",
                        path, value);
        if (i == TABLE)
            *table = path_join(path, value);
        *field = i == TABLE ? table->chars : value;
        text_append(&adopted, " --%s '%.300s'", flags[i], *field);
    }
    if (adopted.chars && !adopted.failed)
        context_notice(context, "%s is read as in the model's last run, with%s", path,
                       adopted.chars);
    free(adopted.chars);
    return PLEAT_OK;
}

pleat_status check_table_options(const char *labelled_by, const pleat_dataset *data,
                                 pleat_error *error)
{
    pleat_dataset_options given = data->options;
    if (!labelled_by || given.folders_are_classes || given.label_pattern)
        return PLEAT_OK;
    json_t *object;
    TRY(json_parse(slice_of(labelled_by), "the options for labels", &object, error));
    pleat_status status = PLEAT_OK;
    for (int i = 0; i < OPTIONS && status == PLEAT_OK; i++) {
        const char *value = kept_value(json_object_get(object, KEY_OF_DATA), i);
        if (value && !*field_of(&given, i))
            status = FAIL(error, PLEAT_ERROR_ARGUMENT,
                          "%s: the run that is resumed read its data with --%s '%.300s'; pass that "
                          "flag again",
                          data->name, flags[i], value);
    }
    json_decref(object);
    return status;
}
