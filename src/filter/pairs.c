/* Filtering a block by FFT, with overlapping tiles. Most pairs of tiles take one plain transform
 * and a few direct sums. The others are taken in layers, once there is memory for that. */
#include <stdatomic.h>

#include "base/memory.h"
#include "filter/fp16_spectra.h"
#include "filter/layers.h"

typedef struct block_job block_job;
typedef void pair_task(const block_job *job, int64_t pair, crew workers);

struct block_job {
    const filter_engine *e;
    const filter_block *block;
    const double *circular_rms;
    int64_t *pairs, count; /* that are not done */
    bool *wanted;          /* [pair][filter]: not done */
    atomic_bool *met_outliers;
    pair_task *task;
};

static void settle_rows(const void *results, int64_t item, int thread)
{
    const claim *c = results;
    const filter_block *b = &c->pair->block;
    const plane_rows rows = group_at(result_groups(b, CELL), item);
    for (int64_t x = 0; x < b->cols; x += CELL)
        for (int64_t y = rows.first; y < rows.end && !cell_is_proven(c, rows.z, y, x); y++)
            sum_directly(c->pair, c->filter, rows.z, y, x, unproven_results(c, rows.z, y, x, 0));
}

static bool can_settle(pair_survey *pair, const claim *c)
{
    if (unproven_cells(c) == 0)
        return true;
    fetch_pixels(pair);
    return is_cheap_to_settle(c);
}

/* These three compute a filter's results and set what the claim needs, or return false. */

static bool apply_plainly(pair_survey *pair, fft_pair *transform, claim *c, error_terms terms)
{
    c->enough = least_magnitudes(&c->pair->e->method, fft_error(terms));
    if (!can_settle(pair, c))
        return false;
    if (transform->fft)
        fft_apply(transform, c->filter);
    return true;
}

/* Where products cancel, results are far smaller than they could be, and so is the error. */
static bool apply_and_weigh(pair_survey *pair, fft_pair *transform, claim *c, error_terms terms)
{
    const filter_method *m = &c->pair->e->method;
    const double gain = fft_gain(transform->fft, c->filter);
    const double usual_norm = terms.noise * sqrt((double)(4 * m->tile_w));
    const double hoped = c->enough =
        least_magnitudes(m, fft_error(with_row_norm(m, terms, usual_norm, gain)));
    if (!can_settle(pair, c))
        return false;
    const double norm = fft_apply_and_weigh(transform, c->filter);
    c->enough = least_magnitudes(m, fft_error(with_row_norm(m, terms, norm, gain)));
    return c->enough <= hoped || can_settle(pair, c);
}

static bool apply_fp16(pair_survey *pair, fft_pair *transform, claim *c, error_terms terms,
                       double rms)
{
    if (transform->fft)
        rms = fft_apply_fp16(transform, c->filter, terms.peak);
    /* Rounding leaves noise, and where a spectrum is regular also copies of the highest result.
     * Another device rounds three spectra, and the CPU one. */
    const double rounding = 0x1p-11 * (4 * rms + (transform->fft ? 0.5 : 1.5) * terms.peak);
    c->enough = (fft_error(terms) + rounding) / FP16_TOLERANCE;
    return isfinite(c->enough) && can_settle(pair, c);
}

/* Returns whether one transform served. */
static bool try_plainly(pair_survey *pair, fft_pair *transform, int64_t filter, double rms)
{
    const filter_method *m = &pair->e->method;
    const error_terms terms = error_terms_of(pair, filter, &pair->pixels, 1, m->value_bytes);
    if (isinf(terms.flushed))
        return false;
    claim c = claim_of(pair, filter, 1, (marks){0});
    c.enough = least_magnitudes(m, fft_error(terms));
    const bool weighs = transform->fft && m->value_bytes == 4 && !c.one_sign && unproven_cells(&c);
    if (!(has_fp16_spectra(m) ? apply_fp16(pair, transform, &c, terms, rms)
          : weighs            ? apply_and_weigh(pair, transform, &c, terms)
                              : apply_plainly(pair, transform, &c, terms)))
        return false;
    if (unproven_cells(&c) > 0)
        parallel_for_exact(pair->crew.threads, group_count(result_groups(&pair->block, CELL)),
                           settle_rows, &c);
    return true;
}

static void try_layers(const block_job *job, int64_t index, pair_survey *pair)
{
    bool *const wanted = job->wanted + index * job->e->k;
    if (!memchr(wanted, true, (size_t)job->e->k))
        return;
    fetch_pixels(pair);
    if (filter_in_layers(pair, wanted))
        memset(wanted, 0, (size_t)job->e->k * sizeof *wanted);
}

static void take_plainly(const block_job *job, int64_t index, crew workers)
{
    const filter_engine *e = job->e;
    const filter_method *m = &e->method, wide = widened(m);
    const filter_block block = pair_block(m, job->block, index);
    fft_pair transform = {e->fft, workers, block,
                          .fill = has_fp16_spectra(m) ? sampled_mean(m, &block) : 0};
    pair_survey pair = survey_pair(e, workers, &block, e->fft ? &transform : NULL);
    if (!pair.finite)
        *job->met_outliers = true;
    for (int64_t filter = 0, at = index * e->k; filter < e->k; filter++, at++)
        job->wanted[at] =
            !pair.finite ||
            !try_plainly(&pair, &transform, filter, job->circular_rms ? job->circular_rms[at] : 0);
    if (e->layer_room && fft_tiles_are_private(&wide) == fft_tiles_are_private(m))
        try_layers(job, index, &pair);
}

static void take_in_layers(const block_job *job, int64_t index, crew workers)
{
    const filter_block block = pair_block(&job->e->method, job->block, index);
    pair_survey pair = survey_pair(job->e, workers, &block, NULL);
    try_layers(job, index, &pair);
}

static void take_alone(const void *block, int64_t item, int thread)
{
    const block_job *job = block;
    job->task(job, job->pairs[item], (crew){1, thread});
}

/* Threads take a pair each, and share those that are left over, unless they are tiny. Leaves the
 * pairs that are not done. */
static void take_pairs(block_job *job, const filter_method *m, pair_task *task)
{
    const int threads = job->e->cpu.threads;
    const int64_t count = job->count, k = job->e->k;
    const int64_t alone = !fft_tiles_are_private(m)       ? 0
                          : fft_tile_bytes(m) < 256 * KIB ? count
                                                          : count - count % threads;
    job->task = task;
    parallel_for_exact(threads, alone, take_alone, job);
    for (int64_t i = alone; i < count; i++)
        task(job, job->pairs[i], (crew){threads, 0});
    job->count = 0;
    for (int64_t i = 0; i < count; i++)
        if (memchr(job->wanted + job->pairs[i] * k, true, (size_t)k))
            job->pairs[job->count++] = job->pairs[i];
}

static pleat_status take_all(filter_engine *e, block_job *job, pleat_error *error)
{
    const filter_method wide = widened(&e->method);
    const int64_t room = source_room_bytes(&e->method, e->cpu.threads);
    if (!job->block->in && !e->source_room && !(e->source_room = memory_alloc(room)))
        return FAIL_MEMORY(error, room, "a band of the image");
    take_pairs(job, &e->method, take_plainly);
    if (job->count > 0 && !e->layer_room)
        TRY(layer_room_create(e, &e->layer_room, error));
    take_pairs(job, &wide, take_in_layers);
    if (job->count > 0)
        TRY(fft_create(&e->cpu, &wide, e->exact, e->k, &e->wide_fft, error));
    take_pairs(job, &wide, take_in_layers);
    return PLEAT_OK;
}

pleat_status run_fft(filter_engine *e, const filter_block *block, const double *circular_rms,
                     bool *met_outliers, pleat_error *error)
{
    const int64_t count = block_pairs(&e->method, block);
    const int64_t bytes = count * ((int64_t)sizeof(int64_t) + e->k);
    int64_t *const pairs = memory_alloc(bytes);
    if (!pairs)
        return FAIL_MEMORY(error, bytes, "a band of the result");
    for (int64_t i = 0; i < count; i++)
        pairs[i] = i;
    atomic_bool met = false;
    block_job job = {
        e, block, circular_rms, pairs, count, (bool *)(pairs + count), .met_outliers = &met};
    const pleat_status status = take_all(e, &job, error);
    free(pairs);
    *met_outliers |= met;
    return status;
}

int64_t fft_reserve_bytes(const filter_method *m, int64_t k, int threads)
{
    const filter_method wide = widened(m);
    return layer_room_bytes(m, k, threads) +
           (m->value_bytes == 4 ? fft_bytes(&wide, k, threads) : 0);
}
