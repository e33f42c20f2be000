/* Models that work on scans: what they are for, and how they prepare them. */
#pragma once

#include "model/model.h"

static inline bool is_task_on_scans(int64_t task)
{
    return task == PLEAT_TASK_SEGMENT || task == PLEAT_TASK_IMAGE;
}

static inline bool works_on_scans(const pleat_model *model)
{
    return is_task_on_scans(model->task);
}

/* A bit for each spatial axis that the network's input has. */
static inline unsigned axes_of_input(const pleat_model *model)
{
    return (1U << SPATIAL_AXES) - (1U << (SPATIAL_AXES - model->graph.nodes[0].spatial_axes));
}

/* As flags and files spell it. */
const char *task_name(pleat_task task);

/* How many times as large as the input the output is along each axis. False unless the network has
 * one input, and that is a whole number. */
bool graph_upscale(const graph *g, int64_t upscale[SPATIAL_AXES]);

/* Refuses a network whose ends do not suit the task and the preparation, or else makes them the
 * model's. A segmenter's last softmax or sigmoid is left off, and its classes are only numbered
 * until they are set. */
pleat_status model_set_task(pleat_model *model, pleat_task task, const scan_preparation *how,
                            pleat_error *error);

/* For a network that does not say how to prepare scans: what its preprocessing of images comes to.
 * Output k is label k, and an image comes out on the scale of 0 to 1. */
void assume_preparation(const pleat_model *model, scan_preparation *how);
