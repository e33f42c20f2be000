/* Transforms along the two outer axes, of tensors and of filters. */
#include "conv/nested/nested.h"

static void transform_by_fft(const nesting *n, transform_role role, const outer_view *v,
                             const void *pixels, float *points, float *scratch)
{
    const tile_transform *t = v->typed ? n->fft_of_pixels : n->fft_of_floats;
    const value_type type = v->typed ? n->plan->task.type : VALUES_FP32;
    tile_function *const roles[TRANSFORM_ROLES] = {t->data, t->filter, t->gradient, t->output,
                                                   t->weights};
    const tile_view tile = {.channels = v->channels,
                            .rows = v->real[AXIS_D],
                            .cols = v->real[AXIS_H],
                            .row = v->pixel[AXIS_D],
                            .col = v->pixel[AXIS_H],
                            .point = v->point,
                            .bias = v->bias,
                            .relu = v->relu,
                            .scratch = scratch};
    for (int64_t col = 0; col < v->columns.count; col++, points += v->columns.b) {
        void *pixel = value_at(type, pixels, col * v->columns.a);
        if (role >= TO_OUTPUT)
            roles[role](&tile, points, pixel);
        else
            roles[role](&tile, pixel, points);
    }
}

/* Winograd takes two steps. That along the `near` axis joins the pixels to the points, and that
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
                     const void *pixels, float *points, float *scratch)
{
    /* Between the two steps, so many floats wait in L1. */
    enum { WAITING_FLOATS = 4608 };
    if (n->fft_of_floats) {
        transform_by_fft(n, role, view, pixels, points, scratch);
        return;
    }
    const value_type type = view->typed ? n->plan->task.type : VALUES_FP32;
    outer_steps s = steps_of(n, role, view);
    const int64_t room = s.far ? max64(WAITING_FLOATS / n->points, LINE) : INT32_MAX,
                  channels = round_up(even_block(view->channels, room), LINE),
                  columns = max64(room / channels, 1);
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
