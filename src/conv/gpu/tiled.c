/* Winograd and FFT convolution on a GPU. A block of tiles is transformed, multiplied with one
 * product for each point, and transformed back. Points are [point][tile][channel], and those of
 * filters [point][source channel][result channel]. The input gradient is a forward pass with the
 * filters flipped; the weight gradient multiplies the points of x by those of dy.
 *
 * A task with bf16 arithmetic may keep an FFT's points in bf16, but for the sums of a weight
 * gradient. */
#include "conv/gpu/guard.h"

enum { KNOB_BLOCK };

typedef struct {
    const conv_task *task;
    gpu_program program;
    int variant;
    const gpu_transform *transform;
    tensor_side source, result;
    int64_t step_h, step_w, down, across; /* results of a tile, and tiles of an image */
    int64_t block;                        /* tiles */
} tiling;

static tiling tiling_for(const conv_task *task, const conv_algorithm *algorithm, int variant)
{
    const bool fft = algorithm == &conv_gpu_fft;
    tiling t = {.task = task,
                .program = fft ? PROGRAM_FFT : PROGRAM_WINOGRAD,
                .variant = variant,
                .transform = (fft ? gpu_ffts : gpu_winograds) + variant,
                .source = source_side(task),
                .result = result_side(task)};
    t.step_h = t.transform->size - task->geometry.rows.taps + 1;
    t.step_w = t.transform->size - task->geometry.cols.taps + 1;
    t.down = ceil_div(t.result.h, max64(t.step_h, 1));
    t.across = ceil_div(t.result.w, max64(t.step_w, 1));
    return t;
}

static tiling tiling_of(const conv_plan *plan)
{
    tiling t =
        tiling_for(&plan->task, plan->variant.algorithm, (int)plan->variant.knobs[KNOB_KIND]);
    t.block =
        clamp64(gpu_slab(&plan->task).n * t.down * t.across, 1, plan->variant.knobs[KNOB_BLOCK]);
    return t;
}

/* Values of one point: of the filters, and of a block. */
static int64_t filter_point(const tiling *t)
{
    return t->source.channels / t->task->geometry.groups * t->result.channels * t->transform->parts;
}

static int64_t block_point(const tiling *t, tensor_side side)
{
    return round_up(t->block * side.channels * t->transform->parts, WARP);
}

/* Floats of memory. */
static int64_t all_points(const tiling *t, int64_t point)
{
    return round_up(t->transform->points * point / operands_per_float(t->transform->type), WARP);
}

static int64_t gradient_points(const tiling *t)
{
    return round_up(t->transform->points * filter_point(t), WARP);
}

static gpu_product product_of(const tiling *t, int64_t tiles)
{
    const int64_t groups = t->task->geometry.groups;
    const bool gradient = t->task->pass == PLEAT_GRAD_WEIGHT;
    const int parts = t->transform->parts;
    gpu_product p = product_of_matrices(gradient ? FORM_GRADIENT : FORM_CORRELATE, t->block,
                                        parts * t->source.channels / groups,
                                        parts * t->result.channels / groups, groups);
    if (parts == 2)
        product_make_complex(&p);
    p.type = t->transform->type;
    p.matrices = t->transform->points;
    p.params.source_matrix = block_point(t, t->source);
    p.params.result_matrix = block_point(t, t->result);
    p.params.filter_matrix = filter_point(t);
    product_choose(t->task->device.gpu, &p, gradient ? INT32_MAX : 1);
    p.params.images = (int)tiles;
    return p;
}

static tile_params image_tiles(const tiling *t, bool source, range tiles)
{
    const conv_geometry *g = &t->task->geometry;
    const tensor_side side = source ? t->source : t->result;
    const bool back = is_grad_input(t->task);
    const side_steps steps = steps_of_side(side, t->task->layout);
    tile_params p = {.at = {(int)steps.image, (int)steps.along[AXIS_H], (int)steps.along[AXIS_W],
                            (int)steps.channel},
                     .channels = divisor_of(side.channels),
                     .group_channels = divisor_of(side.channels),
                     .across = divisor_of(t->across),
                     .down = divisor_of(t->down),
                     .first_tile = (int)tiles.first,
                     .items = (int)(range_size(tiles) * side.channels),
                     .step_h = (int)t->step_h,
                     .step_w = (int)t->step_w,
                     .top = (int)(!source ? 0
                                  : back  ? g->rows.pad + 1 - g->rows.taps
                                          : -g->rows.pad),
                     .left = (int)(!source ? 0
                                   : back  ? g->cols.pad + 1 - g->cols.taps
                                           : -g->cols.pad),
                     .window_h = (short)(source ? t->transform->size : t->step_h),
                     .window_w = (short)(source ? t->transform->size : t->step_w),
                     .height = (int)side.h,
                     .width = (int)side.w,
                     .relu = t->task->relu,
                     .point_stride = block_point(t, side)};
    p.last_row = p.top + (int)(t->result.h + g->rows.taps) - 2;
    p.last_col = p.left + (int)(t->result.w + g->cols.taps) - 2;
    return p;
}

/* The filters as images of one tile, an image for each source channel. */
static tile_params filter_tiles(const tiling *t)
{
    const conv_geometry *g = &t->task->geometry;
    const int taps = (int)geometry_taps(g), filter = (int)(geometry_w_size(g) / g->k);
    const int rows = (int)g->rows.taps, cols = (int)g->cols.taps;
    const bool back = is_grad_input(t->task);
    return (tile_params){.at = back ? (image_strides){filter, -cols, -1, taps}
                                    : (image_strides){taps, cols, 1, filter},
                         .start = back ? taps - 1 : 0,
                         .group_stride = (int)(geometry_w_size(g) / g->groups),
                         .channels = divisor_of(t->result.channels),
                         .group_channels = divisor_of(t->result.channels / g->groups),
                         .across = divisor_of(1),
                         .down = divisor_of(1),
                         .items = (int)(filter_point(t) / t->transform->parts),
                         .window_h = (short)rows,
                         .window_w = (short)cols,
                         .height = rows,
                         .width = cols,
                         .point_stride = filter_point(t)};
}

static gpu_grid grid_of(const tiling *t, const tile_params *p)
{
    return (gpu_grid){{ceil_div(p->items, t->transform->lanes), 1, 1}, t->transform->threads};
}

static void transform(const tiling *t, const char *entry, tile_params p, const float *pixels,
                      float *points)
{
    const gpu_kernel kernel = {t->program, t->variant, entry};
    GPU_LAUNCH(t->task->device.gpu, kernel, grid_of(t, &p), p, pixels, points);
}

static void restore(const tiling *t, const char *entry, tile_params p, const float *points,
                    const float *bias, float *pixels)
{
    const gpu_kernel kernel = {t->program, t->variant, entry};
    GPU_LAUNCH(t->task->device.gpu, kernel, grid_of(t, &p), p, points, bias, pixels);
}

static guarded_transform for_guard(const tiling *t, const gpu_product *p)
{
    const range no_tiles = {0, 0};
    return (guarded_transform){t->task, t->transform, p, image_tiles(t, true, no_tiles),
                               t->task->pass == PLEAT_GRAD_WEIGHT ? image_tiles(t, false, no_tiles)
                                                                  : filter_tiles(t)};
}

/* Spectra in bf16 would never pass, so they run only when they are forced, and then unchecked. */
static bool is_guarded(const tiling *t)
{
    return t->task->guarded && t->transform->type == VALUES_FP32;
}

/* The guard needs the filters themselves. Those packed ahead of time have a copy after them. */
static bool keeps_filters(const tiling *t)
{
    return is_guarded(t) && t->task->packed_once;
}

static void pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    const tiling t = tiling_of(plan);
    transform(&t, "transform_filter", filter_tiles(&t), w, packed);
    if (keeps_filters(&t))
        gpu_copy(t.task->device.gpu, w, packed + all_points(&t, filter_point(&t)),
                 geometry_w_size(&t.task->geometry));
}

static void run_transforms(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const tiling t = tiling_of(plan);
    const conv_task *task = &plan->task;
    /* To an FFT, dy is just another filter. */
    const bool gradient = task->pass == PLEAT_GRAD_WEIGHT, fft = t.program == PROGRAM_FFT;
    const int64_t count = call->n * t.down * t.across;
    float *sources = scratch, *results = sources + all_points(&t, block_point(&t, t.source));
    float *filters = results + all_points(&t, block_point(&t, t.result));
    for (int64_t first = 0; first < count; first += t.block) {
        const range tiles = {first, min64(first + t.block, count)};
        gpu_product p = product_of(&t, range_size(tiles));
        transform(&t, "transform_data", image_tiles(&t, true, tiles), call_source(task, call),
                  sources);
        if (gradient) {
            transform(&t, fft ? "transform_filter" : "transform_gradient",
                      image_tiles(&t, false, tiles), call->dy, results);
            p.params.accumulate = first > 0;
            product_run_whole(task->device.gpu, &p, sources, results, NULL, filters,
                              filters + gradient_points(&t));
        } else {
            product_run(task->device.gpu, &p, sources, call->packed, NULL, results);
            restore(&t, "restore_output", image_tiles(&t, false, tiles), results, call->bias,
                    call_result(task, call));
        }
    }
    tile_params weights = filter_tiles(&t);
    weights.accumulate = call->accumulate;
    if (gradient)
        restore(&t, fft && t.transform->type == VALUES_FP32 ? "restore_output" : "restore_weights",
                weights, filters, NULL, call->dw);
}

static void run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const tiling t = tiling_of(plan);
    if (is_guarded(&t)) {
        const gpu_product p = product_of(&t, t.block);
        const guarded_transform guarded = for_guard(&t, &p);
        conv_call plain = *call;
        if (keeps_filters(&t))
            plain.w = call->packed + all_points(&t, filter_point(&t));
        if (!gpu_guard_passes(&guarded, &plain, scratch)) {
            gpu_run_standby(plan, plain, scratch);
            return;
        }
    }
    run_transforms(plan, call, scratch);
}

static conv_needs with_guard(const conv_plan *plan, const tiling *t, const gpu_product *p,
                             conv_needs needs)
{
    const guarded_transform guarded = for_guard(t, p);
    needs.guards_itself = gpu_guard_is_worth_trying(&guarded);
    needs.packed_floats += keeps_filters(t) ? geometry_w_size(&t->task->geometry) : 0;
    needs.scratch_floats = max64(
        needs.scratch_floats, max64(gpu_guard_scratch_floats(t->task), gpu_standby_floats(plan)));
    needs.cycles += gpu_cycles(t->task, gpu_guard_seconds(t->task));
    return needs;
}

static conv_needs needs(const conv_plan *plan)
{
    const tiling t = tiling_of(plan);
    const gpu *g = plan->task.device.gpu;
    const gpu_product p = product_of(&t, t.block);
    const bool gradient = plan->task.pass == PLEAT_GRAD_WEIGHT;
    const int64_t filters = gradient ? gradient_points(&t) : all_points(&t, filter_point(&t));
    const int64_t sources = all_points(&t, block_point(&t, t.source)),
                  results = all_points(&t, block_point(&t, t.result));
    /* A transform moves its points, and about as many pixels. */
    const double block = gpu_sweep_seconds(g, 2.0 * (double)sources) + product_seconds(g, &p) +
                         gpu_sweep_seconds(g, 1.5 * (double)results);
    const int64_t blocks = ceil_div(gpu_slab(&plan->task).n * t.down * t.across, t.block);
    const double once = plan->task.packed_once ? 0 : gpu_sweep_seconds(g, 1.5 * (double)filters);
    const conv_needs bare = {
        .packed_floats = gradient ? 0 : filters,
        .scratch_floats = sources + results + (gradient ? filters + product_scratch_floats(&p) : 0),
        .cycles = gpu_cycles(&plan->task, block * (double)blocks + once)};
    return is_guarded(&t) ? with_guard(plan, &t, &p, bare) : bare;
}

/* Blocks are as large as a workspace is likely to allow, about the size of an L2 cache, or small.
 */
static void list_variants(const conv_algorithm *algorithm, const conv_task *task,
                          variant_list *list)
{
    static const int64_t block_floats[] = {80 * MIB, 8 * MIB, MIB / 2};
    for (int variant = 0;; variant++) {
        const tiling t = tiling_for(task, algorithm, variant);
        if (t.transform->size == 0)
            return;
        if (min64(t.step_h, t.step_w) < 1 ||
            (t.transform->taps && t.transform->taps != task->geometry.rows.taps) ||
            (t.transform->type == VALUES_BF16 && task->arithmetic == VALUES_FP32))
            continue;
        const int64_t tiles = gpu_slab(task).n * t.down * t.across,
                      tile_floats = (int64_t)t.transform->points * t.transform->parts *
                                    (t.source.channels + t.result.channels) /
                                    operands_per_float(t.transform->type);
        for (int64_t i = 0, previous = 0; i < COUNT_OF(block_floats); i++) {
            const int64_t block = even_block(tiles, block_floats[i] / tile_floats);
            if (block != previous)
                variant_add(list, algorithm, (int64_t[KNOBS]){block, 0, variant}, "%s%d-tiles%d",
                            t.transform->taps                  ? "f"
                            : t.transform->type == VALUES_BF16 ? "bf16-"
                                                               : "",
                            t.transform->taps ? (int)t.step_h : t.transform->size, (int)block);
            list->items[list->count - 1].operands = t.transform->type;
            previous = block;
        }
    }
}

static const char *tiled_declines(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (g->rows.stride != 1 || g->cols.stride != 1)
        return "on a device it needs a stride of 1";
    return axis_reach(&g->rows) != g->rows.taps || axis_reach(&g->cols) != g->cols.taps
               ? "it needs a dilation of 1"
               : gpu_conv_declines(task);
}

static const char *winograd_declines(const conv_task *task)
{
    if (geometry_has_depth(&task->geometry))
        return gpu_conv_declines(task) ? gpu_conv_declines(task) : NEEDS_DEPTH_1;
    const int64_t r = task->geometry.rows.taps;
    return r != task->geometry.cols.taps || (r != 3 && r != 5)
               ? "on a device it needs a filter of 3x3 or 5x5"
               : tiled_declines(task);
}

static const char *fft_declines(const conv_task *task)
{
    if (geometry_has_depth(&task->geometry))
        return gpu_conv_declines(task) ? gpu_conv_declines(task) : NEEDS_DEPTH_1;
    return max64(task->geometry.rows.taps, task->geometry.cols.taps) > 32
               ? "on a device it needs a filter of at most 32x32"
               : tiled_declines(task);
}

static void winograd_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    list_variants(&conv_gpu_winograd, task, list);
}

static void fft_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    list_variants(&conv_gpu_fft, task, list);
}

const conv_algorithm conv_gpu_winograd = {
    "winograd", winograd_declines, winograd_variants, needs, pack, run};
const conv_algorithm conv_gpu_fft = {"fft", fft_declines, fft_variants, needs, pack, run};
