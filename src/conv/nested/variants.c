#include "conv/nested/variants.h"

#include <math.h>
#include <stdio.h>

#include "conv/nested/nested.h"
#include "conv/rounding.h"

/* KNOB_KIND has a digit for the transform of each axis and one for the FFT, over a leading 1 that
 * no other kind has. */
enum { KNOB_TILES, KNOB_SLAB, KNOB_SECTION = KNOB_KIND + 1, KNOB_WHOLE_FILTERS };
enum { DIGIT = 32, FIRST_KIND = DIGIT * DIGIT * DIGIT * DIGIT };

bool is_nested(const conv_variant *variant)
{
    return variant->knobs[KNOB_KIND] >= FIRST_KIND;
}

nesting_choice nesting_choice_of(const conv_variant *variant)
{
    const int64_t *knobs = variant->knobs;
    nesting_choice c = {.tiles = knobs[KNOB_TILES],
                        .slab = knobs[KNOB_SLAB],
                        .section = knobs[KNOB_SECTION],
                        .whole_filters = knobs[KNOB_WHOLE_FILTERS]};
    int64_t kind = knobs[KNOB_KIND];
    for (int axis = 0; axis < SPATIAL_AXES; axis++, kind /= DIGIT)
        c.rows[axis] = (int)(kind % DIGIT);
    c.fft = (int)(kind % DIGIT) - 1;
    return c;
}

static int64_t kind_of(const nesting_choice *c)
{
    int64_t kind = DIGIT + c->fft + 1;
    for (int axis = SPATIAL_AXES - 1; axis >= 0; axis--)
        kind = kind * DIGIT + c->rows[axis];
    return kind;
}

const char *nested_declines(const conv_algorithm *algorithm, const conv_task *task)
{
    enum { MOST_TAPS = 64 };
    const conv_geometry *g = &task->geometry;
    if (task->layout == LAYOUT_LANES)
        return NEEDS_NHWC;
    bool suits_winograd = false;
    for (const conv_axis *a = g->axes; a < g->axes + SPATIAL_AXES; a++) {
        if (a->stride > 1)
            return "it needs a stride of 1";
        if (a->taps > MOST_TAPS || a->dilation > MOST_TILED_DILATION)
            return "it needs at most 64 taps along each axis, and a dilation of at most 1024";
        suits_winograd = suits_winograd || a->taps == 3 || a->taps == 5;
    }
    if (g->groups > 1 && min64(g->c, g->k) / g->groups < LINE / 2)
        return "its groups need at least 8 channels";
    if (algorithm == &conv_fft)
        return g->planes.taps > 1 && g->rows.taps > 1 ? NULL
                                                      : "it needs a filter with depth and height";
    return suits_winograd ? NULL : "it needs 3 or 5 taps along some axis";
}

/* A transform for each axis, and what that comes to for one pair of channels of one image. */
typedef struct {
    nesting_choice choice;
    double tiles, points;
    char name[16];
} tile_shape;

/* How much a Winograd transform of this size amplifies the errors of the other axes. */
static double amplification(int size)
{
    static const double of_size[] = {
        [0] = 1, [4] = 1.2, [6] = 2.4, [7] = 4, [8] = 6.2, [9] = 8.5, [10] = 18};
    return of_size[size];
}

/* With 0 tiles if it does not suit the task. */
static tile_shape shape_of(const conv_task *task, const cpu_team *cpu, nesting_choice choice)
{
    const double most_amplification = 75; /* that of F(7x7) */
    const axis_transform *rows = axis_transforms_for(cpu->kernels, VALUES_FP32);
    const tile_transform *fft =
        choice.fft >= 0 ? &cpu->kernels->tensors[VALUES_FP32]->fft_tiles[choice.fft] : NULL;
    tile_shape s = {choice, .tiles = 1, .points = fft ? fft->points : 1};
    double amplified = 1;
    int steps[SPATIAL_AXES];
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const int64_t taps = task->geometry.axes[axis].taps;
        const axis_transform *row = &rows[choice.rows[axis]];
        const bool circular = fft && axis != AXIS_W;
        const tile_axis a = transformed_axis(task, axis,
                                             circular    ? fft->size
                                             : row->size ? row->size
                                                         : taps,
                                             circular);
        s.tiles *= (double)a.count;
        s.points *= circular ? 1 : (double)a.size;
        steps[axis] = (int)a.step;
        amplified *= amplification(row->size);
    }
    if (amplified > most_amplification || (!fft && amplified == 1))
        s.tiles = 0;
    if (fft)
        snprintf(s.name, sizeof s.name, "%dx%dxf%d", fft->size, fft->size, steps[AXIS_W]);
    else if (geometry_has_depth(&task->geometry))
        snprintf(s.name, sizeof s.name, "f%dx%dx%d", steps[AXIS_D], steps[AXIS_H], steps[AXIS_W]);
    else
        snprintf(s.name, sizeof s.name, "f%dx%d", steps[AXIS_H], steps[AXIS_W]);
    return s;
}

enum { MOST_SHAPES = 256 };

typedef struct {
    tile_shape items[MOST_SHAPES];
    int count;
} shape_list;

/* The next row of transforms after `row` that suits so many taps, or 0. */
static int next_row(const axis_transform *rows, int row, int64_t taps)
{
    for (row++; rows[row].size; row++)
        if (rows[row].taps == taps)
            return row;
    return PLAIN_SUM;
}

/* Counts through the transforms of the axes from `first_axis` on. */
static void add_shapes(const conv_task *task, const cpu_team *cpu, int fft, int first_axis,
                       shape_list *list)
{
    const axis_transform *rows = axis_transforms_for(cpu->kernels, VALUES_FP32);
    nesting_choice choice = {.fft = fft};
    for (int axis = 0; axis < SPATIAL_AXES && list->count < MOST_SHAPES;) {
        list->items[list->count] = shape_of(task, cpu, choice);
        list->count += list->items[list->count].tiles > 0;
        for (axis = first_axis; axis < SPATIAL_AXES; axis++) {
            choice.rows[axis] = next_row(rows, choice.rows[axis], task->geometry.axes[axis].taps);
            if (choice.rows[axis] != PLAIN_SUM)
                break;
        }
    }
}

/* A shape must save some products over every shape with fewer points. Of equals the last is kept,
 * whose largest tile is along the row. */
static bool is_worth_listing(const shape_list *list, int index)
{
    const double least_saving = 1.04;
    const tile_shape *s = &list->items[index];
    for (const tile_shape *other = list->items; other < list->items + list->count; other++) {
        const double products = other->tiles * other->points, own = s->tiles * s->points;
        if (other->points < s->points    ? products < least_saving * own
            : other->points == s->points ? products < own || (products == own && other > s)
                                         : false)
            return false;
    }
    return true;
}

static void add_variant(const conv_algorithm *algorithm, const tile_shape *s, nesting_choice order,
                        variant_list *list)
{
    const int64_t knobs[KNOBS] = {order.tiles, order.slab, kind_of(&s->choice), order.section,
                                  order.whole_filters};
    if (order.slab)
        variant_add(list, algorithm, knobs, "%s-swept%dx%dx%d", s->name, (int)order.tiles,
                    (int)order.section, (int)order.slab);
    else
        variant_add(list, algorithm, knobs, "%s-%s%d", s->name,
                    order.whole_filters ? "fused" : "lean", (int)order.tiles);
}

/* A block past the first that holds every tile would be the same plan again. */
static void add_variants(const conv_algorithm *algorithm, const conv_task *task,
                         const cpu_team *cpu, const tile_shape *s, variant_list *list)
{
    enum { LEAST_LEAN_FLOATS = 1 << 18, LEAST_SWEPT_FLOATS = 1 << 16, MOST_SWEPT_TILES = 1024 };
    const conv_geometry *g = &task->geometry;
    const int64_t sources = source_side(task).channels / g->groups;
    const double tiles = s->tiles * (double)g->n,
                 filters = s->points * (double)(g->c / g->groups) * (double)(g->k / g->groups);
    for (int64_t block = 12; block <= 96; block *= 2) {
        if (block < 96)
            add_variant(algorithm, s, (nesting_choice){.tiles = block, .whole_filters = true},
                        list);
        if (filters >= LEAST_LEAN_FLOATS && g->cols.taps > 1 && s->choice.rows[AXIS_W] != PLAIN_SUM)
            add_variant(algorithm, s, (nesting_choice){.tiles = block}, list);
        if ((double)(block * cpu->workers) >= tiles)
            break;
    }
    if (filters < LEAST_SWEPT_FLOATS || tiles > MOST_SWEPT_TILES)
        return;
    for (int64_t slab = tiles <= 64 ? 16 : 32; slab <= 64; slab *= 2) {
        nesting_choice order = {.tiles = 128,
                                .slab = slab,
                                .section = tiles <= 16   ? 16
                                           : tiles <= 64 ? 64
                                                         : 0,
                                .whole_filters = s->choice.rows[AXIS_W] == PLAIN_SUM};
        order.section = order.section < sources ? order.section : 0;
        add_variant(algorithm, s, order, list);
    }
}

void list_nested(const conv_algorithm *algorithm, const conv_task *task, const cpu_team *cpu,
                 variant_list *list)
{
    shape_list shapes = {.count = 0};
    const tile_transform *ffts = cpu->kernels->tensors[VALUES_FP32]->fft_tiles;
    if (algorithm != &conv_fft)
        add_shapes(task, cpu, -1, AXIS_D, &shapes);
    for (int fft = 0; algorithm == &conv_fft && ffts[fft].size; fft++)
        add_shapes(task, cpu, fft, AXIS_W, &shapes);
    for (int i = 0; i < shapes.count; i++)
        if (is_worth_listing(&shapes, i))
            add_variants(algorithm, task, cpu, &shapes.items[i], list);
}

/* Beside a Winograd transform, an FFT's axes amplify errors as those of F(2, 3) do. */
static conv_rounding rounding_of(const nesting *n)
{
    transform_shape shape = {.is_fft = n->fft_of_floats && n->choice.rows[AXIS_W] == PLAIN_SUM,
                             .depth = min64(n->chunk, n->source.channels) + n->chunks};
    conv_rounding rounding = {.grows_outward = !n->fft_of_floats};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const tile_axis *a = &n->axes[axis];
        shape.points[axis] = n->fft_of_floats && axis != AXIS_W ? 4 : n->of_floats[axis]->size;
        rounding.step[axis] = a->step;
        rounding.spacing[axis] = a->dilation;
        rounding.margin[axis] = tile_margin(&n->plan->task, axis, a);
    }
    rounding.error = transform_error(n->plan, shape);
    return rounding;
}

conv_needs nested_needs(const conv_plan *plan)
{
    const nesting n = nesting_of(plan);
    const conv_geometry *g = &plan->task.geometry;
    return (conv_needs){
        .packed_floats = n.gradient || is_swept(&n) ? 0 : g->groups * filter_floats(&n),
        .scratch_floats = is_swept(&n) ? swept_nesting_scratch(&n) : fused_nesting_scratch(&n),
        .cycles = nested_cycles(&n),
        .multiplies = (double)all_strips(&n, g->n) *
                      (double)(n.strip_tiles * n.points * n.axes[AXIS_W].size) *
                      (double)n.source.channels * (double)n.result.side.channels,
        .rounding = rounding_of(&n)};
}

void nested_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const nesting n = nesting_of(plan);
    (is_swept(&n) ? run_swept_nesting : run_fused_nesting)(&n, call, scratch);
}
