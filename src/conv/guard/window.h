/* The sources and the taps of one result of the forward pass or the input gradient. */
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
