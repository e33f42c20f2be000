/* The row of 1x1 layers whose filters are packed ahead of time. A strided layer is one too, once
 * the windows of a band are copied out as its pixels. */
#include "conv/algorithm.h"

#include <math.h>

#include "conv/bands/pointwise.h"
#include "conv/cost.h"

static bool takes_deferred(const conv_task *task)
{
    return may_take_deferred(task) && is_pointwise(&task->geometry) &&
           side_pixels(x_side(&task->geometry)) == side_pixels(y_side(&task->geometry));
}

static pointwise_plan plan_of(const conv_plan *plan)
{
    const conv_geometry *g = &plan->task.geometry;
    if (is_pointwise(g))
        return pointwise_plan_of(&plan->cpu, g, takes_deferred(&plan->task));
    conv_geometry of_windows = geometry_of_vectors(g->n, g->c * geometry_taps(g), g->k, 1);
    of_windows.cols.in = of_windows.cols.out = shape_pixels(geometry_y_shape(g));
    pointwise_plan p = pointwise_plan_of(&plan->cpu, &of_windows, true);
    p.layer.taps = geometry_taps(g);
    return p;
}

static const char *declines(const conv_task *task)
{
    if (task->type != VALUES_FP32 || task->layout != LAYOUT_NHWC)
        return "it needs tensors of floats in NHWC";
    if (task->pass != PLEAT_FORWARD || !task->packed_once)
        return "it needs a forward pass whose filters are packed ahead of time";
    const conv_geometry *g = &task->geometry;
    const bool copies_windows =
        g->groups == 1 && !geometry_has_depth(g) && g->cols.stride > 1 && g->cols.dilation == 1;
    return is_pointwise(g) || copies_windows ? NULL
                                             : "it needs one group, and one tap without padding or "
                                               "else a stride along an image's rows";
}

static void list_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    variant_add(list, &conv_direct_bands, (int64_t[KNOBS]){0}, "%s",
                is_pointwise(&task->geometry) ? "packed" : "windows");
}

static conv_needs needs(const conv_plan *plan)
{
    const cpu_team *cpu = &plan->cpu;
    const conv_geometry *g = &plan->task.geometry;
    const pointwise_plan p = plan_of(plan);
    const bool has_windows = !is_pointwise(g);
    const double pixels = (double)geometry_outputs(g), terms = (double)p.layer.sources,
                 sums = pixels * (double)ceil_div(g->k, p.layer.lanes),
                 /* Threads that share a band each copy it. */
        copies = p.stages * fmax(pixels, (double)(p.band * min64(p.parts, cpu->threads))),
                 work = sums * (terms * price(cpu, PRICE_BAND_MULTIPLY) +
                                price(cpu, PRICE_LISTED_SUM)) +
                        cost_vectors(cpu, PRICE_STAGED_VECTOR, copies * terms) +
                        has_windows * copies * (double)g->rows.taps * price(cpu, PRICE_RUN) +
                        cost_tensors(plan, PRICE_FETCHED);
    return (conv_needs){.packed_floats = panel_layer_floats(&p.layer),
                        .scratch_floats = pointwise_scratch_floats(cpu, &p),
                        .cycles =
                            cost_shared(cpu, work, ceil_div(geometry_outputs(g), p.band) * p.parts),
                        .skips_padding = !has_windows,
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
                                    .deferring = plan,
                                    .windows = is_pointwise(g) ? NULL : g},
                  scratch);
}

const conv_algorithm conv_direct_bands = {"direct-bands", declines, list_variants,
                                          needs,          pack,     run};
