#include "data_cases.h"

#include <inttypes.h>
#include <string.h>

#include "windows.h"

static int first_axis(const pleat_cases_info *cases)
{
    return cases->largest[0] > 1 ? 0 : 1;
}

void print_case_sizes(const pleat_dataset_info *info)
{
    const pleat_cases_info *cases = info->cases;
    printf(" case%s of %" PRId64 "x%s", info->n == 1 ? "" : "s", info->c,
           sizes_text(cases->smallest).chars);
    if (memcmp(cases->smallest, cases->largest, sizeof cases->largest) != 0)
        printf(" to %" PRId64 "x%s (median %s)", info->c, sizes_text(cases->largest).chars,
               sizes_text(cases->median).chars);
    const bool in_metres = cases->spacing[2] >= 1000;
    for (int axis = first_axis(cases); cases->spacing[2] > 0 && axis < 3; axis++)
        printf("%s%.4g%s", axis == first_axis(cases) ? ", " : " x ",
               cases->spacing[axis] / (in_metres ? 1000 : 1),
               axis < 2    ? ""
               : in_metres ? " m"
                           : " mm");
    if (cases->orientation[0])
        printf(", %s", cases->orientation);
    if (info->task == PLEAT_TASK_IMAGE)
        printf(", with targets of %" PRId64 " channel%s and %s times their size",
               cases->target_channels, cases->target_channels == 1 ? "" : "s",
               sizes_text(cases->upscale).chars);
    putchar('\n');
}

printable_text label_text(int64_t label)
{
    printable_text text;
    if (label >= PLEAT_LABEL_COLOUR)
        sprintf(text.chars, "#%06" PRIx64, (uint64_t)(label - PLEAT_LABEL_COLOUR));
    else
        sprintf(text.chars, "%" PRId64, label);
    return text;
}

void print_case_settings(const pleat_dataset_info *info)
{
    const pleat_cases_info *cases = info->cases;
    for (int64_t c = 0; cases->channel_names && c < info->c; c++)
        printf("%s%s%s", c == 0 ? "inputs  " : ", ", printable(cases->channel_names[c]).chars,
               c == info->c - 1 ? "\n" : "");
    if (cases->has_ignored_label)
        printf("ignored label %s\n", label_text(cases->ignored_label).chars);
}

double class_share(const pleat_dataset_info *info, int64_t class)
{
    double all = 0;
    for (int64_t i = 0; i < info->classes; i++)
        all += (double)info->cases->class_voxels[i];
    return all > 0 ? 100 * (double)info->cases->class_voxels[class] / all : 0;
}

void add_split_keys(const pleat_dataset_info *info, json_t *object)
{
    const pleat_cases_info *cases = info->cases;
    json_t *spacing = json_array();
    for (int axis = first_axis(cases); axis < 3; axis++)
        json_array_append_new(spacing, json_real(cases->spacing[axis]));
    json_object_update_new(
        object,
        json_pack("{s:o, s:o, s:o, s:o, s:s?}", "smallest", json_sizes(cases->smallest), "median",
                  json_sizes(cases->median), "largest", json_sizes(cases->largest), "spacing",
                  spacing, "orientation", cases->orientation[0] ? cases->orientation : NULL));
    json_object_update_new(
        object, info->task == PLEAT_TASK_IMAGE
                    ? json_pack("{s:I, s:o}", "target_channels", (json_int_t)cases->target_channels,
                                "upscale", json_sizes(cases->upscale))
                    : json_pack("{s:I}", "ignored_voxels", (json_int_t)cases->ignored_voxels));
}

void add_report_keys(const pleat_dataset_info *info, json_t *object)
{
    const pleat_cases_info *cases = info->cases;
    json_t *channels = json_array();
    for (int64_t c = 0; cases->channel_names && c < info->c; c++)
        json_array_append_new(channels, json_text(cases->channel_names[c]));
    json_object_update_new(
        object,
        json_pack("{s:s, s:o, s:s?}", "task", info->task == PLEAT_TASK_IMAGE ? "image" : "segment",
                  "channel_names", channels, "ignored_label",
                  cases->has_ignored_label ? label_text(cases->ignored_label).chars : NULL));
}
