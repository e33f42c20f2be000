/* Where an FFT keeps its tiles and spectra: what fft_pairs.c and fft_filters.c share. */
#pragma once

#include "base/memory.h"
#include "filter/fft.h"
#include "kernels/filter_depth.h"
#include "kernels/filter_radix.h"

struct filter_fft {
    filter_method method;
    const filter_kernels *kernels;
    const depth_kernels *deep;
    int64_t k;
    /* In one allocation, after the struct: */
    char *scratch, *roots, *spectra, *tiles;
    double *gains;
};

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

/* Strips are a row longer than they need be, which spreads them over the cache's sets. */
static inline int64_t plane_bytes(const filter_method *m)
{
    return 2 * (m->tile_h + 1) * m->tile_w * m->value_bytes;
}

static inline int64_t spectrum_bytes(const filter_method *m)
{
    return m->t * plane_bytes(m) / (has_fp16_spectra(m) ? 2 : 1);
}

/* One tile keeps the image's spectrum while another takes each product, if there are several. */
static inline int64_t pair_bytes(const filter_method *m, int64_t k)
{
    return min64(k, 2) * fft_tile_bytes(m);
}

static inline int64_t work_floats(const filter_method *m)
{
    return 2 * m->tile_w * LINE;
}

/* After the work of some rows comes either as many rows of a filter, as floats, or sums of squares:
 * one for each strip, or for as many rows of a plane. */
static inline int64_t scratch_bytes(const filter_method *m)
{
    return float_bytes(work_floats(m) + max64(LINE * m->s, max64(m->depth * m->tile_h, m->tile_w)));
}

static inline char *own_tiles(const filter_fft *fft, crew workers)
{
    return fft->tiles + workers.first_thread * pair_bytes(&fft->method, fft->k);
}

static inline char *after_work(const filter_fft *fft, int thread)
{
    return fft->scratch + thread * scratch_bytes(&fft->method) +
           float_bytes(work_floats(&fft->method));
}

/* In one plane. */
static inline int64_t strip_bytes(const filter_fft *fft)
{
    return 2 * (fft->method.tile_h + 1) * fft->kernels->lanes * fft->method.value_bytes;
}

static inline int64_t row_roots_bytes(const filter_method *m)
{
    return (lane_roots_start(m->tile_w) + 2 * m->tile_w) * m->value_bytes;
}

static inline fft_axis column_axis(const filter_fft *fft)
{
    return (fft_axis){fft->method.tile_h, fft->roots + row_roots_bytes(&fft->method)};
}

/* Tasks on a tile_job: for each of fft_row_groups, and for each strip. */
void fft_transform_rows(const void *tile, int64_t item, int thread);
void fft_filter_strip(const void *tile, int64_t item, int thread);
