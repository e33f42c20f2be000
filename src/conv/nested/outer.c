/* Transforms along the two outer axes, of tensors and of filters. That along the near axis joins
 * the pixels to the points, and that along the far one works in place. Each takes all the columns
 * at once: long runs in L2 are faster than short ones in L1. */
#include "conv/nested/nested.h"

typedef struct {
    int near, far;
    int64_t point[2]; /* strides along each outer axis */
} outer_axes;

/* The pixels are taken in the order of memory, which the hardware fetches best. */
static void step_near(const nesting *n, transform_role role, const outer_view *v,
                      const outer_axes *axes, const void *pixels, float *points)
{
    const int near = axes->near, far = axes->far;
    const strided_loop planes = {range_size(v->real[far]), v->pixel[far], axes->point[far]};
    const bool parted = v->parts.count > 1;
    const axis_view view = {.channels = v->channels,
                            .inner = parted ? v->parts : v->columns,
                            .outer = parted ? v->columns : planes,
                            .pixel = v->pixel[near],
                            .point = axes->point[near],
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

static void step_far(const nesting *n, transform_role role, const outer_view *v,
                     const outer_axes *axes, float *points)
{
    const int near = axes->near, far = axes->far;
    if (n->axes[far].size == 1 && range_size(v->real[far]) == 1)
        return;
    const axis_view view = {.channels = round_up(v->channels, LINE),
                            .inner = {v->columns.count, v->columns.b, v->columns.b},
                            .outer = {n->axes[near].size, axes->point[near], axes->point[near]},
                            .pixel = axes->point[far],
                            .point = axes->point[far],
                            .size = n->axes[far].size,
                            .real = v->real[far]};
    for (int64_t part = 0; part < v->parts.count; part++, points += v->parts.b)
        n->of_floats[far]->roles[role](&view, points + v->real[far].first * view.pixel, points);
}

void transform_outer(const nesting *n, transform_role role, const outer_view *view,
                     const void *pixels, float *points)
{
    const int near = n->axes[AXIS_H].size > 1 ? AXIS_H : AXIS_D;
    const outer_axes axes = {
        near, AXIS_D + AXIS_H - near, {n->axes[AXIS_H].size * view->point, view->point}};
    if (role >= TO_OUTPUT)
        step_far(n, role, view, &axes, points);
    step_near(n, role, view, &axes, pixels, points);
    if (role < TO_OUTPUT)
        step_far(n, role, view, &axes, points);
}
