#include "model/model_task.h"

#include <inttypes.h>

#include "model/outputs.h"

const char *task_name(pleat_task task)
{
    static const char *const names[] = {[PLEAT_TASK_AUTO] = "auto",
                                        [PLEAT_TASK_CLASSIFY] = "classify",
                                        [PLEAT_TASK_SEGMENT] = "segment",
                                        [PLEAT_TASK_IMAGE] = "image",
                                        [PLEAT_TASK_MULTILABEL] = "multilabel",
                                        [PLEAT_TASK_REGRESSION] = "regression"};
    return names[task];
}

bool graph_upscale(const graph *g, int64_t upscale[SPATIAL_AXES])
{
    const tensor_shape input = g->nodes[0].shape, output = graph_output(g);
    bool is_whole = g->input_count == 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        upscale[axis] = output.size[axis] / input.size[axis];
        is_whole &= output.size[axis] % input.size[axis] == 0;
    }
    return is_whole;
}

static pleat_status check_ends(const graph *g, pleat_task task, const scan_preparation *how,
                               pleat_error *error)
{
    const tensor_shape input = g->nodes[0].shape, output = graph_output(g);
    const bool segments = task == PLEAT_TASK_SEGMENT;
    if (g->input_count > 1)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "the task %s takes a network of one input, and this has %d", task_name(task),
                    g->input_count);
    if (input.c > MAX_SCAN_CHANNELS || output.c > (segments ? MAX_SCAN_CLASSES : MAX_SCAN_CHANNELS))
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "the network takes %s to %s, but scans may have at most %d channels, and masks "
                    "%d classes",
                    format_shape(input).chars, format_shape(output).chars, MAX_SCAN_CHANNELS,
                    MAX_SCAN_CLASSES);
    const node *last = &g->nodes[graph_output_place(g, 0)];
    while (last->op && last->op->picks_values)
        last = &g->nodes[last->inputs[0]];
    if (last->op && last->op->gives_indices)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "the network ends in %s, '%s', but windows are joined by their scores; export "
                    "it without that layer",
                    last->op->name, last->name);
    tensor_shape needed = input;
    needed.c = !segments                            ? how->target_channels
               : output.c == 1 && how->classes == 2 ? 1
                                                    : how->classes;
    for (int axis = 0; axis < SPATIAL_AXES && !segments; axis++)
        needed.size[axis] *= max64(how->upscale[axis], 1);
    if (how->channels != input.c)
        return FAIL(error, PLEAT_ERROR_DATA,
                    "the network takes %" PRId64 " channels, but the scans have %" PRId64, input.c,
                    how->channels);
    if (!same_shape(output, needed))
        return FAIL(error, PLEAT_ERROR_DATA,
                    "the network takes %s to %s, but the task %s needs %s: %s for each voxel; "
                    "'unet' is such a network",
                    format_shape(input).chars, format_shape(output).chars, task_name(task),
                    format_shape(needed).chars,
                    segments ? "a score of each class" : "the target's channels");
    return PLEAT_OK;
}

pleat_status model_set_task(pleat_model *model, pleat_task task, const scan_preparation *how,
                            pleat_error *error)
{
    graph *g = &model->graph;
    TRY(check_ends(g, task, how, error));
    model->scans = *how;
    model->scans.classes = task == PLEAT_TASK_SEGMENT ? how->classes : 0;
    pleat_model_info *info = &model->info;
    info->task = model->task = task;
    memcpy(info->spacing, how->spacing, sizeof info->spacing);
    memcpy(info->orientation, orientation_reversed(how->orientation).toward,
           sizeof info->orientation);
    graph_upscale(g, info->upscale);
    if (task == PLEAT_TASK_SEGMENT) {
        info->label_values = model->scans.labels;
        info->output_kind = graph_output(g).c == 1 ? PLEAT_OUTPUT_SIGMOID : PLEAT_OUTPUT_SOFTMAX;
        const int last = graph_last_of_voxels(g);
        g->nodes[last].is_left_off = last > 0;
    }
    return model_set_classes(model, &(name_list){0}, error);
}

void assume_preparation(const pleat_model *model, scan_preparation *how)
{
    const preprocessing *p = &model->preprocessing;
    const int64_t outputs = graph_output(&model->graph).c;
    *how = (scan_preparation){.channels = model->info.input[0],
                              .white = 1,
                              .classes = labels_of(outputs),
                              .target_channels = outputs,
                              .target_white = 1};
    for (int64_t c = 0; c < min64(how->channels, MAX_SCAN_CHANNELS); c++)
        how->scaling[c] =
            (channel_scaling){p->standardize == PLEAT_STANDARDIZE_CHANNEL ? SCALING_FIXED
                              : p->standardize == PLEAT_STANDARDIZE_IMAGE ? SCALING_BY_SCAN
                                                                          : SCALING_NONE,
                              .mean = p->mean[c], .deviation = p->deviation[c]};
    for (int32_t k = 0; k < min64(how->classes, MAX_SCAN_CLASSES); k++)
        how->labels[k] = k;
    graph_upscale(&model->graph, how->upscale);
}
