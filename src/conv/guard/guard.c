/* Running an algorithm under the guard, and direct convolution after it where that is in doubt. */
#include "conv/guard/guard.h"

#include "base/memory.h"
#include "conv/guard/internal.h"

static bool transforms(const conv_plan *plan)
{
    return plan->needs.rounding.error > 0;
}

/* Gives each axis a spacing of at least 1, and tells whether the guard can follow the tiles. A
 * window that is summed directly counts as a tile of a sub-image. */
static bool settle_spacing(conv_plan *plan)
{
    conv_rounding *r = &plan->needs.rounding;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const conv_axis *a = &plan->whole.geometry.axes[axis];
        const bool is_window = r->step[axis] == 1 && r->margin[axis] == 0;
        r->spacing[axis] =
            is_window ? (a->taps > 1 && (a->stride == 1 || axis == AXIS_W) ? a->dilation : 1)
                      : max64(r->spacing[axis], 1);
        if (r->spacing[axis] > 1 && (a->stride > 1 || a->dilation % r->spacing[axis] != 0))
            return false;
    }
    return true;
}

static bool needs_guard(const conv_plan *plan)
{
    /* Bands are filled up with zeros. */
    const conv_axis *axes = plan->task.geometry.axes;
    const bool skips_padding =
        plan->needs.skips_padding &&
        memcmp(axes, plan->whole.geometry.axes, SPATIAL_AXES * sizeof *axes) == 0;
    return plan->whole.guarded && (transforms(plan) || !(is_plain_direct(plan) || skips_padding));
}

void guard_prepare(conv_plan *plan, conv_standby *shared)
{
    const conv_task *task = &plan->whole;
    const bool has_direct =
        device_traits(&task->device)->uses_host_memory && task->layout != LAYOUT_LANES &&
        (task->type == VALUES_FP32 ||
         !(geometry_is_depthwise(&task->geometry) || is_grad_weight(&plan->task)));
    if (!has_direct || !needs_guard(plan) ||
        (transforms(plan) && !is_grad_weight(&plan->task) && !settle_spacing(plan)))
        return;
    if (!shared->variant.algorithm)
        *shared = exact_standby(plan);
    plan->exact = *shared;
}

/* An error has a part that no tile avoids, so the most accurate tile is seldom worth its cost. */
bool guard_can_use(const conv_plan *plan, const conv_plan *other, double least_error)
{
    const double error = other->needs.rounding.error;
    return has_guard(plan) && is_grad_weight(&plan->task) && transforms(other) &&
           error < plan->needs.rounding.error / 2 && error <= 1.3 * least_error;
}

/* The terms of a typical result's sum. */
static double typical_terms(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (task->pass == PLEAT_GRAD_WEIGHT)
        return (double)geometry_outputs(g);
    double terms = (double)source_side(task).channels / (double)g->groups / (double)g->groups;
    for (const conv_axis *a = g->axes; a < g->axes + SPATIAL_AXES; a++)
        terms *= is_grad_input(task)
                     ? fmin(fmax((double)a->taps / (double)a->stride, 1), (double)a->out)
                     : (double)min64(a->taps, a->in);
    return terms;
}

bool guard_approves(const conv_plan *plan)
{
    /* The sum of |w||x| is 0.64 of the root of the terms times that of their squares. The rest is
     * room for tiles and filters that are larger than the typical ones. */
    const double headroom = 8;
    const conv_task *task = &plan->whole;
    if (!needs_guard(plan) || plan->needs.guards_itself ||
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
    return survey_floats(plan->whole.geometry.n * side_pixels(side), side.channels,
                         is_grad_weight(&plan->task));
}

static scratch_layout layout_of(const conv_plan *plan)
{
    const conv_task *task = &plan->whole;
    int64_t work = max64(scratch_with_slabs(plan), exact_floats(plan));
    if (!transforms(plan))
        return (scratch_layout){.end = round_up(work, LINE)};
    work = max64(
        work, is_grad_weight(&plan->task)
                  ? max64(standby_scratch(plan, &plan->careful), mend_weight_gradient_scratch(plan))
                  : max64(profile_scratch(plan), redo_doubtful_scratch(plan)));
    work = max64(work, spikes_scratch(plan));
    scratch_layout l = {.findings = round_up(work, LINE)};
    l.x_survey = l.findings + (is_grad_weight(&plan->task) ? weight_gradient_findings(plan)
                                                           : profile_floats(task));
    l.dy_survey =
        l.x_survey + (is_grad_input(task) ? 0 : side_survey_floats(plan, x_side(&task->geometry)));
    l.end = l.dy_survey +
            (task->pass == PLEAT_FORWARD ? 0 : side_survey_floats(plan, y_side(&task->geometry)));
    return l;
}

int64_t guard_scratch_floats(const conv_plan *plan)
{
    return has_guard(plan) ? layout_of(plan).end : scratch_with_slabs(plan);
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

static bool all_finite(const conv_plan *plan, const float *weights)
{
    filter_survey survey;
    filter_survey_start(plan, weights, &survey);
    return isfinite(filter_survey_finish(&plan->cpu, &survey));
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
    tensor_survey survey = {.type = plan->whole.type,
                            .layout = plan->whole.layout,
                            .values = values,
                            .images = n,
                            .image_pixels = side_pixels(side),
                            .channels = side.channels,
                            .by_channel = is_grad_weight(&plan->task),
                            .spacing = plan->needs.rounding.spacing[AXIS_W]};
    survey_start(&plan->cpu, &survey, memory);
    return survey;
}

/* Whether the median alone makes this error tolerable. If not, check->median is all that the sample
 * can tell. */
static bool median_allows(correlation_check *check, const float *w, double error, bool thorough)
{
    const double tolerance = guard_tolerance(&check->plan->whole);
    check->median = low_median(check->plan, check->call, w, thorough, 1.001 * error / tolerance);
    return is_tolerable(error, tolerance * check->median);
}

/* No filter is worse than one whose weights are all as large as the largest, and that is often good
 * enough. It spares a second reading of the filters, which at a batch of 1 outweigh the image. */
static bool largest_weight_is_tame(correlation_check *check, const float *w, double peak)
{
    const conv_plan *plan = check->plan;
    const double largest = filter_survey_finish(&plan->cpu, plan->w_survey),
                 gain = sqrt((double)geometry_taps(&plan->whole.geometry) *
                             (largest * largest + LEAST_SQUARE));
    return gain * gain < FLT_MAX &&
           median_allows(check, w, gain * relative_error(plan, peak), false);
}

/* As a share of direct convolution's. Transforms take about as long as the products. The cost model
 * would know better, but its answer, and so the bits, would depend on the threads. */
static double cost_of(const conv_plan *plan)
{
    return 1.7 * plan->needs.multiplies / geometry_multiplies(&plan->task.geometry);
}

/* Spikes in every tile, as in a gradient that has come through strided shortcuts alone, would have
 * most results redone. Returns whether it has taken a cheaper way to them. */
static bool run_if_spiky(fallback *f, correlation_check check, filter_profile *profile)
{
    const conv_plan *plan = f->plan;
    if (!may_look_first(&plan->whole) || !source_is_spiky(plan, f->call))
        return false;
    if (!plan->task.packed_once) {
        profile_filters(plan, f->w, profile, f->scratch);
        profile->blind_terms = 0;
    }
    check.median = low_median(plan, f->call, f->w, true, INFINITY);
    if (isnan(profile->gain)) {
        redo_all(f);
        return true;
    }
    survey_finish(&plan->cpu, check.survey);
    const double redoing = sampled_redoing(f, &check), apart = spikes_cost(&check);
    if (cost_of(plan) + fmin(redoing, apart) > 1)
        redo_all(f);
    else if (apart < redoing)
        run_around_spikes(&check, f->w, f->scratch);
    else
        return false;
    return true;
}

/* `peak` is that of the source. */
static bool profile_is_tame(correlation_check *check, const float *w, double peak)
{
    const filter_profile *profile = check->profile;
    const double error = profile->gain * relative_error(check->plan, peak * profile->heaviest);
    return median_allows(check, w, error, false) || median_allows(check, w, error, true);
}

/* `profile` is yet to be filled in, unless the filters were packed ahead of time. */
static void run_correlation(fallback *f, filter_profile *profile)
{
    const conv_plan *plan = f->plan;
    const conv_task *task = &plan->whole;
    const tensor_survey survey =
        survey_of(plan, call_source(task, f->call), f->call->n, source_side(task),
                  f->scratch + layout_of(plan).x_survey);
    conv_call call = *f->call;
    *(is_grad_input(task) ? &call.dy_survey : &call.x_survey) = &survey;
    correlation_check check = {plan, f->call, profile, &survey, 0};
    if (still_deferred(f->call)) {
        /* The source is only made, and surveyed, if the algorithm's own measure leaves a doubt. */
        run_unguarded(plan, f->call, f->scratch);
        if (profile_is_tame(&check, f->w, source_peak(f->call->deferred)))
            return;
        make_source(plan, f->call);
    } else if (run_if_spiky(f, check, profile)) {
        return;
    } else {
        run_unguarded(plan, &call, f->scratch);
    }
    survey_finish(&plan->cpu, &survey);
    const double peak = survey_peak(&survey, (range){0, survey.stretches});
    /* Zeros, as in the gradient of a branch whose scale starts at 0, are exact and have no median.
     */
    const bool blank = survey_is_blank(&plan->cpu, &survey);
    if (!plan->task.packed_once) {
        if (!blank && largest_weight_is_tame(&check, f->w, peak))
            return;
        profile_filters(plan, f->w, profile, f->scratch);
    }
    if (isnan(profile->gain)) {
        redo_all(f);
        return;
    }
    if (blank || profile_is_tame(&check, f->w, peak))
        return;
    if (profile->blind_terms < 0)
        profile_find_blind_spots(plan, f->w, profile, f->scratch);
    redo_doubtful(f, &check);
}

/* The cheapest way to all weights that needs no judging. */
typedef struct {
    double cost; /* as a share of direct convolution's */
    int listed;  /* X or DY, or -1 for direct convolution */
} plain_way;

static plain_way find_plain_way(const conv_plan *plan, const conv_call *call, float *findings)
{
    const conv_geometry *g = &plan->whole.geometry;
    plain_way way = {1, -1};
    for (int own = X; own <= DY && inputs_are_finite(plan, findings); own++) {
        const double cost =
            lists_cost(plan, own, own == X ? g->c : g->k, sampled_density(plan, call, own));
        if (cost < way.cost)
            way = (plain_way){cost, own};
    }
    return way;
}

static void run_gradient(fallback *f)
{
    const conv_plan *plan = f->plan;
    const conv_geometry *g = &plan->whole.geometry;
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
        run_unguarded(plan, &call, f->scratch);
    survey_finish(&plan->cpu, &x);
    survey_finish(&plan->cpu, &dy);
    if ((survey_is_blank(&plan->cpu, &dy) && survey_is_finite(&x)) ||
        (survey_is_blank(&plan->cpu, &x) && survey_is_finite(&dy))) {
        floats_zero(call.dw, geometry_w_size(g));
        return;
    }
    float *findings = f->scratch + l.findings;
    const conv_plan careful = standby_plan(plan, &plan->careful), *chosen = plan;
    bool has_run = runs_first;
    double cost = has_run ? 0 : cost_of(plan),
           mending =
               judge_weight_gradient(plan, &call, plan->needs.rounding.error, false, findings);
    const plain_way plain = mending > 0 ? find_plain_way(plan, &call, findings) : (plain_way){0};
    if (careful.variant.algorithm && fmin(cost + mending, plain.cost) > cost_of(&careful)) {
        chosen = &careful;
        has_run = false;
        cost = cost_of(&careful);
        mending = judge_weight_gradient(plan, &call, careful.needs.rounding.error, true, findings);
    }
    if (mending > 0 && cost + mending > plain.cost) {
        if (plain.listed < 0)
            redo_all(f);
        else
            redo_from_lists(plan, f->call, plain.listed, NULL, f->scratch);
        return;
    }
    if (!has_run)
        run_unguarded(chosen, f->call, f->scratch);
    if (mending > 0)
        mend_weight_gradient(plan, &call, findings, f->scratch);
}

/* Whether tensors that are much smaller than the weights show that padding has spread nothing. */
static bool small_tensors_are_finite(const conv_plan *plan, const conv_call *call)
{
    const conv_task *task = &plan->whole;
    const int64_t x = call->n * geometry_x_size(&task->geometry),
                  y = call->n * geometry_y_size(&task->geometry);
    if (task->type != VALUES_FP32 || task->layout == LAYOUT_LANES ||
        4 * (x + y) > geometry_w_size(&task->geometry))
        return false;
    float (*sum_squares)(const float *, int64_t) = plan->cpu.kernels->sum_squares;
    return isfinite(is_grad_weight(&plan->task)
                        ? sum_squares(call->x, x) + sum_squares(call->dy, y)
                        : sum_squares(call_result(task, call), is_grad_input(task) ? x : y));
}

/* The other kinds of direct convolution differ only in that they multiply the padding, which
 * spreads a NaN or an infinity among the weights or their gradient. */
static void run_padded(fallback *f)
{
    const conv_plan *plan = f->plan;
    run_unguarded(plan, f->call, f->scratch);
    if (small_tensors_are_finite(plan, f->call))
        return;
    if (is_grad_weight(&plan->task)
            ? !all_finite(plan, f->call->dw)
            : plan->w_survey && !isfinite(filter_survey_finish(&plan->cpu, plan->w_survey)))
        redo_all(f);
}

void guard_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    if (!has_guard(plan)) {
        run_unguarded(plan, call, scratch);
        return;
    }
    fallback f = {plan, call, call->w, NULL, scratch};
    filter_profile *profile = (filter_profile *)(scratch + layout_of(plan).findings);
    if (plan->task.packed_once && !is_grad_weight(&plan->task)) {
        f.packed = call->packed + guard_packed_offset(plan);
        f.w = f.packed + plain_filters_offset(plan);
        /* It is whole, and so is never written. */
        profile = (filter_profile *)(f.packed + plan->exact.needs.packed_floats);
        if (isnan(profile->gain)) {
            redo_all(&f);
            return;
        }
    }
    if (!transforms(plan))
        run_padded(&f);
    else if (is_grad_weight(&plan->task))
        run_gradient(&f);
    else
        run_correlation(&f, profile);
}
