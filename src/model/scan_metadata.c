#include "model/scan_metadata.h"

#include <float.h>
#include <math.h>

#include "formats/json.h"
#include "model/model_task.h"

static const char *const rule_names[SCALING_RULES] = {[SCALING_NONE] = "none",
                                                      [SCALING_FIXED] = "fixed",
                                                      [SCALING_BY_SCAN] = "scan",
                                                      [SCALING_BY_RANGE] = "range"};

static json_t *scaling_to_json(const channel_scaling *channels, int64_t count)
{
    json_t *list = json_array();
    for (const channel_scaling *s = channels; s < channels + count; s++) {
        json_t *object = json_pack("{s:s}", "rule", rule_names[s->rule]);
        if (s->rule == SCALING_FIXED)
            object = json_with(json_with(object, "mean", json_real(s->mean)), "std",
                               json_real(s->deviation));
        if (s->rule == SCALING_FIXED && s->low < s->high)
            object = json_with(object, "clip", json_pack("[f, f]", s->low, s->high));
        list = json_appended(list, object);
    }
    return list;
}

static json_t *numbers_to_json(const int32_t *numbers, int64_t count)
{
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++)
        list = json_appended(list, json_integer(numbers[i]));
    return list;
}

static json_t *masks_to_json(const scan_preparation *how)
{
    json_t *object = json_pack("{s:o, s:o, s:b, s:i, s:[b, b, b], s:b}", "labels",
                               numbers_to_json(how->labels, how->classes), "palette",
                               numbers_to_json(how->palette.colours, how->palette.count),
                               "by_colour", how->labels_are_shown, "threshold", how->mask_threshold,
                               "sided", how->sided_axes & 1, how->sided_axes & 2,
                               how->sided_axes & 4, "lacks_flips", how->lacks_flips);
    return how->has_ignored_label ? json_with(object, "ignored", json_integer(how->ignored_label))
                                  : object;
}

static json_t *channel_names_to_json(const scan_preparation *how)
{
    json_t *list = json_array();
    for (int64_t c = 0; c < how->channels; c++)
        list = json_appended(list, json_string(how->channel_names[c]));
    return list;
}

char *scans_to_json(const pleat_model *model)
{
    const scan_preparation *how = &model->scans;
    json_t *object =
        json_pack("{s:s, s:s, s:[f, f, f], s:b, s:f, s:o}", "task", task_name(model->task),
                  "orientation", model->info.orientation, "spacing", how->spacing[0],
                  how->spacing[1], how->spacing[2], "reverse_axes", how->reverse_axes, "white",
                  how->white, "scaling", scaling_to_json(how->scaling, how->channels));
    if (how->channel_names[0][0])
        object = json_with(object, "channel_names", channel_names_to_json(how));
    if (model->task == PLEAT_TASK_SEGMENT)
        return json_to_text(json_with(object, "masks", masks_to_json(how)), 17);
    json_t *targets = json_pack("{s:f, s:o}", "white", how->target_white, "scaling",
                                scaling_to_json(how->target_scaling, how->target_channels));
    return json_to_text(json_with(object, "targets", targets), 17);
}

/* The readers are false at anything that the writers could not have written. */

static bool fits_float(double value)
{
    return fabs(value) <= FLT_MAX;
}

static bool read_scaling(json_t *object, channel_scaling *s)
{
    const char *name;
    double mean = 0, deviation = 1, low = 0, high = 0;
    if (json_unpack(object, "{s:s, s?F, s?F, s?[F, F!]}", "rule", &name, "mean", &mean, "std",
                    &deviation, "clip", &low, &high) != 0 ||
        !fits_float(mean) || !fits_float(deviation) || !fits_float(low) || !fits_float(high))
        return false;
    int rule = 0;
    while (rule < SCALING_RULES && strcmp(name, rule_names[rule]) != 0)
        rule++;
    *s = (channel_scaling){(scaling_rule)rule, (float)mean, (float)deviation, (float)low,
                           (float)high};
    return rule < SCALING_RULES && s->deviation > 0 && low <= high;
}

/* An object's "white" and "scaling". */
static bool read_values(json_t *object, float *white, channel_scaling *channels, int64_t *count)
{
    json_t *list;
    double level;
    if (json_unpack(object, "{s:F, s:o}", "white", &level, "scaling", &list) != 0 || level < 0 ||
        !fits_float(level))
        return false;
    *white = (float)level;
    *count = (int64_t)json_array_size(list);
    bool valid = *count > 0 && *count <= MAX_SCAN_CHANNELS;
    for (int64_t c = 0; valid && c < *count; c++)
        valid = read_scaling(json_array_get(list, (size_t)c), &channels[c]);
    return valid;
}

static bool read_number(const json_t *number, int64_t least, int64_t most, int32_t *to)
{
    const int64_t value = json_integer_value(number);
    *to = (int32_t)clamp64(value, least, most);
    return json_is_integer(number) && *to == value;
}

static bool read_label(const json_t *number, int32_t *label)
{
    return read_number(number, 1 - LABEL_IS_COLOUR, LABEL_IS_COLOUR | 0xffffff, label);
}

static bool read_masks(const json_t *object, scan_preparation *how)
{
    const json_t *labels = json_object_get(object, "labels"),
                 *palette = json_object_get(object, "palette"),
                 *ignored = json_object_get(object, "ignored");
    how->classes = (int64_t)json_array_size(labels);
    how->labels_are_shown = json_is_true(json_object_get(object, "by_colour"));
    how->has_ignored_label = ignored;
    how->lacks_flips = json_is_true(json_object_get(object, "lacks_flips"));
    for (size_t axis = 0; axis < SPATIAL_AXES; axis++)
        if (json_is_true(json_array_get(json_object_get(object, "sided"), axis)))
            how->sided_axes |= 1U << axis;
    bool valid =
        how->classes >= 2 && how->classes <= MAX_SCAN_CLASSES &&
        json_array_size(palette) <= MOST_PALETTE_COLOURS &&
        (!ignored || read_label(ignored, &how->ignored_label)) &&
        read_number(json_object_get(object, "threshold"), 0, INT32_MAX, &how->mask_threshold);
    for (int64_t k = 0; valid && k < how->classes; k++) {
        valid = read_label(json_array_get(labels, (size_t)k), &how->labels[k]);
        for (int64_t earlier = 0; earlier < k; earlier++)
            valid &= how->labels[earlier] != how->labels[k];
    }
    for (size_t i = 0; valid && i < json_array_size(palette); i++)
        valid = read_number(json_array_get(palette, i), 0, 0xffffff,
                            &how->palette.colours[how->palette.count++]);
    return valid;
}

static bool read_targets(json_t *object, scan_preparation *how)
{
    bool valid =
        read_values(object, &how->target_white, how->target_scaling, &how->target_channels);
    for (int64_t c = 0; valid && c < how->target_channels; c++)
        valid = how->target_scaling[c].rule <= SCALING_FIXED;
    return valid;
}

static bool read_channel_names(const json_t *list, scan_preparation *how)
{
    for (size_t c = 0; list && c < (size_t)how->channels; c++) {
        const char *name = json_string_value(json_array_get(list, c));
        if (!name || strlen(name) >= CHANNEL_NAME_BYTES)
            return false;
        memcpy(how->channel_names[c], name, strlen(name));
    }
    return true;
}

static bool read_grid(json_t *object, scan_preparation *how)
{
    const char *name;
    int is_reversed;
    scan_orientation stated = {""};
    if (json_unpack(object, "{s:s, s:[F, F, F!], s:b}", "orientation", &name, "spacing",
                    &how->spacing[0], &how->spacing[1], &how->spacing[2], "reverse_axes",
                    &is_reversed) != 0 ||
        strlen(name) >= sizeof stated.toward)
        return false;
    memcpy(stated.toward, name, strlen(name));
    how->orientation = orientation_reversed(stated);
    how->reverse_axes = is_reversed;
    return orientation_is_valid(stated) && how->spacing[0] >= 0 && how->spacing[1] >= 0 &&
           how->spacing[2] >= 0;
}

static pleat_status take_object(json_t *object, pleat_model *model, pleat_error *error)
{
    const char *name = json_string_value(json_object_get(object, "task"));
    const bool segments = name && strcmp(name, task_name(PLEAT_TASK_SEGMENT)) == 0;
    if (name && !segments && strcmp(name, task_name(PLEAT_TASK_IMAGE)) != 0)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "this pleat does not know the model's task, '%.40s'; upgrade pleat", name);
    scan_preparation how = {0};
    if (!name || !read_grid(object, &how) ||
        !read_values(object, &how.white, how.scaling, &how.channels) ||
        !read_channel_names(json_object_get(object, "channel_names"), &how) ||
        !(segments ? read_masks(json_object_get(object, "masks"), &how)
                   : read_targets(json_object_get(object, "targets"), &how)))
        return FAIL(error, PLEAT_ERROR_DATA, KEY_SCANS " is damaged");
    graph_upscale(&model->graph, how.upscale);
    return model_set_task(model, segments ? PLEAT_TASK_SEGMENT : PLEAT_TASK_IMAGE, &how, error);
}

pleat_status scans_from_json(const char *text, pleat_model *model, pleat_error *error)
{
    if (!text || !text[0])
        return PLEAT_OK;
    json_t *object;
    TRY(json_parse(slice_of(text), KEY_SCANS, &object, error));
    const pleat_status status = take_object(object, model, error);
    json_decref(object);
    return status;
}
