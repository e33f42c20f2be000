/* One sweep over the filters, for their sizes by result channel, source channel and tap. */
#include "base/memory.h"
#include "conv/guard/internal.h"

enum { MOST_PARTS = 4, PART_FLOATS = 1 << 15, ROWS_TOGETHER = 8, FILTERS_TOGETHER = 32 };

/* The filters are a matrix with a row for each k. A part is some rows of one group. */
typedef struct {
    const conv_plan *plan;
    const float *w;
    int64_t taps, cols, group_rows, parts;
    float *column_sums, *column_squares; /* [group][part][col] */
    float *row_sums, *row_squares;       /* [k][tap], of the forward pass only; [k] */
    float *spare;                        /* for each thread */
} sweep;

static int64_t spare_floats(const conv_geometry *g)
{
    return 2 * geometry_taps(g) * LINE;
}

static sweep sweep_of(const conv_plan *plan)
{
    const conv_geometry *g = &plan->task.geometry;
    return (sweep){.plan = plan,
                   .taps = geometry_taps(g),
                   .cols = geometry_w_size(g) / g->k,
                   .group_rows = g->k / g->groups,
                   .parts = clamp64(geometry_w_size(g) / g->groups / PART_FLOATS, 1, MOST_PARTS)};
}

static int64_t column_floats(const sweep *s)
{
    return s->plan->task.geometry.groups * s->parts * s->cols;
}

int64_t profile_floats(const conv_task *task)
{
    return round_up((int64_t)(sizeof(filter_profile) / sizeof(float)) + source_side(task).channels +
                        geometry_taps(&task->geometry),
                    LINE);
}

/* For each thread, in the search for blind spots. */
static int64_t blind_floats(const conv_task *task)
{
    return (FILTERS_TOGETHER + 1) * source_side(task).channels + FILTERS_TOGETHER;
}

int64_t profile_scratch(const conv_plan *plan)
{
    const conv_geometry *g = &plan->task.geometry;
    const sweep s = sweep_of(plan);
    return 2 * column_floats(&s) + g->k + g->c + result_side(&plan->task).channels * s.taps +
           plan->cpu.threads * max64(spare_floats(g), blind_floats(&plan->task));
}

/* Several channels go side by side, to fill the vectors. */
static void sum_by_tap(const sweep *s, const float *row, float *sums, float *square, float *spare)
{
    const kernel_table *kernels = s->plan->cpu.kernels;
    const int64_t width = min64(s->cols, s->taps * LINE), rows = s->cols / width;
    const value_matrix whole = {row, VALUES_FP32, rows, width, width},
                       rest = {row + rows * width, VALUES_FP32, 1, s->cols % width, 0};
    floats_zero(spare, 2 * width);
    kernels->tensors[VALUES_FP32]->column_magnitudes(&whole, spare, spare + width);
    kernels->tensors[VALUES_FP32]->column_magnitudes(&rest, spare, spare + width);
    kernels->sum_rows(spare, width / s->taps, s->taps, sums, s->taps, false);
    *square = kernels->sum(spare + width, width);
}

static void sweep_part(const void *shared, int64_t item, int thread)
{
    const sweep *s = shared;
    const tensor_kernels *kernels = s->plan->cpu.kernels->tensors[VALUES_FP32];
    const bool transposed = is_grad_input(&s->plan->task);
    const range rows = share_range(item % s->parts, s->parts, s->group_rows);
    const int64_t first = item / s->parts * s->group_rows;
    float *sums = s->column_sums + item * s->cols, *squares = s->column_squares + item * s->cols;
    floats_zero(sums, s->cols);
    floats_zero(squares, s->cols);
    for (int64_t k = first + rows.first; k < first + rows.end; k += ROWS_TOGETHER) {
        const value_matrix m = {s->w + k * s->cols, VALUES_FP32,
                                min64(ROWS_TOGETHER, first + rows.end - k), s->cols, s->cols};
        kernels->column_magnitudes(&m, transposed ? sums : NULL, squares);
        if (transposed)
            kernels->row_magnitudes(&m, NULL, NULL, s->row_squares + k);
        for (int64_t i = k; !transposed && i < k + m.rows; i++)
            sum_by_tap(s, s->w + i * s->cols, s->row_sums + i * s->taps, s->row_squares + i,
                       s->spare + thread * spare_floats(&s->plan->task.geometry));
    }
}

/* Adds up the parts: the squares of each c, and unless `sums` is NULL its absolute values by tap.
 */
static void join_parts(const sweep *s, float *sums, float *squares)
{
    const kernel_table *kernels = s->plan->cpu.kernels;
    for (int64_t group = 0, c = 0; group < s->plan->task.geometry.groups; group++) {
        const int64_t at = group * s->parts * s->cols;
        float *own = s->column_squares + at;
        if (sums)
            kernels->sum_rows(s->column_sums + at, s->parts, s->cols, sums + group * s->cols,
                              s->cols, false);
        if (s->parts > 1)
            kernels->sum_rows(own + s->cols, s->parts - 1, s->cols, own, s->cols, true);
        for (int64_t col = 0; col < s->cols; col += s->taps)
            squares[c++] = kernels->sum(own + col, s->taps);
    }
}

/* The scales of one group's sources, from their squares. */
typedef struct {
    double sum, mean_square;
} scale_totals;

static scale_totals set_scales(const float *squares, int64_t count, float *scales)
{
    float most = FLT_MIN;
    for (int64_t i = 0; i < count; i++)
        most = squares[i] > most ? squares[i] : most;
    scale_totals totals = {0};
    for (int64_t i = 0; i < count; i++) {
        scales[i] = sqrtf((squares[i] + FLT_MIN) / (most + FLT_MIN));
        totals.sum += scales[i];
        totals.mean_square += (double)scales[i] * scales[i] / (double)count;
    }
    return totals;
}

/* Takes one filter, given its sums by tap, into the profile's extremes. */
static void add_filter(const conv_task *task, scale_totals scales, double square, const float *sums,
                       filter_profile *p)
{
    const int64_t taps = geometry_taps(&task->geometry);
    const double sources = (double)source_side(task).channels / (double)task->geometry.groups,
                 terms = sources * (double)taps;
    double sum = 0;
    for (int64_t tap = 0; tap < taps; tap++)
        sum += sums[tap];
    if (sum == 0)
        return;
    /* The root mean square over the mean: 1.25 for normal weights, and more the fewer of them
     * matter. Those few may be just the ones that meet a tile's largest values. */
    const double norm = sqrt(square + terms * LEAST_SQUARE),
                 unevenness = fmax(norm * sqrt(terms) / sum, 1),
                 caution = fmax(unevenness / 1.5, 1),
                 gain = norm / sqrt(sources) * fmin(caution, sqrt(sources));
    p->gain = isfinite(gain) && !isnan(p->gain) ? fmaxf(p->gain, (float)gain) : NAN;
    p->deviation = fmaxf(p->deviation, (float)(sqrt(1 - 1 / (unevenness * unevenness)) * norm /
                                               sqrt(terms * scales.mean_square) / gain));
    const float to_share = (float)(1 / (scales.sum * gain));
    p->whole_share = fminf(p->whole_share, (float)sum * to_share);
    float *shares = profile_shares(task, p);
    for (int64_t tap = 0; tap < taps; tap++) {
        const float share = sums[tap] * to_share;
        shares[tap] = share < shares[tap] ? share : shares[tap];
    }
}

void profile_filters(const conv_plan *plan, const float *w, filter_profile *profile, float *scratch)
{
    const conv_task *task = &plan->task;
    const conv_geometry *g = &task->geometry;
    const bool transposed = is_grad_input(task);
    sweep s = sweep_of(plan);
    s.w = w;
    s.column_sums = scratch;
    s.column_squares = s.column_sums + column_floats(&s);
    s.row_squares = s.column_squares + column_floats(&s);
    float *channel_squares = s.row_squares + g->k;
    s.row_sums = channel_squares + g->c;
    s.spare = s.row_sums + result_side(task).channels * s.taps;
    parallel_for(geometry_w_size(g) < PART_FLOATS ? 1 : plan->cpu.threads, g->groups * s.parts,
                 sweep_part, &s);
    join_parts(&s, transposed ? s.row_sums : NULL, channel_squares);

    const float *source_squares = transposed ? s.row_squares : channel_squares,
                *result_squares = transposed ? channel_squares : s.row_squares;
    const int64_t sources = source_side(task).channels / g->groups,
                  results = result_side(task).channels / g->groups;
    *profile = (filter_profile){.whole_share = FLT_MAX, .blind_terms = -1};
    for (int64_t tap = 0; tap < s.taps; tap++)
        profile_shares(task, profile)[tap] = FLT_MAX;
    for (int64_t group = 0; group < g->groups; group++) {
        const scale_totals scales = set_scales(source_squares + group * sources, sources,
                                               profile_scales(task, profile) + group * sources);
        profile->heaviest = fmaxf(profile->heaviest, (float)(1 / scales.mean_square));
        for (int64_t j = group * results; j < (group + 1) * results; j++)
            add_filter(task, scales, result_squares[j], s.row_sums + j * s.taps, profile);
    }
}

typedef struct {
    const conv_plan *plan;
    const float *w, *scales, *ones;
    float unit;    /* a kernel is blind under this share of its filter's sum, times its scale */
    float *counts; /* for each block of filters, the most blind kernels of one */
    float *scratch;
} blind_job;

/* A kernel is the weights that join one source to one result. This writes the absolute sums of
 * those of some filters, as [filter][source] in the forward pass and else as [source][filter]. */
static void measure_kernels(const blind_job *job, range filters, float *sums, float *spare)
{
    const conv_task *task = &job->plan->task;
    const conv_geometry *g = &task->geometry;
    const range ks = is_grad_input(task) ? (range){0, g->k} : filters,
                cs = is_grad_input(task) ? filters : (range){0, g->c};
    const int64_t taps = geometry_taps(g);
    for (int64_t k = ks.first; k < ks.end; k++, sums += range_size(cs))
        job->plan->cpu.kernels->tensors[VALUES_FP32]->row_magnitudes(
            &(value_matrix){job->w + (k * g->c + cs.first) * taps, VALUES_FP32, range_size(cs),
                            taps, taps},
            job->ones, sums, spare);
}

static void count_blind_kernels(const void *shared, int64_t item, int thread)
{
    const blind_job *job = shared;
    const conv_task *task = &job->plan->task;
    const range filters = block_range(item, FILTERS_TOGETHER, result_side(task).channels);
    const int64_t sources = source_side(task).channels,
                  step = is_grad_input(task) ? range_size(filters) : 1;
    float *sums = job->scratch + thread * blind_floats(task);
    measure_kernels(job, filters, sums, sums + FILTERS_TOGETHER * sources);
    job->counts[item] = 0;
    for (int64_t j = 0; j < range_size(filters); j++) {
        const float *own = sums + j * (is_grad_input(task) ? 1 : sources);
        float limit = 0;
#pragma omp simd reduction(+ : limit)
        for (int64_t i = 0; i < sources; i++)
            limit += own[i * step] * job->unit;
        int count = 0;
#pragma omp simd reduction(+ : count)
        for (int64_t i = 0; i < sources; i++)
            count += own[i * step] < limit * job->scales[i];
        job->counts[item] = fmaxf(job->counts[item], (float)count);
    }
}

void profile_find_blind_spots(const conv_plan *plan, const float *w, filter_profile *profile,
                              float *scratch)
{
    const float blind_share = 1.0F / 32;
    const conv_task *task = &plan->task;
    const int64_t taps = geometry_taps(&task->geometry),
                  blocks = ceil_div(result_side(task).channels, FILTERS_TOGETHER);
    profile->blind_terms = 0;
    if (task->geometry.groups > 1)
        return;
    for (int64_t tap = 0; tap < taps; tap++)
        scratch[tap] = 1;
    const float *scales = profile_scales(task, profile);
    const blind_job job = {plan,
                           w,
                           scales,
                           scratch,
                           blind_share / plan->cpu.kernels->sum(scales, source_side(task).channels),
                           scratch + taps,
                           scratch + taps + blocks};
    parallel_for(plan->cpu.threads, blocks, count_blind_kernels, &job);
    for (int64_t i = 0; i < blocks; i++)
        profile->blind_terms = fmaxf(profile->blind_terms, job.counts[i] * (float)taps);
}
