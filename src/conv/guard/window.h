/* The terms of one result: the window of a pixel, or all that one weight meets. */
#pragma once

#include "conv/algorithm.h"
#include "tensor/span.h"

typedef struct {
    int64_t image;
    span spans[SPATIAL_AXES];
} result_window;

static inline span span_of_result(const conv_task *task, int axis, int64_t result)
{
    span s = {0};
    span_next(&task->geometry.axes[axis], is_grad_input(task), (range){result, result + 1}, &s);
    return s;
}

/* `pixel` is counted through all images. */
static inline result_window window_of(const conv_task *task, int64_t pixel)
{
    result_window w;
    for (int axis = AXIS_W; axis >= 0; axis--) {
        w.spans[axis] = span_of_result(task, axis, pixel % results_along(task, axis));
        pixel /= results_along(task, axis);
    }
    w.image = pixel;
    return w;
}

/* Where one row of a window starts, in its image and in a filter. */
typedef struct {
    int64_t source, tap;
} window_line;

static inline int64_t window_lines(const result_window *w)
{
    return w->spans[AXIS_D].taps * w->spans[AXIS_H].taps;
}

static inline window_line line_of_window(const conv_geometry *g, const result_window *w,
                                         int64_t index, const int64_t steps[SPATIAL_AXES])
{
    const span *planes = &w->spans[AXIS_D], *rows = &w->spans[AXIS_H], *cols = &w->spans[AXIS_W];
    const int64_t i = planes->taps > 1 ? index / rows->taps : 0, j = index - i * rows->taps;
    return (window_line){
        (planes->src + i * planes->src_tap) * steps[AXIS_D] +
            (rows->src + j * rows->src_tap) * steps[AXIS_H] + cols->src * steps[AXIS_W],
        ((planes->tap + i * planes->tap_step) * g->rows.taps + rows->tap + j * rows->tap_step) *
                g->cols.taps +
            cols->tap};
}

/* Of a whole window, padding included. */
static inline int64_t window_floats(const conv_task *task)
{
    return geometry_taps(&task->geometry) * source_side(task).channels;
}

/* The two tensors of a weight gradient. */
enum { X, DY };

/* The pixels of dy for which one tap is not in the padding. */
typedef struct {
    int64_t tap[SPATIAL_AXES];
    range outputs[SPATIAL_AXES];
    int64_t count; /* in all images */
} tap_terms;

static inline tap_terms terms_of_tap(const conv_geometry *g, int64_t n, int64_t tap)
{
    tap_terms terms = {.count = n};
    for (int axis = AXIS_W; axis >= 0; axis--) {
        terms.tap[axis] = tap % g->axes[axis].taps;
        terms.outputs[axis] = axis_outputs_of_tap(&g->axes[axis], terms.tap[axis]);
        terms.count *= range_size(terms.outputs[axis]);
        tap /= g->axes[axis].taps;
    }
    return terms;
}

/* The index among them of a pixel of dy, which is counted through all images; -1 if it is none. */
static inline int64_t term_of_pixel(const conv_geometry *g, const tap_terms *terms, int64_t pixel)
{
    int64_t index = 0, step = 1;
    for (int axis = AXIS_W; axis >= 0; axis--) {
        const int64_t place = pixel % g->axes[axis].out - terms->outputs[axis].first;
        if (place < 0 || place >= range_size(terms->outputs[axis]))
            return -1;
        index += place * step;
        step *= range_size(terms->outputs[axis]);
        pixel /= g->axes[axis].out;
    }
    return index + pixel * step;
}

/* Where the first channel of term `index` is, in X and in DY. */
static inline void place_term(const conv_task *task, const tap_terms *terms, int64_t index,
                              int64_t at[2])
{
    const conv_geometry *g = &task->geometry;
    const side_steps x = steps_of_side(x_side(g), task->layout),
                     dy = steps_of_side(y_side(g), task->layout);
    at[X] = at[DY] = 0;
    for (int axis = AXIS_W; axis >= 0; axis--) {
        const int64_t output =
            terms->outputs[axis].first + index % range_size(terms->outputs[axis]);
        at[X] += axis_input(&g->axes[axis], output, terms->tap[axis]) * x.along[axis];
        at[DY] += output * dy.along[axis];
        index /= range_size(terms->outputs[axis]);
    }
    at[X] += index * x.image;
    at[DY] += index * dy.image;
}
