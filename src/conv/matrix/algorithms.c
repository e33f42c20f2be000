/* The two rows that run a convolution as a product of matrices: with the plain sum, and in trios.
 */
#include "base/memory.h"
#include "conv/filters.h"
#include "conv/matrix/matrix.h"
#include "conv/sums.h"

/* A matrix with no more than this for each thread is likely in its L2. */
enum { NEAR_FLOATS = 1 << 16 };

enum { STRIP_FLOATS = 6144, MOST_STRIP_LINES = 512, MOST_PARTIAL_FLOATS = 4 << 20 };

static bool in_trios(const conv_plan *plan)
{
    /* A slab knows nothing of the median of the whole. */
    return plan->variant.algorithm == &conv_trios && !(plan->task.guarded && plan_has_slabs(plan));
}

static bool checks_itself(const conv_plan *plan)
{
    return in_trios(plan) && plan->task.guarded;
}

static matrix_product plan_product(const conv_plan *plan, int64_t n)
{
    return product_of(&plan->task, n, plan->variant.knobs[KNOB_KIND] & FILTER_ORDER);
}

/* Partial results cost memory and a last sum, but then no block is gathered twice. */
static int64_t slot_count(const conv_plan *plan, const matrix_product *p, const matrix_blocking *b,
                          int64_t wanted)
{
    if (plan->task.pass != PLEAT_GRAD_WEIGHT)
        return 1;
    const int64_t workers = plan->cpu.workers,
                  affordable = min64(MOST_PARTIAL_FLOATS / geometry_w_size(&plan->task.geometry),
                                     p->terms / max64(p->sides[b->passing].count, 64));
    int64_t slots = clamp64(min64(wanted, affordable), 1, b->blocks);
    slots -= slots > workers ? slots % workers : 0;
    return plan->task.guarded ? max64(slots, ceil_div(b->blocks, LONGEST_GUARDED_SUM - b->terms))
                              : slots;
}

/* A factor is worth gathering if its lines are needed often, and would fight over L1's sets. */
static bool stays_in_place(const conv_plan *plan, const matrix_product *p, const matrix_blocking *b,
                           int side)
{
    enum { L1_FLOATS = 8192, PAGE_FLOATS = 1024 };
    const product_side *s = &p->sides[side];
    const strided_loop lines = s->lines.loops[0], terms = s->terms.loops[0];
    if (b->trios || (plan->task.packed_once && s->tensor == PLEAT_GRAD_WEIGHT) ||
        (terms.count < p->terms && terms.count % b->terms != 0))
        return false;
    if (side == ROWS && terms.a == 1)
        return true;
    const bool is_used_once = p->sides[1 - side].count <= b->unit[1 - side],
               suits_l1 = b->terms * min64(terms.a & -terms.a, PAGE_FLOATS) <= L1_FLOATS;
    if (side == ROWS)
        return lines.a == 1 && (is_used_once || suits_l1);
    return lines.a == 1 && (lines.count == s->count || lines.count >= MOST_STRIP_LINES) &&
           (is_used_once || (suits_l1 && terms.a % b->lanes == 0 && side == b->passing));
}

/* Waking another thread takes as long as some thousands of vector operations. */
static int64_t worthwhile_workers(const conv_plan *plan, const matrix_product *p)
{
    const double rows = (double)p->sides[ROWS].count + 4,
                 cols = (double)p->sides[COLUMNS].count + LINE,
                 vectors = rows * cols * (double)(p->terms + 4) / (double)plan->cpu.kernels->lanes;
    return vectors < 1e4 * plan->cpu.workers ? max64((int64_t)(vectors / 1e4), 1)
                                             : plan->cpu.workers;
}

static matrix_blocking blocking_of(const conv_plan *plan, const matrix_product *p)
{
    /* A task starts with nothing fetched, so it should have about so many multiply-adds. */
    const double task_size = 1e8;
    const int64_t *knobs = plan->variant.knobs, workers = worthwhile_workers(plan, p);
    matrix_blocking b = {.kernels = strands_kernels_for(plan->cpu.kernels),
                         .lanes = plan->cpu.kernels->lanes,
                         .trios = in_trios(plan),
                         .held = knobs[KNOB_KIND] & COLUMNS_HELD ? COLUMNS : ROWS};
    b.passing = 1 - b.held;
    b.terms = min64(round_up(even_block(p->terms, knobs[KNOB_TERMS]), LINE), p->terms);
    b.blocks = ceil_div(p->terms, b.terms);
    b.unit[ROWS] = strand_lines(&b, ROWS, b.trios);
    b.unit[COLUMNS] = 2 * b.lanes;
    const int64_t held = ceil_div(p->sides[b.held].count, b.unit[b.held]),
                  passing = ceil_div(p->sides[b.passing].count, b.unit[b.passing]);
    const double turns = geometry_multiplies(&plan->task.geometry) / task_size / (double)workers;
    const int64_t wanted = workers > 1 ? workers * (turns < 8 ? max64((int64_t)turns, 1) : 8) : 1;
    b.parts[b.held] = ceil_div(held, ceil_div(knobs[KNOB_HELD], b.unit[b.held]));
    b.slots = slot_count(plan, p, &b, ceil_div(wanted, b.parts[b.held]));
    /* Each cut of one side has the other gathered again, so the longer parts are cut first. */
    b.parts[b.passing] = 1;
    while (matrix_tasks(&b) % workers != 0 && matrix_tasks(&b) < 4 * workers) {
        const bool cuts_held = held * b.unit[b.held] * b.parts[b.passing] >
                               passing * b.unit[b.passing] * b.parts[b.held];
        const int side = cuts_held ? b.held : b.passing;
        if (b.parts[side] == (cuts_held ? held : passing))
            break;
        b.parts[side]++;
    }
    const int64_t long_parts = p->sides[b.passing].count / (16 * knobs[KNOB_HELD] / 4);
    const int64_t more = min64(wanted / matrix_tasks(&b), long_parts / b.parts[b.passing]);
    b.parts[b.passing] *= max64(more, 1);
    b.at_once[b.held] = ceil_div(held, b.parts[b.held]) * b.unit[b.held];
    /* A strip across memory takes at least two cache lines of each term. */
    const int64_t least = p->sides[b.passing].lines.loops[0].a == 1 ? FETCHED_FLOATS : 1;
    b.at_once[b.passing] =
        b.unit[b.passing] *
        clamp64(min64(STRIP_FLOATS / b.terms, MOST_STRIP_LINES) / b.unit[b.passing],
                ceil_div(least, b.unit[b.passing]), INT64_MAX);
    for (int side = 0; side < SIDES; side++) {
        b.in_place[side] = stays_in_place(plan, p, &b, side);
        b.fetches[side] = p->sides[side].count * p->terms > NEAR_FLOATS * workers;
    }
    b.fetches[RESULT] = p->sides[ROWS].count * p->sides[COLUMNS].count > NEAR_FLOATS * workers;
    return b;
}

/* The scratch is [partial results][findings][each thread's buffers]. */
static int64_t partial_floats(const conv_plan *plan, const matrix_product *p,
                              const matrix_blocking *b)
{
    return (b->slots - !p->reorders) * partial_gradient_floats(&plan->task.geometry);
}

static int64_t strand_filter_floats(const matrix_product *p, const matrix_blocking *b)
{
    const int side = filters_side(p);
    return b->blocks * strands_floats(b, side, b->trios, p->sides[side].count);
}

/* A shorter batch keeps the plan's blocks, and has no more tasks. */
static matrix_job job_of(const conv_plan *plan, int64_t n, float *scratch)
{
    matrix_job job = {
        .plan = plan, .product = plan_product(plan, plan->task.geometry.n), .partials = scratch};
    matrix_blocking *b = &job.b;
    *b = blocking_of(plan, &job.product);
    job.buffers = scratch + partial_floats(plan, &job.product, b) + findings_floats(b);
    job.buffer_floats = piece_buffer_floats(b);
    if (n == plan->task.geometry.n)
        return job;
    job.product = plan_product(plan, n);
    b->blocks = ceil_div(job.product.terms, b->terms);
    b->slots = min64(b->slots, b->blocks);
    for (int side = 0; side < SIDES; side++)
        b->parts[side] =
            min64(b->parts[side], ceil_div(job.product.sides[side].count, b->unit[side]));
    return job;
}

/* Filters are packed only ahead of time, and a guard keeps a plain copy after their strands. */
static void pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    matrix_job job = job_of(plan, plan->task.geometry.n, scratch);
    job.factors[filters_side(&job.product)] = w;
    pack_filter_strands(&job, packed);
    if (checks_itself(plan))
        floats_copy(packed + strand_filter_floats(&job.product, &job.b), w,
                    geometry_w_size(&plan->task.geometry));
}

static bool can_stream(const matrix_job *job)
{
    const product_side *rows = &job->product.sides[ROWS], *cols = &job->product.sides[COLUMNS];
    const strided_loop run = cols->results.loops[0];
    bool aligned = run.a == 1;
    for (int i = 0; i < 4; i++)
        aligned = aligned && rows->results.loops[i].a % LINE == 0 &&
                  (i == 0 || cols->results.loops[i].a % LINE == 0);
    return aligned && job->b.blocks == 1 &&
           worth_streaming(VALUES_FP32, job->result, rows->count * cols->count / run.count,
                           run.count);
}

static void compute_task(const void *shared, int64_t task, int thread)
{
    const matrix_job *job = shared;
    const piece p = piece_of_task(job, task);
    if (!job->found) {
        compute_piece(job, &p, job->b.trios, NULL, thread);
        return;
    }
    watch w = watch_start(job, &p);
    compute_piece(job, &p, true, &w, thread);
    watch_finish(&w, task);
}

static void reorder_filter(const void *shared, int64_t filter, int thread)
{
    const matrix_job *job = shared;
    const conv_geometry *g = &job->plan->task.geometry;
    const int64_t taps = geometry_taps(g), at = filter * g->c * taps;
    const transposition t = plain_transposition(g->c, taps, taps, g->c);
    job->plan->cpu.kernels->from_lines(&t, job->partials + at, job->result + at);
}

static void finish_gradient(const matrix_job *job)
{
    const cpu_team *cpu = &job->plan->cpu;
    const conv_geometry *g = &job->plan->task.geometry;
    const int64_t stride = partial_gradient_floats(g);
    const bool reorders = job->product.reorders;
    if (job->b.slots > 1)
        sum_arrays(cpu, job->partials + reorders * stride, job->b.slots - 1, stride,
                   reorders ? job->partials : job->result, geometry_w_size(g), true);
    if (reorders)
        parallel_for(cpu->threads, g->k, reorder_filter, job);
}

static void run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const conv_task *task = &plan->task;
    matrix_job job = job_of(plan, call->n, scratch);
    const float *tensors[] = {[PLEAT_FORWARD] = call->dy,
                              [PLEAT_GRAD_INPUT] = call->x,
                              [PLEAT_GRAD_WEIGHT] = call->packed};
    if (task->packed_once) {
        job.packed = call->packed;
        tensors[PLEAT_GRAD_WEIGHT] += strand_filter_floats(&job.product, &job.b);
    }
    for (int side = 0; side < SIDES; side++)
        job.factors[side] = tensors[job.product.sides[side].tensor];
    job.bias = call->bias;
    job.result = task->pass == PLEAT_GRAD_WEIGHT ? call->dw : call_result(task, call);
    job.stream = can_stream(&job);
    findings found;
    if (checks_itself(plan)) {
        found = findings_start(&job, job.buffers - findings_floats(&job.b));
        job.found = &found;
    }
    fill_gaps(plan, call);
    parallel_for(plan->cpu.threads, matrix_tasks(&job.b), compute_task, &job);
    if (job.found)
        redo_doubtful_pieces(&job);
    finish_gradient(&job);
}

static conv_needs needs(const conv_plan *plan)
{
    const conv_geometry *g = &plan->task.geometry;
    const matrix_product p = plan_product(plan, g->n);
    const matrix_blocking b = blocking_of(plan, &p);
    return (conv_needs){.packed_floats = plan->task.packed_once
                                             ? strand_filter_floats(&p, &b) +
                                                   checks_itself(plan) * geometry_w_size(g)
                                             : 0,
                        .scratch_floats = partial_floats(plan, &p, &b) + findings_floats(&b) +
                                          plan->cpu.threads * piece_buffer_floats(&b),
                        .cycles = matrix_cycles(plan, &p, &b),
                        .multiplies = geometry_multiplies(g) * (b.trios ? 2.0 / 3 : 1),
                        .skips_padding = true};
}

static void list_variants(const conv_algorithm *algorithm, const conv_task *task,
                          variant_list *list)
{
    static const int64_t sizes[][2] = {{128, 256}, {256, 128}, {256, 256}, {256, 384},
                                       {512, 192}, {512, 256}, {1024, 128}};
    const conv_geometry *g = &task->geometry;
    const bool has_orders = geometry_taps(g) > 1 && g->c > 1;
    const matrix_product p = product_of(task, g->n, false);
    const int first = list->count;
    for (int i = 0; i < COUNT_OF(sizes) * (has_orders ? 4 : 2); i++) {
        const int kind = i / COUNT_OF(sizes);
        const int64_t *size = sizes[i % COUNT_OF(sizes)], held = p.sides[kind & COLUMNS_HELD].count;
        const int64_t knobs[KNOBS] = {min64(size[0], held), min64(size[1], p.terms), kind};
        bool is_new = held <= 4 * p.sides[!(kind & COLUMNS_HELD)].count;
        for (int j = first; j < list->count; j++)
            is_new = is_new && memcmp(list->items[j].knobs, knobs, sizeof knobs) != 0;
        if (is_new)
            variant_add(list, algorithm, knobs, "%dx%d-%s%s", (int)knobs[KNOB_HELD],
                        (int)knobs[KNOB_TERMS], kind & COLUMNS_HELD ? "cols" : "rows",
                        kind & FILTER_ORDER ? "-crs" : "");
    }
}

static void list_plain(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    list_variants(&conv_direct_matrix, task, list);
}

static void list_trios(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    list_variants(&conv_trios, task, list);
}

static const char *declines(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (task->type != VALUES_FP32 || task->layout == LAYOUT_LANES)
        return "it needs tensors of floats in NHWC or NCHW";
    if (g->groups > 1)
        return "it needs one group";
    for (const conv_axis *a = g->axes; a < g->axes + SPATIAL_AXES; a++) {
        if (a->pad != 0 || axis_input(a, a->out - 1, a->taps - 1) >= a->in)
            return "it needs a layer without padding";
        if (is_grad_input(task) && a->taps > 1 && (a->dilation > 1 || a->taps > a->stride))
            return "its input gradient needs windows that do not overlap";
    }
    return NULL;
}

const conv_algorithm conv_direct_matrix = {"direct-matrix", declines, list_plain, needs, pack, run};
const conv_algorithm conv_trios = {"trios", declines, list_trios, needs, pack, run};
