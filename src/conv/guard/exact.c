/* The direct convolution that the guard falls back on. It works in NHWC, on slabs if it must. */
#include "conv/direct/direct.h"
#include "conv/ending.h"
#include "conv/guard/internal.h"

/* A fixed tile, since the tile model would take longer than the rest of planning. */
static conv_variant exact_variant(const conv_task *task)
{
    enum { PIXELS = 224, GRADIENT_SOURCES = 96, DEPTH = 2304, RESULTS = 256 };
    const conv_geometry *g = &task->geometry;
    conv_variant v = {&conv_direct, "direct", {PIXELS, GRADIENT_SOURCES}, task->type};
    if (task->pass != PLEAT_GRAD_WEIGHT) {
        v.knobs[KNOB_SOURCES] = min64(source_side(task).channels / g->groups,
                                      round_up(ceil_div(DEPTH, geometry_taps(g)), LINE));
        v.knobs[KNOB_RESULTS] = RESULTS;
    }
    return v;
}

int64_t windows_together(const conv_task *task)
{
    enum { WINDOW_FLOATS = 1 << 18 };
    const int64_t results = task->geometry.n * side_pixels(result_side(task));
    return task->type != VALUES_FP32 || task->geometry.groups > 1 || task->pass == PLEAT_GRAD_WEIGHT
               ? 0
               : min64(min64(WINDOW_FLOATS / window_floats(task), MOST_WINDOWS), results);
}

/* Its filters are packed alike for any size of image. */
static conv_plan for_windows(conv_plan exact, int64_t count)
{
    conv_geometry *g = &exact.task.geometry;
    g->n = count;
    for (conv_axis *a = g->axes; a < g->axes + SPATIAL_AXES; a++)
        *a = is_grad_input(&exact.task) ? (conv_axis){1, a->taps, a->taps, 1, 1, a->taps - 1}
                                        : (conv_axis){a->taps, 1, a->taps, 1, 1, 0};
    exact.whole = exact.task;
    return exact;
}

conv_standby exact_standby(const conv_plan *plan)
{
    conv_plan exact = {.task = plan->task, .whole = plan->whole, .cpu = plan->cpu};
    if (plan->task.layout == LAYOUT_NCHW)
        exact.task = nchw_slab_task(&plan->task, nchw_slab_bytes(&plan->task) / 2);
    if (conv_direct.declines(&exact.task))
        return (conv_standby){0};
    exact.variant = exact_variant(&exact.task);
    conv_needs needs = conv_direct.needs(&exact);
    if (windows_together(&plan->whole) > 0) {
        const conv_plan windows = for_windows(exact, windows_together(&plan->whole));
        needs.scratch_floats =
            max64(needs.scratch_floats, conv_direct.needs(&windows).scratch_floats);
    }
    needs.packed_floats = round_up(needs.packed_floats, LINE);
    needs.scratch_floats = round_up(needs.scratch_floats, LINE);
    return (conv_standby){exact.variant, needs, exact.task.geometry, LAYOUT_NHWC};
}

int64_t exact_floats(const conv_plan *plan)
{
    return plan->exact.needs.packed_floats + standby_scratch(plan, &plan->exact);
}

static float *exact_scratch(const fallback *f)
{
    return f->scratch + f->plan->exact.needs.packed_floats;
}

/* The fallback's own call, with the filters that direct convolution takes. */
static conv_call exact_call(fallback *f, const conv_plan *exact)
{
    if (!f->packed && exact->task.pass != PLEAT_GRAD_WEIGHT) {
        conv_direct.pack(exact, f->w, f->scratch, exact_scratch(f));
        f->packed = f->scratch;
    }
    make_source(f->plan, f->call);
    if (f->call->moments)
        f->call->moments->shares = 0;
    conv_call call = *f->call;
    call.packed = f->packed;
    call.x_survey = call.dy_survey = NULL;
    call.kept = NULL;
    call.ending = (conv_ending){0};
    return call;
}

void exact_windows(fallback *f, int64_t count, const float *windows, float *results)
{
    const conv_plan exact = standby_plan(f->plan, &f->plan->exact),
                    of_windows = for_windows(exact, count);
    conv_call call = exact_call(f, &exact);
    call.n = count;
    call.x = call.dy = windows;
    call.y = call.dx = results;
    conv_direct.run(&of_windows, &call, exact_scratch(f));
}

/* Results that are one run in NHWC are a smaller image, with other padding. */
static void redo_run(fallback *f, const conv_plan *exact, const result_box *box)
{
    const conv_task *task = &exact->task;
    conv_geometry part = task->geometry;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        conv_axis *a = &part.axes[axis];
        a->pad += box->along[axis].first * (is_grad_input(task) ? 1 : -a->stride);
        *(is_grad_input(task) ? &a->in : &a->out) = range_size(box->along[axis]);
    }
    const int64_t image = box->along[BOX_IMAGES].first;
    conv_call call = exact_call(f, exact);
    call.n = range_size(box->along[BOX_IMAGES]);
    call.x = call.dy = value_at(task->type, call_source(task, f->call),
                                pixel_offset(source_side(task), image, 0, 0));
    call.y = call.dx = value_at(task->type, call_result(task, f->call),
                                voxel_offset(result_side(task), image, box->along[AXIS_D].first,
                                             box->along[AXIS_H].first, box->along[AXIS_W].first));
    direct_run_part(exact, &part, &call, exact_scratch(f));
    end_run_of_pixels(f->plan, f->call, call.y, box_pixels(box));
}

static void redo_runs(fallback *f, const conv_plan *exact, const result_box *box)
{
    int inner = AXIS_W; /* the innermost axis of which the box has only a part */
    while (inner >= 0 && range_size(box->along[inner]) == results_along(&exact->task, inner))
        inner--;
    const range images = box->along[BOX_IMAGES], planes = box->along[AXIS_D],
                rows = box->along[AXIS_H];
    const int64_t image_step = inner < 0 ? range_size(images) : 1,
                  plane_step = inner <= AXIS_D ? range_size(planes) : 1,
                  row_step = inner <= AXIS_H ? range_size(rows) : 1;
    for (int64_t image = images.first; image < images.end; image += image_step)
        for (int64_t plane = planes.first; plane < planes.end; plane += plane_step)
            for (int64_t row = rows.first; row < rows.end; row += row_step)
                redo_run(f, exact,
                         &(result_box){{{plane, plane + plane_step},
                                        {row, row + row_step},
                                        box->along[AXIS_W],
                                        {image, image + image_step}}});
}

void redo_box(fallback *f, const result_box *box)
{
    const conv_plan exact = standby_plan(f->plan, &f->plan->exact);
    const conv_call call = exact_call(f, &exact);
    if (plan_has_slabs(&exact))
        nchw_run(&exact, &call, *box, exact_scratch(f));
    else if (exact.task.pass == PLEAT_GRAD_WEIGHT)
        conv_direct.run(&exact, &call, exact_scratch(f));
    else
        redo_runs(f, &exact, box);
}

void redo_all(fallback *f)
{
    const result_box all = all_results(&f->plan->whole, f->call->n);
    redo_box(f, &all);
}
