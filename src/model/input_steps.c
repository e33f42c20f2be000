#include "model/input_steps.h"

#include <inttypes.h>
#include <math.h>

#include "model/scan_steps.h"

/* The number of fewest decimal places that gives this float: 0.485, not 0.485000014. */
static double short_decimal(float value)
{
    for (int places = 0; places <= 22; places++) {
        const double power = pow(10, places), decimal = round(value * power) / power;
        if ((float)decimal == value)
            return decimal;
    }
    return value;
}

static void describe_channels(const char *step, const float *values, int64_t count,
                              text_buffer *text)
{
    enum { MOST_LISTED = 16 };
    text_append(text, "%s: ", step);
    for (int64_t c = 0; c < count && count <= MOST_LISTED; c++)
        text_append(text, "%s%s", c ? ", " : "", format_real(short_decimal(values[c])).chars);
    text_append(text, "%s\n", count > MOST_LISTED ? "see pleat.preprocessing in the metadata" : "");
}

static void describe_geometry(const pleat_model *model, text_buffer *text)
{
    const preprocessing *p = &model->preprocessing;
    const int64_t channels = model->info.input[0];
    const sizes_text size = format_sizes(model->info.input + 1, 2);
    if (channels == 1 || channels == 3)
        text_append(text, "read it as %s\n", channels == 1 ? "grey" : "RGB");
    if (model->graph.nodes[0].spatial_axes != 2)
        return;
    if (p->resize > 0)
        text_append(text, "resize it to a shorter side of %" PRId64, p->resize);
    else
        text_append(text, "resize it to just cover %s", size.chars);
    text_append(text, " (%s, antialiased), and cut out the central %s\n",
                p->bicubic ? "bicubic" : "bilinear", size.chars);
}

void describe_input_steps(const pleat_model *model, bool scaling_in_graph, text_buffer *text)
{
    const preprocessing *p = &model->preprocessing;
    const int64_t channels = model->info.input[0];
    if (model->task != PLEAT_TASK_AUTO) {
        describe_scan_steps(model, text);
        return;
    }
    describe_geometry(model, text);
    if (scaling_in_graph) {
        text_append(text, "pass its pixels, 0 to 255, as float32 in NCHW order; the graph scales "
                          "them\n");
        return;
    }
    text_append(text, "scale its pixels to 0 to 1: divide bytes by 255\n");
    if (p->standardize == PLEAT_STANDARDIZE_CHANNEL) {
        describe_channels("subtract each channel's mean", p->mean, channels, text);
        describe_channels("divide by each channel's std", p->deviation, channels, text);
    } else if (p->standardize == PLEAT_STANDARDIZE_IMAGE) {
        text_append(text, "subtract the mean of all its values, and divide by their std\n");
    }
    const pleat_model_end *input = model->info.inputs;
    if (end_is_plain(model->graph.input_ends) && input->rank == 4)
        text_append(text, "pass it as float32 in NCHW order\n");
    else
        text_append(text, "pass it as float32 in an array of %s, with channels %s\n",
                    format_end(input).chars, input->channels_last ? "last" : "first");
}
