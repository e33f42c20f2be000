#include "conv/nested/variants.h"

#include <math.h>
#include <stdio.h>

#include "conv/nested/nested.h"
#include "conv/rounding.h"

/* KNOB_KIND has a digit for the transform of each axis, over a leading 1 that no other kind has. */
enum { KNOB_TILES, KNOB_SLAB, KNOB_CHUNK = KNOB_KIND + 1, KNOB_FILTERS };
enum { DIGIT = 32, FIRST_KIND = DIGIT * DIGIT * DIGIT };
enum { AS_TAPS, WHOLE, SECTIONED, THIN, STORED };

bool is_nested(const conv_variant *variant)
{
    return variant->knobs[KNOB_KIND] >= FIRST_KIND;
}

nesting_choice nesting_choice_of(const conv_variant *variant)
{
    const int64_t *knobs = variant->knobs;
    nesting_choice c = {.fft = variant->algorithm == &conv_fft,
                        .tiles = knobs[KNOB_TILES],
                        .chunk = knobs[KNOB_CHUNK],
                        .slab = knobs[KNOB_SLAB],
                        .sectioned = knobs[KNOB_FILTERS] == SECTIONED,
                        .stored = knobs[KNOB_FILTERS] == STORED,
                        .whole_filters = knobs[KNOB_FILTERS] == WHOLE,
                        .thin = knobs[KNOB_FILTERS] == THIN};
    int64_t kind = knobs[KNOB_KIND];
    for (int axis = 0; axis < SPATIAL_AXES; axis++, kind /= DIGIT)
        c.rows[axis] = (int)(kind % DIGIT);
    return c;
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
        return min64(g->rows.taps, g->cols.taps) > 1
                   ? NULL
                   : "it needs a filter of at least 2x2 in each plane";
    return suits_winograd ? NULL
                          : "it needs 3 or 5 taps along some axis, or a filter of 2x2 or 4x4";
}

/* Transforms for some axes, and what they come to for one pair of channels of one image. */
typedef struct {
    int64_t kind;
    double tiles, points, amplification;
    int sizes[SPATIAL_AXES]; /* as the name gives them */
} tile_shape;

enum { MOST_SHAPES = 384 };

typedef struct {
    tile_shape items[MOST_SHAPES];
    int count;
} shape_list;

static double products_of(const tile_shape *s)
{
    return s->tiles * s->points;
}

/* A shape must save some products over every shape with fewer points. FFTs have many sizes, and so
 * must save more. */
static bool is_outdone(const tile_shape *s, const shape_list *all, bool fft)
{
    const double least_saving = fft ? 1.04 : 1.01;
    for (const tile_shape *other = all->items; other < all->items + all->count; other++)
        if (other->points <= s->points &&
            products_of(other) < (other->points < s->points ? least_saving : 1) * products_of(s))
            return true;
    return false;
}

static void keep_best(const shape_list *all, bool fft, shape_list *best)
{
    best->count = 0;
    for (int i = 0; i < all->count; i++)
        if (!is_outdone(&all->items[i], all, fft))
            best->items[best->count++] = all->items[i];
}

/* How much a transform amplifies the rounding errors of the other axes. */
static double amplification(const axis_transform *t)
{
    static const double of_size[] = {
        [4] = 1.15, [6] = 2.4, [7] = 4, [8] = 6.2, [9] = 8.5, [10] = 18};
    return t->taps ? of_size[t->size] : t->size ? of_size[4] : 1;
}

/* Each of the shapes, with each transform along one more axis. FFTs end with the first that takes
 * the whole axis. */
static void add_axis(const conv_task *task, const cpu_team *cpu, bool fft, int axis,
                     const shape_list *shapes, shape_list *longer)
{
    const double most_amplification = 75; /* that of F(7x7) */
    const axis_transform *rows = transforms_along(cpu->kernels, VALUES_FP32, fft, axis);
    const int64_t taps = task->geometry.axes[axis].taps;
    longer->count = 0;
    for (int row = 0; row == 0 || rows[row].size; row++) {
        const axis_transform *t = &rows[row];
        const tile_axis a = axis_under(task, axis, t);
        const bool circular = fft && axis != AXIS_D;
        if (a.count == 0 || (t->taps && t->taps != taps))
            continue;
        for (int i = 0; i < shapes->count && longer->count < MOST_SHAPES; i++) {
            tile_shape s = shapes->items[i];
            s.kind = s.kind * DIGIT + row;
            s.tiles *= (double)a.count;
            s.points *= (double)max64(t->points, a.size);
            s.amplification *= amplification(t);
            s.sizes[axis] = (int)(circular ? a.size : a.step);
            if (s.amplification <= most_amplification && (axis > AXIS_D || s.amplification > 1))
                longer->items[longer->count++] = s;
        }
        if (circular && a.count <= a.dilation)
            break;
    }
}

static void name_tile(const conv_task *task, bool fft, const tile_shape *s, char *name, size_t size)
{
    if (geometry_has_depth(&task->geometry))
        snprintf(name, size, "f%dx%dx%d", s->sizes[AXIS_D], s->sizes[AXIS_H], s->sizes[AXIS_W]);
    else
        snprintf(name, size, "%s%dx%d", fft ? "" : "f", s->sizes[AXIS_H], s->sizes[AXIS_W]);
}

/* The variants of one shape that are worth a try. */
typedef struct {
    const conv_algorithm *algorithm;
    variant_list *list;
    int64_t kind;
    char tile[32];
    bool fft;
    bool standby;          /* it is of use only for its accuracy, so one of each order will do */
    double tiles, filters; /* of the batch; floats of a group's points */
} shape_offer;

enum { CHUNK = 64, FEW_TILES = 16, SOME_TILES = 64 };

static void add_variant(const shape_offer *o, nesting_choice order)
{
    const int64_t knobs[KNOBS] = {order.tiles, order.slab, o->kind, order.chunk,
                                  order.whole_filters ? WHOLE
                                  : order.sectioned   ? SECTIONED
                                  : order.stored      ? STORED
                                  : order.thin        ? THIN
                                                      : AS_TAPS};
    if (order.slab)
        variant_add(o->list, o->algorithm, knobs, "%s-%s%dx%dx%d", o->tile,
                    order.sectioned ? "chunked"
                    : order.stored  ? "stored"
                                    : "swept",
                    (int)order.tiles, (int)order.chunk, (int)order.slab);
    else
        variant_add(o->list, o->algorithm, knobs, "%s-%s%d", o->tile,
                    order.thin            ? "thin"
                    : order.whole_filters ? "fused"
                                          : "lean",
                    (int)order.tiles);
}

/* Only the largest filters repay the largest blocks, and the smallest are too short a sum for a
 * weight gradient. A block past the first that holds every tile would be the same plan again. */
static void add_fused(const shape_offer *o, const conv_task *task, const cpu_team *cpu,
                      bool plain_rows)
{
    enum { LEAST_LEAN_FLOATS = 1 << 18, LARGE_FLOATS = 5000000, MOST_WHOLE_FLOATS = 1 << 23 };
    const double held = (1 + 3 * task->with_weight_gradient) * o->filters;
    const bool lean = o->fft || (held >= LEAST_LEAN_FLOATS && !plain_rows),
               whole = !lean || (!o->fft && !o->standby && o->filters <= MOST_WHOLE_FLOATS);
    const int64_t least = o->standby                        ? 24
                          : o->fft                          ? 6
                          : task->pass == PLEAT_GRAD_WEIGHT ? 24
                                                            : 12,
                  most = o->standby                              ? 24
                         : !o->fft && o->filters >= LARGE_FLOATS ? 96
                                                                 : 48;
    for (int64_t block = least; block <= most; block *= 2) {
        const bool last = (double)(block * cpu->workers) >= o->tiles;
        if (lean && (o->fft || task->with_weight_gradient || block > 12 || last))
            add_variant(o, (nesting_choice){.tiles = block, .chunk = CHUNK});
        if (whole && block <= 48)
            add_variant(o, (nesting_choice){.tiles = block, .chunk = CHUNK, .whole_filters = true});
        if (last)
            break;
    }
}

static void add_swept(const shape_offer *o)
{
    enum { LEAST_FLOATS = 1 << 16, MOST_TILES = 1024 };
    if (o->filters < LEAST_FLOATS || o->tiles > MOST_TILES)
        return;
    nesting_choice order = {.tiles = o->fft ? 64 : 128,
                            .chunk = o->tiles <= FEW_TILES ? LINE : CHUNK,
                            .sectioned = o->tiles <= (o->fft ? FEW_TILES : SOME_TILES)};
    for (order.slab = o->standby ? 64 : 32; order.slab <= 64; order.slab *= 2)
        add_variant(o, order);
    /* A short chunk keeps its filters in cache, but stores each sum that much more often. */
    if (order.chunk < CHUNK && o->tiles > FEW_TILES / 2.0 && !o->fft && !o->standby)
        add_variant(o, (nesting_choice){
                           .tiles = order.tiles, .chunk = CHUNK, .slab = 64, .sectioned = true});
}

/* Filters that are packed ahead of time come from memory in every run. Where they outweigh the
 * tiles, the threads share them out, so that each is fetched once. */
static void add_stored(const shape_offer *o)
{
    enum { LEAST_FLOATS = 1 << 19, MOST_FLOATS = 1 << 25, MOST_TILES = 256 };
    if (o->filters < LEAST_FLOATS || o->filters > MOST_FLOATS || o->tiles > MOST_TILES)
        return;
    for (int64_t slab = 32; slab <= 64; slab *= 2)
        add_variant(
            o, (nesting_choice){.tiles = SOME_TILES, .chunk = CHUNK, .slab = slab, .stored = true});
}

static bool has_thin_sources(const conv_task *task)
{
    enum { MOST_CHANNELS = 8 };
    const conv_geometry *g = &task->geometry;
    return source_side(task).channels <= MOST_CHANNELS && g->groups == 1 && g->planes.taps == 1 &&
           g->cols.dilation == 1;
}

/* `least_products` are those of the best shape. */
static void add_variants(const conv_algorithm *algorithm, const conv_task *task,
                         const cpu_team *cpu, const tile_shape *s, double least_products,
                         variant_list *list)
{
    const conv_geometry *g = &task->geometry;
    const int64_t pairs = g->c / g->groups * (g->k / g->groups);
    shape_offer o = {algorithm,
                     list,
                     s->kind,
                     .fft = algorithm == &conv_fft,
                     .tiles = s->tiles * (double)g->n,
                     .filters = s->points * (double)pairs};
    o.standby = (o.tiles > SOME_TILES && products_of(s) > 1.4 * least_products) ||
                (o.fft && g->rows.taps * g->cols.taps <= 9);
    name_tile(task, o.fft, s, o.tile, sizeof o.tile);
    if (o.fft && has_thin_sources(task)) {
        for (int64_t block = 4; block <= (o.standby ? 4 : 8); block *= 2)
            add_variant(&o, (nesting_choice){.tiles = block, .chunk = CHUNK, .thin = true});
    }
    add_fused(&o, task, cpu, !o.fft && s->sizes[AXIS_W] == 1);
    if (!task->with_weight_gradient)
        add_swept(&o);
    if (task->packed_once && !o.fft && !o.standby)
        add_stored(&o);
}

void list_nested(const conv_algorithm *algorithm, const conv_task *task, const cpu_team *cpu,
                 variant_list *list)
{
    const bool fft = algorithm == &conv_fft;
    shape_list lists[2];
    lists[0].items[0] = (tile_shape){.kind = 1, .tiles = 1, .points = 1, .amplification = 1};
    lists[0].count = 1;
    add_axis(task, cpu, fft, AXIS_W, &lists[0], &lists[1]);
    add_axis(task, cpu, fft, AXIS_H, &lists[1], &lists[0]);
    if (fft) {
        keep_best(&lists[0], fft, &lists[1]);
        lists[0] = lists[1];
    }
    add_axis(task, cpu, fft, AXIS_D, &lists[0], &lists[1]);
    keep_best(&lists[1], fft, &lists[0]);
    double least = INFINITY;
    for (int i = 0; i < lists[0].count; i++)
        least = fmin(least, products_of(&lists[0].items[i]));
    for (int i = 0; i < lists[0].count; i++)
        add_variants(algorithm, task, cpu, &lists[0].items[i], least, list);
}

/* Beside a Winograd transform, an FFT's axes amplify errors as those of F(2, 3) do. */
static conv_rounding rounding_of(const nesting *n)
{
    transform_shape shape = {.is_fft = n->choice.fft && n->choice.rows[AXIS_D] == PLAIN_SUM,
                             .depth = min64(n->chunk, n->source.channels) + n->chunks};
    conv_rounding rounding = {.grows_outward = !n->choice.fft};
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const tile_axis *a = &n->axes[axis];
        shape.points[axis] = n->choice.fft && axis != AXIS_D ? 4 : n->of_floats[axis]->size;
        rounding.step[axis] = a->step;
        rounding.spacing[axis] = a->dilation;
        rounding.margin[axis] = tile_margin(&n->plan->task, axis, a);
    }
    rounding.magnification = transform_magnification(shape);
    rounding.error = transform_error(n->plan, shape);
    return rounding;
}

/* A volume has many tiles of nearly one speed. The guard has less to redo after the more accurate.
 */
static double redoing_factor(const nesting *n)
{
    const double per_amplification = 0.001;
    double amplified = n->of_floats[AXIS_D]->size > 0;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        amplified *= amplification(n->of_floats[axis]);
    return 1 + per_amplification * amplified;
}

conv_needs nested_needs(const conv_plan *plan)
{
    const nesting n = nesting_of(plan);
    const conv_geometry *g = &plan->task.geometry;
    return (conv_needs){
        .packed_floats = !n.correlates || transforms_filters(&n)
                             ? 0
                             : g->groups * (is_swept(&n) ? slab_count(&n) : 1) * filter_floats(&n),
        .scratch_floats = is_swept(&n) ? swept_nesting_scratch(&n) : fused_nesting_scratch(&n),
        .cycles = nested_cycles(&n) * redoing_factor(&n),
        .multiplies = (1 + does_both(&n)) * (double)all_strips(&n, g->n) *
                      (double)(n.strip_tiles * n.folded_points * n.row_points) *
                      (double)n.source.channels * (double)n.result.side.channels,
        .takes_deferred = may_take_deferred(&plan->task) && does_norms(&n),
        .takes_join = plan->task.is_joined && !n.choice.thin,
        .moment_shares = may_gather_moments(&plan->task) && does_norms(&n) ? n.image_strips : 0,
        .rounding = rounding_of(&n),
        .ends_results = !n.choice.thin};
}

void nested_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const nesting n = nesting_of(plan);
    (is_swept(&n) ? run_swept_nesting : run_fused_nesting)(&n, call, scratch);
}

static const char *both_decline(const conv_task *task)
{
    return task->guarded || task->transposed ? "it is for a plain layer with no guard"
                                             : nested_declines(&conv_winograd_both, task);
}

static void list_both(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    list_nested(&conv_winograd_both, task, cpu, list);
}

const conv_algorithm conv_winograd_both = {"winograd-both", both_decline, list_both,
                                           nested_needs,    nested_pack,  nested_run};
