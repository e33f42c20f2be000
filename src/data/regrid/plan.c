/* The model's grid for a scan. */
#include <math.h>

#include "data/regrid.h"

/* Spacings closer than this count as the same, since resampling would only blur. */
#define SAME_SPACING 0.01
/* A spacing that comes from a rotation is a little off, by an amount that follows the file's
 * orientation. So no decision falls on a round number. */
#define NOISE 1e-5
enum { MOST_RATIO = 64, MOST_GROWTH = 4096 };

axes_turn regrid_turn(tensor_shape shape, const scan_geometry *geometry, const regrid_goal *goal)
{
    axes_turn turn = turn_between(geometry->orientation, goal->orientation);
    if (shape.d == 1 && turn.from[AXIS_D] != AXIS_D)
        turn = turn_between(geometry->orientation, geometry->orientation);
    turn.back[AXIS_D] &= shape.d > 1;
    if (goal->reverse_axes) {
        const int first = shape.d > 1 ? AXIS_D : AXIS_H;
        const axes_turn straight = turn;
        for (int axis = first; axis < SPATIAL_AXES; axis++) {
            turn.from[axis] = straight.from[first + AXIS_W - axis];
            turn.back[axis] = straight.back[first + AXIS_W - axis];
        }
    }
    return turn;
}

pleat_status regrid_plan(const char *path, tensor_shape shape, const scan_geometry *geometry,
                         const regrid_goal *goal, regrid *grid, pleat_error *error)
{
    *grid = (regrid){regrid_turn(shape, geometry, goal), shape, shape, shape, {0}};
    double growth = 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int64_t size = shape.size[grid->turn.from[axis]];
        const double own = geometry->spacing[grid->turn.from[axis]], wanted = goal->spacing[axis];
        const double ratio = size > 1 && own > 0 && wanted > 0 ? own / wanted : 1;
        const double voxels =
            fabs(ratio - 1) < SAME_SPACING + NOISE
                ? (double)size
                : fmax(round((double)size * ratio + fmin(NOISE * (double)size * ratio, 0.01)), 1);
        growth *= voxels / (double)size;
        if (!(ratio <= MOST_RATIO && ratio * MOST_RATIO >= 1) || voxels > MAX_DIMENSION ||
            growth > MOST_GROWTH || growth * (double)shape_values(shape) > (double)MAX_ELEMENTS)
            return FAIL(error, PLEAT_ERROR_DATA,
                        "%s: its voxels are %g mm long where the model's are %g mm, which is too "
                        "far to resample; correct the spacing or its unit in the file's header",
                        path, own, wanted);
        grid->spacing[axis] = own;
        grid->turned.size[axis] = size;
        grid->shape.size[axis] = (int64_t)voxels;
    }
    return PLEAT_OK;
}

regrid regrid_enlarged(const regrid *grid, const int64_t factors[SPATIAL_AXES])
{
    regrid fine = *grid;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        fine.stored.size[grid->turn.from[axis]] *= factors[axis];
        fine.turned.size[axis] *= factors[axis];
        fine.shape.size[axis] *= factors[axis];
        fine.spacing[axis] /= (double)factors[axis];
    }
    return fine;
}
