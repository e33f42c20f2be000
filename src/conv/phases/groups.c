/* A grouped layer is a layer for each group, on a few channels of the same tensors. Each is one
 * thread's task, from the packing of its filters on. */
#include "conv/cost.h"
#include "conv/phases/phases.h"

conv_plan plan_of_a_group(const conv_plan *plan)
{
    conv_plan own = *plan;
    conv_geometry *g = &own.task.geometry;
    own.variant.knobs[KNOB_TENSOR_GROUPS] = g->groups;
    if (g->groups == 1)
        return own;
    g->c /= g->groups;
    g->k /= g->groups;
    g->groups = 1;
    own.cpu.threads = own.cpu.workers = 1;
    own.task.packed_once = false;
    return own;
}

static int64_t thread_floats(const conv_needs *own)
{
    return round_up(own->packed_floats, LINE) + round_up(own->scratch_floats, LINE);
}

conv_needs needs_of_groups(const conv_plan *plan, conv_needs own)
{
    const int64_t groups = plan->task.geometry.groups;
    /* Each group takes its channels from all over the tensors, and nothing fetches them ahead. */
    const double cycles = own.cycles * (double)groups + cost_tensors(plan, PRICE_COLD);
    return (conv_needs){.scratch_floats = plan->cpu.threads * thread_floats(&own),
                        .cycles = cost_shared(&plan->cpu, cycles, groups),
                        .multiplies = own.multiplies * (double)groups,
                        .rounding = own.rounding};
}

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    conv_plan own;
    float *scratch;
} group_job;

static float *group_values(const conv_task *task, tensor_side side, const float *values,
                           int64_t group)
{
    const int64_t first = group * (side.channels / task->geometry.groups);
    return values ? value_at(task->type, values, first * steps_of_side(side, task->layout).channel)
                  : NULL;
}

static void run_group(const void *shared, int64_t group, int thread)
{
    const group_job *job = shared;
    const conv_task *task = &job->plan->task;
    const conv_call *all = job->call;
    const conv_plan *own = &job->own;
    const tensor_side x = x_side(&task->geometry), y = y_side(&task->geometry);
    const int64_t first_weight = group * geometry_w_size(&own->task.geometry);
    conv_call call = {.n = all->n,
                      .x = group_values(task, x, all->x, group),
                      .dy = group_values(task, y, all->dy, group),
                      .y = group_values(task, y, all->y, group),
                      .dx = group_values(task, x, all->dx, group),
                      .bias =
                          all->bias ? all->bias + group * result_side(&own->task).channels : NULL};
    float *packed = job->scratch + thread * thread_floats(&own->needs),
          *scratch = packed + round_up(own->needs.packed_floats, LINE);
    if (task->pass == PLEAT_GRAD_WEIGHT) {
        call.dw = all->dw + first_weight;
    } else if (own->needs.packed_floats) {
        phases_pack(own, all->packed + first_weight, packed, scratch);
        call.packed = packed;
    } else {
        call.packed = all->packed + first_weight;
    }
    own->variant.algorithm->run(own, &call, scratch);
}

void run_groups(const conv_plan *plan, const conv_call *call, float *scratch)
{
    group_job job = {plan, call, plan_of_a_group(plan), scratch};
    job.own.needs = plan->variant.algorithm->needs(&job.own);
    parallel_for(plan->cpu.threads, plan->task.geometry.groups, run_group, &job);
}
