/* The row of 1x1 layers whose filters are packed ahead of time. */
#include "conv/algorithm.h"

#include "conv/bands/pointwise.h"
#include "conv/cost.h"

static bool takes_deferred(const conv_task *task)
{
    return may_take_deferred(task) &&
           side_pixels(x_side(&task->geometry)) == side_pixels(y_side(&task->geometry));
}

static pointwise_plan plan_of(const conv_plan *plan)
{
    return pointwise_plan_of(&plan->cpu, &plan->task.geometry, takes_deferred(&plan->task));
}

static const char *declines(const conv_task *task)
{
    if (task->type != VALUES_FP32 || task->layout != LAYOUT_NHWC)
        return "it needs tensors of floats in NHWC";
    if (task->pass != PLEAT_FORWARD || !task->packed_once)
        return "it needs a forward pass whose filters are packed ahead of time";
    return is_pointwise(&task->geometry) ? NULL : "it needs one group, one tap and no padding";
}

static void list_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    variant_add(list, &conv_direct_bands, (int64_t[KNOBS]){0}, "packed");
}

static conv_needs needs(const conv_plan *plan)
{
    const cpu_team *cpu = &plan->cpu;
    const conv_geometry *g = &plan->task.geometry;
    const pointwise_plan p = plan_of(plan);
    const double pixels = (double)geometry_outputs(g),
                 sums = pixels * (double)ceil_div(g->k, p.layer.lanes),
                 work = sums * ((double)g->c * price(cpu, PRICE_BAND_MULTIPLY) +
                                price(cpu, PRICE_LISTED_SUM)) +
                        p.stages * cost_vectors(cpu, PRICE_STAGED_VECTOR, pixels * (double)g->c) +
                        cost_tensors(plan, PRICE_FETCHED);
    return (conv_needs){.packed_floats = panel_layer_floats(&p.layer),
                        .scratch_floats = pointwise_scratch_floats(cpu, &p),
                        .cycles =
                            cost_shared(cpu, work, ceil_div(geometry_outputs(g), p.band) * p.parts),
                        .skips_padding = true,
                        .ends_results = true,
                        .takes_deferred = takes_deferred(&plan->task)};
}

static void pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    const pointwise_plan p = plan_of(plan);
    pack_panels(&plan->cpu, &p.layer, w, packed);
}

static void run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const conv_geometry *g = &plan->task.geometry;
    pointwise_plan p = plan_of(plan);
    p.layer.filters = call->packed;
    p.layer.bias = call->bias;
    p.layer.function = plan->task.relu ? (band_function){.kind = ACTIVATION_RELU}
                                       : (band_function){call->ending.kind, call->ending.settings};
    pointwise_run(&plan->cpu, &p,
                  &(pointwise_call){.n = call->n,
                                    .x = call->x,
                                    .residual = call->ending.residual,
                                    .y = call->y,
                                    .x_pixel = g->c,
                                    .residual_pixel = g->k,
                                    .y_pixel = g->k,
                                    .deferred = still_deferred(call),
                                    .deferring = plan},
                  scratch);
}

const conv_algorithm conv_direct_bands = {"direct-bands", declines, list_variants,
                                          needs,          pack,     run};
