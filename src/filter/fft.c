#include "filter/fft.h"

#include <math.h>

#include "base/memory.h"
#include "filter/accuracy.h"
#include "filter/fp16_spectra.h"
#include "formats/raster.h"
#include "kernels/filter_depth.h"
#include "kernels/filter_radix.h"

#define LARGEST_PRIVATE_TILE (9 * MIB)

struct filter_fft {
    filter_method method;
    const filter_kernels *kernels;
    const depth_kernels *deep;
    int64_t k;
    /* In one allocation, after the struct: */
    char *scratch, *roots, *spectra, *tiles;
    double *gains;
};

bool fft_tiles_are_private(const filter_method *m)
{
    return fft_tile_bytes(m) <= LARGEST_PRIVATE_TILE;
}

/* Strips are a row longer than they need be, which spreads them over the cache's sets. */
static int64_t plane_bytes(const filter_method *m)
{
    return 2 * (m->tile_h + 1) * m->tile_w * m->value_bytes;
}

int64_t fft_tile_bytes(const filter_method *m)
{
    return method_planes(m) * plane_bytes(m);
}

static int64_t spectrum_bytes(const filter_method *m)
{
    return m->t * plane_bytes(m) / (has_fp16_spectra(m) ? 2 : 1);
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
 * one for each strip, or for as many rows of a plane. */
static int64_t scratch_bytes(const filter_method *m)
{
    return float_bytes(work_floats(m) + max64(LINE * m->s, max64(m->depth * m->tile_h, m->tile_w)));
}

/* One filter's turn on a pair. Spectra are [strip][plane][row][real, imaginary][lane]. */
typedef struct {
    const filter_fft *fft;
    const fft_pair *pair;
    int64_t filter;
    char *spectrum, *product;
    int64_t planes; /* that those have room for */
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

/* In one plane. */
static int64_t strip_bytes(const filter_fft *fft)
{
    return 2 * (fft->method.tile_h + 1) * fft->kernels->lanes * fft->method.value_bytes;
}

static int64_t row_roots_bytes(const filter_method *m)
{
    return (lane_roots_start(m->tile_w) + 2 * m->tile_w) * m->value_bytes;
}

static fft_axis column_axis(const filter_fft *fft)
{
    return (fft_axis){fft->method.tile_h, fft->roots + row_roots_bytes(&fft->method)};
}

/* Of the results, or with the halos of the pixels. */
static fft_rows rows_of(const tile_job *job, bool of_pixels, int64_t z, int64_t y, int thread)
{
    const filter_method *m = &job->fft->method;
    const filter_block *b = &job->pair->block;
    const int64_t step = method_tile_cols(m), halo = of_pixels ? m->s - 1 : 0;
    char *const tile = (of_pixels ? job->spectrum : job->product) + z * strip_bytes(job->fft);
    return (fft_rows){
        .axis = {m->tile_w, job->fft->roots},
        .tile = tile + 2 * y * job->fft->kernels->lanes * m->value_bytes,
        .strip_stride = job->planes * strip_bytes(job->fft) / m->value_bytes,
        .work = job->fft->scratch + (job->pair->crew.first_thread + thread) * scratch_bytes(m),
        .rows = b->rows + (of_pixels ? m->r - 1 : 0) - y,
        .cols = {min64(b->cols, step) + halo, b->cols > step ? b->cols - step + halo : 0},
        .second_tile = step,
        .weighs = job->weighs,
        .fill = job->pair->fill,
        .gain = job->gain};
}

static char *buffer_of(const fft_pair *pair, int thread)
{
    return pair->detour->buffers + (pair->crew.first_thread + thread) * pair->detour->buffer_bytes;
}

static void fetch_soon(fft_rows *rows, memory_rows soon, int64_t skipped)
{
    rows->soon = soon.start ? (const char *)soon.start + skipped * soon.stride_bytes : NULL;
    rows->soon_bytes = soon.bytes;
    rows->soon_stride = soon.stride_bytes;
}

/* Up to CELL rows. */
static void transform_group(const tile_job *job, plane_rows group, memory_rows pixels,
                            memory_rows soon, int thread)
{
    for (int64_t y = group.first; y < group.end; y += job->fft->kernels->lanes) {
        fft_rows rows = rows_of(job, true, group.z, y, thread);
        rows.rows = min64(rows.rows, job->fft->kernels->lanes);
        rows.row_stride = pixels.stride_bytes / job->fft->method.value_bytes;
        fetch_soon(&rows, soon, y - group.first);
        const int64_t skipped = rows.rows > 0 ? y - group.first : 0;
        job->fft->kernels->rows_forward(&rows,
                                        (const char *)pixels.start + skipped * pixels.stride_bytes);
    }
}

row_groups fft_row_groups(const fft_pair *pair)
{
    const filter_method *m = &pair->fft->method;
    return (row_groups){pair->block.planes + m->t - 1, m->tile_h, CELL};
}

typedef struct {
    tile_job job;
    plane_rows group;
    memory_rows pixels, soon;
    int thread;
} lone_group;

static void transform_lone_group(const void *group, int64_t item, int thread)
{
    const lone_group *g = group;
    transform_group(&g->job, g->group, g->pixels, g->soon, g->thread);
}

/* A loop of one item is what flushes denormals. */
void fft_take_rows(const fft_pair *pair, plane_rows rows, memory_rows pixels, memory_rows soon,
                   int thread)
{
    const tile_job job = {pair->fft, pair, .spectrum = own_tiles(pair->fft, pair->crew),
                          .planes = method_planes(&pair->fft->method)};
    parallel_for(1, 1, transform_lone_group, &(lone_group){job, rows, pixels, soon, thread});
}

static void transform_rows(const void *tile, int64_t item, int thread)
{
    const tile_job *job = tile;
    const filter_method *m = &job->fft->method;
    const filter_block *b = &job->pair->block;
    const fft_detour *detour = job->pair->detour;
    const plane_rows group = group_at(fft_row_groups(job->pair), item);
    const int64_t left = b->rows + m->r - 1 - group.first;
    const int64_t size = detour ? detour->value_bytes : m->value_bytes;
    const char *const first =
        (const char *)b->in +
        (left > 0 ? group.z * b->in_plane + group.first * b->in_row : 0) * size;
    memory_rows pixels = {first, (b->cols + m->s - 1) * size, b->in_row * size}, soon = pixels;
    soon.start = left >= (int64_t)2 * CELL ? first + CELL * soon.stride_bytes : NULL;
    if (left > 0 && detour) {
        pixels = (memory_rows){buffer_of(job->pair, thread),
                               .stride_bytes = detour->row_stride * m->value_bytes};
        detour->fetch(detour->user,
                      (plane_rows){group.z, group.first, group.first + min64(left, CELL)},
                      buffer_of(job->pair, thread));
    }
    transform_group(job, group, pixels, soon, thread);
}

static void filter_stack(const tile_job *job, int64_t strip)
{
    const filter_fft *fft = job->fft;
    const int64_t bytes = strip_bytes(fft), at = strip * job->planes * bytes;
    const fft_axis axis = column_axis(fft);
    const int64_t stride = bytes / fft->method.value_bytes, planes = job->pair->block.planes;
    for (int64_t z = 0; !job->pair->columns_done && z < planes + fft->method.t - 1; z++)
        fft->kernels->filter_strip(
            &(fft_strip){axis, job->spectrum + at + z * bytes, stride, .forward = true});
    if (job->product)
        fft->deep->filter_stack(&(fft_stack){axis, job->spectrum + at,
                                             fft->spectra +
                                                 job->filter * spectrum_bytes(&fft->method) +
                                                 strip * fft->method.t * bytes,
                                             job->product + at, planes, fft->method.t, stride});
}

/* The first filter's turn also finishes the forward transform, while the strip is in cache. */
static void filter_strip(const void *tile, int64_t item, int thread)
{
    const tile_job *job = tile;
    const filter_fft *fft = job->fft;
    if (job->planes > 1) {
        filter_stack(job, item);
        return;
    }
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

/* Weighing takes the rows that are not kept too. */
static row_groups restored_groups(const tile_job *job)
{
    const filter_block *b = &job->pair->block;
    return (row_groups){b->planes, job->weighs ? job->fft->method.tile_h : b->rows,
                        job->fft->kernels->lanes};
}

static void restore_rows(const void *tile, int64_t item, int thread)
{
    const tile_job *job = tile;
    const filter_block *b = &job->pair->block;
    const fft_detour *detour = job->pair->detour;
    const plane_rows group = group_at(restored_groups(job), item);
    fft_rows rows = rows_of(job, false, group.z, group.first, thread);
    const int64_t size = detour ? detour->value_bytes : job->fft->method.value_bytes;
    char *out = (char *)b->out + size * (job->filter * b->out_filter + group.z * b->out_plane +
                                         (rows.rows > 0 ? group.first : 0) * b->out_row);
    rows.row_stride = detour ? detour->row_stride : b->out_row;
    rows.stream = b->past_cache && !detour;
    if (detour) {
        fetch_soon(&rows, (memory_rows){out, b->cols * size, b->out_row * size}, 0);
        out = buffer_of(job->pair, thread);
    }
    const float squares = job->fft->kernels->rows_inverse(&rows, out);
    if (job->gain != 0 || job->weighs)
        squares_of(job)[item] = squares;
    if (detour)
        detour->deliver(detour->user, group, out);
}

/* A detour may meet denormals. */
static void for_rows(const tile_job *job, row_groups groups, parallel_task *task)
{
    (job->pair->detour ? parallel_for_exact : parallel_for_nearby)(job->pair->crew.threads,
                                                                   group_count(groups), task, job);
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
    tile_job job = {
        fft, pair, filter, own_tiles(fft, pair->crew), .planes = method_planes(m), .gain = gain};
    job.product = job.spectrum + (filter + 1 < fft->k ? fft_tile_bytes(m) : 0);
    if (!pair->rows_done)
        for_rows(&job, fft_row_groups(pair), transform_rows);
    pair->rows_done = true;
    parallel_for_nearby(pair->crew.threads, m->tile_w / fft->kernels->lanes, filter_strip, &job);
    pair->columns_done = true;
    return job;
}

void fft_apply(fft_pair *pair, int64_t filter)
{
    const tile_job job = multiply(pair, filter, 0);
    for_rows(&job, restored_groups(&job), restore_rows);
}

double fft_apply_and_weigh(fft_pair *pair, int64_t filter)
{
    const filter_method *m = &pair->fft->method;
    tile_job job = multiply(pair, filter, 0);
    job.weighs = true;
    for_rows(&job, restored_groups(&job), restore_rows);
    float most = 0;
    for (int64_t i = 0; i < group_count(restored_groups(&job)); i++)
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
    for_rows(&job, restored_groups(&job), restore_rows);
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

static void write_row_roots(const filter_fft *fft)
{
    const int size = fft->method.value_bytes;
    const int64_t n = fft->method.tile_w, lanes = fft->kernels->lanes;
    write_roots(fft->roots, n, size);
    for (int64_t point = 0, at = lane_roots_start(n); point < n / lanes; point++) {
        const int64_t frequency = frequency_at(point, n / lanes);
        for (int64_t i = 0; i < 2 * lanes; i++)
            set_real_at(fft->roots, size, at++,
                        real_at(fft->roots, size, i % lanes * frequency * 2 + i / lanes));
    }
}

/* The inverse transforms are unscaled, so the filters' spectra carry the factor. */
static void finish_spectrum_strip(const void *tile, int64_t item, int thread)
{
    const tile_job *job = tile;
    const filter_method *m = &job->fft->method;
    const filter_kernels *kernels = job->fft->kernels;
    const int64_t at = item * m->t * strip_bytes(job->fft);
    filter_strip(tile, item, thread);
    for (int64_t z = 0; z < m->t; z++)
        kernels->scale(job->spectrum + at + z * strip_bytes(job->fft),
                       2 * m->tile_h * kernels->lanes, 1 / (double)(m->tile_h * m->tile_w));
    if (job->narrowed)
        kernels->narrow((const float *)(job->spectrum + at), m->tile_h, job->narrowed + at / 2);
}

/* A filter is an image of doubles with one result. */
static void round_weights(const void *filter, plane_rows rows, void *buffer)
{
    const filter_block *b = filter;
    const double *const from =
        (const double *)b->in + rows.z * b->in_plane + rows.first * b->in_row;
    for (int64_t i = 0; i < (rows.end - rows.first) * b->in_row; i++)
        ((float *)buffer)[i] = (float)from[i];
}

/* Of a 3-D filter's spectra in floats. */
static double gain_of(const filter_fft *fft, const char *spectra)
{
    const filter_method *m = &fft->method;
    const int64_t lanes = fft->kernels->lanes;
    double gain = 0;
    for (int64_t z = 0; z < m->t; z++) {
        double most = 0;
        for (int64_t strip = 0; strip < m->tile_w / lanes; strip++) {
            const float *at = (const float *)(spectra + (strip * m->t + z) * strip_bytes(fft));
            for (int64_t y = 0; y < m->tile_h; y++, at += 2 * lanes) {
                for (int64_t i = 0; i < lanes; i++) {
                    const double re = at[i], im = at[lanes + i];
                    most = re * re + im * im > most ? re * re + im * im : most;
                }
            }
        }
        gain += sqrt(most);
    }
    return gain * (double)(m->tile_h * m->tile_w);
}

double fft_gain(const filter_fft *fft, int64_t filter)
{
    return fft->gains[filter];
}

typedef struct {
    const filter_fft *fft;
    const double *weights;
} bank_job;

static void prepare_filter(const bank_job *bank, int64_t filter, crew workers)
{
    const filter_fft *fft = bank->fft;
    const filter_method *m = &fft->method;
    const filter_block block = {bank->weights + filter * method_weights(m),
                                .planes = 1,
                                .rows = 1,
                                .cols = 1,
                                .in_plane = m->r * m->s,
                                .in_row = m->s};
    const fft_detour rounding = {after_work(fft, 0), scratch_bytes(m), m->s,
                                 sizeof(double),     round_weights,    .user = &block};
    const fft_pair pair = {fft, workers, block, .detour = m->value_bytes == 4 ? &rounding : NULL};
    char *const kept = fft->spectra + filter * spectrum_bytes(m);
    const tile_job job = {fft, &pair,
                          .spectrum = has_fp16_spectra(m) ? own_tiles(fft, workers) : kept,
                          .planes = m->t, .narrowed = has_fp16_spectra(m) ? kept : NULL};
    parallel_for(workers.threads, group_count(fft_row_groups(&pair)), transform_rows, &job);
    parallel_for(workers.threads, m->tile_w / fft->kernels->lanes, finish_spectrum_strip, &job);
    fft->gains[filter] = m->t > 1 && m->value_bytes == 4 ? gain_of(fft, kept) : 0;
}

static void prepare_filter_alone(const void *bank, int64_t filter, int thread)
{
    prepare_filter(bank, filter, (crew){1, thread});
}

enum { FFT, SCRATCH, ROOTS, SPECTRA, TILES, GAINS, PARTS };

static void lay_out(const filter_method *m, int64_t k, int threads, int64_t start[PARTS + 1])
{
    const int64_t bytes[PARTS] = {
        [FFT] = sizeof(filter_fft),
        [SCRATCH] = threads * scratch_bytes(m),
        [ROOTS] = row_roots_bytes(m) + 2 * m->tile_h * m->value_bytes,
        [SPECTRA] = k * spectrum_bytes(m),
        [TILES] = (fft_tiles_are_private(m) ? threads : 1) * pair_bytes(m, k),
        [GAINS] = k * (int64_t)sizeof(double),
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
                        depth_kernels_for(cpu->kernels, m->value_bytes),
                        k,
                        memory + start[SCRATCH],
                        memory + start[ROOTS],
                        memory + start[SPECTRA],
                        memory + start[TILES],
                        (double *)(memory + start[GAINS])};
    write_row_roots(fft);
    write_roots((char *)column_axis(fft).roots, m->tile_h, m->value_bytes);
    const bank_job bank = {fft, weights};
    const int64_t alone =
        has_fp16_spectra(m) && !fft_tiles_are_private(m) ? 0 : k - k % cpu->threads;
    parallel_for(cpu->threads, alone, prepare_filter_alone, &bank);
    for (int64_t filter = alone; filter < k; filter++)
        prepare_filter(&bank, filter, (crew){cpu->threads, 0});
    return PLEAT_OK;
}
