#include <math.h>

#include "model/unet.h"

typedef struct {
    int64_t patch_voxels, width;
    int64_t least_size; /* of an axis at the deepest level */
    int levels;
} unet_limits;

/* Restoring an image takes detail, and telling what a thing is takes its surroundings. */
static unet_limits limits_for(const unet_request *r)
{
    const bool is_flat = (r->patch[AXIS_W] ? r->patch[AXIS_D] : r->typical.d) <= 1;
    if (r->gives_image)
        return is_flat ? (unet_limits){64L * 64, 32, 4, 3} : (unet_limits){32L * 32 * 32, 16, 4, 3};
    if (!is_flat)
        return (unet_limits){96L * 96 * 96, 16, 4, MOST_UNET_LEVELS};
    const int64_t side = r->typical.h * r->typical.w > 512L * 512 ? 256 : 128;
    return (unet_limits){side * side, 16, 8, MOST_UNET_LEVELS};
}

/* Voxels count as cubes unless every axis has a spacing. */
static void spacing_of(const unet_request *r, tensor_shape shape, double *spacing)
{
    bool is_known = true;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        is_known &= shape.size[axis] == 1 || r->spacing[axis] > 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        spacing[axis] = shape.size[axis] == 1 ? INFINITY : is_known ? r->spacing[axis] : 1;
}

/* The largest box within the budget and a typical case that is nearest to a cube in space. */
static tensor_shape patch_within(const unet_request *r, int64_t voxels)
{
    enum { LEAST_SLICES = 4 };
    double spacing[SPATIAL_AXES];
    spacing_of(r, r->typical, spacing);
    tensor_shape patch = r->typical;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        patch.size[axis] = min64(patch.size[axis], voxels);
    while (shape_pixels(patch) > voxels) {
        int longest = 0;
        double extents[SPATIAL_AXES];
        for (int axis = 0; axis < SPATIAL_AXES; axis++) {
            extents[axis] =
                patch.size[axis] > LEAST_SLICES ? (double)patch.size[axis] * spacing[axis] : 0;
            longest = extents[axis] > extents[longest] ? axis : longest;
        }
        patch.size[longest]--;
    }
    return patch;
}

/* Coarse axes wait until the others have caught up with them. A patch that was asked for is only
 * halved where it is even. */
static bool choose_stride(const unet_plan *plan, unet_limits limits, const int64_t *sizes,
                          const double *spacing, int64_t *stride)
{
    bool can[SPATIAL_AXES], any = false;
    double finest = INFINITY;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        can[axis] = sizes[axis] >= 2 * limits.least_size &&
                    (sizes[axis] % 2 == 0 || !plan->request.patch[AXIS_W]);
        finest = can[axis] ? fmin(finest, spacing[axis]) : finest;
    }
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        stride[axis] = can[axis] && spacing[axis] < 2 * finest ? 2 : 1;
        any |= stride[axis] > 1;
    }
    return any;
}

/* Filters are flat along an axis while it is twice as coarse as the finest, but for the last
 * level's, so that slices always meet. */
static void add_levels(unet_plan *plan, unet_limits limits)
{
    enum { MOST_GROWTH = 16 };
    const int64_t width = plan->request.width ? plan->request.width : limits.width;
    tensor_shape at = plan->patch;
    double spacing[SPATIAL_AXES];
    spacing_of(&plan->request, at, spacing);
    unet_level next = {width, {1, 1, 1}, {1, 1, 1}};
    for (bool goes_on = true; goes_on;) {
        unet_level *level = &plan->level[plan->levels++];
        *level = next;
        goes_on = plan->levels < limits.levels &&
                  choose_stride(plan, limits, at.size, spacing, next.stride);
        const double finest = fmin(spacing[AXIS_D], fmin(spacing[AXIS_H], spacing[AXIS_W]));
        for (int axis = 0; axis < SPATIAL_AXES; axis++)
            if (at.size[axis] > 1 && (spacing[axis] < 2 * finest || !goes_on))
                level->kernel[axis] = next.kernel[axis] = 3;
        for (int axis = 0; axis < SPATIAL_AXES; axis++) {
            at.size[axis] = ceil_div(at.size[axis], next.stride[axis]);
            spacing[axis] *= (double)next.stride[axis];
        }
        next.channels = min64(2 * next.channels, MOST_GROWTH * width);
    }
}

unet_plan unet_plan_for(const unet_request *request)
{
    const unet_limits limits = limits_for(request);
    unet_plan plan = {.request = *request, .patch = patch_within(request, limits.patch_voxels)};
    for (int axis = 0; axis < SPATIAL_AXES && request->patch[AXIS_W]; axis++)
        plan.patch.size[axis] = max64(request->patch[axis], 1);
    add_levels(&plan, limits);
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        int64_t stride = 1;
        for (int i = 0; i < plan.levels; i++)
            stride *= plan.level[i].stride[axis];
        plan.patch.size[axis] = round_up(plan.patch.size[axis], stride);
    }
    return plan;
}
