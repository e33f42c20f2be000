/* The direct convolution that other algorithms fall back on. */
#include "conv/gpu/gpu.h"
#include "conv/plan.h"

static conv_plan cheapest_direct(const conv_plan *plan)
{
    conv_task task = plan->task;
    task.packed_once = false;
    const conv_algorithm *direct =
        geometry_is_depthwise(&task.geometry) ? &conv_gpu_depthwise : &conv_gpu_direct;
    variant_list variants;
    variants.count = 0;
    direct->list_variants(&task, &plan->cpu, &variants);
    conv_plan best = conv_plan_of(&plan->cpu, &task, &task, variants.items);
    for (int i = 1; i < variants.count; i++) {
        const conv_plan other = conv_plan_of(&plan->cpu, &task, &task, &variants.items[i]);
        if (other.needs.cycles < best.needs.cycles)
            best = other;
    }
    return best;
}

int64_t gpu_standby_floats(const conv_plan *plan)
{
    const conv_needs needs = cheapest_direct(plan).needs;
    return needs.packed_floats + needs.scratch_floats;
}

void gpu_run_standby(const conv_plan *plan, conv_call call, float *scratch)
{
    const conv_plan standby = cheapest_direct(plan);
    if (standby.needs.packed_floats)
        standby.variant.algorithm->pack(&standby, call.w, scratch, NULL);
    call.packed = scratch;
    standby.variant.algorithm->run(&standby, &call, scratch + standby.needs.packed_floats);
}
