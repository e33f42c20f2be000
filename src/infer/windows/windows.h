/* A model that is set up for windows. Every call here is collective, among the ranks of its
 * `context`. */
#pragma once

#include <pleat/windows.h>

#include "infer/windows/reach.h"
#include "infer/windows/window_net.h"

struct pleat_windows {
    pleat_context *context; /* the caller's, or `alone` */
    pleat_context alone;
    const pleat_model *model;
    pleat_window_options options; /* with the limit filled in */
    scan_preparation how;         /* the model's, with the axes in the order that was asked for */
    network_reach reach;
    window_net net; /* for the size of the latest windows */
    pleat_windows_info info;
    int64_t class_voxels[MAX_SCAN_CLASSES];
    bool has_explained_tiles;
};

pleat_window_options default_window_options(void);

pleat_status windows_create(pleat_context *context, const pleat_model *model,
                            const pleat_window_options *options, pleat_windows **made,
                            pleat_error *error);
void windows_destroy(pleat_windows *w); /* accepts NULL */

/* The first rank adds up the windows, and so is the one that has the result. */
static inline bool windows_leads(const pleat_windows *w)
{
    return w->context->world.rank == 0;
}

static inline pleat_status windows_agree(const pleat_windows *w, pleat_status status,
                                         pleat_error *error)
{
    return comm_agree(&w->context->world, status, error);
}

/* Calls the options' callback. Not collective: it fails on the rank that is told to stop. */
pleat_status report_progress(const pleat_window_options *options, int64_t done, int64_t total,
                             pleat_error *error);

/* Fails unless all ranks have so many inputs of this shape. */
pleat_status check_same_input(const pleat_windows *w, tensor_shape shape, int64_t count,
                              pleat_error *error);

/* Sets w->info.shape. */
void describe_result(pleat_windows *w, tensor_shape shape);
