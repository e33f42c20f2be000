/* What the files of the CPU's engine share. */
#pragma once

#include <math.h>

#include "filter/accuracy.h"
#include "filter/fft.h"
#include "filter/profile.h"
#include "kernels/filter_depth.h"

typedef struct filter_engine filter_engine;

struct filter_engine {
    filter_method method;
    cpu_team cpu;
    const filter_kernels *kernels;
    const depth_kernels *deep;
    int64_t k;
    bool computes;       /* false if it only corrects the results of another device */
    const double *exact; /* the caller's weights */
    /* These lie in one allocation, after the struct. */
    filter_profile *profiles;
    char *weights;       /* as values, for direct sums */
    double *transformed; /* for Winograd */
    char *scratch;       /* by thread */
    int64_t scratch_bytes;

    filter_fft *fft; /* if it computes by FFT */
    /* Made when an image first needs them: */
    char *source_room;
    struct layer_room *layer_room;
    filter_fft *wide_fft; /* in doubles, unless `fft` is */
};

static inline const double *exact_weights(const filter_engine *e, int64_t filter)
{
    return e->exact + filter * method_weights(&e->method);
}

static inline void add_census(census *all, const census *some)
{
    *all = (census){fmax(all->largest, some->largest), fmin(all->smallest, some->smallest),
                    all->squares + some->squares, all->count + some->count,
                    all->negative || some->negative};
}

/* direct.c */
void run_direct(const filter_engine *e, const filter_block *block);
int64_t direct_scratch_bytes(const filter_method *m);
/* The most roundings that a term of a result goes through. */
int64_t direct_depth(const filter_method *m);

/* winograd.c. Each filter has so many doubles in e->transformed. */
int64_t winograd_filter_doubles(const filter_method *m);
void winograd_take_filter(const filter_engine *e, int64_t filter);
int64_t winograd_scratch_bytes(const filter_method *m);
/* For all filters, and a piece of one plane whose rows are a multiple of WINOGRAD_ROWS. */
void winograd_piece(const filter_engine *e, const filter_block *piece, double *scratch);

/* extremes.c. Corrects the results of direct sums that have overflowed or lost terms to underflow,
 * in a block that has such `pixels`. */
void correct_extremes(const filter_engine *e, const filter_block *block, const census *pixels);
int64_t extremes_scratch_bytes(const filter_method *m);

/* pairs.c */
pleat_status run_fft(filter_engine *e, const filter_block *block, const double *circular_rms,
                     bool *met_outliers, pleat_error *error);
int64_t fft_reserve_bytes(const filter_method *m, int64_t k, int threads);
