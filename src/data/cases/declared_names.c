#include "data/cases/declared_names.h"

#include <inttypes.h>
#include <strings.h>

#include "data/cases/case_set.h"

typedef struct {
    char chars[CHANNEL_NAME_BYTES];
} channel_name;

/* As a model stores it: cut between two characters. */
static channel_name declared_channel(const pleat_dataset *data, int64_t c)
{
    const char *name = data->cases->declared.channels.items[c];
    size_t length = strnlen(name, CHANNEL_NAME_BYTES - 1);
    while (length > 0 && (name[length] & 0xc0) == 0x80)
        length--;
    channel_name cut = {""};
    memcpy(cut.chars, name, length);
    return cut;
}

void take_channel_names(const pleat_dataset *data, scan_preparation *how)
{
    for (int64_t c = 0; data->cases->declared.channels.count == how->channels && c < how->channels;
         c++)
        memcpy(how->channel_names[c], declared_channel(data, c).chars, CHANNEL_NAME_BYTES);
}

static bool channel_differs(const pleat_dataset *data, const scan_preparation *how, int64_t c)
{
    return data->cases->declared.channels.count == how->channels && how->channel_names[c][0] &&
           strcasecmp(how->channel_names[c], declared_channel(data, c).chars) != 0;
}

pleat_status check_channel_names(const pleat_dataset *data, const scan_preparation *how,
                                 pleat_error *error)
{
    for (int64_t c = 0; c < how->channels; c++)
        for (int64_t own = 0; own < how->channels && channel_differs(data, how, c); own++)
            if (channel_differs(data, how, own) &&
                strcasecmp(how->channel_names[own], declared_channel(data, c).chars) == 0)
                return FAIL(error, PLEAT_ERROR_DATA,
                            "%s: '%s' is channel %" PRId64 " here, but channel %" PRId64
                            " of the model; put the scans' channels and that list in the model's "
                            "order",
                            data->cases->declared.path, how->channel_names[own], c, own);
    return PLEAT_OK;
}

/* The model's name for the label of a declared class, if it has one and that differs. */
static const char *other_class_name(const dataset_json *declared, int64_t i,
                                    const pleat_model *model)
{
    for (int64_t k = 0; model->classes_are_named && k < model->scans.classes; k++) {
        const char *own = model->classes.items[k];
        if (model->scans.labels[k] == declared->labels[i] &&
            strcasecmp(own, declared->classes.items[i]) != 0 &&
            strcmp(own, format_label(declared->labels[i]).chars) != 0)
            return own;
    }
    return NULL;
}

pleat_status check_class_names(const pleat_dataset *data, const pleat_model *model,
                               pleat_error *error)
{
    const dataset_json *declared = &data->cases->declared;
    for (int64_t i = 0; i < declared->classes.count; i++) {
        const char *own = other_class_name(declared, i, model);
        for (int64_t k = 0; own && k < model->scans.classes; k++)
            if (strcasecmp(model->classes.items[k], declared->classes.items[i]) == 0)
                return FAIL(
                    error, PLEAT_ERROR_DATA,
                    "%s: '%s' is label %s here, but label %s of the model, which calls that "
                    "one '%s'; give the masks and that list the model's labels",
                    declared->path, declared->classes.items[i],
                    format_label(declared->labels[i]).chars,
                    format_label(model->scans.labels[k]).chars, own);
    }
    return PLEAT_OK;
}

void tell_other_names(const pleat_context *context, const pleat_dataset *data,
                      const pleat_model *model)
{
    const dataset_json *declared = &data->cases->declared;
    const scan_preparation *how = &model->scans;
    int64_t c = 0, i = 1;
    while (c < how->channels && !channel_differs(data, how, c))
        c++;
    if (c < how->channels)
        context_notice(context, "%s calls channel %" PRId64 " '%s', but the model has learnt '%s'",
                       declared->path, c, declared->channels.items[c], how->channel_names[c]);
    while (i < declared->classes.count && !other_class_name(declared, i, model))
        i++;
    if (i < declared->classes.count)
        context_notice(context, "%s calls label %s '%s', but the model has learnt '%s'",
                       declared->path, format_label(declared->labels[i]).chars,
                       declared->classes.items[i], other_class_name(declared, i, model));
}
