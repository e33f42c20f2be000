/* Taking a pair of tiles through its transform, its products and back. */
#include <math.h>

#include "filter/accuracy.h"
#include "filter/fft_tiles.h"
#include "filter/fp16_spectra.h"

#define LARGEST_PRIVATE_TILE (9 * MIB)

bool fft_tiles_are_private(const filter_method *m)
{
    return fft_tile_bytes(m) <= LARGEST_PRIVATE_TILE;
}

int64_t fft_tile_bytes(const filter_method *m)
{
    return method_planes(m) * plane_bytes(m);
}

static float *squares_of(const tile_job *job)
{
    return (float *)after_work(job->fft, job->pair->crew.first_thread);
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

void fft_transform_rows(const void *tile, int64_t item, int thread)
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
void fft_filter_strip(const void *tile, int64_t item, int thread)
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
        for_rows(&job, fft_row_groups(pair), fft_transform_rows);
    pair->rows_done = true;
    parallel_for_nearby(pair->crew.threads, m->tile_w / fft->kernels->lanes, fft_filter_strip,
                        &job);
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
