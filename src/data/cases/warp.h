/* Cutting a patch out of a stored case, perhaps mirrored, turned and scaled. */
#pragma once

#include "data/cases/store.h"

typedef struct {
    /* The box that it would fill if it were not changed; the changes are about its centre. */
    int64_t first[SPATIAL_AXES];
    axes_turn turn; /* exact; it swaps only axes of one size */
    /* From a step in the box to one in the case, in voxels. */
    bool interpolates;
    double matrix[SPATIAL_AXES][SPATIAL_AXES];
} patch_pose;

/* Writes [c][d][h][w] of `patch`, whose channels are the array's. Classes become floats, with -1
 * for ignored ones. An image is interpolated linearly, and a mask takes the class with the most
 * weight. */
pleat_status cut_patch(const case_store *store, const stored_array *array, const patch_pose *pose,
                       tensor_shape patch, float *to, pleat_error *error);
