/* Running an algorithm under the guard, and direct convolution after it where that is in doubt. */
#include "conv/guard/guard.h"

#include "base/memory.h"
#include "conv/direct/direct.h"
#include "conv/guard/internal.h"

static bool transforms(const conv_plan *plan)
{
    return plan->needs.rounding.error > 0;
}

static bool is_gradient(const conv_plan *plan)
{
    return plan->task.pass == PLEAT_GRAD_WEIGHT;
}

/* A fixed tile, since the tile model would take longer than the rest of planning. */
static conv_variant exact_variant(const conv_task *task)
{
    enum { PIXELS = 224, GRADIENT_SOURCES = 96, DEPTH = 2304, RESULTS = 256 };
    const conv_geometry *g = &task->geometry;
    conv_variant v = {
        &conv_direct, "direct", {PIXELS, GRADIENT_SOURCES}, task->type == VALUES_BF16};
    if (task->pass != PLEAT_GRAD_WEIGHT) {
        v.knobs[KNOB_SOURCES] = min64(source_side(task).channels / g->groups,
                                      round_up(ceil_div(DEPTH, geometry_taps(g)), LINE));
        v.knobs[KNOB_RESULTS] = RESULTS;
    }
    return v;
}

conv_plan exact_plan(const conv_plan *plan)
{
    return (conv_plan){.task = plan->task,
                       .whole = plan->task,
                       .cpu = plan->cpu,
                       .variant = plan->exact.variant,
                       .needs = plan->exact.needs};
}

void guard_prepare(conv_plan *plan)
{
    const conv_task *task = &plan->task;
    const bool has_direct = !task->gpu && task->layout == LAYOUT_NHWC &&
                            (task->type == VALUES_FP32 ||
                             !(geometry_is_depthwise(&task->geometry) || is_gradient(plan)));
    if (!task->guarded || plan->variant.algorithm == &conv_direct || !has_direct)
        return;
    plan->exact.variant = exact_variant(task);
    const conv_plan exact = exact_plan(plan);
    plan->exact.needs = conv_direct.needs(&exact);
    plan->exact.needs.packed_floats = round_up(plan->exact.needs.packed_floats, LINE);
}

static double terms_along(const conv_task *task, const conv_axis *a)
{
    return is_transposed(task) ? (double)clamp64(a->taps / a->stride, 1, a->out)
                               : (double)min64(a->taps, a->in);
}

bool guard_approves(const conv_plan *plan)
{
    /* The sum of |w||x| is 0.64 of the root of the terms times that of their squares. The rest is
     * room for tiles and filters that are larger than the typical ones. */
    const double headroom = 8;
    const conv_task *task = &plan->task;
    const conv_geometry *g = &task->geometry;
    if (!task->guarded || strncmp(plan->variant.name, "direct", strlen("direct")) == 0)
        return true;
    const double groups = (double)g->groups,
                 terms = is_gradient(plan)
                             ? (double)(g->n * g->rows.out * g->cols.out)
                             : (double)source_side(task).channels / groups / groups *
                                   terms_along(task, &g->rows) * terms_along(task, &g->cols);
    return has_guard(plan) &&
           headroom * plan->needs.rounding.error <= guard_tolerance(task) * sqrt(terms);
}

/* The scratch is the algorithm's, which the guard's own work then takes over, and after it what
 * lasts through a run. */
typedef struct {
    int64_t profile, x_survey, dy_survey, end;
} scratch_layout;

static int64_t side_survey_floats(const conv_plan *plan, tensor_side side)
{
    return survey_floats(plan->task.geometry.n * side.h * side.w, side.channels, is_gradient(plan));
}

static scratch_layout layout_of(const conv_plan *plan)
{
    const conv_task *task = &plan->task;
    int64_t work = max64(plan->needs.scratch_floats,
                         plan->exact.needs.packed_floats + plan->exact.needs.scratch_floats);
    if (!transforms(plan))
        return (scratch_layout){.end = round_up(work, LINE)};
    if (is_gradient(plan))
        work = max64(work, mend_weight_gradient_scratch(plan));
    else
        work = max64(
            max64(work, profile_scratch(plan)),
            plan->exact.needs.packed_floats +
                max64(plan->cpu.threads * judge_strips_scratch(plan), low_median_scratch(task)));
    scratch_layout l = {.profile = round_up(work, LINE)};
    l.x_survey = l.profile + (is_gradient(plan) ? 0 : profile_floats(task));
    l.dy_survey =
        l.x_survey + (is_transposed(task) ? 0 : side_survey_floats(plan, x_side(&task->geometry)));
    l.end = l.dy_survey +
            (task->pass == PLEAT_FORWARD ? 0 : side_survey_floats(plan, y_side(&task->geometry)));
    return l;
}

int64_t guard_scratch_floats(const conv_plan *plan)
{
    return has_guard(plan) ? layout_of(plan).end : plan->needs.scratch_floats;
}

/* The filters as direct convolution packs them, then their profile. */
int64_t guard_packed_floats(const conv_plan *plan)
{
    return has_guard(plan) ? plan->exact.needs.packed_floats + profile_floats(&plan->task) : 0;
}

/* Of large values it may say no. */
static bool all_finite(const conv_plan *plan, const float *weights)
{
    return isfinite(plan->cpu.kernels->sum_squares(weights, geometry_w_size(&plan->task.geometry)));
}

void guard_pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    const conv_plan exact = exact_plan(plan);
    filter_profile *profile = (filter_profile *)(packed + exact.needs.packed_floats);
    conv_direct.pack(&exact, w, packed, scratch);
    if (transforms(plan))
        profile_filters(plan, w, profile, scratch);
    else
        profile->gain = all_finite(plan, w) ? 0 : NAN;
}

/* Direct convolution, whose filters are packed when it is first needed. */
typedef struct {
    const conv_plan *plan;
    const conv_call *whole, *call;
    const float *packed;
    float *scratch;
} fallback;

static void redo(fallback *f, range images, range rows)
{
    conv_plan exact = exact_plan(f->plan);
    conv_geometry *g = &exact.task.geometry;
    const value_type type = exact.task.type;
    float *scratch = f->scratch + exact.needs.packed_floats;
    if (!f->packed && !is_gradient(f->plan)) {
        conv_direct.pack(&exact, f->whole->w, f->scratch, scratch);
        f->packed = f->scratch;
    }
    conv_call call = *f->call;
    call.n = range_size(images);
    call.packed = f->packed;
    const int64_t source = pixel_offset(source_side(&exact.task), images.first, 0, 0),
                  result = pixel_offset(result_side(&exact.task), images.first, rows.first, 0);
    /* Some rows of one image are a shorter image, with other padding. */
    if (exact.task.pass == PLEAT_FORWARD) {
        call.x = value_at(type, call.x, source);
        call.y = value_at(type, call.y, result);
        g->rows.pad -= rows.first * g->rows.stride;
        g->rows.out = range_size(rows);
    } else if (exact.task.pass == PLEAT_GRAD_INPUT) {
        call.dy = value_at(type, call.dy, source);
        call.dx = value_at(type, call.dx, result);
        g->rows.pad += rows.first;
        g->rows.in = range_size(rows);
    }
    if (!is_gradient(f->plan) && range_size(rows) < result_side(&f->plan->task).h)
        g->n = 1;
    conv_direct.run(&exact, &call, scratch);
}

static void redo_all(fallback *f)
{
    redo(f, (range){0, f->call->n}, (range){0, result_side(&f->plan->task).h});
}

/* `rows` are counted through all images. The copies of pairs are sized for whole images. */
static void redo_rows(fallback *f, range rows)
{
    const int64_t height = result_side(&f->plan->task).h;
    if (f->plan->exact.variant.pairs && range_size(rows) > 0)
        rows = (range){rows.first / height * height, round_up(rows.end, height)};
    while (range_size(rows) > 0) {
        const int64_t image = rows.first / height, top = rows.first % height,
                      images = top == 0 ? max64(range_size(rows) / height, 1) : 1;
        const range part = {top, min64(top + range_size(rows), height)};
        redo(f, (range){image, image + images}, part);
        rows.first += images * range_size(part);
    }
}

static void redo_doubtful_rows(fallback *f, const correlation_check *check)
{
    enum { STRIPS_TOGETHER = 1024 };
    const conv_plan *plan = f->plan;
    const int64_t strips = f->call->n * image_strips(plan), height = result_side(&plan->task).h;
    range doubtful[STRIPS_TOGETHER], run = {0, 0};
    for (int64_t block = 0; block * STRIPS_TOGETHER < strips; block++) {
        const range some = block_range(block, STRIPS_TOGETHER, strips);
        judge_strips(check, some, doubtful, f->scratch + plan->exact.needs.packed_floats);
        for (int64_t i = 0; i < range_size(some); i++) {
            const int64_t top = (some.first + i) / image_strips(plan) * height;
            if (range_size(doubtful[i]) == 0)
                continue;
            if (top + doubtful[i].first > run.end) {
                redo_rows(f, run);
                run.first = top + doubtful[i].first;
            }
            run.end = top + doubtful[i].end;
        }
    }
    redo_rows(f, run);
}

static tensor_survey survey_of(const conv_plan *plan, const float *values, int64_t n,
                               tensor_side side, float *memory)
{
    return survey_start(&plan->cpu, plan->task.type, values, n, side.h * side.w, side.channels,
                        is_gradient(plan), memory);
}

static void run_correlation(fallback *f, const filter_profile *profile)
{
    const conv_plan *plan = f->plan;
    const conv_task *task = &plan->task;
    const tensor_survey survey =
        survey_of(plan, call_source(task, f->call), f->call->n, source_side(task),
                  f->scratch + layout_of(plan).x_survey);
    conv_call call = *f->call;
    *(is_transposed(task) ? &call.dy_survey : &call.x_survey) = &survey;
    plan->variant.algorithm->run(plan, &call, f->scratch);
    survey_finish(&plan->cpu, &survey);
    correlation_check check = {plan, f->call, profile, &survey, 0};
    for (int thorough = 0; thorough < 2; thorough++) {
        check.median = low_median(plan, f->whole, profile, thorough, f->scratch);
        if (all_stretches_are_tame(&check))
            return;
    }
    redo_doubtful_rows(f, &check);
}

static void run_gradient(fallback *f)
{
    const conv_plan *plan = f->plan;
    const conv_geometry *g = &plan->task.geometry;
    const scratch_layout l = layout_of(plan);
    conv_call call = *f->call;
    const tensor_survey x = survey_of(plan, call.x, call.n, x_side(g), f->scratch + l.x_survey),
                        dy = survey_of(plan, call.dy, call.n, y_side(g), f->scratch + l.dy_survey);
    call.x_survey = &x;
    call.dy_survey = &dy;
    plan->variant.algorithm->run(plan, &call, f->scratch);
    survey_finish(&plan->cpu, &x);
    survey_finish(&plan->cpu, &dy);
    if (!mend_weight_gradient(plan, &call, f->scratch))
        redo_all(f);
}

/* The other kinds of direct convolution differ only in that they multiply the padding, which
 * spreads a NaN or an infinity among the weights or their gradient. */
static void run_padded(fallback *f)
{
    f->plan->variant.algorithm->run(f->plan, f->call, f->scratch);
    const float *weights = is_gradient(f->plan) ? f->call->dw : f->whole->w;
    if (!f->packed && !all_finite(f->plan, weights))
        redo_all(f);
}

void guard_run(const conv_plan *plan, const conv_call *whole, const conv_call *call, bool first,
               float *scratch)
{
    if (!has_guard(plan)) {
        plan->variant.algorithm->run(plan, call, scratch);
        return;
    }
    fallback f = {plan, whole, call, NULL, scratch};
    const filter_profile *profile = NULL;
    if (plan->task.packed_once && !is_gradient(plan)) {
        f.packed = whole->packed + conv_packed_floats(plan) - guard_packed_floats(plan);
        profile = (const filter_profile *)(f.packed + plan->exact.needs.packed_floats);
    } else if (transforms(plan) && !is_gradient(plan)) {
        filter_profile *made = (filter_profile *)(scratch + layout_of(plan).profile);
        if (first)
            profile_filters(plan, whole->w, made, scratch);
        profile = made;
    }
    if (profile && isnan(profile->gain))
        redo_all(&f);
    else if (!transforms(plan))
        run_padded(&f);
    else if (is_gradient(plan))
        run_gradient(&f);
    else
        run_correlation(&f, profile);
}
