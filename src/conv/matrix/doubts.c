/* The guard of a product in trios. Gathering has measured every line, which gives an estimate of
 * the errors. A sample of the results gives a value under the median S. Where the errors may be too
 * large for that, or a value is not finite, the plain sum is run after all. */
#include <math.h>

#include "base/memory.h"
#include "base/random.h"
#include "conv/guard/internal.h"
#include "conv/matrix/matrix.h"

int64_t findings_floats(const matrix_blocking *b)
{
    return round_up(2 * (b->slots * SAMPLES + matrix_tasks(b) * STRETCHES), LINE);
}

findings findings_start(const matrix_job *job, float *memory)
{
    /* A sampled term takes as long as this many of the product's, and all get 2% of its time. */
    const double slowness = 48, share = 0.02, least = 0.125;
    const product_side *sides = job->product.sides;
    const double affordable =
        share * (double)sides[ROWS].count * (double)sides[COLUMNS].count / (slowness * SAMPLES);
    findings found = {.sampled_terms =
                          (int64_t)ceil((double)job->b.terms * fmin(fmax(affordable, least), 1)),
                      .sizes = (double *)memory,
                      .variances = (double *)memory + job->b.slots * SAMPLES};
    memset(memory, 0, (size_t)float_bytes(findings_floats(&job->b)));
    rng r = rng_stream(0, RNG_SYNTHETIC, 0);
    for (int i = 0; i < SAMPLES * SIDES; i++)
        found.at[i / SIDES][i % SIDES] = rng_below(&r, sides[i % SIDES].count);
    return found;
}

line_extremes extremes_of(const strand_array *strands, int64_t lines, int64_t lanes)
{
    float scale = 0, risk = 0;
    for (const float *strand = strands->start; lines > 0;
         lines -= lanes, strand += strands->stride) {
        for (int64_t i = 0; i < min64(lines, lanes); i++) {
            const float its_scale = strand[STRAND_SCALE * lanes + i],
                        its_risk = strand[STRAND_RISK * lanes + i];
            scale = its_scale > scale ? its_scale : scale;
            risk = its_risk > risk ? its_risk : risk;
        }
    }
    return (line_extremes){scale, risk};
}

double greater_error(double error, line_extremes a, line_extremes b)
{
    if (a.scale > MAX_LINE_SCALE || b.scale > MAX_LINE_SCALE)
        return INFINITY;
    const double theirs = a.risk * b.scale + a.scale * b.risk;
    return theirs > error ? theirs : error;
}

static float size_of_terms(const float *a, const float *b, range terms, int64_t lanes)
{
    float sums[2] = {0};
    int64_t at = (STRAND_HEADER + terms.first) * lanes;
    for (int64_t left = range_size(terms); left >= 2; left -= 2, at += 2 * lanes) {
        sums[0] += fabsf(a[at] * b[at]);
        sums[1] += fabsf(a[at + lanes] * b[at + lanes]);
    }
    return sums[0] + sums[1] + (range_size(terms) % 2 ? fabsf(a[at] * b[at]) : 0);
}

void sample_block(const matrix_job *job, const strand_product *block, const range lines[SIDES],
                  int64_t slot)
{
    const findings *found = job->found;
    const int64_t lanes = job->b.lanes, some = min64(found->sampled_terms, block->terms);
    for (int i = 0; i < SAMPLES; i++) {
        const int64_t row = found->at[i][ROWS] - lines[ROWS].first,
                      col = found->at[i][COLUMNS] - lines[COLUMNS].first;
        if (((uint64_t)row >= (uint64_t)block->rows.count) |
            ((uint64_t)col >= (uint64_t)block->cols.count))
            continue;
        const float *a = block->a.start + row / lanes * block->a.stride + row % lanes,
                    *b = block->b.start + col / lanes * block->b.stride + col % lanes;
        float size = size_of_terms(a, b, (range){0, some}, lanes);
        if (size == 0)
            size = size_of_terms(a, b, (range){some, block->terms}, lanes);
        found->sizes[slot * SAMPLES + i] +=
            (double)size * a[STRAND_SCALE * lanes] * b[STRAND_SCALE * lanes];
    }
}

/* It is over the median of the non-zero S no more than once in 1,000 times. */
static double sampled_median(const matrix_job *job)
{
    enum { LEAST_SAMPLE = 10 };
    double sizes[SAMPLES];
    int64_t count = 0;
    for (int i = 0; i < SAMPLES; i++) {
        double size = 0;
        for (int64_t slot = 0; slot < job->b.slots; slot++)
            size += job->found->sizes[slot * SAMPLES + i];
        sizes[count] = size;
        count += size > 0 && isfinite(size);
    }
    return count < LEAST_SAMPLE
               ? 0
               : quantile(sizes, count, 0.33 * (double)(count - LEAST_SAMPLE) / (double)count);
}

typedef struct {
    const matrix_job *job;
    double allowed_variance;
} redo_job;

static bool is_in_doubt(const redo_job *redo, int64_t task, int64_t index)
{
    return index < STRETCHES &&
           redo->job->found->variances[task * STRETCHES + index] > redo->allowed_variance;
}

static void redo_task(const void *shared, int64_t task, int thread)
{
    const redo_job *redo = shared;
    const matrix_blocking *b = &redo->job->b;
    const piece whole = piece_of_task(redo->job, task);
    for (int64_t i = 0; i < STRETCHES; i++) {
        if (!is_in_doubt(redo, task, i))
            continue;
        piece some = whole;
        some.lines[b->passing].first = stretch_of(b, &whole, i).first;
        while (is_in_doubt(redo, task, i + 1))
            i++;
        some.lines[b->passing].end = stretch_of(b, &whole, i).end;
        compute_piece(redo->job, &some, false, NULL, thread);
    }
}

void redo_doubtful_pieces(const matrix_job *job)
{
    const double allowance = guard_tolerance(&job->plan->task) * sampled_median(job);
    const redo_job redo = {job, allowance * allowance / (double)job->b.slots};
    const int64_t tasks = matrix_tasks(&job->b);
    bool any = false;
    for (int64_t i = 0; i < tasks * STRETCHES; i++)
        any = any || is_in_doubt(&redo, i / STRETCHES, i % STRETCHES);
    if (any)
        parallel_for(job->plan->cpu.threads, tasks, redo_task, &redo);
}
