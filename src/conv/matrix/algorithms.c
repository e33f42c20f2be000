/* The two rows that run a convolution as a product of matrices: with the plain sum, and in trios.
 */
#include "base/memory.h"
#include "conv/filters.h"
#include "conv/matrix/matrix.h"
#include "conv/sums.h"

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
    *b = matrix_blocking_of(plan, &job.product, in_trios(plan));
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

/* Filters that are packed ahead of time have a plain copy after their strands, for the guard. */
static bool keeps_plain_filters(const conv_plan *plan)
{
    return plan->task.packed_once && checks_itself(plan);
}

static void pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    matrix_job job = job_of(plan, plan->task.geometry.n, scratch);
    job.factors[filters_side(&job.product)] = w;
    pack_filter_strands(&job, packed);
    if (keeps_plain_filters(plan))
        floats_copy(packed + strand_filter_floats(&job.product, &job.b), w,
                    geometry_w_size(&plan->task.geometry));
}

static bool can_stream(const matrix_job *job)
{
    const product_side *rows = &job->product.sides[ROWS], *cols = &job->product.sides[COLUMNS];
    const strided_loop run = cols->results.loops[0];
    const bool interleaves = rows_interleave(&job->product);
    bool aligned = run.a == 1 || interleaves;
    for (int i = 0; i < 4; i++)
        aligned = aligned && (i < interleaves || rows->results.loops[i].a % LINE == 0) &&
                  (i == 0 || cols->results.loops[i].a % LINE == 0);
    return aligned && job->b.blocks == 1 &&
           worth_streaming(VALUES_FP32, job->result, rows->count * cols->count / run.count,
                           run.count);
}

static void compute_task(const void *shared, int64_t task, int thread)
{
    const matrix_job *job = shared;
    const piece p = piece_of_task(job, task);
    if (job->b.affine) {
        compute_affine_piece(job, &p, thread);
        return;
    }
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
    if (job.b.packs) {
        job.packed = call->packed;
        tensors[PLEAT_GRAD_WEIGHT] =
            task->packed_once ? call->packed + strand_filter_floats(&job.product, &job.b) : call->w;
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
    parallel_for_nearby(plan->cpu.threads, matrix_tasks(&job.b), compute_task, &job);
    if (job.found)
        redo_doubtful_pieces(&job);
    finish_gradient(&job);
}

static conv_needs needs(const conv_plan *plan)
{
    const conv_geometry *g = &plan->task.geometry;
    const matrix_product p = plan_product(plan, g->n);
    const matrix_blocking b = matrix_blocking_of(plan, &p, in_trios(plan));
    return (conv_needs){.packed_floats = b.packs
                                             ? strand_filter_floats(&p, &b) +
                                                   keeps_plain_filters(plan) * geometry_w_size(g)
                                             : 0,
                        .scratch_floats = partial_floats(plan, &p, &b) + findings_floats(&b) +
                                          plan->cpu.threads * piece_buffer_floats(&b),
                        .cycles = matrix_cycles(plan, &p, &b),
                        .multiplies = geometry_multiplies(g) * (b.trios ? 2.0 / 3 : 1),
                        .skips_padding = true};
}

static void list_kind(const conv_algorithm *algorithm, const matrix_product *p, int kind,
                      variant_list *list)
{
    static const int64_t sizes[][2] = {{128, 256}, {128, 768}, {256, 128}, {256, 256},
                                       {256, 384}, {512, 192}, {512, 256}, {1024, 128}};
    const int held = kind & COLUMNS_HELD ? COLUMNS : ROWS, first = list->count;
    if (p->sides[held].count > 4 * p->sides[1 - held].count ||
        (kind & AFFINE && !is_affine(p, held)))
        return;
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        const int64_t knobs[KNOBS] = {min64(sizes[i][0], p->sides[held].count),
                                      min64(sizes[i][1], p->terms), kind};
        /* Strips of strands must fit in L1. */
        bool is_new = kind & AFFINE || knobs[KNOB_TERMS] <= 384;
        for (int j = first; j < list->count; j++)
            is_new = is_new && memcmp(list->items[j].knobs, knobs, sizeof knobs) != 0;
        if (is_new)
            variant_add(list, algorithm, knobs, "%dx%d-%s%s", (int)knobs[KNOB_HELD],
                        (int)knobs[KNOB_TERMS], held == ROWS ? "rows" : "cols",
                        kind & AFFINE         ? "-inplace"
                        : kind & FILTER_ORDER ? "-crs"
                                              : "");
    }
}

static void list_variants(const conv_algorithm *algorithm, const conv_task *task,
                          variant_list *list)
{
    const conv_geometry *g = &task->geometry;
    const bool has_orders = geometry_taps(g) > 1 && g->c > 1;
    const matrix_product p = product_of(task, g->n, false);
    for (int held = 0; held <= COLUMNS_HELD; held++) {
        list_kind(algorithm, &p, held, list);
        if (has_orders)
            list_kind(algorithm, &p, held | FILTER_ORDER, list);
        else if (algorithm == &conv_direct_matrix)
            list_kind(algorithm, &p, held | AFFINE, list);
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
