#include "formats/scan_geometry.h"

#include <math.h>
#include <string.h>

/* For each axis of space, the letters of its positive and negative ways. */
static const char letters[] = "RLAPSI";

/* -1 for any other character. */
static int place_of(char letter)
{
    const char *const found = letter ? strchr(letters, letter) : NULL;
    return found ? (int)(found - letters) : -1;
}

bool orientation_is_valid(scan_orientation orientation)
{
    int seen = 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int place = place_of(orientation.toward[axis]);
        seen |= place < 0 ? 0 : 1 << place / 2;
    }
    return !orientation.toward[0] || (seen == 7 && !orientation.toward[SPATIAL_AXES]);
}

scan_orientation orientation_reversed(scan_orientation orientation)
{
    const char *const toward = orientation.toward;
    return toward[0] ? (scan_orientation){{toward[2], toward[1], toward[0]}} : orientation;
}

static double length_of(const double *v)
{
    return sqrt(v[0] * v[0] + v[1] * v[1] + v[2] * v[2]);
}

static double determinant(const double *a, const double *b, const double *c)
{
    return a[0] * (b[1] * c[2] - b[2] * c[1]) - a[1] * (b[0] * c[2] - b[2] * c[0]) +
           a[2] * (b[0] * c[1] - b[1] * c[0]);
}

enum { FIT_TERMS = 10 };

/* How well axis order[i] of the scan follows axis i of space. The terms after the first are the
 * directions themselves, which settle a tie at 45 degrees whatever the order of the file's axes. */
static void measure_fit(const scan_geometry *g, const int *order, double fit[FIT_TERMS])
{
    fit[0] = 0;
    for (int i = 0; i < 3; i++) {
        const double *const step = g->steps[order[i]];
        const double scale = copysign(1 / g->spacing[order[i]], step[i]);
        fit[0] += step[i] * scale;
        for (int j = 0; j < 3; j++)
            fit[1 + 3 * i + j] = step[j] * scale;
    }
}

static bool is_better(const double *fit, const double *best)
{
    int i = 0;
    while (i < FIT_TERMS - 1 && fit[i] == best[i])
        i++;
    return fit[i] > best[i];
}

bool geometry_from_steps(scan_geometry *g)
{
    static const int orders[][3] = {{2, 1, 0}, {2, 0, 1}, {1, 2, 0},
                                    {1, 0, 2}, {0, 2, 1}, {0, 1, 2}};
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        g->spacing[axis] = length_of(g->steps[axis]);
    const double box = g->spacing[0] * g->spacing[1] * g->spacing[2];
    if (!isfinite(box) || !isfinite(length_of(g->origin)) ||
        !(fabs(determinant(g->steps[0], g->steps[1], g->steps[2])) > 1e-4 * box))
        return false;
    double best[FIT_TERMS] = {-1};
    for (int k = 0; k < COUNT_OF(orders); k++) {
        double fit[FIT_TERMS];
        measure_fit(g, orders[k], fit);
        if (!is_better(fit, best))
            continue;
        memcpy(best, fit, sizeof best);
        for (int i = 0; i < 3; i++)
            g->orientation.toward[orders[k][i]] = letters[2 * i + (g->steps[orders[k][i]][i] < 0)];
    }
    return true;
}

axes_turn turn_between(scan_orientation from, scan_orientation to)
{
    axes_turn turn = {{AXIS_D, AXIS_H, AXIS_W}, {false}};
    for (int axis = 0; from.toward[0] && to.toward[0] && axis < SPATIAL_AXES; axis++) {
        for (int other = 0; other < SPATIAL_AXES; other++) {
            if (place_of(from.toward[other]) / 2 != place_of(to.toward[axis]) / 2)
                continue;
            turn.from[axis] = other;
            turn.back[axis] = from.toward[other] != to.toward[axis];
        }
    }
    return turn;
}

double geometry_distance(tensor_shape shape, const scan_geometry *g, tensor_shape other_shape,
                         const scan_geometry *other)
{
    const axes_turn turn = turn_between(other->orientation, g->orientation);
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        if (shape.size[axis] != other_shape.size[turn.from[axis]])
            return INFINITY;
    if (!g->orientation.toward[0] || !other->orientation.toward[0])
        return 0;
    const double volume = determinant(g->steps[0], g->steps[1], g->steps[2]);
    double most = 0;
    for (int corner = 0; corner < 1 << SPATIAL_AXES; corner++) {
        double gap[3], voxels[SPATIAL_AXES];
        for (int i = 0; i < 3; i++) {
            gap[i] = g->origin[i] - other->origin[i];
            for (int axis = 0; axis < SPATIAL_AXES; axis++) {
                const bool far = corner >> axis & 1;
                gap[i] += (double)(shape.size[axis] - 1) *
                          (far * g->steps[axis][i] -
                           (far != turn.back[axis]) * other->steps[turn.from[axis]][i]);
            }
        }
        for (int axis = 0; axis < SPATIAL_AXES; axis++) /* Cramer's rule */
            voxels[axis] =
                determinant(gap, g->steps[(axis + 1) % 3], g->steps[(axis + 2) % 3]) / volume;
        most = fmax(most, length_of(voxels));
    }
    return most;
}
