#include "data/cases/dataset_json.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "formats/class_name.h"
#include "formats/directory.h"
#include "formats/json.h"
#include "formats/text_file.h"

sizes_text format_label(int32_t label)
{
    sizes_text text;
    if (label_is_colour(label))
        snprintf(text.chars, sizeof text.chars, "#%06x", (unsigned)(label - LABEL_IS_COLOUR));
    else
        snprintf(text.chars, sizeof text.chars, "%d", label);
    return text;
}

static bool label_of_real(double value, int32_t *label)
{
    const bool is_label = fabs(value) < LABEL_IS_COLOUR && value == floor(value);
    *label = is_label ? (int32_t)value : 0;
    return is_label;
}

static bool label_of_text(const char *text, int32_t *label)
{
    if (text[0] == '#' && strlen(text) == 7 && strspn(text + 1, "0123456789abcdefABCDEF") == 6) {
        *label = label_of_colour((int32_t)strtol(text + 1, NULL, 16));
        return true;
    }
    double value;
    return slice_to_real(slice_trim(slice_of(text)), &value) && label_of_real(value, label);
}

static bool label_of_json(const json_t *value, int32_t *label)
{
    if (json_array_size(value) == 1)
        value = json_array_get(value, 0);
    return json_is_string(value)
               ? label_of_text(json_string_value(value), label)
               : json_is_number(value) && label_of_real(json_number_value(value), label);
}

/* The member with one of these names, in any letter case and with any blanks around it. */
static json_t *member(json_t *object, const char *names)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        if (is_listed(slice_trim(slice_of(json_object_iter_key(at))), names) &&
            !json_is_null(json_object_iter_value(at)))
            return json_object_iter_value(at);
    return NULL;
}

/* Moves the last class, which has this label, to its place. */
static pleat_status place_class(dataset_json *d, int32_t label, pleat_error *error)
{
    char **names = d->classes.items;
    int64_t at = d->classes.count - 1;
    char *name = names[at];
    for (int64_t i = 0; i < at; i++) {
        if (d->labels[i] == label)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "'%s' and '%s' both have the label %s; give each its own", names[i], name,
                        format_label(label).chars);
        if (strcmp(names[i], name) == 0)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "the labels %s and %s are both called '%s'; give each its own name",
                        format_label(d->labels[i]).chars, format_label(label).chars, name);
    }
    for (; at > 0 && label_precedes(label, d->labels[at - 1]); at--) {
        names[at] = names[at - 1];
        d->labels[at] = d->labels[at - 1];
    }
    names[at] = name;
    d->labels[at] = label;
    return PLEAT_OK;
}

static pleat_status add_class(dataset_json *d, const char *name, int32_t label, pleat_error *error)
{
    const slice bare = slice_trim(slice_of(name));
    if (is_listed(bare, "ignore") && !d->has_ignored_label) {
        d->has_ignored_label = true;
        d->ignored_label = label;
        return PLEAT_OK;
    }
    if (d->classes.count == MAX_SCAN_CLASSES)
        return FAIL(error, PLEAT_ERROR_DATA, "it has over the limit of %d classes",
                    MAX_SCAN_CLASSES);
    if (bare.length > MAX_LABEL_BYTES)
        return FAIL(error, PLEAT_ERROR_DATA, "the name of label %s is over the limit of %d bytes",
                    format_label(label).chars, MAX_LABEL_BYTES);
    TRY(names_add_tidy(&d->classes, bare.length ? name : format_label(label).chars, error));
    return place_class(d, label, error);
}

/* The Decathlon has "1": "liver", and nnU-Net "liver": 1. */
static pleat_status add_member(dataset_json *d, const char *key, const json_t *value,
                               pleat_error *error)
{
    int32_t label;
    if (json_array_size(value) > 1)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "'%s' is a region of several labels, and pleat has no training by regions; "
                    "list each label as a class of its own",
                    key);
    if (json_is_string(value) && label_of_text(key, &label))
        return add_class(d, json_string_value(value), label, error);
    if (label_of_json(value, &label))
        return add_class(d, key, label, error);
    return FAIL(error, PLEAT_ERROR_DATA,
                "the label '%s' has no whole number; write it as \"liver\": 1, or \"1\": \"liver\"",
                key);
}

/* It is the class of that name, or else label 0, which need not be listed. */
static pleat_status put_background_first(dataset_json *d, pleat_error *error)
{
    char **names = d->classes.items;
    int64_t at = d->classes.count - 1;
    while (at >= 0 && !is_among(names[at], "background"))
        at--;
    if (at < 0)
        return d->labels[0] == 0 || (d->has_ignored_label && d->ignored_label == 0)
                   ? PLEAT_OK
                   : add_class(d, "background", 0, error);
    char *name = names[at];
    const int32_t label = d->labels[at];
    memmove(names + 1, names, (size_t)at * sizeof *names);
    memmove(d->labels + 1, d->labels, (size_t)at * sizeof label);
    names[0] = name;
    d->labels[0] = label;
    return PLEAT_OK;
}

static pleat_status read_labels(json_t *labels, dataset_json *d, pleat_error *error)
{
    if (labels && !json_is_object(labels) && !json_is_array(labels))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "\"labels\" must be like {\"background\": 0, \"liver\": 1}");
    for (void *at = json_object_iter(labels); at; at = json_object_iter_next(labels, at))
        TRY(add_member(d, json_object_iter_key(at), json_object_iter_value(at), error));
    for (size_t i = 0; i < json_array_size(labels); i++) {
        const char *name = json_string_value(json_array_get(labels, i));
        if (!name)
            return FAIL(error, PLEAT_ERROR_DATA, "a list of \"labels\" must hold only names");
        TRY(add_class(d, name, (int32_t)i, error));
    }
    for (int64_t i = 0; d->has_ignored_label && i < d->classes.count; i++)
        if (d->labels[i] == d->ignored_label)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "'%s' and 'ignore' both have the label %s; give each its own",
                        d->classes.items[i], format_label(d->ignored_label).chars);
    return d->classes.count > 0 ? put_background_first(d, error) : PLEAT_OK;
}

static const char *channel_name(json_t *channels, size_t index)
{
    if (json_is_array(channels))
        return json_string_value(json_array_get(channels, index));
    int32_t number;
    for (void *at = json_object_iter(channels); at; at = json_object_iter_next(channels, at))
        if (label_of_text(json_object_iter_key(at), &number) && number == (int32_t)index)
            return json_string_value(json_object_iter_value(at));
    return json_string_value(channels);
}

static pleat_status read_channels(json_t *channels, dataset_json *d, pleat_error *error)
{
    const size_t count =
        json_array_size(channels) + json_object_size(channels) + json_is_string(channels);
    if (count > MAX_SCAN_CHANNELS)
        return FAIL(error, PLEAT_ERROR_DATA, "it has over the limit of %d channels",
                    MAX_SCAN_CHANNELS);
    for (size_t i = 0; i < count; i++) {
        const char *name = channel_name(channels, i);
        if (!name)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "channel %zu has no name; number them from 0, as in {\"0\": \"CT\"}", i);
        TRY(names_add_tidy(&d->channels, name, error));
        TRY(names_add_folded(&d->channel_kinds, name, error));
    }
    return PLEAT_OK;
}

static pleat_status read_object(json_t *root, dataset_json *d, pleat_error *error)
{
    if (!json_is_object(root))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "it is a list, and not an object with \"labels\"; mend or remove it");
    TRY(read_labels(member(root, "labels"), d, error));
    json_t *channels = member(root, "channel_names");
    d->is_nnunets = channels;
    return read_channels(channels ? channels : member(root, "modality"), d, error);
}

pleat_status dataset_json_read(const char *path, dataset_json *declared, pleat_error *error)
{
    if (!(declared->path = strdup(path)))
        return FAIL_MEMORY(error, strlen(path), "a name");
    reader in;
    text_buffer text = {0};
    pleat_status status = reader_open(path, &in, error);
    if (status == PLEAT_OK)
        status = reader_text(&in, MAX_CLASS_LIST_BYTES, &text, error);
    reader_close(&in);
    if (status == PLEAT_OK) {
        json_t *root;
        status = json_parse((slice){text.chars, (int64_t)text.length}, "its JSON", &root, error);
        if (status == PLEAT_OK)
            status = read_object(root, declared, error);
        if (status != PLEAT_OK)
            error_prefix(error, "%s", path);
        json_decref(root);
    }
    free(text.chars);
    return status;
}

void dataset_json_free(dataset_json *declared)
{
    free(declared->path);
    names_free(&declared->channels);
    names_free(&declared->channel_kinds);
    names_free(&declared->classes);
}
