/* Transforms along the two outer axes, of tensors and of filters. */
#include "conv/nested/nested.h"

/* There are two steps. That along the `near` axis joins the pixels to the points, and that
 * along the other works in place. */
typedef struct {
    axis_function *near, *far; /* far is NULL if it would change nothing */
    axis_view near_view, far_view;
    int64_t first_real; /* the points of the first position that is real along the far axis */
} outer_steps;

static outer_steps steps_of(const nesting *n, transform_role role, const outer_view *v)
{
    const int near = n->axes[AXIS_H].size > 1 ? AXIS_H : AXIS_D, far = AXIS_D + AXIS_H - near;
    const int64_t point[2] = {n->axes[AXIS_H].size * v->point, v->point};
    const bool needs_far = n->axes[far].size > 1 || range_size(v->real[far]) == 0;
    return (outer_steps){
        .near = (v->typed ? n->of_pixels : n->of_floats)[near]->roles[role],
        .far = needs_far ? n->of_floats[far]->roles[role] : NULL,
        .near_view = {.inner = v->columns,
                      .outer = {range_size(v->real[far]), v->pixel[far], point[far]},
                      .pixel = v->pixel[near],
                      .point = point[near],
                      .size = n->axes[near].size,
                      .real = v->real[near],
                      .relu = v->relu},
        .far_view = {.inner = {0, v->columns.b, v->columns.b},
                     .outer = {n->axes[near].size, point[near], point[near]},
                     .pixel = point[far],
                     .point = point[far],
                     .size = n->axes[far].size,
                     .real = v->real[far]},
        .first_real = v->real[far].first * point[far]};
}

static void take_steps(const outer_steps *s, bool inverse, void *pixels, float *points)
{
    float *real = points + s->first_real;
    if (!inverse)
        s->near(&s->near_view, pixels, real);
    if (s->far)
        s->far(&s->far_view, real, points);
    if (inverse)
        s->near(&s->near_view, points, pixels);
}

void transform_outer(const nesting *n, transform_role role, const outer_view *view,
                     const void *pixels, float *points)
{
    /* Between the two steps, so many floats wait in L1. */
    enum { WAITING_FLOATS = 4608 };
    const value_type type = view->typed ? n->plan->task.type : VALUES_FP32;
    outer_steps s = steps_of(n, role, view);
    const int64_t room = s.far ? max64(WAITING_FLOATS / n->points, LINE) : INT32_MAX,
                  channels = round_up(even_block(view->channels, room), LINE),
                  columns = max64(room / channels, 1);
    /* Each step fetches what it will read next time, unless the points stay in L2. */
    if (s.far && n->points * view->point > L2_FLOATS) {
        const bool same_column = channels < view->channels;
        s.far_view.ahead = same_column ? channels : columns * view->columns.b;
        s.near_view.ahead = role >= TO_OUTPUT ? 0
                            : same_column     ? channels
                                              : columns * view->columns.a;
    }
    for (int64_t col = 0; col < view->columns.count; col += columns) {
        s.near_view.inner.count = s.far_view.inner.count =
            min64(columns, view->columns.count - col);
        for (int64_t c = 0; c < view->channels; c += channels) {
            s.near_view.channels = min64(channels, view->channels - c);
            s.near_view.bias = view->bias ? view->bias + c : NULL;
            s.far_view.channels = round_up(s.near_view.channels, LINE);
            take_steps(&s, role >= TO_OUTPUT, value_at(type, pixels, col * view->columns.a + c),
                       points + col * view->columns.b + c);
        }
    }
}
