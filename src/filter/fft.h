/* Filtering a pair of tiles by FFT. Filters are real, so two neighbouring tiles ride through one
 * complex transform as its two parts, and no real-input FFT is needed. The error is relative to
 * the whole pair: certify.h says which results can bear that.
 *
 * In a volume, a pair has such tiles in each plane of its block. Each is transformed once, and the
 * sum along the depth is taken directly, on the spectra. */
#pragma once

#include "filter/method.h"

/* The spectra of some filters, and room for tiles. Release it with free(). */
typedef struct filter_fft filter_fft;

int64_t fft_bytes(const filter_method *m, int64_t k, int threads);
pleat_status fft_create(const cpu_team *cpu, const filter_method *m, const double *weights,
                        int64_t k, filter_fft **fft, pleat_error *error);

/* In all planes of a pair. */
int64_t fft_tile_bytes(const filter_method *m);

/* For a 3-D filter: the sum, over its planes, of the most by which one multiplies any frequency. */
double fft_gain(const filter_fft *fft, int64_t filter);

/* Whether each thread has tiles to itself. If not, all work on the same pair. */
bool fft_tiles_are_private(const filter_method *m);

/* The threads that work on a pair: one alone, or all from thread 0 on. */
typedef struct {
    int threads, first_thread;
} crew;

/* Rows that pass through buffers, in place of the block's own pixels and results. */
typedef struct {
    char *buffers; /* by thread, each of CELL rows */
    int64_t buffer_bytes, row_stride;
    int value_bytes; /* of the block's own */
    void (*fetch)(const void *user, plane_rows rows, void *buffer);
    void (*deliver)(const void *user, plane_rows rows, const void *buffer);
    const void *user;
} fft_detour;

typedef struct {
    const filter_fft *fft;
    crew crew;
    filter_block block;
    const fft_detour *detour; /* or NULL */
    float fill;               /* stands for the pixels that the tiles lack */
    /* How far it has come. These start as false. */
    bool rows_done, columns_done;
} fft_pair;

/* A caller that has the pixels in cache may transform the rows itself, and then set rows_done. Each
 * call takes one of these groups, which also cover the rows that the block lacks. `pixels` are the
 * group's, and `soon` the next one's. */
row_groups fft_row_groups(const fft_pair *pair);
void fft_take_rows(const fft_pair *pair, plane_rows rows, memory_rows pixels, memory_rows soon,
                   int thread);

/* Filters must be taken in order, and any may be left out. */
void fft_apply(fft_pair *pair, int64_t filter);

/* The same for floats, without a detour. Returns a bound on the L2 norm of each row of the circular
 * result, of which the block keeps only a part. */
double fft_apply_and_weigh(fft_pair *pair, int64_t filter);

/* The same with spectra in 16 bits, where no result passes `largest_result`. Returns what
 * fp16_circular_rms does. */
double fft_apply_fp16(fft_pair *pair, int64_t filter, double largest_result);
