/* Running a plan: what all algorithms share. */
#include "conv/plan.h"

#include "base/memory.h"
#include "conv/algorithm.h"
#include "conv/deferred.h"
#include "conv/ending.h"
#include "conv/gpu/gpu.h"
#include "conv/guard/guard.h"
#include "conv/nchw.h"
#include "conv/prices.h"
#include "conv/sums.h"

const char *conv_pass_name(pleat_pass pass)
{
    return pass == PLEAT_FORWARD      ? "forward"
           : pass == PLEAT_GRAD_INPUT ? "grad-input"
                                      : "grad-weight";
}

conv_plan conv_plan_beside(const cpu_team *cpu, const conv_task *whole, const conv_task *task,
                           const conv_variant *variant, conv_standby *exact)
{
    conv_plan plan = {.task = *task, .whole = *whole, .cpu = *cpu, .variant = *variant};
    plan.task.device.cpu = plan.whole.device.cpu = *cpu;
    plan.needs = variant->algorithm->needs(&plan);
    plan.needs.packed_floats = round_up(plan.needs.packed_floats, LINE);
    plan.needs.scratch_floats = round_up(plan.needs.scratch_floats, LINE);
    if (plan.needs.multiplies == 0)
        plan.needs.multiplies = geometry_multiplies(&task->geometry);
    plan.cycles = plan.needs.cycles + cycles_of_norm_sweeps(&plan);
    if (plan_has_slabs(&plan))
        nchw_prepare(&plan);
    guard_prepare(&plan, exact);
    /* However small the task, judging a transform takes about as long as so many barriers. */
    if (has_guard(&plan) && plan.needs.rounding.error > 0)
        plan.cycles += (task->pass == PLEAT_GRAD_WEIGHT ? 12 : 7) * price(cpu, PRICE_BARRIER);
    return plan;
}

conv_plan conv_plan_of(const cpu_team *cpu, const conv_task *whole, const conv_task *task,
                       const conv_variant *variant)
{
    return conv_plan_beside(cpu, whole, task, variant, &(conv_standby){0});
}

static void cpu_conv_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const conv_task *whole = &plan->whole;
    if (!plan->needs.takes_deferred)
        make_source(plan, call);
    if (call->moments)
        call->moments->shares = plan->needs.moment_shares;
    guard_run(plan, call, scratch);
    if (call->dbias)
        channel_sums(&plan->cpu, whole->layout, whole->type, whole->transposed ? call->x : call->dy,
                     call->n, bias_summed_shape(whole), call->dbias, scratch);
}

static int64_t cpu_bias_scratch(const conv_task *whole)
{
    return channel_sums_scratch(whole->layout, bias_summed_shape(whole).c);
}

/* What a back end does around its algorithms. */
static const struct {
    void (*run)(const conv_plan *plan, const conv_call *call, float *scratch);
    int64_t (*bias_scratch)(const conv_task *whole); /* floats to sum the bias's gradient in */
} runners[BACKEND_COUNT] = {
    [BACKEND_CPU] = {cpu_conv_run, cpu_bias_scratch},
    [BACKEND_GPU] = {gpu_conv_run, gpu_bias_scratch},
};

/* The workspace is [packed filters, unless packed ahead of time][scratch]. */
static int64_t scratch_offset(const conv_plan *plan)
{
    return plan->task.packed_once ? 0 : plan->needs.packed_floats;
}

int64_t conv_workspace_floats(const conv_plan *plan)
{
    const int64_t bias = gives_weight_gradient(&plan->task)
                             ? runners[plan->task.device.kind].bias_scratch(&plan->whole)
                             : 0;
    return max64(scratch_offset(plan) + guard_scratch_floats(plan), bias);
}

int64_t conv_workspace_bytes(const conv_plan *plan)
{
    return float_bytes(conv_workspace_floats(plan) + LINE);
}

/* Filters that are packed ahead of time are [the algorithm's][the guard's]. */
int64_t conv_packed_floats(const conv_plan *plan)
{
    return has_guard(plan) ? guard_packed_offset(plan) + guard_packed_floats(plan)
                           : algorithm_packed_floats(plan);
}

int64_t conv_kept_floats(const conv_plan *forward, const conv_plan *grad_weight)
{
    const bool alike = variants_of_a_kind(&forward->variant, &grad_weight->variant);
    return alike && forward->whole.layout == LAYOUT_NHWC && grad_weight->needs.reads_kept
               ? forward->needs.kept_floats
               : 0;
}

void conv_pack(const conv_plan *plan, const float *w, float *packed, float *workspace)
{
    if (plan->needs.packed_floats)
        plan->variant.algorithm->pack(plan, w, packed, workspace + scratch_offset(plan));
    else
        floats_copy(packed, w, geometry_w_size(&plan->task.geometry));
    if (plan->task.packed_once && has_guard(plan))
        guard_pack(plan, w, packed + guard_packed_offset(plan), workspace);
}

void conv_run(const conv_plan *plan, const conv_call *request, float *workspace)
{
    conv_call call = *request;
    conv_plan surveying;
    filter_survey survey;
    if (!plan->task.packed_once && plan->task.pass != PLEAT_GRAD_WEIGHT) {
        if (has_guard(plan)) {
            filter_survey_start(plan, call.w, &survey);
            surveying = *plan;
            surveying.w_survey = &survey;
            plan = &surveying;
        }
        if (plan->needs.packed_floats)
            conv_pack(plan, call.w, workspace, workspace);
        call.packed = plan->needs.packed_floats ? workspace : call.w;
    }
    const bool ends_later = has_ending(request) && !ends_its_results(plan);
    if (ends_later)
        call.ending = (conv_ending){0};
    runners[plan->task.device.kind].run(plan, &call, workspace + scratch_offset(plan));
    if (ends_later)
        end_all_results(plan, request);
}
