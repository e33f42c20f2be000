/* Direct convolution for depthwise layers, and for groups that are narrower than a vector, a row of
 * results at a time. Several groups share a vector, so no lane is wasted; see narrow_row. */
#include "base/memory.h"
#include "conv/algorithm.h"
#include "conv/cost.h"
#include "conv/sums.h"
#include "tensor/span.h"

/* The weight gradient is summed over a band of about this many pixels, and then added to its slot's
 * total, so that no one sum is long. */
enum { BAND_PIXELS = 1024, SLOTS_PER_WORKER = 4 };

typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    int64_t group, vectors, packed_floats;
    int64_t rows, tasks; /* rows: of the result, in all images */
    float *scratch;
} narrow_job;

static narrow_job job_of(const conv_plan *plan, const conv_call *call, int64_t n, float *scratch)
{
    const conv_geometry *g = &plan->task.geometry;
    const int64_t lanes = plan->cpu.kernels->lanes, group = g->c / g->groups,
                  vectors = ceil_div(g->c, lanes);
    const tensor_side to = result_side(&plan->task);
    const int64_t tasks = plan->task.pass == PLEAT_GRAD_WEIGHT
                              ? min64((int64_t)SLOTS_PER_WORKER * plan->cpu.workers,
                                      ceil_div(n * to.h * to.w, BAND_PIXELS / 8))
                              : (int64_t)8 * plan->cpu.threads;
    return (narrow_job){plan,
                        call,
                        group,
                        vectors,
                        round_up(vectors * group * geometry_taps(g) * lanes, LINE),
                        n * to.h,
                        min64(tasks, n * to.h),
                        scratch};
}

/* Packs the filters of one vector of channels, or for the weight gradient unpacks them. The input
 * gradient takes each row of taps backward. */
static void move_filters(const narrow_job *job, int64_t vector, float *w, float *packed)
{
    const conv_task *task = &job->plan->task;
    const conv_geometry *g = &task->geometry;
    const int64_t lanes = job->plan->cpu.kernels->lanes, taps = geometry_taps(g),
                  first = min64(vector * lanes, g->c - lanes);
    const bool transposed = is_grad_input(task);
    for (int64_t turn = 0; turn < job->group; turn++) {
        for (int64_t lane = 0; lane < lanes; lane++) {
            const int64_t k = first + (transposed ? lane : lane ^ turn),
                          c = (transposed ? lane ^ turn : lane) & (job->group - 1);
            float *filter = w + (k * job->group + c) * taps,
                  *column = packed + (vector * job->group + turn) * taps * lanes + lane;
            for (int64_t row = 0; row < taps; row += g->cols.taps) {
                for (int64_t s = 0; s < g->cols.taps; s++) {
                    if (task->pass == PLEAT_GRAD_WEIGHT)
                        filter[row + s] = column[(row + s) * lanes];
                    else
                        column[(row + s) * lanes] =
                            filter[row + (transposed ? g->cols.taps - 1 - s : s)];
                }
            }
        }
    }
}

static void narrow_pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    const narrow_job job = job_of(plan, NULL, 1, scratch);
    for (int64_t vector = 0; vector < job.vectors; vector++)
        move_filters(&job, vector, (float *)w, packed);
}

static narrow_row row_at(const narrow_job *job, int64_t index, const float *filters,
                         const float *result)
{
    const conv_task *task = &job->plan->task;
    const conv_geometry *g = &task->geometry;
    const tensor_side from = source_side(task), to = result_side(task);
    const bool transposed = is_grad_input(task);
    const int64_t row = index % to.h, filter_row = g->cols.taps * job->plan->cpu.kernels->lanes,
                  pitch = from.w * g->c;
    span taps = {0};
    span_next(&g->rows, transposed, (range){row, row + 1}, &taps);
    const void *source = value_at(task->type, call_source(task, job->call),
                                  pixel_offset(from, index / to.h, taps.src, 0));
    return (narrow_row){
        .channels = g->c,
        .group = job->group,
        .taps = g->cols.taps,
        .stride = g->cols.stride,
        .spreads = transposed,
        .pad = transposed ? g->cols.taps - 1 - g->cols.pad : g->cols.pad,
        .source_cols = from.w,
        .result_cols = to.w,
        .tap_rows = {taps.taps, taps.src_tap * pitch, taps.tap_step * filter_row},
        .turn_floats = g->rows.taps * filter_row,
        .source = source,
        .filters = (float *)filters + taps.tap * filter_row,
        .result = value_at(task->type, result, index * to.w * g->c),
        .next_source =
            value_at(task->type, source, (max64((taps.taps - 1) * taps.src_tap, 0) + 1) * pitch),
        .next_source_rows = transposed ? 1 : min64(g->rows.stride, g->rows.taps),
    };
}

static void correlate_rows(const void *shared, int64_t item, int thread)
{
    const narrow_job *job = shared;
    const conv_task *task = &job->plan->task;
    const tensor_side to = result_side(task);
    float *result = call_result(task, job->call);
    const range rows = share_range(item, job->tasks, job->rows);
    for (int64_t index = rows.first; index < rows.end; index++) {
        narrow_row row = row_at(job, index, job->call->packed, result);
        row.bias = job->call->bias;
        row.relu = task->relu;
        row.stream = worth_streaming(task->type, result, job->rows * to.w, to.channels);
        plan_tensor_kernels(job->plan)->narrow_correlate(&row);
        parallel_poll();
    }
}

/* The scratch is each slot's total, then each thread's band. */
static void sum_slot(const void *shared, int64_t slot, int thread)
{
    const narrow_job *job = shared;
    const kernel_table *kernels = job->plan->cpu.kernels;
    float *total = job->scratch + slot * job->packed_floats,
          *band = job->scratch + (job->tasks + thread) * job->packed_floats;
    const range rows = share_range(slot, job->tasks, job->rows);
    const int64_t band_rows = ceil_div(BAND_PIXELS, job->plan->task.geometry.cols.out);
    for (int64_t first = rows.first; first < rows.end; first += band_rows) {
        float *sums = first == rows.first ? total : band;
        floats_zero(sums, job->packed_floats);
        for (int64_t index = first; index < min64(first + band_rows, rows.end); index++) {
            const narrow_row row = row_at(job, index, sums, job->call->dy);
            plan_tensor_kernels(job->plan)->narrow_gradient(&row);
        }
        if (sums == band)
            kernels->add(total, band, total, job->packed_floats, false);
        parallel_poll();
    }
}

static void narrow_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const narrow_job job = job_of(plan, call, call->n, scratch);
    if (plan->task.pass != PLEAT_GRAD_WEIGHT) {
        parallel_for(plan->cpu.threads, job.tasks, correlate_rows, &job);
        return;
    }
    parallel_for(plan->cpu.threads, job.tasks, sum_slot, &job);
    if (job.tasks > 1)
        sum_arrays(&plan->cpu, scratch + job.packed_floats, job.tasks - 1, job.packed_floats,
                   scratch, job.packed_floats, true);
    for (int64_t vector = 0; vector < job.vectors; vector++)
        move_filters(&job, vector, call->dw, scratch);
}

static conv_needs narrow_needs(const conv_plan *plan)
{
    const conv_geometry *g = &plan->task.geometry;
    const cpu_team *cpu = &plan->cpu;
    const narrow_job job = job_of(plan, NULL, g->n, NULL);
    const bool gradient = plan->task.pass == PLEAT_GRAD_WEIGHT;
    const double sums = (double)(g->n * g->rows.out * round_up(g->cols.out, 7) * job.vectors);
    const double each = price(cpu, PRICE_NARROW_MULTIPLY) * (double)(job.group * geometry_taps(g)) +
                        price(cpu, PRICE_NARROW_TURN) * (double)(job.group - 1) +
                        price(cpu, PRICE_NARROW_SUM) * (double)(g->rows.stride * g->cols.stride);
    /* Its lines are written out of order, which takes away what streaming them gains. */
    const double work = sums * each + price(cpu, PRICE_SPAN) * (double)job.rows +
                        cost_tensors(plan, PRICE_SWEPT) + cost_not_streaming(plan);
    return (conv_needs){
        .packed_floats = gradient ? 0 : job.packed_floats,
        .scratch_floats = gradient ? (job.tasks + cpu->threads) * job.packed_floats : 0,
        .cycles =
            cost_shared(cpu, work, job.tasks) +
            (plan->task.packed_once ? 0 : price(cpu, PRICE_SCALAR) * (double)job.packed_floats)};
}

static const char *narrow_declines(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (geometry_has_depth(g))
        return NEEDS_DEPTH_1;
    const int64_t group = g->c / g->groups, taps = g->cols.taps;
    if (task->layout != LAYOUT_NHWC)
        return "it needs channels in the vector lanes";
    if (g->groups == 1 || g->c != g->k || group > LINE || (group & (group - 1)) != 0)
        return "it needs groups with 1, 2, 4, 8 or 16 channels and as many filters";
    if (group > 1 && (taps != 3 || g->rows.taps > 3))
        return "for groups of several channels it needs 3 taps across, and up to 3 down";
    return (taps != 3 && taps != 5 && taps != 7) || g->cols.stride > 2 || g->cols.dilation != 1
               ? "it needs 3, 5 or 7 undilated taps across, at a stride of 1 or 2"
               : NULL;
}

static void narrow_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    const conv_geometry *g = &task->geometry;
    if (g->c >= cpu->kernels->lanes && g->c / g->groups <= cpu->kernels->lanes)
        variant_add(list, &conv_direct_narrow, (int64_t[KNOBS]){0}, "rows");
}

const conv_algorithm conv_direct_narrow = {"direct-narrow", narrow_declines, narrow_variants,
                                           narrow_needs,    narrow_pack,     narrow_run};
