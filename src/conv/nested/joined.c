/* The outer transforms of an x, or a dx, that is two tensors side by side. */
#include "conv/nested/nested.h"
#include "tensor/region.h"

/* Only the transform along the near axis meets the pixels, so only that goes tensor by tensor. */
static void transform_tensors(const nesting *n, transform_role role, const conv_join *join,
                              int64_t first_value, const outer_view *view, float *points)
{
    const int64_t all = n->plan->task.geometry.c, pixel = first_value / all;
    const range wanted = {first_value % all, first_value % all + view->channels};
    range held = {0, 0};
    for (int i = 0; i < JOINED_TENSORS; i++) {
        held = (range){held.end, held.end + join->channels[i]};
        const range some = range_overlap(wanted, held);
        if (range_size(some) == 0)
            continue;
        outer_view own = *view;
        own.parts = ONCE;
        own.channels = range_size(some);
        own.columns.a = join->channels[i];
        for (int axis = AXIS_D; axis <= AXIS_H; axis++)
            own.pixel[axis] = view->pixel[axis] / all * join->channels[i];
        const float *tensor = role == TO_OUTPUT ? join->dx[i] : join->x[i];
        transform_near(n, role, &own, tensor + pixel * join->channels[i] + some.first - held.first,
                       points + some.first - wanted.first);
    }
}

void transform_joined(const nesting *n, transform_role role, const conv_join *join,
                      int64_t first_value, const outer_view *view, float *points)
{
    if (role == TO_OUTPUT)
        transform_far(n, role, view, points);
    for (int64_t part = 0; part < view->parts.count; part++)
        transform_tensors(n, role, join, first_value + part * view->parts.a, view,
                          points + part * view->parts.b);
    if (role != TO_OUTPUT)
        transform_far(n, role, view, points);
}
