#include "filter/fft.h"

#include <math.h>

#include "base/memory.h"
#include "filter/accuracy.h"
#include "filter/fp16_spectra.h"
#include "formats/raster.h"

#define LARGEST_PRIVATE_TILE (9 * MIB)

struct filter_fft {
    filter_method method;
    const filter_kernels *kernels;
    int64_t k;
    char *scratch, *roots, *spectra, *tiles; /* in one allocation, after the struct */
};

bool fft_tiles_are_private(const filter_method *m)
{
    return fft_tile_bytes(m) <= LARGEST_PRIVATE_TILE;
}

/* Strips are a row longer than they need be, which spreads them over the cache's sets. */
int64_t fft_tile_bytes(const filter_method *m)
{
    return 2 * (m->tile_h + 1) * m->tile_w * m->value_bytes;
}

static int64_t spectrum_bytes(const filter_method *m)
{
    return fft_tile_bytes(m) / (has_fp16_spectra(m) ? 2 : 1);
}

/* One tile keeps the image's spectrum while another takes each product, if there are several. */
static int64_t pair_bytes(const filter_method *m, int64_t k)
{
    return min64(k, 2) * fft_tile_bytes(m);
}

static int64_t work_floats(const filter_method *m)
{
    return 2 * m->tile_w * LINE;
}

/* After the work of some rows comes either as many rows of a filter, as floats, or sums of squares:
 * one for each strip, or for as many rows. */
static int64_t scratch_bytes(const filter_method *m)
{
    return float_bytes(work_floats(m) + max64(LINE * m->s, max64(m->tile_h, m->tile_w)));
}

/* One filter's turn on a pair. */
typedef struct {
    const filter_fft *fft;
    const fft_pair *pair;
    int64_t filter;
    char *spectrum, *product;
    char *narrowed; /* if not NULL, where a filter's own spectrum goes in 16 bits */
    bool weighs;
    float gain; /* 0 unless the filter's spectrum has 16 bits */
} tile_job;

static char *own_tiles(const filter_fft *fft, crew workers)
{
    return fft->tiles + workers.first_thread * pair_bytes(&fft->method, fft->k);
}

static char *after_work(const filter_fft *fft, int thread)
{
    return fft->scratch + thread * scratch_bytes(&fft->method) +
           float_bytes(work_floats(&fft->method));
}

static float *squares_of(const tile_job *job)
{
    return (float *)after_work(job->fft, job->pair->crew.first_thread);
}

static int64_t strip_bytes(const filter_fft *fft)
{
    return 2 * (fft->method.tile_h + 1) * fft->kernels->lanes * fft->method.value_bytes;
}

static fft_axis column_axis(const filter_fft *fft)
{
    const filter_method *m = &fft->method;
    return (fft_axis){m->tile_h, fft->roots + 2 * m->tile_w * m->value_bytes};
}

/* Of the results, or with the halos of the pixels. */
static fft_rows rows_of(const tile_job *job, bool of_pixels, int64_t y, int thread)
{
    const filter_method *m = &job->fft->method;
    const filter_block *b = &job->pair->block;
    const fft_detour *detour = job->pair->detour;
    const int64_t step = method_tile_cols(m), halo = of_pixels ? m->s - 1 : 0;
    char *const tile = of_pixels ? job->spectrum : job->product;
    return (fft_rows){
        .axis = {m->tile_w, job->fft->roots},
        .tile = tile + 2 * y * job->fft->kernels->lanes * m->value_bytes,
        .strip_stride = strip_bytes(job->fft) / m->value_bytes,
        .work = job->fft->scratch + (job->pair->crew.first_thread + thread) * scratch_bytes(m),
        .rows = b->rows + (of_pixels ? m->r - 1 : 0) - y,
        .cols = {min64(b->cols, step) + halo, b->cols > step ? b->cols - step + halo : 0},
        .row_stride = detour      ? detour->row_stride
                      : of_pixels ? b->in_row
                                  : b->out_row,
        .second_tile = step,
        .stream = b->past_cache && !detour,
        .weighs = job->weighs,
        .fill = job->pair->fill,
        .gain = job->gain};
}

static char *buffer_of(const fft_pair *pair, int thread)
{
    return pair->detour->buffers + (pair->crew.first_thread + thread) * pair->detour->buffer_bytes;
}

static void fetch_soon(fft_rows *rows, const fft_detour *detour, const char *plane, int64_t y,
                       int64_t stride)
{
    const int64_t cols = rows->cols[1] > 0 ? rows->second_tile + rows->cols[1] : rows->cols[0];
    rows->soon_bytes = cols * detour->value_bytes;
    rows->soon_stride = stride * detour->value_bytes;
    rows->soon = plane + y * rows->soon_stride;
}

static void transform_rows(const void *tile, int64_t item, int thread)
{
    const tile_job *job = tile;
    const fft_detour *detour = job->pair->detour;
    const int64_t lanes = job->fft->kernels->lanes, y = item * lanes;
    fft_rows rows = rows_of(job, true, y, thread);
    const char *in = job->pair->block.in;
    if (rows.rows > 0 && detour) {
        if (rows.rows > lanes)
            fetch_soon(&rows, detour, in, y + lanes, job->pair->block.in_row);
        rows.rows = min64(rows.rows, lanes);
        in = buffer_of(job->pair, thread);
        detour->fetch(detour->user, (range){y, y + rows.rows}, buffer_of(job->pair, thread));
    } else if (rows.rows > 0) {
        in += y * rows.row_stride * job->fft->method.value_bytes;
    }
    job->fft->kernels->rows_forward(&rows, in);
}

/* The first filter's turn also finishes the forward transform, while the strip is in cache. */
static void filter_strip(const void *tile, int64_t item, int thread)
{
    const tile_job *job = tile;
    const filter_fft *fft = job->fft;
    const int64_t at = item * strip_bytes(fft);
    fft_strip strip = {column_axis(fft), job->spectrum + at,
                       strip_bytes(fft) / fft->method.value_bytes,
                       .forward = !job->pair->columns_done, .gain = job->gain};
    if (job->product) {
        strip.spectrum = fft->spectra + job->filter * spectrum_bytes(&fft->method) +
                         (job->gain != 0 ? at / 2 : at);
        strip.to = job->product + at;
    }
    const float squares = fft->kernels->filter_strip(&strip);
    if (job->gain != 0)
        squares_of(job)[item] = squares;
}

static void restore_rows(const void *tile, int64_t item, int thread)
{
    const tile_job *job = tile;
    const filter_block *b = &job->pair->block;
    const fft_detour *detour = job->pair->detour;
    const range ys = block_range(item, job->fft->kernels->lanes, b->rows);
    fft_rows rows = rows_of(job, false, ys.first, thread);
    const int64_t offset =
        job->filter * b->out_filter + (rows.rows > 0 ? ys.first : 0) * b->out_row;
    char *const out = detour ? buffer_of(job->pair, thread)
                             : (char *)b->out + offset * job->fft->method.value_bytes;
    if (detour)
        fetch_soon(&rows, detour,
                   (char *)b->out + job->filter * b->out_filter * detour->value_bytes, ys.first,
                   b->out_row);
    const float squares = job->fft->kernels->rows_inverse(&rows, out);
    if (job->gain != 0 || job->weighs)
        squares_of(job)[item] = squares;
    if (detour)
        detour->deliver(detour->user, ys, out);
}

/* A detour may meet denormals. */
static void for_rows(const tile_job *job, int64_t rows, parallel_task *task)
{
    (job->pair->detour ? parallel_for_exact : parallel_for)(
        job->pair->crew.threads, ceil_div(rows, job->fft->kernels->lanes), task, job);
}

/* In order, so that the sum owes nothing to the threads. */
static double total_squares(const tile_job *job, int64_t lines)
{
    double total = 0;
    for (int64_t i = 0; i * job->fft->kernels->lanes < lines; i++)
        total += squares_of(job)[i];
    return total / job->gain / job->gain;
}

static tile_job multiply(fft_pair *pair, int64_t filter, float gain)
{
    const filter_fft *fft = pair->fft;
    const filter_method *m = &fft->method;
    tile_job job = {fft, pair, filter, own_tiles(fft, pair->crew), .gain = gain};
    job.product = job.spectrum + (filter + 1 < fft->k ? fft_tile_bytes(m) : 0);
    if (!pair->rows_done)
        for_rows(&job, m->tile_h, transform_rows);
    pair->rows_done = true;
    parallel_for(pair->crew.threads, m->tile_w / fft->kernels->lanes, filter_strip, &job);
    pair->columns_done = true;
    return job;
}

void fft_apply(fft_pair *pair, int64_t filter)
{
    const tile_job job = multiply(pair, filter, 0);
    for_rows(&job, pair->block.rows, restore_rows);
}

double fft_apply_and_weigh(fft_pair *pair, int64_t filter)
{
    const filter_method *m = &pair->fft->method;
    tile_job job = multiply(pair, filter, 0);
    job.weighs = true;
    for_rows(&job, m->tile_h, restore_rows);
    float most = 0;
    for (int64_t i = 0; i < m->tile_h / pair->fft->kernels->lanes; i++)
        most = squares_of(&job)[i] > most ? squares_of(&job)[i] : most;
    /* Squares may have been flushed to zero. */
    return sqrt((most + 2 * (double)m->tile_w * FLT_MIN) * (double)m->tile_w);
}

double fft_apply_fp16(fft_pair *pair, int64_t filter, double largest_result)
{
    const filter_method *m = &pair->fft->method;
    const tile_job job =
        multiply(pair, filter, (float)(1 / fmin(fmax(largest_result, 0x1p-120), 0x1p120)));
    const double whole = total_squares(&job, m->tile_w) * (double)(m->tile_h * m->tile_w);
    for_rows(&job, pair->block.rows, restore_rows);
    return fp16_circular_rms(m, whole, total_squares(&job, pair->block.rows));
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
    const filter_method *m = &job->fft->method;
    const filter_kernels *kernels = job->fft->kernels;
    const int64_t at = item * strip_bytes(job->fft);
    filter_strip(tile, item, thread);
    kernels->scale(job->spectrum + at, 2 * m->tile_h * kernels->lanes,
                   1 / (double)(m->tile_h * m->tile_w));
    if (job->narrowed)
        kernels->narrow((const float *)(job->spectrum + at), m->tile_h, job->narrowed + at / 2);
}

/* A filter is an image of doubles with one result. */
static void round_weights(const void *filter, range rows, void *buffer)
{
    const filter_block *b = filter;
    for (int64_t i = 0; i < range_size(rows) * b->in_row; i++)
        ((float *)buffer)[i] = (float)((const double *)b->in)[rows.first * b->in_row + i];
}

typedef struct {
    const filter_fft *fft;
    const double *weights;
} bank_job;

static void prepare_filter(const bank_job *bank, int64_t filter, crew workers)
{
    const filter_fft *fft = bank->fft;
    const filter_method *m = &fft->method;
    const filter_block block = {bank->weights + filter * m->r * m->s, .rows = 1, .cols = 1,
                                .in_row = m->s};
    const fft_detour rounding = {after_work(fft, 0), scratch_bytes(m), m->s,
                                 sizeof(double),     round_weights,    .user = &block};
    const fft_pair pair = {fft, workers, block, .detour = m->value_bytes == 4 ? &rounding : NULL};
    char *const kept = fft->spectra + filter * spectrum_bytes(m);
    const tile_job job = {fft, &pair,
                          .spectrum = has_fp16_spectra(m) ? own_tiles(fft, workers) : kept,
                          .narrowed = has_fp16_spectra(m) ? kept : NULL};
    parallel_for(workers.threads, m->tile_h / fft->kernels->lanes, transform_rows, &job);
    parallel_for(workers.threads, m->tile_w / fft->kernels->lanes, finish_spectrum_strip, &job);
}

static void prepare_filter_alone(const void *bank, int64_t filter, int thread)
{
    prepare_filter(bank, filter, (crew){1, thread});
}

enum { FFT, SCRATCH, ROOTS, SPECTRA, TILES, PARTS };

static void lay_out(const filter_method *m, int64_t k, int threads, int64_t start[PARTS + 1])
{
    const int64_t bytes[PARTS] = {
        [FFT] = sizeof(filter_fft),
        [SCRATCH] = threads * scratch_bytes(m),
        [ROOTS] = 2 * (m->tile_h + m->tile_w) * m->value_bytes,
        [SPECTRA] = k * spectrum_bytes(m),
        [TILES] = (fft_tiles_are_private(m) ? threads : 1) * pair_bytes(m, k),
    };
    place_parts(bytes, PARTS, start);
}

int64_t fft_bytes(const filter_method *m, int64_t k, int threads)
{
    int64_t start[PARTS + 1];
    lay_out(m, k, threads, start);
    return start[PARTS];
}

pleat_status fft_create(const cpu_team *cpu, const filter_method *m, const double *weights,
                        int64_t k, filter_fft **made, pleat_error *error)
{
    int64_t start[PARTS + 1];
    lay_out(m, k, cpu->threads, start);
    filter_fft *fft = *made = memory_alloc(start[PARTS]);
    if (!fft)
        return FAIL_MEMORY(error, start[PARTS], "preparing the filters");
    char *const memory = (char *)fft;
    *fft = (filter_fft){*m,
                        kernels_for_values(cpu, m->value_bytes),
                        k,
                        memory + start[SCRATCH],
                        memory + start[ROOTS],
                        memory + start[SPECTRA],
                        memory + start[TILES]};
    write_roots(fft->roots, m->tile_w, m->value_bytes);
    write_roots((char *)column_axis(fft).roots, m->tile_h, m->value_bytes);
    const bank_job bank = {fft, weights};
    const int64_t alone =
        has_fp16_spectra(m) && !fft_tiles_are_private(m) ? 0 : k - k % cpu->threads;
    parallel_for(cpu->threads, alone, prepare_filter_alone, &bank);
    for (int64_t filter = alone; filter < k; filter++)
        prepare_filter(&bank, filter, (crew){cpu->threads, 0});
    return PLEAT_OK;
}
