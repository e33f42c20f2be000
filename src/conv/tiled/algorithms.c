/* The Winograd and FFT rows of the algorithm table. */
#include <math.h>
#include <stdio.h>

#include "conv/nested/variants.h"
#include "conv/rounding.h"
#include "conv/tiled/tiled.h"

/* What every transform of planes needs. */
static const char *planes_decline(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (g->planes.taps > 1 || g->planes.pad > 0 || g->planes.out != g->planes.in ||
        g->planes.stride > 1)
        return "it needs a filter of depth 1, with no stride or padding in depth";
    if (task->layout != LAYOUT_NHWC)
        return NEEDS_NHWC;
    return max64(g->rows.dilation, g->cols.dilation) > MOST_TILED_DILATION
               ? "it needs a dilation of at most 1024"
               : NULL;
}

static const char *square_tiles_decline(const conv_algorithm *algorithm, const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    const int64_t r = g->rows.taps, s = g->cols.taps;
    const char *refusal = planes_decline(task);
    if (refusal)
        return refusal;
    if (g->rows.stride > 1 || g->cols.stride > 1)
        return "it needs a stride of 1, or else one group and filters larger than the stride";
    if (algorithm == &conv_fft)
        return max64(r, s) <= 64 ? NULL : "it needs a filter of at most 64x64";
    return r == s && r >= 2 && r <= 5 ? NULL : "it needs a square filter from 2x2 to 5x5";
}

/* The nested driver takes more, so its reason is given unless the other's is about strides. */
static const char *both_decline(const conv_algorithm *algorithm, const conv_task *task)
{
    const char *square = square_tiles_decline(algorithm, task),
               *nested = nested_declines(algorithm, task);
    if (!square || !nested)
        return NULL;
    return task->geometry.rows.stride > 1 || task->geometry.cols.stride > 1 ? square : nested;
}

static const char *winograd_declines(const conv_task *task)
{
    return both_decline(&conv_winograd, task);
}

static const char *fft_declines(const conv_task *task)
{
    return both_decline(&conv_fft, task);
}

static const char *strips_decline(const conv_task *task)
{
    enum { MOST_CHANNEL_PAIRS = 96 * 96, LONGEST_SUM = 1024 };
    const conv_geometry *g = &task->geometry;
    const char *refusal = planes_decline(task);
    if (refusal)
        return refusal;
    if (axis_reach(&g->rows) != g->rows.taps || axis_reach(&g->cols) != g->cols.taps)
        return "it needs a dilation of 1";
    if (phase_taps(&g->rows) < 2 || phase_taps(&g->rows) > 5)
        return "it needs a filter higher than the stride, and at most 5 strides high";
    if (g->groups > 1 || g->c * g->k > MOST_CHANNEL_PAIRS)
        return "it is for one group of few channels";
    if (task->pass != PLEAT_GRAD_WEIGHT &&
        g->rows.stride * g->cols.taps * source_side(task).channels > LONGEST_SUM)
        return "its sums would be too long to be accurate";
    return is_grad_input(task) && g->rows.stride * g->cols.stride > 1
               ? "its input gradient needs a stride of 1"
               : NULL;
}

/* Products for one pair of channels of one image; infinite if the transform does not suit the
 * filter. */
static double image_products(const conv_task *task, const tile_transform *transform)
{
    const conv_geometry *g = &task->geometry;
    double tiles = (double)g->planes.out;
    for (int axis = AXIS_H; axis <= AXIS_W; axis++)
        tiles *= (double)transformed_axis(task, axis, transform->size, transform->taps == 0).count;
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
    const bool square = !square_tiles_decline(algorithm, task);
    /* Whoever asks for an FFT of so few taps needs no more than one way to have it. */
    const bool hopeless = square && algorithm == &conv_fft && geometry_taps(&task->geometry) <= 9;
    if (!hopeless && !nested_declines(algorithm, task))
        list_nested(algorithm, task, cpu, list);
    if (!square)
        return;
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

static void strip_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    static const int64_t block_columns[] = {36, 120};
    const int64_t taps = phase_taps(&task->geometry.rows);
    const tile_transform *transforms = transforms_of(&conv_winograd_rows, cpu, VALUES_FP32);
    for (int64_t index = 0; transforms[index].size; index++)
        for (int i = 0; i < COUNT_OF(block_columns) && transforms[index].taps == taps; i++)
            variant_add(list, &conv_winograd_rows, (int64_t[KNOBS]){block_columns[i], FUSED, index},
                        "f%d-%d", transforms[index].size - (int)taps + 1, (int)block_columns[i]);
}

static conv_rounding rounding_of(const conv_plan *plan, const tiling *t)
{
    transform_shape shape = {.is_fft = t->transform->taps == 0,
                             .depth = t->summed * min64(t->chunk, t->sources)};
    conv_rounding rounding = {.step = {1, 1, 1}, .grows_outward = !shape.is_fft};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const tile_axis *a = &t->axes[axis];
        if (!a->transformed)
            continue;
        shape.points[axis] = t->transform->size;
        rounding.step[axis] = a->step;
        rounding.spacing[axis] = a->dilation;
        rounding.margin[axis] = tile_margin(&plan->task, axis, a);
    }
    rounding.magnification = transform_magnification(shape);
    rounding.error = transform_error(plan, shape);
    return rounding;
}

static double multiplies_of(const conv_plan *plan, const tiling *t)
{
    int64_t rows = plan->task.geometry.n;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        rows *= t->axes[axis].transformed ? t->axes[axis].count : results_along(&plan->task, axis);
    return (double)rows * t->transform->points *
           (double)(t->summed * t->sources * t->result.channels);
}

static conv_needs tiled_needs(const conv_plan *plan)
{
    if (is_nested(&plan->variant))
        return nested_needs(plan);
    const tiling t = tiling_of(plan);
    const bool gradient = plan->task.pass == PLEAT_GRAD_WEIGHT,
               can_keep = !t.swept && !has_strips(&t);
    return (conv_needs){
        .packed_floats = gradient || t.swept ? 0 : t.windows * window_filter_floats(&t),
        .scratch_floats = t.swept    ? swept_scratch(plan, &t)
                          : gradient ? gradient_scratch(plan, &t)
                                     : correlate_scratch(plan, &t),
        .cycles = has_strips(&t) ? strip_cycles(plan, &t) : tiled_cycles(plan, &t),
        /* A block that stays in L2 is made again faster than it is fetched from memory. */
        .kept_floats =
            !can_keep || is_grad_input(&plan->task) || multiplies_bf16(plan) || !outgrows_l2(&t)
                ? 0
                : t.windows * t.transform->points * kept_point_stride(&t, plan->task.geometry.n),
        .reads_kept = can_keep,
        .multiplies = multiplies_of(plan, &t),
        .rounding = rounding_of(plan, &t),
    };
}

static void tiled_pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    (is_nested(&plan->variant) ? nested_pack : correlate_pack)(plan, w, packed, scratch);
}

static void tiled_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    (is_nested(&plan->variant)                  ? nested_run
     : plan->variant.knobs[KNOB_ORDER] == SWEPT ? swept_run
     : plan->task.pass == PLEAT_GRAD_WEIGHT     ? gradient_run
                                                : correlate_run)(plan, call, scratch);
}

const conv_algorithm conv_winograd = {"winograd",  winograd_declines, winograd_variants,
                                      tiled_needs, tiled_pack,        tiled_run};
const conv_algorithm conv_winograd_rows = {"winograd-rows", strips_decline, strip_variants,
                                           tiled_needs,     tiled_pack,     tiled_run};
const conv_algorithm conv_fft = {"fft",       fft_declines, fft_variants,
                                 tiled_needs, tiled_pack,   tiled_run};
