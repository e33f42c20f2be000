#include "model/scan_steps.h"

#include <inttypes.h>

enum { MOST_LISTED = 8 };

static bool is_flat(const pleat_model *model)
{
    return model->info.input_depth == 1;
}

bool describe_spacing(const pleat_model *model, const double *spacing, const char *before,
                      text_buffer *text)
{
    const bool in_metres = spacing[AXIS_W] >= 1000;
    if (!(spacing[AXIS_D] > 0 || spacing[AXIS_H] > 0 || spacing[AXIS_W] > 0))
        return false;
    for (int axis = is_flat(model); axis < SPATIAL_AXES; axis++, before = " x ")
        if (spacing[axis] > 0)
            text_append(text, "%s%.6g", before, spacing[axis] / (in_metres ? 1000 : 1));
        else
            text_append(text, "%sits own", before);
    text_append(text, " %s", in_metres ? "m" : "mm");
    return true;
}

static void describe_rule(channel_scaling s, text_buffer *text)
{
    if (s.rule == SCALING_FIXED && s.low < s.high)
        text_append(text, "clipped to %.7g to %.7g, ", s.low, s.high);
    if (s.rule == SCALING_FIXED)
        text_append(text, "less %.7g, over %.7g", s.mean, s.deviation);
    else
        text_append(text, "%s",
                    s.rule == SCALING_BY_SCAN    ? "to mean 0 and deviation 1 in each scan"
                    : s.rule == SCALING_BY_RANGE ? "to a range of 0 to 1 in each scan"
                                                 : "as they are");
}

static bool same_scaling(channel_scaling a, channel_scaling b)
{
    return a.rule == b.rule &&
           (a.rule != SCALING_FIXED ||
            (a.mean == b.mean && a.deviation == b.deviation && a.low == b.low && a.high == b.high));
}

static void describe_scaling(const channel_scaling *channels, int64_t count, text_buffer *text)
{
    bool are_alike = true;
    for (int64_t c = 1; c < count; c++)
        are_alike &= same_scaling(channels[0], channels[c]);
    if (are_alike)
        describe_rule(channels[0], text);
    else if (count > MOST_LISTED)
        text_append(text, "by channel, as pleat.scans in the metadata says");
    for (int64_t c = 0; !are_alike && count <= MOST_LISTED && c < count; c++) {
        text_append(text, "%schannel %" PRId64 " ", c ? "; " : "", c);
        describe_rule(channels[c], text);
    }
}

static void describe_labels(const scan_preparation *how, text_buffer *text)
{
    for (int64_t k = 0; k < min64(how->classes, MOST_LISTED); k++)
        if (label_is_colour(how->labels[k]))
            text_append(text, "%s#%06x", k ? ", " : "", how->labels[k] - LABEL_IS_COLOUR);
        else
            text_append(text, "%s%d", k ? ", " : "", how->labels[k]);
    text_append(text, "%s\n", how->classes > MOST_LISTED ? " and the rest in pleat.scans" : "");
}

void describe_scan_steps(const pleat_model *model, text_buffer *text)
{
    const scan_preparation *how = &model->scans;
    if (model->info.orientation[0])
        text_append(text, "turn it to the orientation %s\n", model->info.orientation);
    text_append(text, "put the file's %s axis first%s\n", how->reverse_axes ? "fastest" : "slowest",
                is_flat(model) ? ", and take a volume slice by slice" : "");
    if (describe_spacing(model, how->spacing, "resample it linearly to ", text))
        text_append(text, "\n");
    if (how->white > 0)
        text_append(text, "scale a picture's unsigned integers so that white is %g\n", how->white);
    text_append(text, "take its values ");
    describe_scaling(how->scaling, how->channels, text);
    text_append(text, "\npass windows of it as float32 in arrays of %s, with channels %s\n",
                format_end(model->info.inputs).chars,
                model->info.inputs->channels_last ? "last" : "first");
    if (model->task == PLEAT_TASK_SEGMENT) {
        text_append(text, "%s: ",
                    model->info.output[0] == 1 ? "a low and a high output stand for the labels"
                                               : "the largest output picks among the labels");
        describe_labels(how, text);
        return;
    }
    text_append(text, "the output is the result's values ");
    describe_scaling(how->target_scaling, how->target_channels, text);
    text_append(text, "\n");
}

void summarize_preparation(const pleat_model *model, text_buffer *text)
{
    if (model->info.orientation[0])
        text_append(text, "orientation %s, ", model->info.orientation);
    if (describe_spacing(model, model->scans.spacing, "spacing ", text))
        text_append(text, ", ");
    text_append(text, "values ");
    describe_scaling(model->scans.scaling, model->scans.channels, text);
    static const char *const axes[] = {"depth", "height", "width"};
    const char *before = "; never flipped in ";
    for (int axis = is_flat(model); axis < SPATIAL_AXES; axis++) {
        if (model->scans.sided_axes >> axis & 1) {
            text_append(text, "%s%s", before, axes[axis]);
            before = " or ";
        }
    }
}
