/* Filtering by FFT, with overlapping tiles. Filters are real, so two neighbouring tiles ride
 * through one complex transform as its two parts, and no real-input FFT is needed. */
#include <math.h>
#include <stdatomic.h>

#include "base/memory.h"
#include "filter/cpu_engine.h"
#include "filter/narrow.h"
#include "io/raster.h"

/* Each thread has a tile to itself up to this size. Beyond it, all work on the same one. */
#define LARGEST_PRIVATE_TILE (9 * MIB)

static bool tiles_are_private(const filter_method *m)
{
    return fft_tile_bytes(m) <= LARGEST_PRIVATE_TILE;
}

/* Strips are a row longer than they need be, which spreads them over the cache's sets. */
int64_t fft_tile_bytes(const filter_method *m)
{
    return 2 * (m->tile_h + 1) * m->tile_w * m->value_bytes;
}

int64_t fft_spectrum_bytes(const filter_method *m)
{
    return fft_tile_bytes(m) / (m->narrow ? 2 : 1);
}

/* One tile keeps the image's spectrum while another takes each product, if there may be several. */
static int64_t tiles_of_pair(const filter_method *m, int64_t k)
{
    return k > 1 || m->narrow ? 2 : 1;
}

int64_t fft_tile_count(const filter_method *m, int64_t k, int threads)
{
    return tiles_of_pair(m, k) * (tiles_are_private(m) ? threads : 1);
}

static int64_t work_floats(const filter_method *m)
{
    return 2 * m->tile_w * LINE;
}

/* After the work of a row come sums of squares: one for each strip, or for as many rows. */
int64_t fft_scratch_bytes(const filter_method *m)
{
    return float_bytes(work_floats(m) + (m->narrow ? max64(m->tile_h, m->tile_w) : 0));
}

/* One pair of tiles on its way. */
typedef struct {
    const filter_engine *e;
    int first_thread; /* whose scratch a lone thread uses */
    filter_block block;
    int64_t in_rows, in_cols[2];
    char *spectrum, *product;
    int64_t filter;
    atomic_bool *outliers;
    char *narrowed;     /* if not NULL, where a filter's spectrum goes in 16 bits */
    const char *factor; /* the filter's spectrum */
    bool transformed;   /* `spectrum` has been through both axes */
    float fill, gain;   /* the latter is 0 unless the factor has 16 bits */
} tile_job;

static char *own_tiles(const filter_engine *e, int first_thread)
{
    const filter_method *m = &e->method;
    return e->tiles + first_thread * tiles_of_pair(m, e->k) * fft_tile_bytes(m);
}

static float *squares_of(const tile_job *job)
{
    const filter_engine *e = job->e;
    return (float *)(e->scratch + job->first_thread * e->scratch_bytes) + work_floats(&e->method);
}

static int64_t strip_bytes(const filter_engine *e)
{
    return 2 * (e->method.tile_h + 1) * e->kernels->lanes * e->method.value_bytes;
}

static fft_axis column_axis(const filter_engine *e)
{
    return (fft_axis){e->method.tile_h, e->roots + 2 * e->method.tile_w * e->method.value_bytes};
}

static fft_rows rows_of(const tile_job *job, char *tile, int64_t y, int thread)
{
    const filter_engine *e = job->e;
    return (fft_rows){.axis = {e->method.tile_w, e->roots},
                      .tile = tile + 2 * y * e->kernels->lanes * e->method.value_bytes,
                      .strip_stride = strip_bytes(e) / e->method.value_bytes,
                      .work = e->scratch + (job->first_thread + thread) * e->scratch_bytes,
                      .second_tile = method_tile_cols(&e->method),
                      .fill = job->fill,
                      .gain = job->gain};
}

static void transform_rows(const void *tile, int64_t item, int thread)
{
    const tile_job *job = tile;
    const filter_engine *e = job->e;
    const int64_t y = item * e->kernels->lanes;
    fft_rows rows = rows_of(job, job->spectrum, y, thread);
    rows.rows = job->in_rows - y;
    rows.cols[0] = job->in_cols[0];
    rows.cols[1] = job->in_cols[1];
    rows.row_stride = job->block.in_row;
    const int64_t offset = rows.rows > 0 ? y * rows.row_stride * e->method.value_bytes : 0;
    if (e->kernels->rows_forward(&rows, (const char *)job->block.in + offset))
        *job->outliers = true;
}

/* The first filter's turn also finishes the forward transform, while the strip is in cache. */
static void filter_strip(const void *tile, int64_t item, int thread)
{
    const tile_job *job = tile;
    const filter_engine *e = job->e;
    const int64_t at = item * strip_bytes(e);
    fft_strip strip = {column_axis(e), job->spectrum + at, strip_bytes(e) / e->method.value_bytes,
                       .forward = !job->transformed, .gain = job->gain};
    if (job->product) {
        strip.spectrum = job->factor + (job->gain != 0 ? at / 2 : at);
        strip.to = job->product + at;
    }
    const float squares = e->kernels->filter_strip(&strip);
    if (job->gain != 0)
        squares_of(job)[item] = squares;
}

static void restore_rows(const void *tile, int64_t item, int thread)
{
    const tile_job *job = tile;
    const filter_block *b = &job->block;
    const int64_t y = item * job->e->kernels->lanes;
    fft_rows rows = rows_of(job, job->product, y, thread);
    rows.rows = b->rows - y;
    rows.cols[0] = min64(b->cols, rows.second_tile);
    rows.cols[1] = b->cols - rows.cols[0];
    rows.row_stride = b->out_row;
    rows.stream = b->past_cache;
    const int64_t offset = job->filter * b->out_filter + y * b->out_row;
    const float squares =
        job->e->kernels->rows_inverse(&rows, (char *)b->out + offset * job->e->method.value_bytes);
    if (job->gain != 0)
        squares_of(job)[item] = squares;
}

void write_roots(void *roots, int64_t n, int value_bytes)
{
    for (int64_t j = 0; j < n; j++) {
        const double angle = -2 * M_PI * (double)(2 * j > n ? j - n : j) / (double)n;
        set_real_at(roots, value_bytes, 2 * j, cos(angle));
        set_real_at(roots, value_bytes, 2 * j + 1, sin(angle));
    }
}

/* The inverse transforms are unscaled, so the filters' spectra carry the factor. */
static void finish_spectrum_strip(const void *tile, int64_t item, int thread)
{
    const tile_job *job = tile;
    const filter_method *m = &job->e->method;
    const int64_t at = item * strip_bytes(job->e);
    filter_strip(tile, item, thread);
    job->e->kernels->scale(job->spectrum + at, 2 * m->tile_h * job->e->kernels->lanes,
                           1 / (double)(m->tile_h * m->tile_w));
    if (job->narrowed)
        job->e->kernels->narrow((const float *)(job->spectrum + at), m->tile_h,
                                job->narrowed + at / 2);
}

static void transform_filter(const filter_engine *e, int64_t filter, char *spectrum, char *narrowed,
                             int threads, int first_thread)
{
    const filter_method *m = &e->method;
    atomic_bool unused;
    const tile_job job = {
        .e = e,
        .first_thread = first_thread,
        .block = {.in = e->weights + filter * m->r * m->s * m->value_bytes, .in_row = m->s},
        .in_rows = m->r,
        .in_cols = {m->s, 0},
        .spectrum = spectrum,
        .narrowed = narrowed,
        .outliers = &unused};
    parallel_for(threads, m->tile_h / e->kernels->lanes, transform_rows, &job);
    parallel_for(threads, m->tile_w / e->kernels->lanes, finish_spectrum_strip, &job);
}

static void prepare_filter(const filter_engine *e, int64_t filter, int threads, int first_thread)
{
    const filter_method *m = &e->method;
    char *const kept = e->spectra + filter * fft_spectrum_bytes(m);
    transform_filter(e, filter, m->narrow ? own_tiles(e, first_thread) : kept,
                     m->narrow ? kept : NULL, threads, first_thread);
}

static void prepare_filter_alone(const void *engine, int64_t filter, int thread)
{
    prepare_filter(engine, filter, 1, thread);
}

void fft_prepare(const filter_engine *e)
{
    const filter_method *m = &e->method;
    write_roots(e->roots, m->tile_w, m->value_bytes);
    write_roots((char *)column_axis(e).roots, m->tile_h, m->value_bytes);
    const int64_t alone = m->narrow && !tiles_are_private(m) ? 0 : e->k - e->k % e->threads;
    parallel_for(e->threads, alone, prepare_filter_alone, e);
    for (int64_t filter = alone; filter < e->k; filter++)
        prepare_filter(e, filter, e->threads, 0);
}

/* In order, so that the sum owes nothing to the threads. */
static double total_squares(const tile_job *job, int64_t count)
{
    double total = 0;
    for (int64_t i = 0; job->gain != 0 && i < count; i++)
        total += squares_of(job)[i];
    return total;
}

/* Returns false if the factor's 16 bits may not have been enough. */
static bool apply_factor(tile_job *job, int threads)
{
    const filter_method *m = &job->e->method;
    const int64_t lanes = job->e->kernels->lanes;
    const int64_t strips = m->tile_w / lanes, runs = ceil_div(job->block.rows, lanes);
    parallel_for(threads, strips, filter_strip, job);
    job->transformed = true;
    const double whole = total_squares(job, strips) * (double)(m->tile_h * m->tile_w);
    parallel_for(threads, runs, restore_rows, job);
    const double kept = total_squares(job, runs);
    /* Tiny sums may have lost their terms to underflow. */
    return job->gain == 0 ||
           (kept < 0x1p-60 ? pixels_are_zero(m, &job->block) : is_accurate(whole, kept));
}

static void apply_in_floats(tile_job *job, int threads)
{
    const float gain = job->gain;
    transform_filter(job->e, job->filter, job->product, NULL, threads, job->first_thread);
    job->factor = job->product;
    job->gain = 0;
    apply_factor(job, threads);
    job->gain = gain;
}

typedef struct {
    const filter_engine *e;
    const filter_block *block;
    atomic_bool *outliers;
} block_job;

static void filter_pair(const block_job *all, int64_t index, int threads, int first_thread)
{
    const filter_engine *e = all->e;
    const filter_method *m = &e->method;
    const int64_t lanes = e->kernels->lanes, cols = method_tile_cols(m);
    const filter_block b =
        block_part(m, all->block, pair_rows(m, all->block, index), pair_cols(m, all->block, index));
    atomic_bool outliers = false;
    tile_job job = {
        .e = e,
        .first_thread = first_thread,
        .block = b,
        .in_rows = b.rows + m->r - 1,
        .in_cols = {min64(b.cols, cols) + m->s - 1, b.cols > cols ? b.cols - cols + m->s - 1 : 0},
        .spectrum = own_tiles(e, first_thread),
        .outliers = &outliers};
    if (m->narrow) {
        const pixel_sample sample = sample_pixels(m, &b);
        job.fill = sample.mean;
        job.gain = sample.largest > 0x1p-120F ? 1 / sample.largest : 1;
    }
    parallel_for(threads, m->tile_h / lanes, transform_rows, &job);
    for (; job.filter < e->k; job.filter++) {
        job.product = job.spectrum + (job.filter + 1 < e->k || m->narrow ? fft_tile_bytes(m) : 0);
        job.factor = e->spectra + job.filter * fft_spectrum_bytes(m);
        if ((m->narrow && outliers) || !apply_factor(&job, threads))
            apply_in_floats(&job, threads);
    }
    if (outliers) {
        restore_outliers(e, &b, threads, (int64_t *)(e->scratch + first_thread * e->scratch_bytes));
        *all->outliers = true;
    }
}

static void filter_pair_alone(const void *job, int64_t index, int thread)
{
    filter_pair(job, index, 1, thread);
}

/* Threads take a pair each, and share those that are left over, unless they are tiny. */
bool run_fft(const filter_engine *e, const filter_block *block)
{
    const filter_method *m = &e->method;
    atomic_bool outliers = false;
    const block_job job = {e, block, &outliers};
    const int64_t pairs = block_pairs(m, block);
    const int64_t alone = !tiles_are_private(m)           ? 0
                          : fft_tile_bytes(m) < 256 * KIB ? pairs
                                                          : pairs - pairs % e->threads;
    parallel_for(e->threads, alone, filter_pair_alone, &job);
    for (int64_t index = alone; index < pairs; index++)
        filter_pair(&job, index, e->threads, 0);
    return outliers;
}
