/* The Winograd and FFT rows of the algorithm table. */
#include <math.h>
#include <stdio.h>

#include "conv/rounding.h"
#include "conv/tiled/tiled.h"

const char *tiled_declines(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (task->layout != LAYOUT_NHWC)
        return "it needs channels in the vector lanes";
    if (g->rows.stride != 1 || g->cols.stride != 1)
        return "it needs a stride of 1, or else one group and filters larger than the stride";
    return axis_reach(&g->rows) != g->rows.taps || axis_reach(&g->cols) != g->cols.taps
               ? "it needs a dilation of 1"
               : NULL;
}

static const char *winograd_declines(const conv_task *task)
{
    if (geometry_has_depth(&task->geometry))
        return NEEDS_DEPTH_1;
    const int64_t r = task->geometry.rows.taps, s = task->geometry.cols.taps;
    return r != s || r < 2 || r > 5 ? "it needs a square filter from 2x2 to 5x5"
                                    : tiled_declines(task);
}

static const char *fft_declines(const conv_task *task)
{
    if (geometry_has_depth(&task->geometry))
        return NEEDS_DEPTH_1;
    return max64(task->geometry.rows.taps, task->geometry.cols.taps) > 64
               ? "it needs a filter of at most 64x64"
               : tiled_declines(task);
}

/* Products for one pair of channels of one image; infinite if the transform does not suit the
 * filter. */
static double image_products(const conv_task *task, const tile_transform *transform)
{
    const conv_geometry *g = &task->geometry;
    const double tiles = (double)tile_axis_of(task, &g->rows, transform).count *
                         (double)tile_axis_of(task, &g->cols, transform).count;
    return tiles == 0 || (transform->taps && transform->taps != g->rows.taps)
               ? INFINITY
               : tiles * transform->points;
}

/* An FFT barely amplifies the rounding of its points, but Winograd's larger tiles pass 1e-2. */
static bool bears_bf16(const tile_transform *transform)
{
    return transform->taps == 0 || transform->size <= 4;
}

static void list_tiles(const conv_algorithm *algorithm, const conv_task *task, const cpu_team *cpu,
                       value_type operands, variant_list *list)
{
    enum { MOST_SWEPT_TILES = 320, LEAST_SWEPT_FLOATS = 1 << 18 };
    static const int64_t fused_blocks[] = {1, 6, 12, 24, 48, 96, 192}, staged_blocks[] = {96, 384};
    const tile_transform *transforms = transforms_of(algorithm, cpu, VALUES_FP32);
    for (int64_t index = 0; transforms[index].size; index++) {
        const tile_transform *transform = &transforms[index];
        const double products = image_products(task, transform);
        if (isinf(products) || (operands == VALUES_BF16 && !bears_bf16(transform)))
            continue;
        char name[16];
        snprintf(name, sizeof name, transform->taps ? "f%d" : "%d",
                 transform->taps ? transform->size - transform->taps + 1 : transform->size);
        /* A block past the first that holds every tile would be the same plan again. */
        const double tiles = products / transform->points * (double)task->geometry.n;
        for (int64_t i = 0; i < COUNT_OF(fused_blocks) &&
                            (i == 0 || (double)(fused_blocks[i - 1] * cpu->workers) < tiles);
             i++)
            variant_add(list, algorithm, (int64_t[KNOBS]){fused_blocks[i], FUSED, index},
                        "%s-fused%d", name, (int)fused_blocks[i]);
        for (int64_t i = 0;
             i < COUNT_OF(staged_blocks) && (i == 0 || (double)staged_blocks[i - 1] < tiles); i++)
            variant_add(list, algorithm, (int64_t[KNOBS]){staged_blocks[i], STAGED, index},
                        "%s-staged%d", name, (int)staged_blocks[i]);
        const bool heavy =
            task->geometry.groups == 1 && tiles <= MOST_SWEPT_TILES &&
            task->geometry.c * task->geometry.k * transform->points >= LEAST_SWEPT_FLOATS;
        for (int64_t chunk = 32; heavy && chunk <= 64; chunk *= 2)
            variant_add(list, algorithm, (int64_t[KNOBS]){chunk, SWEPT, index}, "%s-swept%d", name,
                        (int)chunk);
    }
}

static void list_variants(const conv_algorithm *algorithm, const conv_task *task,
                          const cpu_team *cpu, variant_list *list)
{
    list_tiles(algorithm, task, cpu, VALUES_FP32, list);
    const int first = list->count;
    if (task->arithmetic == VALUES_BF16 && task->geometry.groups == 1)
        list_tiles(algorithm, task, cpu, VALUES_BF16, list);
    variants_use_bf16(list, first);
}

static void winograd_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    list_variants(&conv_winograd, task, cpu, list);
}

static void fft_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    list_variants(&conv_fft, task, cpu, list);
}

/* A tile that is larger than the image may hold sources that no result reads. */
static int64_t spare_results(const tiling *t, const tile_axis *tiles, const conv_axis *axis)
{
    return max64(t->transform->size - axis->taps + 1 - tiles->step, 0);
}

static conv_needs tiled_needs(const conv_plan *plan)
{
    const tiling t = tiling_of(plan);
    const bool gradient = plan->task.pass == PLEAT_GRAD_WEIGHT;
    const transform_shape shape = {t.transform->size, t.transform->taps == 0, 2,
                                   min64(t.chunk, t.sources)};
    return (conv_needs){
        .packed_floats = gradient || t.swept ? 0 : t.windows * window_filter_floats(&t),
        .scratch_floats = t.swept    ? swept_scratch(plan, &t)
                          : gradient ? gradient_scratch(plan, &t)
                                     : correlate_scratch(plan, &t),
        .cycles = tiled_cycles(plan, &t),
        /* A block that stays in L2 is made again faster than it is fetched from memory. */
        .kept_floats =
            is_transposed(&plan->task) || multiplies_bf16(plan) || t.swept || !outgrows_l2(&t)
                ? 0
                : t.windows * t.transform->points * kept_point_stride(&t, plan->task.geometry.n),
        .reads_kept = !t.swept,
        .multiplies = (double)(plan->task.geometry.n * t.image_tiles) * t.transform->points *
                      (double)(t.sources * t.result.channels),
        .rounding = {.step = {1, t.down.step, t.across.step},
                     .margin = {0, spare_results(&t, &t.down, &plan->task.geometry.rows),
                                spare_results(&t, &t.across, &plan->task.geometry.cols)},
                     .error = transform_error(plan, shape)},
    };
}

static void tiled_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    (plan->variant.knobs[KNOB_ORDER] == SWEPT ? swept_run
     : plan->task.pass == PLEAT_GRAD_WEIGHT   ? gradient_run
                                              : correlate_run)(plan, call, scratch);
}

const conv_algorithm conv_winograd = {"winograd",  winograd_declines, winograd_variants,
                                      tiled_needs, correlate_pack,    tiled_run};
const conv_algorithm conv_fft = {"fft",       fft_declines,   fft_variants,
                                 tiled_needs, correlate_pack, tiled_run};
