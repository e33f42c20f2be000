/* Stems and heads in NCHW, with pixels in the lanes. One tensor is *thin*, with very few channels,
 * and the other *wide*. For a run of the wide one's pixels, the thin one is unrolled, so that each
 * *term*, a tap of a thin channel, is a run too. The wide tensor is read or written where it is.
 *
 * Taps that are whole rows of results apart share one unrolled *copy*, unless rows are very long.
 */
#include "base/memory.h"

#include "conv/cost.h"
#include "conv/phases/phases.h"
#include "conv/sums.h"

enum { KNOB_PIXELS };
enum { MOST_TERMS = 1024, ROWS_TOGETHER = 12 };

typedef struct {
    bool backward;                /* dy is the thin one, and the filters are turned round */
    conv_axis axes[SPATIAL_AXES]; /* from the thin tensor to the wide one */
    int64_t thin, wide;           /* channels */
    int64_t terms, plane;         /* plane: pixels of the wide tensor */
    int64_t plane_runs, run;      /* run: the most pixels in one */
    int64_t row_copies, copies, copy_floats;
    int64_t matrix_floats, thread_floats;
    int64_t dot_cols; /* wide channels in a weight gradient's product; each 4 terms prefetch one */
} unrolling;

static bool is_backward(const conv_task *task)
{
    return task->pass == PLEAT_GRAD_WEIGHT ? task->geometry.c > THIN_CHANNELS : is_grad_input(task);
}

static unrolling unrolling_of(const conv_plan *plan)
{
    const conv_geometry *g = &plan->task.geometry;
    unrolling u = {.backward = is_backward(&plan->task)};
    u.thin = u.backward ? g->k : g->c;
    u.wide = u.backward ? g->c : g->k;
    for (int axis = 0; axis < SPATIAL_AXES; axis++) {
        const conv_axis *a = &g->axes[axis];
        u.axes[axis] =
            u.backward ? (conv_axis){a->out, a->in, a->taps, 1, 1, a->taps - 1 - a->pad} : *a;
    }
    const conv_axis *rows = &u.axes[AXIS_H], *cols = &u.axes[AXIS_W];
    u.terms = u.thin * geometry_taps(g);
    u.plane = rows->out * cols->out;
    /* Runs are whole cache lines, and the last also takes the pixels that are left over. */
    u.plane_runs = ceil_div(u.plane / LINE, plan->variant.knobs[KNOB_PIXELS] / LINE);
    u.run = ceil_div(u.plane / LINE, u.plane_runs) * LINE + u.plane % LINE;
    const bool shares = cols->out < u.run;
    u.row_copies = shares ? min64(rows->stride, rows->taps) : rows->taps;
    u.copies = u.terms / rows->taps * u.row_copies;
    u.copy_floats =
        odd_lines(u.run + LINE + (shares ? (rows->taps - 1) / rows->stride * cols->out : 0));
    const int64_t widest = most_dot_cols(plan->cpu.kernels), tiles = ceil_div(u.terms, 4);
    u.dot_cols = tiles >= widest ? widest : min64(tiles, 3);
    u.matrix_floats = round_up((u.terms + 1) * u.wide, LINE);
    u.thread_floats = (u.copies + 1) * u.copy_floats + u.wide * LINE;
    return u;
}

static int64_t all_runs(const unrolling *u, int64_t n)
{
    return n * u->axes[AXIS_D].out * u->plane_runs;
}

/* The tasks. Each of a weight gradient has its own sums, which must not grow too long. */
static int64_t shares_of(const conv_plan *plan, const unrolling *u, int64_t n)
{
    enum { MOST_RUNS = 256, MOST_SHARES = 256 };
    const int64_t runs = all_runs(u, n);
    return min64(runs, round_up(min64(ceil_div(runs, MOST_RUNS), MOST_SHARES),
                                (int64_t)8 * plan->cpu.workers));
}

/* Of the terms and a bias, and then of the wide channels. */
static int64_t list_floats(const unrolling *u)
{
    return round_up((u->terms + 1 + u->wide + SPARE_ROWS) *
                        (int64_t)(sizeof(offset_pair) / sizeof(float)),
                    LINE);
}

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    unrolling u;
    const phases_kernels *kernels;
    offset_pair *terms, *channels;
    float
        *matrices; /* the filters and the bias as [term][wide]; or such a gradient for each share */
    float *threads; /* each one's copies, a run of ones, and a last vector of each wide channel */
    int64_t shares;
    bool stream, fetches; /* of results that outgrow the caches */
} planes_job;

/* Where the weight of a term and a wide channel is in KCRS. */
static int64_t weight_index(const unrolling *u, int64_t term, int64_t channel)
{
    const int64_t taps = u->terms / u->thin;
    return u->backward ? (term / taps * u->wide + channel) * taps + taps - 1 - term % taps
                       : channel * u->terms + term;
}

/* Copies the filters to the matrix, or a gradient back. */
static void move_weights(const unrolling *u, float *w, float *matrix, bool back)
{
    const int64_t step = weight_index(u, 0, 1) - weight_index(u, 0, 0);
    for (int64_t term = 0; term < u->terms; term++, matrix += u->wide) {
        float *weight = w + weight_index(u, term, 0);
        for (int64_t channel = 0; channel < u->wide; channel++, weight += step)
            *(back ? weight : matrix + channel) = back ? matrix[channel] : *weight;
    }
}

/* The products of a weight gradient have the copies for a, and the others for b. */
static void list_operands(planes_job *job)
{
    const unrolling *u = &job->u;
    const conv_axis *rows = &u->axes[AXIS_H], *cols = &u->axes[AXIS_W];
    const bool gradient = job->plan->task.pass == PLEAT_GRAD_WEIGHT;
    for (int64_t term = 0; term <= u->terms; term++) {
        const int64_t row = term / cols->taps % rows->taps, outer = term / cols->taps / rows->taps,
                      copy = (outer * u->row_copies + row % u->row_copies) * cols->taps +
                             term % cols->taps,
                      unrolled = copy * u->copy_floats + row / u->row_copies * cols->out;
        job->terms[term] = gradient ? (offset_pair){unrolled, term * u->wide}
                                    : (offset_pair){term * u->wide, unrolled};
    }
    for (int64_t channel = 0; !gradient && channel < u->wide; channel++)
        job->channels[channel] = (offset_pair){channel, channel * u->axes[AXIS_D].out * u->plane};
    add_spare_rows(gradient ? job->terms + u->terms : job->channels + u->wide);
}

/* Unrolls what run `index` reads. Returns its pixels, counted through the wide tensor's values. */
static range unroll_run(const planes_job *job, int64_t index, float *copies)
{
    const unrolling *u = &job->u;
    const conv_axis *planes = &u->axes[AXIS_D], *rows = &u->axes[AXIS_H], *cols = &u->axes[AXIS_W];
    const int64_t image = index / u->plane_runs / planes->out,
                  plane = index / u->plane_runs % planes->out;
    const range lines = share_range(index % u->plane_runs, u->plane_runs, u->plane / LINE),
                pixels = {lines.first * LINE,
                          lines.end == u->plane / LINE ? u->plane : lines.end * LINE};
    const float *thin = u->backward ? job->call->dy : job->call->x;
    unrolled_plane copy = {.rows = rows->in,
                           .cols = cols->in,
                           .width = cols->out,
                           .row_step = rows->stride,
                           .col_step = cols->stride,
                           .col_origin = -cols->pad,
                           .copies = cols->taps,
                           .first_row = pixels.first / cols->out,
                           .first_col = pixels.first % cols->out,
                           .copy_floats = u->copy_floats};
    for (int64_t c = 0; c < u->thin; c++) {
        for (int64_t tap = 0; tap < planes->taps; tap++) {
            const int64_t from = axis_input(planes, plane, tap);
            const bool exists = from >= 0 && from < planes->in;
            for (int64_t row = 0; row < u->row_copies;
                 row++, copies += cols->taps * u->copy_floats) {
                copy.row_origin = row - rows->pad;
                copy.count =
                    range_size(pixels) + (rows->taps - 1 - row) / u->row_copies * cols->out;
                job->kernels->unroll(&copy,
                                     exists ? thin + ((image * u->thin + c) * planes->in + from) *
                                                         rows->in * cols->in
                                            : NULL,
                                     copies);
            }
        }
    }
    const int64_t start = (image * u->wide * planes->out + plane) * u->plane;
    return (range){start + pixels.first, start + pixels.end};
}

/* A few channels at a time, so that few lines are open for writing. */
static void write_run(const planes_job *job, const float *copies, range pixels)
{
    const kernel_table *kernels = job->plan->cpu.kernels;
    const int64_t lanes = kernels->lanes, over = range_size(pixels) % lanes;
    const int64_t channel_floats = job->u.axes[AXIS_D].out * job->u.plane;
    float *result = call_result(&job->plan->task, job->call) + pixels.first;
    fetch_queue upcoming[2] = {{0}};
    listed_product product = {.a = job->matrices,
                              .terms = job->terms,
                              .term_count = job->u.terms + (job->call->bias != NULL),
                              .run = ONCE,
                              .upcoming = upcoming,
                              .relu = job->plan->task.relu,
                              .stream = job->stream};
    for (int64_t channel = 0; channel < job->u.wide; channel += ROWS_TOGETHER) {
        product.rows = job->channels + channel;
        product.row_count = min64(ROWS_TOGETHER, job->u.wide - channel);
        const int64_t next = channel + product.row_count;
        line_runs lines = {(const char *)(result + next * channel_floats),
                           range_size(pixels) / LINE, float_bytes(LINE),
                           min64(ROWS_TOGETHER, job->u.wide - next), float_bytes(channel_floats)};
        upcoming[0] = (fetch_queue){&lines, &lines + (job->fetches && lines.runs > 0), 0,
                                    kernels->tile_rows * kernels->panel / LINE};
        /* A last, partial vector starts early. */
        for (int64_t last = 0; last <= (over > 0); last++) {
            const int64_t first = last ? range_size(pixels) - lanes : 0;
            product.b = copies + first;
            product.c = result + first;
            product.cols = last ? lanes : range_size(pixels) - over;
            job->kernels->multiply(&product);
        }
    }
}

static void add_run(const planes_job *job, float *copies, range pixels, float *sums)
{
    const unrolling *u = &job->u;
    const int64_t lanes = job->plan->cpu.kernels->lanes, over = range_size(pixels) % lanes,
                  channel_floats = u->axes[AXIS_D].out * u->plane;
    const float *wide = (u->backward ? job->call->x : job->call->dy) + pixels.first;
    fetch_queue idle[2] = {{0}};
    listed_product product = {.a = copies,
                              .rows = job->terms,
                              .row_count = u->terms,
                              .terms = &(offset_pair){0, 0},
                              .term_count = 1,
                              .run = {range_size(pixels) / lanes, 0, channel_floats},
                              .upcoming = idle,
                              .accumulate = true};
    for (int64_t channel = 0; channel < u->wide; channel += u->dot_cols) {
        product.b = wide + channel * channel_floats;
        product.c = sums + channel;
        product.cols = min64(u->dot_cols, u->wide - channel);
        /* After the last channels come the first of the next run. */
        product.b_ahead = channel + u->dot_cols < u->wide
                              ? u->dot_cols * channel_floats
                              : range_size(pixels) - channel * channel_floats;
        job->kernels->multiply_dots(&product);
    }
    if (over == 0)
        return;
    float *last = copies + (u->copies + 1) * u->copy_floats;
    floats_zero(last, u->wide * lanes);
    for (int64_t channel = 0; channel < u->wide; channel++)
        floats_copy(last + channel * lanes,
                    wide + channel * channel_floats + range_size(pixels) - over, over);
    product.a += range_size(pixels) - over;
    product.b = last;
    product.c = sums;
    product.cols = u->wide;
    product.run = (strided_loop){1, 0, lanes};
    job->kernels->multiply_dots(&product);
}

static void run_share(const void *shared, int64_t share, int thread)
{
    const planes_job *job = shared;
    const unrolling *u = &job->u;
    const bool gradient = job->plan->task.pass == PLEAT_GRAD_WEIGHT;
    float *copies = job->threads + thread * u->thread_floats,
          *sums = job->matrices + share * u->matrix_floats;
    if (gradient)
        floats_zero(sums, u->matrix_floats);
    for (int64_t i = 0; !gradient && job->call->bias && i < u->run; i++)
        copies[u->copies * u->copy_floats + i] = 1;
    const range runs = share_range(share, job->shares, all_runs(u, job->call->n));
    for (int64_t index = runs.first; index < runs.end; index++) {
        const range pixels = unroll_run(job, index, copies);
        if (gradient)
            add_run(job, copies, pixels, sums);
        else
            write_run(job, copies, pixels);
        parallel_poll();
    }
    if (job->stream)
        job->kernels->end_stream();
}

static void planes_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const bool gradient = plan->task.pass == PLEAT_GRAD_WEIGHT;
    planes_job job = {.plan = plan,
                      .call = call,
                      .u = unrolling_of(plan),
                      .kernels = phases_kernels_for(plan->cpu.kernels, VALUES_FP32),
                      .terms = (offset_pair *)scratch};
    const unrolling *u = &job.u;
    job.channels = job.terms + u->terms + 1;
    job.threads = scratch + list_floats(u);
    job.matrices = job.threads + plan->cpu.threads * u->thread_floats;
    job.shares = shares_of(plan, u, call->n);
    list_operands(&job);
    if (!gradient) {
        move_weights(u, (float *)call->packed, job.matrices, false);
        if (call->bias)
            floats_copy(job.matrices + u->terms * u->wide, call->bias, u->wide);
        /* Nothing else fetches these lines, so they count twice. */
        const int64_t planes = 2 * call->n * u->wide * u->axes[AXIS_D].out;
        job.stream = worth_streaming(VALUES_FP32, call_result(&plan->task, call), planes, u->plane);
        job.fetches =
            !job.stream && worth_streaming(VALUES_FP32, NULL, planes * u->plane / LINE, LINE);
    }
    parallel_for(plan->cpu.threads, job.shares, run_share, &job);
    if (!gradient)
        return;
    if (job.shares > 1)
        sum_arrays(&plan->cpu, job.matrices + u->matrix_floats, job.shares - 1, u->matrix_floats,
                   job.matrices, u->terms * u->wide, true);
    move_weights(u, call->dw, job.matrices, true);
}

static double planes_cycles(const conv_plan *plan, const unrolling *u)
{
    const cpu_team *cpu = &plan->cpu;
    const int64_t runs = all_runs(u, plan->task.geometry.n);
    const double copied = (double)(u->copies * u->copy_floats),
                 rows = copied / (double)u->axes[AXIS_W].out;
    const double unrolled =
        cost_vectors(cpu, PRICE_UNROLLED, copied) * (double)min64(u->axes[AXIS_W].stride, LINE) +
        (rows + (double)u->copies) * 0.5 * price(cpu, PRICE_STAGED_ROW);
    const bool gradient = plan->task.pass == PLEAT_GRAD_WEIGHT;
    const int64_t together = min64(gradient ? u->dot_cols : ROWS_TOGETHER, u->wide);
    const double product = gradient
                               ? cost_listed_dots(cpu, (double)u->terms, together,
                                                  (double)ceil_div(u->run, cpu->kernels->lanes), 1)
                               : cost_listed(cpu, (double)together, u->run, (double)u->terms, 0),
                 rereading =
                     cost_traffic(cpu, PRICE_STAGED_AGAIN, copied, private_set(cpu, copied));
    /* The hardware's prefetcher starts anew on each plane. */
    const double each = unrolled + (product + rereading) * (double)u->wide / (double)together +
                        (double)u->wide * price(cpu, PRICE_RUN) + price(cpu, PRICE_SPAN);
    return cost_shared(cpu, (double)runs * each + cost_tensors(plan, PRICE_UNSTAGED), runs) +
           (double)(u->terms * u->wide) * 0.5 * price(cpu, PRICE_SCALAR);
}

static conv_needs planes_needs(const conv_plan *plan)
{
    const unrolling u = unrolling_of(plan);
    const int64_t matrices =
        plan->task.pass == PLEAT_GRAD_WEIGHT ? shares_of(plan, &u, plan->task.geometry.n) : 1;
    return (conv_needs){.scratch_floats = list_floats(&u) + plan->cpu.threads * u.thread_floats +
                                          matrices * u.matrix_floats,
                        .cycles = planes_cycles(plan, &u)};
}

static const char *planes_decline(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    const bool backward = is_backward(task);
    const int64_t thin = backward ? g->k : g->c;
    if (task->layout != LAYOUT_NCHW)
        return "it is for NCHW";
    if (g->groups > 1 || thin > THIN_CHANNELS || thin * geometry_taps(g) > MOST_TERMS)
        return "it is for one group, with at most 4 channels of sources and 1,024 terms in a sum";
    for (const conv_axis *a = g->axes; a < g->axes + SPATIAL_AXES; a++)
        if (axis_reach(a) != a->taps || (backward && a->stride > 1))
            return "it needs a dilation of 1, and a stride of 1 if dy has the few channels";
    const tensor_side wide = backward ? x_side(g) : y_side(g);
    return wide.h * wide.w < LINE ? "it needs planes of at least 16 pixels" : NULL;
}

static void planes_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    for (int64_t pixels = 256; pixels <= 2048; pixels *= 2)
        variant_add(list, &conv_direct_planes, (int64_t[KNOBS]){pixels}, "%d", (int)pixels);
}

const conv_algorithm conv_direct_planes = {"direct-planes", planes_decline, planes_variants,
                                           planes_needs,    NULL,           planes_run};
