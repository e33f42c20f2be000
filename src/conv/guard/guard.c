/* Running an algorithm under the guard, and direct convolution after it where that is in doubt. */
#include "conv/guard/guard.h"

#include "base/memory.h"
#include "conv/guard/internal.h"

static bool transforms(const conv_plan *plan)
{
    return plan->needs.rounding.error > 0;
}

static bool is_gradient(const conv_plan *plan)
{
    return plan->task.pass == PLEAT_GRAD_WEIGHT;
}

void guard_prepare(conv_plan *plan)
{
    const conv_task *task = &plan->task;
    const bool has_direct = device_traits(&task->device)->uses_host_memory &&
                            task->layout == LAYOUT_NHWC && !geometry_has_depth(&task->geometry) &&
                            (!transforms(plan) || (task->geometry.rows.dilation == 1 &&
                                                   task->geometry.cols.dilation == 1 &&
                                                   !plan->needs.rounding.mixes_filters)) &&
                            (task->type == VALUES_FP32 ||
                             !(geometry_is_depthwise(&task->geometry) || is_gradient(plan)));
    if (!task->guarded || plan->variant.algorithm == &conv_direct || !has_direct)
        return;
    plan->exact.variant = exact_variant(task);
    const conv_plan exact = standby_plan(plan, &plan->exact);
    plan->exact.needs = conv_direct.needs(&exact);
    plan->exact.needs.packed_floats = round_up(plan->exact.needs.packed_floats, LINE);
}

bool guard_can_use(const conv_plan *plan, const conv_plan *other)
{
    return has_guard(plan) && is_gradient(plan) && transforms(other) &&
           8 * other->needs.rounding.error < plan->needs.rounding.error;
}

/* The terms of a typical result's sum. */
static double typical_terms(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (task->pass == PLEAT_GRAD_WEIGHT)
        return (double)geometry_outputs(g);
    double terms = (double)source_side(task).channels / (double)g->groups / (double)g->groups;
    for (const conv_axis *a = g->axes; a < g->axes + SPATIAL_AXES; a++)
        terms *= (double)(is_grad_input(task) ? clamp64(a->taps / a->stride, 1, a->out)
                                              : min64(a->taps, a->in));
    return terms;
}

bool guard_approves(const conv_plan *plan)
{
    /* The sum of |w||x| is 0.64 of the root of the terms times that of their squares. The rest is
     * room for tiles and filters that are larger than the typical ones. */
    const double headroom = 8;
    const conv_task *task = &plan->task;
    if (!task->guarded ||
        (!transforms(plan) && strncmp(plan->variant.name, "direct", strlen("direct")) == 0))
        return true;
    return has_guard(plan) && headroom * plan->needs.rounding.error <=
                                  guard_tolerance(task) * sqrt(typical_terms(task));
}

/* The scratch is the algorithm's, which the guard's own work then takes over, and after it what
 * lasts through a run. */
typedef struct {
    int64_t findings; /* the profile of the filters, or what is known of a weight gradient */
    int64_t x_survey, dy_survey, end;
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
    work = max64(work,
                 is_gradient(plan)
                     ? max64(plan->careful.needs.scratch_floats, mend_weight_gradient_scratch(plan))
                     : max64(profile_scratch(plan), redo_doubtful_scratch(plan)));
    scratch_layout l = {.findings = round_up(work, LINE)};
    l.x_survey =
        l.findings + (is_gradient(plan) ? weight_gradient_findings(plan) : profile_floats(task));
    l.dy_survey =
        l.x_survey + (is_grad_input(task) ? 0 : side_survey_floats(plan, x_side(&task->geometry)));
    l.end = l.dy_survey +
            (task->pass == PLEAT_FORWARD ? 0 : side_survey_floats(plan, y_side(&task->geometry)));
    return l;
}

int64_t guard_scratch_floats(const conv_plan *plan)
{
    return has_guard(plan) ? layout_of(plan).end : plan->needs.scratch_floats;
}

/* What is packed: the filters as direct convolution takes them, their profile, and a plain copy. */
static int64_t plain_filters_offset(const conv_plan *plan)
{
    return plan->exact.needs.packed_floats + profile_floats(&plan->task);
}

int64_t guard_packed_floats(const conv_plan *plan)
{
    return has_guard(plan) ? plain_filters_offset(plan) + geometry_w_size(&plan->task.geometry) : 0;
}

/* Of large values it may say no. */
static bool all_finite(const conv_plan *plan, const float *weights)
{
    return isfinite(plan->cpu.kernels->sum_squares(weights, geometry_w_size(&plan->task.geometry)));
}

bool guard_weights_are_finite(const conv_plan *plan, const conv_call *call)
{
    return all_finite(plan, is_gradient(plan)        ? call->dw
                            : plan->task.packed_once ? call->packed + guard_packed_offset(plan) +
                                                           plain_filters_offset(plan)
                                                     : call->w);
}

conv_plan guard_direct_plan(const conv_plan *plan, conv_call *call, float **scratch)
{
    conv_plan exact = standby_plan(plan, &plan->exact);
    exact.whole = plan->whole;
    if (is_gradient(plan))
        return exact;
    if (plan->task.packed_once) {
        call->packed += guard_packed_offset(plan);
        return exact;
    }
    float *packed = *scratch;
    *scratch += exact.needs.packed_floats;
    conv_direct.pack(&exact, call->w, packed, *scratch);
    call->packed = packed;
    return exact;
}

void guard_pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    const conv_plan exact = standby_plan(plan, &plan->exact);
    filter_profile *profile = (filter_profile *)(packed + exact.needs.packed_floats);
    conv_direct.pack(&exact, w, packed, scratch);
    floats_copy(packed + plain_filters_offset(plan), w, geometry_w_size(&plan->task.geometry));
    if (!transforms(plan)) {
        profile->gain = all_finite(plan, w) ? 0 : NAN;
        return;
    }
    profile_filters(plan, w, profile, scratch);
    profile_find_blind_spots(plan, w, profile, scratch);
}

static tensor_survey survey_of(const conv_plan *plan, const float *values, int64_t n,
                               tensor_side side, float *memory)
{
    return survey_start(&plan->cpu, plan->task.type, values, n, side.h * side.w, side.channels,
                        is_gradient(plan), memory);
}

static void run_correlation(fallback *f, const conv_call *whole, filter_profile *profile)
{
    const conv_plan *plan = f->plan;
    const conv_task *task = &plan->task;
    const tensor_survey survey =
        survey_of(plan, call_source(task, f->call), f->call->n, source_side(task),
                  f->scratch + layout_of(plan).x_survey);
    conv_call call = *f->call;
    *(is_grad_input(task) ? &call.dy_survey : &call.x_survey) = &survey;
    plan->variant.algorithm->run(plan, &call, f->scratch);
    survey_finish(&plan->cpu, &survey);
    correlation_check check = {plan, f->call, profile, &survey, 0};
    for (int thorough = 0; thorough < 2; thorough++) {
        check.median = low_median(plan, whole, f->w, thorough);
        if (all_stretches_are_tame(&check))
            return;
    }
    if (profile->blind_terms < 0)
        profile_find_blind_spots(plan, f->w, profile, f->scratch);
    redo_doubtful(f, &check);
}

/* As a share of direct convolution's. Transforms take about as long as the products. The cost model
 * would know better, but its answer, and so the bits, would depend on the threads. */
static double cost_of(const conv_plan *plan, const conv_needs *needs)
{
    return 1.7 * needs->multiplies / geometry_multiplies(&plan->task.geometry);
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
    /* For small tensors of many channels a sweep of its own costs little, and may save a run. */
    const bool runs_first = min64(g->c, g->k) / g->groups < 256 ||
                            call.n * (geometry_x_size(g) + geometry_y_size(g)) > 2 * MIB;
    if (runs_first)
        plan->variant.algorithm->run(plan, &call, f->scratch);
    survey_finish(&plan->cpu, &x);
    survey_finish(&plan->cpu, &dy);
    const double careful_cost = cost_of(plan, &plan->careful.needs);
    float *findings = f->scratch + l.findings;
    conv_plan chosen = *plan;
    bool has_run = runs_first;
    double cost = has_run ? 0 : cost_of(plan, &plan->needs),
           mending =
               judge_weight_gradient(plan, &call, plan->needs.rounding.error, false, findings);
    if (plan->careful.variant.algorithm && mending > 0 && cost + mending > careful_cost) {
        chosen = standby_plan(plan, &plan->careful);
        has_run = false;
        cost = careful_cost;
        mending = judge_weight_gradient(plan, &call, chosen.needs.rounding.error, true, findings);
    }
    if (mending > 0 && cost + mending > 1) {
        redo_all(f);
        return;
    }
    if (!has_run)
        chosen.variant.algorithm->run(&chosen, f->call, f->scratch);
    if (mending > 0)
        mend_weight_gradient(plan, &call, findings, f->scratch);
}

/* The other kinds of direct convolution differ only in that they multiply the padding, which
 * spreads a NaN or an infinity among the weights or their gradient. */
static void run_padded(fallback *f)
{
    f->plan->variant.algorithm->run(f->plan, f->call, f->scratch);
    const float *weights = is_gradient(f->plan) ? f->call->dw : f->w;
    if (!all_finite(f->plan, weights))
        redo_all(f);
}

void guard_run(const conv_plan *plan, const conv_call *whole, const conv_call *call, bool first,
               float *scratch)
{
    if (!has_guard(plan)) {
        plan->variant.algorithm->run(plan, call, scratch);
        return;
    }
    fallback f = {plan, call, whole->w, NULL, scratch};
    if (is_gradient(plan)) {
        (transforms(plan) ? run_gradient : run_padded)(&f);
        return;
    }
    filter_profile *profile = (filter_profile *)(scratch + layout_of(plan).findings);
    if (plan->task.packed_once) {
        f.packed = whole->packed + guard_packed_offset(plan);
        f.w = f.packed + plain_filters_offset(plan);
        /* It is whole, and so is never written. */
        profile = (filter_profile *)(f.packed + plan->exact.needs.packed_floats);
    } else if (!transforms(plan)) {
        run_padded(&f);
        return;
    } else if (first) {
        profile_filters(plan, whole->w, profile, scratch);
    }
    if (isnan(profile->gain))
        redo_all(&f);
    else if (transforms(plan))
        run_correlation(&f, whole, profile);
    else
        plan->variant.algorithm->run(plan, call, scratch);
}
