#include "conv/rounding.h"

#include <math.h>

#include "conv/algorithm.h"

/* The constants are the largest errors among 10^4 results, against fp64, in units of 1e-6. Those of
 * the tables are for normal values and a depth of 1. */
double transform_error(const conv_plan *plan, transform_shape shape)
{
    static const double winograd[2][11] = {{[6] = 2, [8] = 4.3, [9] = 8.5, [10] = 13},
                                           {[4] = 0.9, [6] = 4, [7] = 11, [8] = 27, [9] = 50}};
    const double of_fft = 0.9, of_pairs = 17000, for_more_results = 1.5;
    const conv_geometry *g = &plan->task.geometry;
    const bool gradient = plan->task.pass == PLEAT_GRAD_WEIGHT;
    const double depth = gradient ? 16 : (double)shape.depth;
    const double terms = gradient ? (double)geometry_outputs(g)
                                  : (double)(source_side(&plan->task).channels * geometry_taps(g)) /
                                        (double)g->groups;
    const double of_any_sign = multiplies_bf16(plan) ? of_pairs
                               : shape.is_fft
                                   ? of_fft * sqrt(1 + depth / 40)
                                   : winograd[shape.axes - 1][shape.size] * sqrt(1 + depth / 40);
    /* Terms of one sign add up to more, and so do their errors. */
    const double of_one_sign =
        gradient ? 0.5 : (shape.is_fft || shape.size < 7 ? 0.5 : 1) * sqrt(1 + depth / 16);
    return 1e-6 * for_more_results * hypot(of_any_sign, of_one_sign * sqrt(terms));
}

/* Winograd's outer results take in the highest powers of its points. */
double transform_error_share(const conv_plan *plan, int axis, int64_t result)
{
    const conv_algorithm *algorithm = plan->variant.algorithm;
    if (algorithm == &conv_fft || algorithm == &conv_fft_phases)
        return 1;
    const conv_geometry *g = &plan->task.geometry;
    const conv_rounding *r = &plan->needs.rounding;
    const int64_t phases = is_transposed(&plan->task) ? g->axes[axis].stride : 1,
                  step = r->step[axis] / phases, place = (result + r->shift[axis]) / phases % step,
                  from_edge = min64(place, step - 1 - place);
    return from_edge == 0 ? 1 : from_edge == 1 ? 0.55 : step < 7 ? 0.46 : 0.38;
}
