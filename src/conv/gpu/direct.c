/* Direct convolution on a GPU: as an implicit matrix product, or for depthwise layers in strips.
 * The forward pass and the input gradient read packed filters. The weight gradient is summed in
 * splits, as [tap][c / groups][k], and the sum of those is written as KCRS. */
#include "conv/gpu/gpu.h"

enum { KNOB_SPLITS, KNOB_TILE };

static gpu_product product_of(const conv_task *task, int64_t n, const conv_variant *variant)
{
    conv_geometry g = task->geometry;
    g.n = n;
    gpu_product p = product_of_pass(&g, task->pass, task->layout);
    p.params.relu = task->relu;
    p.longest_sum = task->guarded ? LONGEST_GUARDED_SUM : p.longest_sum;
    p.splits = variant ? variant->knobs[KNOB_SPLITS] : 1;
    p.tile = variant ? (int)variant->knobs[KNOB_TILE] : 0;
    return p;
}

static int64_t packed_floats(const product_params *p)
{
    return (int64_t)p->axes[AXIS_D].slots * p->axes[AXIS_H].slots * p->axes[AXIS_W].slots *
           p->filter_slot;
}

static void pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    const conv_geometry *g = &plan->task.geometry;
    const product_params p = product_of(&plan->task, 1, NULL).params;
    const int taps = (int)geometry_taps(g), filter = (int)(geometry_w_size(g) / g->k);
    const bool back = is_grad_input(&plan->task);
    const pack_params params = {.axes = {p.axes[0], p.axes[1], p.axes[2]},
                                .sources = p.channels,
                                .results = divisor_of(p.filter_row),
                                .width = divisor_of(p.width),
                                .slot_taps =
                                    divisor_of(p.filter_slot / p.filter_row / p.channels.value),
                                .source_stride = back ? filter : taps,
                                .result_stride = back ? taps : filter,
                                .group_stride = (int)(geometry_w_size(g) / g->groups),
                                .count = (int)packed_floats(&p)};
    GPU_LAUNCH(plan->task.device.gpu, kernel_in("filters", "pack_filters"),
               grid_of_threads(params.count), params, w, packed);
}

static void finish_gradient(const conv_plan *plan, const conv_call *call, const float *partials)
{
    const conv_geometry *g = &plan->task.geometry;
    sum_params sum = plain_sum(plan->variant.knobs[KNOB_SPLITS], geometry_w_size(g));
    sum.middle = divisor_of(g->c / g->groups);
    sum.inner = divisor_of(g->k);
    sum.to[1] = (int)geometry_taps(g);
    sum.to[2] = (int)(geometry_w_size(g) / g->k);
    sum.accumulate = call->accumulate;
    gpu_sum(plan->task.device.gpu, sum, partials, NULL, call->dw);
}

static conv_needs needs_of(const conv_plan *plan, const gpu_product *p, double seconds)
{
    const conv_task *task = &plan->task;
    const int64_t weights = geometry_w_size(&task->geometry);
    const bool gradient = task->pass == PLEAT_GRAD_WEIGHT;
    seconds += task->packed_once ? 0 : gpu_sweep_seconds(task->device.gpu, 4.0 * (double)weights);
    return (conv_needs){.packed_floats = gradient ? 0 : packed_floats(&p->params),
                        .scratch_floats =
                            gradient ? p->splits * weights : product_scratch_floats(p),
                        .cycles = gpu_cycles(task, seconds)};
}

static const char *product_declines(const conv_task *task)
{
    const char *refusal = gpu_conv_declines(task);
    return refusal || !geometry_is_depthwise(&task->geometry)
               ? refusal
               : "depthwise layers have their own kernel";
}

static void add_tile(const gpu_product *p, int64_t splits, variant_list *list)
{
    const product_tile *t = &product_tiles[p->tile];
    variant_add(list, &conv_gpu_direct, (int64_t[KNOBS]){splits, p->tile, splits > 1},
                splits > 1 ? "%dx%d-split%d" : "%dx%d", t->m, t->n, (int)splits);
}

/* Each tile with splits that fill the device, and with the fewest that a long sum needs. */
static void product_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    gpu_product p = product_of(task, gpu_slab(task).n, NULL);
    const bool can_split = task->pass == PLEAT_GRAD_WEIGHT || task->layout == LAYOUT_NHWC;
    for (p.tile = 0; p.tile < PRODUCT_TILES; p.tile++) {
        if (!product_has_tile(&p, p.tile))
            continue;
        const int64_t splits = product_splits(task->device.gpu, &p, can_split ? INT32_MAX : 1);
        if (product_fewest_splits(&p) < splits)
            add_tile(&p, product_fewest_splits(&p), list);
        add_tile(&p, splits, list);
    }
}

static conv_needs product_needs(const conv_plan *plan)
{
    const gpu_product p = product_of(&plan->task, gpu_slab(&plan->task).n, &plan->variant);
    return needs_of(plan, &p, product_seconds(plan->task.device.gpu, &p));
}

static void run_product(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const conv_task *task = &plan->task;
    gpu_product p = product_of(task, call->n, &plan->variant);
    if (task->pass != PLEAT_GRAD_WEIGHT) {
        product_run_whole(task->device.gpu, &p, call_source(task, call), call->packed, call->bias,
                          call_result(task, call), scratch);
        return;
    }
    p.params.split_stride = geometry_w_size(&task->geometry);
    product_run(task->device.gpu, &p, call->x, call->dy, NULL, scratch);
    finish_gradient(plan, call, scratch);
}

const conv_algorithm conv_gpu_direct = {"direct", product_declines, product_variants, product_needs,
                                        pack,     run_product};

static const char *depthwise_declines(const conv_task *task)
{
    const char *refusal = gpu_conv_declines(task);
    return refusal || geometry_is_depthwise(&task->geometry)
               ? refusal
               : "its depthwise kernel needs one channel in each group";
}

static product_params depthwise_params(const conv_task *task, int64_t n)
{
    product_params p = product_of(task, n, NULL).params;
    p.channels = divisor_of(task->geometry.c);
    p.axes[AXIS_W].positions = divisor_of(ceil_div(p.axes[AXIS_W].positions.value, STRIP_WIDTH));
    return p;
}

static int64_t strip_count(const product_params *p)
{
    return (int64_t)p->images * p->axes[AXIS_D].positions.value * p->axes[AXIS_H].positions.value *
           p->axes[AXIS_W].positions.value;
}

static gpu_grid gradient_grid(const product_params *p, int64_t splits)
{
    return (gpu_grid){{(int64_t)p->axes[AXIS_D].taps * p->axes[AXIS_H].taps *
                           ceil_div(p->axes[AXIS_W].taps, STRIP_TAPS),
                       splits, ceil_div(p->channels.value, WARP)},
                      GROUP_THREADS};
}

static void depthwise_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    enum { GROUPS_PER_UNIT = 8, FEWEST_STRIPS = 32, MOST_STRIPS = LONGEST_GUARDED_SUM };
    const product_params p = depthwise_params(task, gpu_slab(task).n);
    const gpu_grid grid = gradient_grid(&p, 1);
    const int64_t filling =
        ceil_div(GROUPS_PER_UNIT * task->device.gpu->facts.units, grid.groups[0] * grid.groups[2]);
    const int64_t splits = max64(min64(filling, strip_count(&p) / FEWEST_STRIPS),
                                 ceil_div(strip_count(&p), MOST_STRIPS));
    if (task->pass == PLEAT_GRAD_WEIGHT && splits > 1)
        variant_add(list, &conv_gpu_depthwise, (int64_t[KNOBS]){splits, 0, 1}, "depthwise-split%d",
                    (int)splits);
    if (task->pass != PLEAT_GRAD_WEIGHT || strip_count(&p) <= MOST_STRIPS)
        variant_add(list, &conv_gpu_depthwise, (int64_t[KNOBS]){1, 0, 0}, "depthwise");
}

static conv_needs depthwise_needs(const conv_plan *plan)
{
    const gpu *g = plan->task.device.gpu;
    const conv_geometry slab = gpu_slab(&plan->task);
    const gpu_product p = product_of(&plan->task, slab.n, &plan->variant);
    const double idle = plan->task.pass == PLEAT_GRAD_WEIGHT && p.splits == 1 ? 4 : 1;
    const double floats = (double)(slab.n * (geometry_x_size(&slab) + geometry_y_size(&slab)));
    return needs_of(plan, &p,
                    idle * (gpu_multiply_seconds(g, 4 * geometry_multiplies(&slab)) +
                            gpu_sweep_seconds(g, floats)));
}

static void run_depthwise(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const conv_task *task = &plan->task;
    product_params p = depthwise_params(task, call->n);
    if (task->pass != PLEAT_GRAD_WEIGHT) {
        gpu_grid grid = grid_of_threads(strip_count(&p) * p.channels.value);
        grid.groups[1] = p.phases.value;
        GPU_LAUNCH(task->device.gpu, kernel_in("depthwise", "depthwise"), grid, p,
                   call_source(task, call), call->packed, call->bias, call_result(task, call));
        return;
    }
    const int64_t splits = plan->variant.knobs[KNOB_SPLITS];
    p.split_depth = (int)ceil_div(strip_count(&p), splits);
    p.split_stride = geometry_w_size(&task->geometry);
    GPU_LAUNCH(task->device.gpu, kernel_in("depthwise", "depthwise_gradient"),
               gradient_grid(&p, splits), p, call->x, call->dy, scratch);
    finish_gradient(plan, call, scratch);
}

const conv_algorithm conv_gpu_depthwise = {
    "direct", depthwise_declines, depthwise_variants, depthwise_needs, pack, run_depthwise};
