#include "conv/rounding.h"

#include <math.h>

#include "conv/algorithm.h"

/* 1e-6, and half as much again for results beyond the 10^4 that were measured. */
#define ERROR_UNIT 1.5e-6
#define GRADIENT_OF_ONE_SIGN 0.5

/* The constants are the largest errors among 10^4 results, against fp64, in units of 1e-6. These
 * are for normal values and a depth of 1. Each further axis multiplies the error by its factor. */
static double winograd_error(const int points[SPATIAL_AXES])
{
    static const double alone[] = {0, 0.7, 0.7, 0.8, 0.8, 1.6, 2, 3.2, 4.3, 8.5, 13},
                        factors[] = {1, 1, 1.1, 1.14, 1.14, 1.9, 2.39, 3.97, 6.21, 8.45, 18};
    double product = 0.7, largest = 0;
    int axes = 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        if (points[axis] >= COUNT_OF(factors))
            return 1e6;
        axes += points[axis] > 1;
        product *= factors[points[axis]];
        largest = fmax(largest, alone[points[axis]]);
    }
    return axes > 1 ? product : largest;
}

double transform_error(const conv_plan *plan, transform_shape shape)
{
    const int64_t size =
        max64(max64(shape.points[AXIS_D], shape.points[AXIS_H]), shape.points[AXIS_W]);
    const double of_fft = 0.9, of_pairs = 17000;
    const conv_geometry *g = &plan->task.geometry;
    const bool gradient = plan->task.pass == PLEAT_GRAD_WEIGHT;
    const double depth = gradient ? 16 : (double)shape.depth;
    const double terms = gradient ? (double)geometry_outputs(g)
                                  : (double)(source_side(&plan->task).channels * geometry_taps(g)) /
                                        (double)g->groups;
    const double of_any_sign = multiplies_bf16(plan) ? of_pairs
                               : shape.is_fft        ? of_fft * sqrt(1 + depth / 40)
                                              : winograd_error(shape.points) * sqrt(1 + depth / 40);
    /* Terms of one sign add up to more, and so do their errors. */
    const double of_one_sign = gradient
                                   ? GRADIENT_OF_ONE_SIGN
                                   : (shape.is_fft || size < 7 ? 0.5 : 1) * sqrt(1 + depth / 16);
    return ERROR_UNIT * hypot(of_any_sign, of_one_sign * sqrt(terms));
}

double transform_magnification(transform_shape shape)
{
    return shape.is_fft ? 1 : winograd_error(shape.points);
}

conv_rounding rounding_of_slabs(const conv_plan *plan)
{
    conv_rounding r = plan->needs.rounding;
    if (r.error == 0)
        return r;
    if (plan->task.pass == PLEAT_GRAD_WEIGHT) {
        const int64_t more =
            geometry_outputs(&plan->whole.geometry) - geometry_outputs(&plan->task.geometry);
        r.error = hypot(r.error, ERROR_UNIT * GRADIENT_OF_ONE_SIGN * sqrt((double)max64(more, 0)));
        return r;
    }
    /* Each band starts its tiles anew. If that is out of step, a result may be anywhere in one. */
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int64_t band = results_along(&plan->task, axis);
        if (r.step[axis] > 1 && band < results_along(&plan->whole, axis) &&
            band % (r.step[axis] * max64(r.spacing[axis], 1)) != 0) {
            r.margin[axis] += r.step[axis] - 1;
            r.grows_outward = false;
        }
    }
    return r;
}

/* Winograd's outer results take in the highest powers of its points. */
double transform_error_share(const conv_plan *plan, int axis, int64_t result)
{
    const conv_rounding *r = &plan->needs.rounding;
    const int64_t phases = is_grad_input(&plan->whole) ? plan->whole.geometry.axes[axis].stride : 1;
    if (!r->grows_outward || r->step[axis] < 3 * phases)
        return 1;
    const int64_t step = r->step[axis] / phases,
                  place = (result / r->spacing[axis] + r->shift[axis]) / phases % step,
                  from_edge = min64(place, step - 1 - place);
    return from_edge == 0 ? 1 : from_edge == 1 ? 0.55 : step < 7 ? 0.46 : 0.38;
}
