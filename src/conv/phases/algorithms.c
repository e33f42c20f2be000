/* The driver's rows of the algorithm table. */
#include <stdio.h>

#include "conv/phases/phases.h"
#include "conv/rounding.h"

enum {
    MOST_PHASES = 512,
    MOST_DILATION = 1 << 18,
    MOST_PARTS = 1024,
    MOST_TERMS = 1 << 15,
    LONGEST_WINOGRAD = 7
};

static bool is_strided(const conv_geometry *g)
{
    return g->planes.stride > 1 || g->rows.stride > 1 || g->cols.stride > 1;
}

static bool is_thin(const conv_geometry *g)
{
    return min64(g->c, g->k) <= THIN_CHANNELS;
}

static bool is_dilated(const conv_axis *a)
{
    return a->dilation > 1 && a->taps > 1;
}

static const char *driver_declines(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (task->layout == LAYOUT_LANES || (task->layout == LAYOUT_NCHW && is_dilated(&g->cols)))
        return NEEDS_NHWC;
    if (g->groups > 1 && min64(g->c, g->k) / g->groups < LINE)
        return "it needs one group, or at least 16 channels in each";
    int64_t phases = 1;
    for (const conv_axis *a = g->axes; a < g->axes + SPATIAL_AXES; a++) {
        if (is_dilated(a) && a->stride > 1)
            return "with a stride it needs a dilation of 1";
        phases *= a->stride;
        if (phases > MOST_PHASES || (is_dilated(a) && a->dilation > MOST_DILATION))
            return "its strides or dilations are too long";
    }
    return NULL;
}

/* Whether the parts and their terms can be listed, with transforms of these sizes. */
static bool has_few_parts(const conv_geometry *g, const int sizes[SPATIAL_AXES], bool is_fft)
{
    double parts = 1, points = 1;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int64_t segment = !sizes[axis] ? 1 : is_fft ? sizes[axis] / 2 : sizes[axis];
        parts *=
            (double)(g->axes[axis].stride * ceil_div(taps_of_a_phase(&g->axes[axis]), segment));
        points *= !sizes[axis] ? 1 : is_fft ? 1.5 * sizes[axis] : sizes[axis];
    }
    return parts <= MOST_PARTS && parts * points <= MOST_TERMS;
}

/* The axis whose phases have the most taps. */
static int longest_axis(const conv_geometry *g)
{
    int longest = AXIS_W;
    for (int axis = AXIS_H; axis >= AXIS_D; axis--)
        if (taps_of_a_phase(&g->axes[axis]) > taps_of_a_phase(&g->axes[longest]))
            longest = axis;
    return longest;
}

/* The axes that Winograd can take, as bits. */
static int winograd_axes(const conv_geometry *g)
{
    int axes = 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int64_t taps = taps_of_a_phase(&g->axes[axis]);
        axes |= (taps >= 2 && taps <= LONGEST_WINOGRAD) << axis;
    }
    return axes;
}

static const char *transform_declines(const conv_task *task, bool is_fft, bool for_strides)
{
    const conv_geometry *g = &task->geometry;
    const char *refusal = driver_declines(task);
    if (refusal)
        return refusal;
    if (is_strided(g) != for_strides)
        return for_strides ? "it is for strided layers" : "it needs a stride of 1";
    const bool along_one_axis = g->axes[longest_axis(g)].taps == geometry_taps(g);
    if (!for_strides && !along_one_axis && !is_thin(g) && g->rows.taps == g->cols.taps)
        return "it is for filters that are not square, or for at most 4 channels on one side";
    if (taps_of_a_phase(&g->axes[longest_axis(g)]) < 2)
        return "it needs a filter that is larger than the stride";
    return is_fft || winograd_axes(g) ? NULL : "it needs a filter of at most 7 strides";
}

static int64_t kind_of(const int sizes[SPATIAL_AXES])
{
    return sizes[AXIS_D] | sizes[AXIS_H] << 8 | sizes[AXIS_W] << 16;
}

/* Adds the variants that have these transforms, unless the list has them. */
static void list_blocks(const conv_algorithm *algorithm, const conv_task *task, const cpu_team *cpu,
                        const int sizes[SPATIAL_AXES], const char *name, variant_list *list)
{
    enum { LEAST_SWEPT_FLOATS = 1 << 18 };
    static const int64_t blocks[][2] = {{12, false}, {24, false}, {48, false}, {96, false},
                                        {64, true},  {128, true}, {256, true}};
    conv_plan plan = {.task = *task, .cpu = *cpu, .variant = {algorithm, .knobs[KNOB_TILES] = 1}};
    plan.variant.knobs[KNOB_KIND] = kind_of(sizes);
    for (int i = 0; i < list->count; i++)
        if (variants_of_a_kind(&list->items[i], &plan.variant))
            return;
    if (!has_few_parts(&task->geometry, sizes, phases_use_fft(algorithm)))
        return;
    plan = plan_of_a_group(&plan);
    const phasing p = phasing_of(&plan);
    for (int i = 0; i < COUNT_OF(blocks); i++) {
        const int64_t depth =
            task->pass == PLEAT_GRAD_WEIGHT ? blocks[i][0] : p.branch_parts * p.chunk;
        if (amplifies_most(&p) && depth > DELICATE_SUM)
            continue;
        const bool swept = blocks[i][1], first = i == 0 || blocks[i - 1][1] != swept;
        /* A block past the first that holds every tile would be the same plan again. */
        if ((first || blocks[i - 1][0] * (swept ? 1 : plan.cpu.workers) < box_tiles(p.tiles)) &&
            (!swept || packed_matrix_floats(&p) >= LEAST_SWEPT_FLOATS))
            variant_add(list, algorithm, (int64_t[KNOBS]){blocks[i][0], swept, kind_of(sizes)},
                        "%s-%s%d", name, swept ? "swept" : "fused", (int)blocks[i][0]);
    }
}

/* The size, up to `largest`, that takes the fewest products along an axis; 0 if none fits. */
static int best_winograd(const conv_task *task, int axis, int largest)
{
    enum { SMALLEST = 4 };
    const conv_axis *a = &task->geometry.axes[axis];
    const int64_t taps = taps_of_a_phase(a), short_phases = taps * a->stride - a->taps,
                  results = ceil_div(results_along(task, axis),
                                     is_grad_input(task) ? a->stride * a->dilation : a->dilation);
    int best = 0;
    int64_t fewest = INT64_MAX;
    for (int size = (int)max64(SMALLEST, taps + 1); size <= largest; size++) {
        const int64_t products =
            ceil_div(results, size - taps + 1) * (size * a->stride - short_phases);
        best = products < fewest ? size : best;
        fewest = min64(fewest, products);
    }
    return best;
}

/* Named by the results of a tile along each axis that has taps. */
static void list_winograd_tiles(const conv_algorithm *algorithm, const conv_task *task,
                                const cpu_team *cpu, int axes, int largest, variant_list *list)
{
    int sizes[SPATIAL_AXES] = {0}, length = 0;
    char name[16] = "";
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const conv_axis *a = &task->geometry.axes[axis];
        if (axes >> axis & 1 && !(sizes[axis] = best_winograd(task, axis, largest)))
            return;
        if (a->taps > 1)
            length +=
                snprintf(name + length, sizeof name - (size_t)length, "%c%d", length ? 'x' : 'f',
                         sizes[axis] ? sizes[axis] - (int)taps_of_a_phase(a) + 1 : 1);
    }
    list_blocks(algorithm, task, cpu, sizes, name, list);
}

static void list_winograd(const conv_algorithm *algorithm, const conv_task *task,
                          const cpu_team *cpu, variant_list *list)
{
    /* By the number of axes, since their errors multiply. */
    static const int largest[SPATIAL_AXES][4] = {{6, 8, 10}, {5, 6, 8, 9}, {5, 6}};
    const int able = winograd_axes(&task->geometry), depth = 1 << AXIS_D;
    for (int axes = 1; axes <= able; axes++) {
        const int count = __builtin_popcount((unsigned)axes);
        if (axes & ~able || (axes & depth && axes != able) ||
            (count > 1 && algorithm == &conv_winograd_line && !is_thin(&task->geometry)))
            continue;
        for (int i = 0; i < 4 && largest[count - 1][i]; i++)
            list_winograd_tiles(algorithm, task, cpu, axes, largest[count - 1][i], list);
    }
}

static void list_fft(const conv_algorithm *algorithm, const conv_task *task, const cpu_team *cpu,
                     variant_list *list)
{
    enum { MOST_SEGMENTS = 16, MOST_SIZE_TO_TAPS = 8 };
    const int axis = longest_axis(&task->geometry);
    const conv_axis *a = &task->geometry.axes[axis];
    const int64_t taps = taps_of_a_phase(a);
    for (const line_transform *fft = line_transforms(cpu, true); fft->size; fft++) {
        int sizes[SPATIAL_AXES] = {0};
        char name[16];
        sizes[axis] = fft->size;
        snprintf(name, sizeof name, "%d", fft->size);
        if (2 * taps <= (int64_t)MOST_SEGMENTS * fft->size || !fft[1].size)
            list_blocks(algorithm, task, cpu, sizes, name, list);
        if (fft->size >= min64(MOST_SIZE_TO_TAPS * taps, 4 * (a->out + taps) / 3))
            return;
    }
}

static const char *thin_declines(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    const char *refusal = driver_declines(task);
    if (refusal)
        return refusal;
    if (!is_thin(g))
        return "it is for at most 4 channels on one side";
    if (is_dilated(&g->planes) || is_dilated(&g->rows) || is_dilated(&g->cols))
        return "it needs a dilation of 1";
    return has_few_parts(g, (int[SPATIAL_AXES]){0}, false) ? NULL : "its filters are too large";
}

static void thin_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    for (int64_t pixels = 256; pixels <= 4096; pixels *= 4)
        variant_add(list, &conv_direct_thin, (int64_t[KNOBS]){pixels}, "%d", (int)pixels);
}

static conv_rounding rounding_of(const conv_plan *plan, const phasing *p)
{
    transform_shape shape = {.is_fft = p->is_fft, .depth = p->branch_parts * p->chunk};
    conv_rounding rounding = {.error = 0};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const phased_axis *cut = &p->axes[axis];
        const side_axis *source = &p->source.axes[axis], *result = &p->result.axes[axis];
        /* Sources that no window of the tile holds: under the zeros that fill up the last segment,
         * and in phases that are short or late. */
        const int64_t beyond = (cut->segments - 1) * cut->step + source->span - cut->step + 1 -
                               taps_of_a_phase(&plan->task.geometry.axes[axis]) +
                               (cut->phases > 1) + (cut->late_phases > 0);
        shape.points[axis] = cut->transform ? cut->transform->size : 0;
        rounding.step[axis] = cut->step * result->stride;
        rounding.shift[axis] = -result->origin;
        rounding.margin[axis] = cut->transform || p->joint ? beyond * result->stride : 0;
        rounding.spacing[axis] = cut->spacing;
    }
    rounding.magnification = transform_magnification(shape);
    rounding.error = transform_error(plan, shape);
    return rounding;
}

static conv_needs needs_of_one_group(const conv_plan *plan)
{
    const phasing p = phasing_of(plan);
    const bool packs = plan->task.pass != PLEAT_GRAD_WEIGHT && !p.swept;
    return (conv_needs){.packed_floats = packs ? packed_matrix_floats(&p) : 0,
                        .scratch_floats = phases_scratch(plan, &p),
                        .cycles = phases_cycles(plan, &p),
                        .multiplies = p.is_direct ? 0 : phases_multiplies(plan, &p),
                        .ends_results = plan->task.pass == PLEAT_FORWARD && p.result.in_place,
                        .takes_deferred = p.source.for_norm,
                        .moment_shares = phases_moment_shares(&p),
                        .rounding =
                            p.is_direct ? (conv_rounding){.error = 0} : rounding_of(plan, &p)};
}

static conv_needs phases_needs(const conv_plan *plan)
{
    if (plan->task.geometry.groups == 1)
        return needs_of_one_group(plan);
    const conv_plan own = plan_of_a_group(plan);
    return needs_of_groups(plan, needs_of_one_group(&own));
}

static void phases_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    (plan->task.geometry.groups > 1         ? run_groups
     : plan->task.pass == PLEAT_GRAD_WEIGHT ? phases_gradient
                                            : phases_correlate)(plan, call, scratch);
}

#define TRANSFORM_ROW(row, name, is_fft, for_strides)                                          \
    static const char *row##_declines(const conv_task *task)                                   \
    {                                                                                          \
        return transform_declines(task, is_fft, for_strides);                                  \
    }                                                                                          \
    static void row##_variants(const conv_task *task, const cpu_team *cpu, variant_list *list) \
    {                                                                                          \
        ((is_fft) ? list_fft : list_winograd)(&(row), task, cpu, list);                        \
    }                                                                                          \
    const conv_algorithm row = {name,         row##_declines, row##_variants,                  \
                                phases_needs, phases_pack,    phases_run}

TRANSFORM_ROW(conv_winograd_phases, "winograd-phases", false, true);
TRANSFORM_ROW(conv_winograd_line, "winograd-line", false, false);
TRANSFORM_ROW(conv_fft_phases, "fft-phases", true, true);
TRANSFORM_ROW(conv_fft_line, "fft-line", true, false);

const conv_algorithm conv_direct_thin = {"direct-thin", thin_declines, thin_variants,
                                         phases_needs,  phases_pack,   phases_run};
