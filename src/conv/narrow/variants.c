/* The row of the algorithm, and the search for its boxes. */
#include <math.h>

#include "conv/narrow/narrow.h"

enum { WIDEST_GROUP = 64, MOST_STAGED_VECTORS = 1 << 16, MOST_BOX_PIXELS = 4096 };

static const char *narrow_declines(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (task->layout == LAYOUT_LANES)
        return NEEDS_NHWC;
    if (g->groups == 1 || max64(g->c, g->k) / g->groups > WIDEST_GROUP)
        return "it needs several groups, of up to 64 channels and filters";
    const int64_t group = source_side(task).channels / g->groups;
    double window = (double)group;
    for (int axis = 0; axis < SPATIAL_AXES; axis++)
        window *= (double)min64(axis_reach(&g->axes[axis]), sources_along(task, axis));
    return group * geometry_taps(g) > LONGEST_GUARDED_SUM || window > MOST_STAGED_VECTORS
               ? "its windows are too large"
               : NULL;
}

static conv_needs narrow_needs(const conv_plan *plan)
{
    const narrow_job job = narrow_job_of(plan, plan->task.geometry.n);
    return (conv_needs){.packed_floats =
                            plan->task.packed_once && !job.lanes.is_planar ? job.packed_floats : 0,
                        .skips_padding = !job.lanes.is_planar,
                        .scratch_floats = job.totals_floats + plan->cpu.threads * job.layout.end,
                        .cycles = narrow_cycles(&job)};
}

static void narrow_pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    const lane_plan l = lane_plan_of(&plan->task, plan->cpu.kernels->lanes, false);
    move_filters(&plan->task, &l, narrow_kernels_for(plan->cpu.kernels, VALUES_FP32),
                 (range){0, l.vectors}, (float *)w, packed);
}

/* Infinite for a box that may not be used. The least box always may. */
static double box_cycles(const conv_plan *trial)
{
    const narrow_job job = narrow_job_of(trial, trial->task.geometry.n);
    const int64_t pixels = box_pixels(job.box);
    const bool fits = pixels <= (job.gradient ? band_pixels(&job) : MOST_BOX_PIXELS) &&
                      (pixels <= 4 || !job.stages_source ||
                       job.lanes.sheets * box_pixels(job.source_box) <= MOST_STAGED_VECTORS);
    return fits ? narrow_cycles(&job) : INFINITY;
}

/* Sizes for a knob: those that cut `whole` into 1, 2, 3, 4, 6, 8, 12... parts. */
typedef struct {
    int knob, count;
    int64_t sizes[64];
} knob_sizes;

static knob_sizes sizes_of(int knob, int64_t whole, int64_t least, int64_t most)
{
    knob_sizes s = {.knob = knob};
    least = min64(least, whole);
    for (int64_t parts = 1, size = whole + 1; size > least; parts += max64(parts / 3, 1)) {
        const int64_t smaller = max64(ceil_div(whole, parts), least);
        if (smaller < size && smaller <= most && s.count < COUNT_OF(s.sizes))
            s.sizes[s.count++] = smaller;
        size = smaller;
    }
    return s;
}

/* Leaves two of the knobs where they cost least, if that is under `best`, and returns that cost. */
static double improve_pair(conv_plan *trial, const knob_sizes *a, const knob_sizes *b, double best)
{
    int64_t *knobs = trial->variant.knobs, best_a = knobs[a->knob], best_b = knobs[b->knob];
    for (int i = 0; i < a->count; i++) {
        for (int j = 0; j < b->count; j++) {
            knobs[a->knob] = a->sizes[i];
            knobs[b->knob] = b->sizes[j];
            const double cycles = box_cycles(trial);
            if (cycles < best) {
                best = cycles;
                best_a = a->sizes[i];
                best_b = b->sizes[j];
            }
        }
    }
    knobs[a->knob] = best_a;
    knobs[b->knob] = best_b;
    return best;
}

/* The boxes decide how sums are rounded, so they are chosen for the workers and not the threads. */
static void add_kind(const conv_task *task, const cpu_team *cpu, int64_t kind, variant_list *list)
{
    conv_plan trial = {.task = *task, .cpu = *cpu};
    trial.cpu.threads = cpu->workers;
    trial.cpu.trial_prices = NULL;
    const lane_plan l = lane_plan_of(task, cpu->kernels->lanes, kind & NARROW_PLANAR);
    const tensor_side to = result_side(task);
    const knob_sizes cols = sizes_of(KNOB_BOX_COLS, to.w, 4, MOST_BOX_PIXELS),
                     rows = sizes_of(KNOB_BOX_ROWS, to.h, 1, 256),
                     planes = sizes_of(KNOB_BOX_PLANES, to.d, 1, kind & NARROW_SWEEPS ? 1 : 64),
                     vectors = sizes_of(KNOB_BLOCK_VECTORS, whole_vectors(&l), 1, 1024);
    int64_t *knobs = trial.variant.knobs;
    knobs[KNOB_KIND] = kind;
    knobs[KNOB_BOX_COLS] = min64(to.w, 32);
    knobs[KNOB_BOX_ROWS] = knobs[KNOB_BOX_PLANES] = 1;
    knobs[KNOB_BLOCK_VECTORS] = vectors.sizes[0];
    const knob_sizes *const pairs[][2] = {{&rows, &cols},   {&rows, &vectors},
                                          {&planes, &rows}, {&cols, &vectors},
                                          {&rows, &cols},   {&planes, &vectors}};
    double best = INFINITY;
    for (int i = 0; i < COUNT_OF(pairs); i++)
        best = improve_pair(&trial, pairs[i][0], pairs[i][1], best);
    static const char *const stages[] = {"", "in-", "out-", "io-"};
    variant_add(list, &conv_direct_narrow, knobs, "rows-%s%s%dx%dx%dx%d",
                kind & NARROW_SWEEPS   ? "swept-"
                : kind & NARROW_PLANAR ? "planar-"
                                       : "",
                stages[kind / NARROW_STAGES_SOURCE % 4], (int)knobs[KNOB_BOX_PLANES],
                (int)knobs[KNOB_BOX_ROWS], (int)knobs[KNOB_BOX_COLS],
                (int)knobs[KNOB_BLOCK_VECTORS]);
}

static void narrow_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    const lane_plan l = lane_plan_of(task, cpu->kernels->lanes, false);
    const int64_t sweeps = narrow_can_sweep(task) ? NARROW_SWEEPS : 0;
    const bool has_vectors = task->layout == LAYOUT_NHWC && l.channels >= l.lanes,
               has_floats = task->type == VALUES_FP32;
    if (has_vectors && l.is_aligned && sweeps)
        add_kind(task, cpu, sweeps, list);
    if (has_vectors && l.is_aligned && has_floats)
        add_kind(task, cpu, 0, list);
    /* With half a line in a vector, only a stage can stream. */
    if (has_vectors && l.is_aligned && has_floats && l.lanes < LINE &&
        narrow_has_large_result(task, cpu))
        add_kind(task, cpu, sweeps | NARROW_STAGES_RESULT, list);
    if (has_vectors && has_floats)
        add_kind(task, cpu, sweeps | NARROW_STAGES_SOURCE, list);
    add_kind(task, cpu, sweeps | NARROW_STAGES_SOURCE | NARROW_STAGES_RESULT, list);
    if (narrow_can_be_planar(task, cpu))
        add_kind(task, cpu, NARROW_PLANAR, list);
    if (narrow_can_be_planar(task, cpu) && narrow_has_large_result(task, cpu))
        add_kind(task, cpu, NARROW_PLANAR | NARROW_STAGES_RESULT, list);
}

const conv_algorithm conv_direct_narrow = {"direct-narrow", narrow_declines, narrow_variants,
                                           narrow_needs,    narrow_pack,     narrow_run};
