/* Direct convolution of the results that are in doubt: whole images, runs of rows, or lone pixels.
 */
#include "base/memory.h"
#include "conv/direct/direct.h"
#include "conv/guard/internal.h"
#include "tensor/span.h"

/* A fixed tile, since the tile model would take longer than the rest of planning. */
conv_variant exact_variant(const conv_task *task)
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

/* Its filters are packed alike for any size of image, so `part` may differ from the plan in that.
 */
static void run_exact(fallback *f, const conv_geometry *part, int64_t n, const void *source,
                      void *result)
{
    conv_plan exact = standby_plan(f->plan, &f->plan->exact);
    float *scratch = f->scratch + exact.needs.packed_floats;
    if (!f->packed) {
        conv_direct.pack(&exact, f->w, f->scratch, scratch);
        f->packed = f->scratch;
    }
    exact.task.geometry = *part;
    const conv_call call = {.n = n,
                            .x = source,
                            .dy = source,
                            .bias = f->call->bias,
                            .packed = f->packed,
                            .y = result,
                            .dx = result};
    conv_direct.run(&exact, &call, scratch);
}

static void redo_images(fallback *f, range images, range rows)
{
    const conv_task *task = &f->plan->task;
    conv_geometry part = task->geometry;
    /* Some rows of one image are a shorter image, with other padding. */
    if (range_size(rows) < result_side(task).h) {
        part.n = 1;
        part.rows.pad += is_grad_input(task) ? rows.first : -rows.first * part.rows.stride;
        *(is_grad_input(task) ? &part.rows.in : &part.rows.out) = range_size(rows);
    }
    run_exact(f, &part, range_size(images),
              value_at(task->type, call_source(task, f->call),
                       pixel_offset(source_side(task), images.first, 0, 0)),
              value_at(task->type, call_result(task, f->call),
                       pixel_offset(result_side(task), images.first, rows.first, 0)));
}

void redo_all(fallback *f)
{
    const conv_plan exact = standby_plan(f->plan, &f->plan->exact);
    if (exact.task.pass == PLEAT_GRAD_WEIGHT)
        conv_direct.run(&exact, f->call, f->scratch);
    else
        redo_images(f, (range){0, f->call->n}, (range){0, result_side(&exact.task).h});
}

/* `rows` are counted through all images. The copies of pairs are sized for whole images. */
static void redo_rows(fallback *f, range rows)
{
    const int64_t height = result_side(&f->plan->task).h;
    if (f->plan->exact.variant.operands == VALUES_BF16 && range_size(rows) > 0)
        rows = (range){rows.first / height * height, round_up(rows.end, height)};
    while (range_size(rows) > 0) {
        const int64_t image = rows.first / height, top = rows.first % height,
                      images = top == 0 ? max64(range_size(rows) / height, 1) : 1;
        const range part = {top, min64(top + range_size(rows), height)};
        redo_images(f, (range){image, image + images}, part);
        rows.first += images * range_size(part);
    }
}

/* Lone pixels go together as a batch of tiny images, each one window with one result. */
enum { MOST_WINDOWS = 192, WINDOW_FLOATS = 1 << 18, STRIPS_TOGETHER = 128 };

typedef struct {
    int64_t count, pixels[MOST_WINDOWS]; /* counted through all images */
} window_batch;

static int64_t window_floats(const conv_task *task)
{
    return geometry_taps(&task->geometry) * source_side(task).channels;
}

/* 0 if the task has no use for them. */
static int64_t windows_together(const conv_task *task)
{
    const int64_t results = task->geometry.n * result_side(task).h * result_side(task).w;
    return task->type != VALUES_FP32 || task->geometry.groups > 1
               ? 0
               : min64(min64(WINDOW_FLOATS / window_floats(task), MOST_WINDOWS), results);
}

static conv_axis window_axis(const conv_task *task, int64_t taps)
{
    return is_grad_input(task) ? (conv_axis){1, taps, taps, 1, 1, taps - 1}
                               : (conv_axis){taps, 1, taps, 1, 1, 0};
}

/* The scratch is the packed filters, then the verdicts, then room for any one of the steps. */
static strip_verdict *verdicts_of(const fallback *f)
{
    return (strip_verdict *)(f->scratch + f->plan->exact.needs.packed_floats +
                             round_up(f->plan->exact.needs.scratch_floats, LINE));
}

static int64_t verdict_floats(const conv_plan *plan)
{
    return round_up(min64(STRIPS_TOGETHER, plan->task.geometry.n * tiles_along(plan, AXIS_H)) *
                        (int64_t)(sizeof(strip_verdict) / sizeof(float)),
                    LINE);
}

static float *room_of(const fallback *f)
{
    return (float *)verdicts_of(f) + verdict_floats(f->plan);
}

int64_t redo_doubtful_scratch(const conv_plan *plan)
{
    const conv_task *task = &plan->task;
    return plan->exact.needs.packed_floats + round_up(plan->exact.needs.scratch_floats, LINE) +
           verdict_floats(plan) +
           max64(plan->cpu.threads * judge_strips_scratch(plan),
                 windows_together(task) * (window_floats(task) + result_side(task).channels));
}

typedef struct {
    const fallback *f;
    const window_batch *batch;
} gather_job;

static void gather_window(const void *shared, int64_t index, int thread)
{
    const gather_job *job = shared;
    const conv_task *task = &job->f->plan->task;
    const conv_geometry *g = &task->geometry;
    const tensor_side from = source_side(task), to = result_side(task);
    const int64_t pixel = job->batch->pixels[index], row = pixel / to.w % to.h, col = pixel % to.w;
    float *window = room_of(job->f) + index * window_floats(task);
    span rows = {0}, cols = {0};
    span_next(&g->rows, is_grad_input(task), (range){row, row + 1}, &rows);
    span_next(&g->cols, is_grad_input(task), (range){col, col + 1}, &cols);
    if (rows.taps * cols.taps < geometry_taps(g))
        floats_zero(window, window_floats(task));
    for (int64_t i = 0; i < rows.taps; i++) {
        for (int64_t j = 0; j < cols.taps; j++) {
            const int64_t tap =
                (rows.tap + i * rows.tap_step) * g->cols.taps + cols.tap + j * cols.tap_step;
            floats_copy(window + (is_grad_input(task) ? geometry_taps(g) - 1 - tap : tap) *
                                     from.channels,
                        call_source(task, job->f->call) + pixel_offset(from, pixel / to.w / to.h,
                                                                       rows.src + i * rows.src_tap,
                                                                       cols.src + j * cols.src_tap),
                        from.channels);
        }
    }
}

static void redo_windows(fallback *f, window_batch *batch)
{
    const conv_task *task = &f->plan->task;
    const conv_geometry *g = &task->geometry;
    if (batch->count == 0)
        return;
    conv_geometry windows = *g;
    windows.n = batch->count;
    for (conv_axis *a = windows.axes; a < windows.axes + SPATIAL_AXES; a++)
        *a = window_axis(task, a->taps);
    const int64_t channels = result_side(task).channels;
    float *results = room_of(f) + batch->count * window_floats(task);
    parallel_for(f->plan->cpu.threads, batch->count, gather_window, &(gather_job){f, batch});
    run_exact(f, &windows, batch->count, room_of(f), results);
    for (int64_t i = 0; i < batch->count; i++)
        floats_copy(call_result(task, f->call) + batch->pixels[i] * channels,
                    results + i * channels, channels);
    batch->count = 0;
}

/* What waits to be redone, so that it goes in pieces that are worth a run. */
typedef struct {
    range rows;
    window_batch windows;
} backlog;

static void take_verdict(fallback *f, const strip_verdict *verdict, int64_t image, backlog *waiting)
{
    const conv_task *task = &f->plan->task;
    const int64_t top = image * result_side(task).h, width = result_side(task).w;
    /* A lone pixel costs about two of a row, and in a strided input gradient has all the taps. */
    const int64_t price =
        2 * (is_grad_input(task) ? task->geometry.rows.stride * task->geometry.cols.stride : 1);
    if (verdict->count <= LISTED_PIXELS && windows_together(task) > 0 &&
        price * verdict->count <= range_size(verdict->rows) * width) {
        for (int64_t i = 0; i < verdict->count; i++) {
            waiting->windows.pixels[waiting->windows.count++] = top * width + verdict->pixels[i];
            if (waiting->windows.count == windows_together(task))
                redo_windows(f, &waiting->windows);
        }
        return;
    }
    if (top + verdict->rows.first > waiting->rows.end) {
        redo_rows(f, waiting->rows);
        waiting->rows.first = top + verdict->rows.first;
    }
    waiting->rows.end = top + verdict->rows.end;
}

void redo_doubtful(fallback *f, const correlation_check *check)
{
    const int64_t strips = f->call->n * tiles_along(f->plan, AXIS_H);
    backlog waiting = {0};
    for (int64_t block = 0; block * STRIPS_TOGETHER < strips; block++) {
        const range some = block_range(block, STRIPS_TOGETHER, strips);
        judge_strips(check, some, verdicts_of(f), room_of(f));
        for (int64_t i = 0; i < range_size(some); i++)
            if (verdicts_of(f)[i].count > 0)
                take_verdict(f, &verdicts_of(f)[i], (some.first + i) / tiles_along(f->plan, AXIS_H),
                             &waiting);
    }
    redo_rows(f, waiting.rows);
    redo_windows(f, &waiting.windows);
}
