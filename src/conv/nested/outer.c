/* Transforms along the two outer axes, of tensors and of filters. That along the `near` axis joins
 * the pixels to the points, and that along the `far` one works in place. Each takes all the columns
 * at once: long runs in L2 are faster than short ones in L1. */
#include "conv/nested/nested.h"

void transform_outer(const nesting *n, transform_role role, const outer_view *v, const void *pixels,
                     float *points)
{
    const int near = n->axes[AXIS_H].size > 1 ? AXIS_H : AXIS_D, far = AXIS_D + AXIS_H - near;
    const int64_t point[2] = {n->axes[AXIS_H].size * v->point, v->point};
    const axis_view near_view = {.channels = v->channels,
                                 .inner = v->columns,
                                 .outer = {range_size(v->real[far]), v->pixel[far], point[far]},
                                 .pixel = v->pixel[near],
                                 .point = point[near],
                                 .size = n->axes[near].size,
                                 .real = v->real[near],
                                 .bias = v->bias,
                                 .relu = v->relu};
    const axis_view far_view = {.channels = round_up(v->channels, LINE),
                                .inner = {v->columns.count, v->columns.b, v->columns.b},
                                .outer = {n->axes[near].size, point[near], point[near]},
                                .pixel = point[far],
                                .point = point[far],
                                .size = n->axes[far].size,
                                .real = v->real[far]};
    axis_function *along_near = (v->typed ? n->of_pixels : n->of_floats)[near]->roles[role];
    float *first_real = points + v->real[far].first * point[far];
    const bool inverse = role >= TO_OUTPUT;
    if (!inverse)
        along_near(&near_view, pixels, first_real);
    if (n->axes[far].size > 1 || range_size(v->real[far]) == 0)
        n->of_floats[far]->roles[role](&far_view, first_real, points);
    if (inverse)
        along_near(&near_view, points, (void *)pixels);
}
