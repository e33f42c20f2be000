/* Winograd convolution down the rows only, for layers of few channels. There, transforms in both
 * directions cost more than the products. Here a transform runs along whole rows of pixels, and at
 * each point the taps of a row join the channels in one long sum, as in a direct convolution.
 *
 * With a stride, the rows of the source and of the filters are dealt into that many phases. Each
 * phase is then a convolution of stride 1 down the rows, and the products sum over them too. */
#include "base/memory.h"
#include "conv/cost.h"
#include "conv/filters.h"
#include "conv/rounding.h"
#include "conv/sums.h"
#include "conv/tiled/tiled.h"

enum { KNOB_BLOCK_COLUMNS };
enum { MOST_CHANNEL_PAIRS = 96 * 96, LONGEST_SUM = 1024, MAX_SLOT_BLOCKS = 256, MAX_SLOTS = 64 };

/* A strip gives `down.step` rows of one image's results. A block is some columns of some strips;
 * its points are [point][strip][column][channel]. Those of the source have a row of columns for
 * each phase, with the padding. Those of the filters are [point][panel][phase][tap of a
 * row][source][width]. */
typedef struct {
    const conv_plan *plan;
    const conv_call *call;
    const tile_transform *transform, *of_pixels; /* for floats, and for the tensors' values */
    tensor_side source, result;                  /* x and dy, in the weight gradient */
    tile_axis down;
    int64_t phases;
    int64_t taps, pad, stride; /* along a row */
    int64_t strips, columns;   /* of a block */
    int64_t all_strips, across, blocks;
    int64_t source_row, source_strip, source_point, result_strip, result_point;
    int64_t depth, width, panels, filter_point;
    int64_t tasks; /* the weight gradient's have a slot each */
    float *scratch;
} rows_job;

static bool is_gradient(const rows_job *job)
{
    return job->plan->task.pass == PLEAT_GRAD_WEIGHT;
}

static int64_t phase_taps(const conv_geometry *g)
{
    return ceil_div(g->rows.taps, g->rows.stride);
}

static int64_t source_columns(const rows_job *job, int64_t columns)
{
    return (columns - 1) * job->stride + job->taps;
}

static rows_job job_of(const conv_plan *plan, const conv_call *call, int64_t n, float *scratch)
{
    const conv_task *task = &plan->task;
    const conv_geometry *g = &task->geometry;
    const kernel_table *kernels = plan->cpu.kernels;
    const int64_t *knobs = plan->variant.knobs;
    rows_job job = {.plan = plan,
                    .call = call,
                    .transform = &kernels->tensors[VALUES_FP32]->winograd_rows[knobs[KNOB_KIND]],
                    .of_pixels = &plan_tensor_kernels(plan)->winograd_rows[knobs[KNOB_KIND]],
                    .source = source_side(task),
                    .result = result_side(task),
                    .phases = g->rows.stride,
                    .taps = g->cols.taps,
                    .stride = g->cols.stride,
                    .pad = is_transposed(task) ? g->cols.taps - 1 - g->cols.pad : g->cols.pad,
                    .scratch = scratch};
    conv_axis down = g->rows;
    down.taps = phase_taps(g);
    job.down = tile_axis_of(task, &down, job.transform);
    job.columns = even_block(job.result.w, knobs[KNOB_BLOCK_COLUMNS]);
    job.strips = even_block(g->n * job.down.count, knobs[KNOB_BLOCK_COLUMNS] / job.columns);
    job.all_strips = n * job.down.count;
    job.across = ceil_div(job.result.w, job.columns);
    job.blocks = ceil_div(job.all_strips, job.strips) * job.across;
    job.source_row = source_columns(&job, job.columns) * job.source.channels;
    job.source_strip = job.phases * job.source_row;
    job.result_strip = job.columns * job.result.channels;
    job.source_point = odd_lines(job.strips * job.source_strip);
    job.result_point = odd_lines(job.strips * job.result_strip);
    job.depth = job.taps * job.source.channels;
    job.width = is_gradient(&job)
                    ? g->k
                    : round_up(min64(job.result.channels, kernels->panel), kernels->lanes);
    job.panels = ceil_div(job.result.channels, job.width);
    job.filter_point = odd_lines(job.panels * job.phases * job.depth * job.width);
    const int64_t slots = round_up(min64(ceil_div(job.blocks, MAX_SLOT_BLOCKS), MAX_SLOTS),
                                   (int64_t)2 * plan->cpu.workers);
    job.tasks = min64(job.blocks, is_gradient(&job) ? slots : (int64_t)16 * plan->cpu.threads);
    return job;
}

static int64_t filter_floats(const rows_job *job)
{
    return job->transform->points * job->filter_point;
}

/* The scratch is each thread's block, and then the biases of a row or the slots. */
static float *thread_points(const rows_job *job, int thread)
{
    return job->scratch + (job->source_point + job->result_point) * job->transform->points * thread;
}

static float *shared_floats(const rows_job *job)
{
    return thread_points(job, job->plan->cpu.threads);
}

static tile_view filter_view(const rows_job *job)
{
    const int64_t row = job->phases * job->depth * job->width;
    return (tile_view){
        .channels = row, .rows = {0, job->transform->taps}, .row = row, .point = job->filter_point};
}

static void rows_pack(const conv_plan *plan, const float *w, float *packed, float *scratch)
{
    const rows_job job = job_of(plan, NULL, 1, scratch);
    const tile_view view = filter_view(&job);
    filter_block staged = {scratch, job.source.channels * job.width, job.width, job.width};
    if (is_transposed(&plan->task))
        staged = turned_filters(&plan->task.geometry, staged);
    /* The last phases may be a row of taps short. */
    floats_zero(scratch, job.transform->taps * view.channels);
    for (int64_t panel = 0; panel < job.panels; panel++) {
        gather_filters(plan, w, 0, (range){0, job.source.channels},
                       block_range(panel, job.width, job.result.channels), staged);
        job.transform->filter(&view, scratch, packed + panel * view.channels);
    }
}

typedef struct {
    range strips, columns;
} block;

static block block_at(const rows_job *job, int64_t index)
{
    return (block){block_range(index / job->across, job->strips, job->all_strips),
                   block_range(index % job->across, job->columns, job->result.w)};
}

/* The view of some columns of a strip, and through *first the index of its first value. */
static tile_view source_view(const rows_job *job, int64_t strip, int64_t phase, range columns,
                             int64_t *first)
{
    const tensor_side side = job->source;
    const int64_t size = job->transform->size,
                  top = strip % job->down.count * job->down.step * job->phases + phase -
                        job->down.pad;
    const range rows = {min64(ceil_div(max64(-top, 0), job->phases), size),
                        min64(ceil_div(max64(side.h - top, 0), job->phases), size)};
    *first = pixel_offset(side, strip / job->down.count,
                          clamp64(top + rows.first * job->phases, 0, side.h), columns.first);
    return (tile_view){.channels = range_size(columns) * side.channels,
                       .rows = rows,
                       .row = job->phases * side.w * side.channels,
                       .point = job->source_point};
}

static tile_view result_view(const rows_job *job, int64_t strip, range columns, int64_t *first)
{
    const tensor_side side = job->result;
    const range rows = block_range(strip % job->down.count, job->down.step, side.h);
    *first = pixel_offset(side, strip / job->down.count, rows.first, columns.first);
    return (tile_view){.channels = range_size(columns) * side.channels,
                       .rows = {0, range_size(rows)},
                       .row = side.w * side.channels,
                       .point = job->result_point};
}

static void transform_sources(const rows_job *job, const block *b, float *points)
{
    const conv_task *task = &job->plan->task;
    const int64_t left = b->columns.first * job->stride - job->pad,
                  count = source_columns(job, range_size(b->columns)), c = job->source.channels;
    const range real = {clamp64(-left, 0, count), clamp64(job->source.w - left, 0, count)};
    for (int64_t strip = b->strips.first; strip < b->strips.end; strip++) {
        for (int64_t phase = 0; phase < job->phases; phase++, points += job->source_row) {
            for (int64_t point = 0; point < job->transform->points; point++) {
                floats_zero(points + point * job->source_point, real.first * c);
                floats_zero(points + point * job->source_point + real.end * c,
                            (count - real.end) * c);
            }
            int64_t first;
            const tile_view view =
                source_view(job, strip, phase, (range){left + real.first, left + real.end}, &first);
            if (view.channels > 0)
                job->of_pixels->data(&view,
                                     value_at(task->type, call_source(task, job->call), first),
                                     points + real.first * c);
        }
    }
}

/* From dy in the weight gradient, and else to the result. */
static void transform_results(const rows_job *job, const block *b, float *points)
{
    const conv_task *task = &job->plan->task;
    for (int64_t strip = b->strips.first; strip < b->strips.end;
         strip++, points += job->result_strip) {
        int64_t first;
        tile_view view = result_view(job, strip, b->columns, &first);
        view.bias = job->call->bias ? shared_floats(job) : NULL;
        view.relu = task->relu;
        if (is_gradient(job))
            job->of_pixels->gradient(&view, value_at(task->type, job->call->dy, first), points);
        else
            job->of_pixels->output(&view, points,
                                   value_at(task->type, call_result(task, job->call), first));
    }
}

/* A share of the rows of a block's strips, as large as its share of their columns. */
static range values_to_fetch(const rows_job *job, bool source, int64_t index)
{
    const block b = block_at(job, index);
    const int64_t last = b.strips.end - 1;
    const range none = {0, 0};
    range rows;
    (void)(source ? source_view(job, b.strips.first, 0, none, &rows.first)
                  : result_view(job, b.strips.first, none, &rows.first));
    const tile_view view = source ? source_view(job, last, 0, none, &rows.end)
                                  : result_view(job, last, none, &rows.end);
    rows.end += range_size(view.rows) * view.row;
    const range share = share_range(index % job->across, job->across, range_size(rows));
    return (range){rows.first + share.first, rows.first + share.end};
}

/* Fetches what the next strips read, and what these write or the next ones read of dy. */
static prefetcher block_prefetcher(const rows_job *job, int64_t index)
{
    const conv_task *task = &job->plan->task;
    const int64_t next = min64(index + job->across, job->blocks - 1);
    const float *result = is_gradient(job) ? job->call->dy : call_result(task, job->call);
    const int64_t steps = matmul_steps(job->plan->cpu.kernels, job->strips * job->columns,
                                       job->result.channels, job->phases * job->depth);
    return tensor_prefetcher(
        task->type, result,
        values_to_fetch(job, false, is_gradient(job) || job->across > 1 ? next : index),
        call_source(task, job->call), values_to_fetch(job, true, next),
        steps * job->transform->points);
}

static void correlate_block(const rows_job *job, const block *b, float *sources,
                            prefetcher *upcoming)
{
    float *results = sources + job->transform->points * job->source_point;
    transform_sources(job, b, sources);
    for (int64_t point = 0; point < job->transform->points; point++) {
        const matmul m = {
            .rows = range_size(b->columns),
            .cols = job->result.channels,
            .inner = {job->depth, 1, job->width},
            .middle = {job->phases, job->source_row, job->depth * job->width},
            .outer = ONCE,
            .a = sources + point * job->source_point,
            .b = job->call->packed + point * job->filter_point,
            .c = results + point * job->result_point,
            .a_row = job->stride * job->source.channels,
            .c_row = job->result.channels,
            .b_panel = job->phases * job->depth * job->width,
            .upcoming = upcoming,
            .repeat = {range_size(b->strips) - 1, job->source_strip, 0, job->result_strip}};
        job->plan->cpu.kernels->matmul(&m);
    }
    transform_results(job, b, results);
}

static void add_block(const rows_job *job, const block *b, float *x, float *sums,
                      prefetcher *upcoming)
{
    float *dy = x + job->transform->points * job->source_point;
    transform_sources(job, b, x);
    transform_results(job, b, dy);
    const matmul m = {
        .rows = job->depth,
        .cols = job->result.channels,
        .inner = {range_size(b->columns), job->stride * job->source.channels, job->result.channels},
        .middle = {range_size(b->strips), job->source_strip, job->result_strip},
        .outer = ONCE,
        .a = x,
        .b = dy,
        .c = sums,
        .a_row = 1,
        .c_row = job->width,
        .upcoming = upcoming,
        .repeat = {job->phases - 1, job->source_row, 0, job->depth * job->width},
        .accumulate = true};
    for (int64_t point = 0; point < job->transform->points; point++) {
        matmul at = m;
        at.a += point * job->source_point;
        at.b += point * job->result_point;
        at.c = sums + point * job->filter_point;
        job->plan->cpu.kernels->matmul(&at);
    }
}

/* As much of the block's strips as its share of their columns. */
static void survey_block(const rows_job *job, const block *b)
{
    const int64_t before = b->strips.first * job->result.w, strips = range_size(b->strips);
    const range parts = {before + b->columns.first * strips, before + b->columns.end * strips};
    survey_parts(job->call->x_survey, parts, job->down.count * job->result.w);
    survey_parts(job->call->dy_survey, parts, job->down.count * job->result.w);
}

static void run_blocks(const void *shared, int64_t task, int thread)
{
    const rows_job *job = shared;
    const range blocks = share_range(task, job->tasks, job->blocks);
    float *sums = is_gradient(job) ? shared_floats(job) + task * filter_floats(job) : NULL;
    if (sums)
        floats_zero(sums, filter_floats(job));
    for (int64_t index = blocks.first; index < blocks.end; index++) {
        const block b = block_at(job, index);
        prefetcher upcoming = block_prefetcher(job, index);
        if (sums)
            add_block(job, &b, thread_points(job, thread), sums, &upcoming);
        else
            correlate_block(job, &b, thread_points(job, thread), &upcoming);
        survey_block(job, &b);
        parallel_poll();
    }
}

static void rows_run(const conv_plan *plan, const conv_call *call, float *scratch)
{
    const rows_job job = job_of(plan, call, call->n, scratch);
    float *shared = shared_floats(&job);
    for (int64_t i = 0; call->bias && !is_gradient(&job) && i < job.columns; i++)
        floats_copy(shared + i * job.result.channels, call->bias, job.result.channels);
    parallel_for(plan->cpu.threads, job.tasks, run_blocks, &job);
    if (!is_gradient(&job))
        return;
    const tile_view view = filter_view(&job);
    float *spare = shared + filter_floats(&job);
    sum_arrays(&plan->cpu, spare, job.tasks - 1, filter_floats(&job), shared, filter_floats(&job),
               true);
    job.transform->weights(&view, shared, spare);
    finish_weight_gradient(plan, spare, 1, call->dw);
}

/* The zeros that fill up the last phases make a filter reach one result further. */
static conv_rounding rounding_of(const rows_job *job)
{
    return (conv_rounding){
        .step = {1, job->down.step, 1},
        .margin = {[AXIS_H] = job->phases > 1},
        .error = transform_error(job->plan, (transform_shape){job->transform->size, false, 1,
                                                              job->phases * job->depth})};
}

static double block_cost(const rows_job *job)
{
    const cpu_team *cpu = &job->plan->cpu;
    const int64_t results = job->result.channels;
    const double strips = (double)job->all_strips / (double)ceil_div(job->all_strips, job->strips),
                 columns = (double)job->result.w / (double)job->across,
                 phases = (double)job->phases, depth = (double)job->depth,
                 points = job->transform->points,
                 held = points * (double)(job->source_point + job->result_point),
                 filters = (double)filter_floats(job);
    const double product =
        is_gradient(job)
            ? phases * cost_matmul(cpu, depth, results, strips * columns, strips > 1 ? strips : 0)
            : strips * cost_matmul(cpu, columns, results, phases * depth, phases > 1 ? phases : 0);
    const working_set set = private_set(cpu, held + filters);
    /* Nothing fetches the filters ahead, nor a block that has only part of each row. */
    const double traffic =
        cost_traffic(cpu, PRICE_POINT, held + filters * (is_gradient(job) ? 2 : 1), set) +
        cost_traffic(cpu, PRICE_COLD, filters, set) +
        (job->across > 1 ? 0.3 * cost_vectors(cpu, PRICE_COPY, held) : 0);
    return points * (product + price(cpu, PRICE_CALL) + price(cpu, PRICE_STRIP) * strips * phases) +
           cost_vectors(cpu, PRICE_WINOGRAD_ROWS, held) + traffic;
}

static conv_needs rows_needs(const conv_plan *plan)
{
    const cpu_team *cpu = &plan->cpu;
    const rows_job job = job_of(plan, NULL, plan->task.geometry.n, NULL);
    const int64_t points = job.transform->points,
                  held = points * (job.source_point + job.result_point),
                  filters = filter_floats(&job);
    const double work = block_cost(&job) * (double)job.blocks + cost_tensors(plan, PRICE_SWEPT) +
                        cost_not_streaming(plan) +
                        (is_gradient(&job) ? cost_copy(cpu, (double)(job.tasks * filters)) : 0);
    return (conv_needs){
        .packed_floats = is_gradient(&job) ? 0 : filters,
        .scratch_floats =
            cpu->threads * held +
            (is_gradient(&job) ? max64(job.tasks, 2) * filters : max64(job.result_strip, filters)),
        .cycles = cost_shared(cpu, work, job.tasks) +
                  (plan->task.packed_once ? 0 : cost_gathering(plan, (double)filters)),
        .multiplies = (double)(job.all_strips * job.result.w * points) *
                      (double)(job.phases * job.depth * job.result.channels),
        .rounding = rounding_of(&job)};
}

static const char *rows_declines(const conv_task *task)
{
    const conv_geometry *g = &task->geometry;
    if (geometry_has_depth(g))
        return NEEDS_DEPTH_1;
    if (phase_taps(g) < 2 || phase_taps(g) > 5)
        return "it needs a filter higher than the stride, and at most 5 strides high";
    if (g->groups > 1 || g->c * g->k > MOST_CHANNEL_PAIRS)
        return "it is for one group of few channels";
    if (task->pass != PLEAT_GRAD_WEIGHT &&
        g->rows.stride * g->cols.taps * source_side(task).channels > LONGEST_SUM)
        return "its sums would be too long to be accurate";
    if (is_transposed(task) && g->rows.stride * g->cols.stride > 1)
        return "its input gradient needs a stride of 1";
    conv_task unstrided = *task;
    unstrided.geometry.rows.stride = unstrided.geometry.cols.stride = 1;
    return tiled_declines(&unstrided);
}

static void rows_variants(const conv_task *task, const cpu_team *cpu, variant_list *list)
{
    static const int64_t block_columns[] = {36, 120};
    const tile_transform *transforms = cpu->kernels->tensors[VALUES_FP32]->winograd_rows;
    for (int64_t i = 0; transforms[i].size; i++)
        for (int j = 0;
             j < COUNT_OF(block_columns) && transforms[i].taps == phase_taps(&task->geometry); j++)
            variant_add(list, &conv_winograd_rows, (int64_t[KNOBS]){block_columns[j], 0, i},
                        "f%d-%d", transforms[i].size - transforms[i].taps + 1,
                        (int)block_columns[j]);
}

const conv_algorithm conv_winograd_rows = {"winograd-rows", rows_declines, rows_variants,
                                           rows_needs,      rows_pack,     rows_run};
