/* Cutting windows out of a scan, of which only a *slab* is in memory: whole rows, and as many
 * planes as a window has at least. */
#pragma once

#include "infer/windows/sums.h"

/* The network's input, at any size. */
typedef struct {
    tensor_shape shape;
    /* Either it is in memory, with its channels first or last... */
    const float *values;
    bool channels_last;
    /* ...or this reads a region of it to [c][d][h][w]. */
    pleat_status (*read)(void *user, tensor_region region, float *to, pleat_error *error);
    void *user;
    unsigned sided_axes; /* a bit for each that mirroring leaves out */
} window_source;

typedef struct {
    const window_source *source;
    tensor_shape patch, most; /* the second is that of the largest slab */
    tensor_region held;
    float *values; /* NULL until the first window, and for a source in memory */
} slab;

/* It may take `spare_bytes`, and takes more only if one row of windows needs that. Free
 * slab.values with free(). */
slab slab_start(const window_source *source, tensor_shape patch, int64_t spare_bytes);

int64_t slab_bytes(const slab *s);

/* To [d][h][w][c], with zeros outside the scan. */
pleat_status slab_cut(slab *s, const window *w, int threads, float *to, pleat_error *error);
