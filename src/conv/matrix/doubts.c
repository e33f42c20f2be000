/* The guard of a product in trios. Gathering has measured every line, which gives an estimate of
 * the errors. A sample of the results gives a value under the median S. Where the errors may be too
 * large for that, or a value is not finite, the plain sum is run after all. */
#include <math.h>

#include "base/random.h"
#include "conv/guard/internal.h"
#include "conv/matrix/matrix.h"

int64_t findings_floats(const matrix_blocking *b)
{
    return round_up(2 * (b->slots * SAMPLES + matrix_tasks(b) * STRETCHES), LINE);
}

findings findings_start(const matrix_job *job, float *memory)
{
    /* A sampled term takes as long as so many of the product's, and all get a share of its time.
     * But some terms of each sum always count, and all of a short one. */
    const double slowness = 96, share = 0.015,
                 least = fmax(0.125, 128 / (double)job->product.terms);
    const product_side *sides = job->product.sides;
    const double affordable =
        share * (double)sides[ROWS].count * (double)sides[COLUMNS].count / (slowness * SAMPLES);
    findings found = {.sampled_terms =
                          (int64_t)ceil((double)job->b.terms * fmin(fmax(affordable, least), 1)),
                      .sizes = (double *)memory,
                      .variances = (double *)memory + job->b.slots * SAMPLES};
    rng r = rng_stream(0, RNG_SYNTHETIC, 0);
    const int held = job->b.held, passing = job->b.passing;
    for (int i = 0; i < SAMPLES; i++) {
        found.at[i][held] = rng_below(&r, sides[held].count);
        found.at[i][passing] =
            (i * sides[passing].count + rng_below(&r, sides[passing].count)) / SAMPLES;
    }
    return found;
}

watch watch_start(const matrix_job *job, const piece *p)
{
    watch w = {.job = job, .piece = p, .stretch_lines = range_size(stretch_of(&job->b, p, 0))};
    for (int i = 0; i < SAMPLES; i++) {
        const int64_t *at = job->found->at[i];
        bool inside = true;
        for (int side = 0; side < SIDES; side++)
            inside &= (at[side] >= p->lines[side].first) & (at[side] < p->lines[side].end);
        w.samples[w.count] = i;
        w.count += inside;
    }
    return w;
}

static float size_of_terms(const float *a, const float *b, range terms, int64_t lanes)
{
    float sums[2] = {0};
    int64_t at = terms.first * lanes;
    for (int64_t left = range_size(terms); left >= 2; left -= 2, at += 2 * lanes) {
        sums[0] += fabsf(a[at] * b[at]);
        sums[1] += fabsf(a[at + lanes] * b[at + lanes]);
    }
    return sums[0] + sums[1] + (range_size(terms) % 2 ? fabsf(a[at] * b[at]) : 0);
}

/* No more than the block's share of the S of a result, and 0 only if that is. */
static double size_of_result(const matrix_job *job, const strand_product *m,
                             const int64_t at[SIDES])
{
    const int64_t lanes = job->b.lanes, some = min64(job->found->sampled_terms, m->terms);
    const float *a = m->a.start + at[ROWS] / m->a.lines * m->a.stride + at[ROWS] % m->a.lines,
                *b = m->b.start + at[COLUMNS] / lanes * m->b.stride + at[COLUMNS] % lanes;
    float size = size_of_terms(a, b, (range){0, some}, lanes);
    if (size == 0)
        size = size_of_terms(a, b, (range){some, m->terms}, lanes);
    return m->trios ? (double)size * a[STRAND_SCALE * lanes] * b[STRAND_SCALE * lanes] : size;
}

static line_extremes side_extremes(const matrix_blocking *b, const strand_product *m, int side)
{
    return side == ROWS ? b->kernels->extremes(&m->a, m->rows.count)
                        : b->kernels->extremes(&m->b, m->cols.count);
}

void watch_strip(watch *w, const strand_product *m, range strip)
{
    const matrix_blocking *b = &w->job->b;
    const range all = w->piece->lines[b->passing];
    if (strip.first == all.first)
        w->next = 0;
    for (; w->next < w->count; w->next++) {
        const int64_t *sample = w->job->found->at[w->samples[w->next]];
        if (sample[b->passing] >= strip.end)
            break;
        int64_t at[SIDES];
        at[b->held] = sample[b->held] - w->piece->lines[b->held].first;
        at[b->passing] = sample[b->passing] - strip.first;
        w->sizes[w->next] += size_of_result(w->job, m, at);
    }
    if (!m->trios)
        return;
    if (strip.first == all.first)
        w->held = side_extremes(b, m, b->held);
    const line_extremes held = w->held, passing = side_extremes(b, m, b->passing);
    const double error =
        held.scale > MAX_LINE_SCALE || passing.scale > MAX_LINE_SCALE
            ? INFINITY
            : (double)held.risk * passing.scale + (double)held.scale * passing.risk;
    w->worst = error > w->worst ? error : w->worst;
    if (strip.end == all.end || (strip.end - all.first) % w->stretch_lines == 0) {
        w->variances[(strip.first - all.first) / w->stretch_lines] += w->worst * w->worst;
        w->worst = 0;
    }
}

bool watch_foresees_doubt(const watch *w)
{
    double sizes[SAMPLES], variance = 0;
    int64_t count = 0;
    for (int i = 0; i < w->count; i++) {
        sizes[count] = w->sizes[i];
        count += w->sizes[i] > 0 && isfinite(w->sizes[i]);
    }
    for (int i = 0; i < STRETCHES; i++)
        variance = fmax(variance, w->variances[i]);
    /* Errors grow with the root of the blocks, and S with their count. */
    const double allowance =
        0.7 * guard_tolerance(&w->job->plan->task) * quantile(sizes, count, 0.25);
    return count > 0 && variance > allowance * allowance * (double)w->job->b.blocks;
}

void watch_finish(const watch *w, int64_t task)
{
    const findings *found = w->job->found;
    for (int i = 0; i < w->count; i++)
        found->sizes[w->piece->slot * SAMPLES + w->samples[i]] = w->sizes[i];
    memcpy(found->variances + task * STRETCHES, w->variances, sizeof w->variances);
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
