/* Making an FFT: its roots, and the spectra of its filters. */
#include <math.h>

#include "base/parallel.h"
#include "filter/fft_tiles.h"
#include "formats/raster.h"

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
        const int64_t frequency = frequency_at(point, n / lanes, lanes * size);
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
    fft_filter_strip(tile, item, thread);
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
    parallel_for(workers.threads, group_count(fft_row_groups(&pair)), fft_transform_rows, &job);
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
