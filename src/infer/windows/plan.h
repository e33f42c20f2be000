/* Choosing between blended windows and exact tiles for a scan, and their size. */
#pragma once

#include "infer/windows/placing.h"
#include "infer/windows/windows.h"

typedef struct {
    axis_plan axes[SPATIAL_AXES];
    tensor_shape result;
    bool is_exact;
} window_plan;

typedef enum {
    FOR_SCAN, /* tiles if the network allows them, and else blended windows */
    FOR_RAW   /* blended windows if there is a patch, and else what the whole input gives */
} window_purpose;

/* Also sets up w->net for it. Collective. */
pleat_status plan_windows(pleat_windows *w, tensor_shape input, window_purpose purpose,
                          window_plan *plan, pleat_error *error);

/* The one in the options, with the model's own sizes where that has none. */
tensor_shape patch_of(const pleat_windows *w);
