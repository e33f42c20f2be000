/* Transforms along the two outer axes, of tensors and of filters. That along the near axis joins
 * the pixels to the points, and that along the far one works in place. Each takes all the columns
 * at once: long runs in L2 are faster than short ones in L1. */
#include "conv/nested/nested.h"

/* The pixels are taken in the order of memory, which the hardware fetches best. */
void transform_near(const nesting *n, transform_role role, const outer_view *v, const void *pixels,
                    float *points)
{
    const int near = near_axis(n), far = AXIS_D + AXIS_H - near;
    const strided_loop planes = {range_size(v->real[far]), v->pixel[far], outer_step(n, v, far)};
    const bool parted = v->parts.count > 1;
    const axis_view view = {.channels = v->channels,
                            .inner = parted ? v->parts : v->columns,
                            .outer = parted ? v->columns : planes,
                            .pixel = v->pixel[near],
                            .point = outer_step(n, v, near),
                            .size = n->axes[near].size,
                            .real = v->real[near],
                            .bias = v->bias,
                            .relu = v->relu,
                            .streams = v->streams};
    axis_function *transform = (v->typed ? n->of_pixels : n->of_floats)[near]->roles[role];
    points += v->real[far].first * planes.b;
    for (int64_t i = 0; i < (parted ? planes.count : 1); i++, points += planes.b) {
        void *plane = value_at(v->typed ? n->plan->task.type : VALUES_FP32, pixels, i * planes.a);
        if (role >= TO_OUTPUT)
            transform(&view, points, plane);
        else
            transform(&view, plane, points);
    }
}

void transform_far(const nesting *n, transform_role role, const outer_view *v, float *points)
{
    const int near = near_axis(n), far = AXIS_D + AXIS_H - near;
    if (n->axes[far].size == 1 && range_size(v->real[far]) == 1)
        return;
    const axis_view view = {
        .channels = round_up(v->channels, LINE),
        .inner = {v->columns.count, v->columns.b, v->columns.b},
        .outer = {n->axes[near].size, outer_step(n, v, near), outer_step(n, v, near)},
        .pixel = outer_step(n, v, far),
        .point = outer_step(n, v, far),
        .size = n->axes[far].size,
        .real = v->real[far]};
    for (int64_t part = 0; part < v->parts.count; part++, points += v->parts.b)
        n->of_floats[far]->roles[role](&view, points + v->real[far].first * view.pixel, points);
}

void transform_outer(const nesting *n, transform_role role, const outer_view *view,
                     const void *pixels, float *points)
{
    if (role >= TO_OUTPUT)
        transform_far(n, role, view, points);
    transform_near(n, role, view, pixels, points);
    if (role < TO_OUTPUT)
        transform_far(n, role, view, points);
}
