#include "kernels/gated.h"

#include "kernels/isa/activations.h"
#include "kernels/isa/each_vector.h"
#include "kernels/isa/values.h"

#ifdef BF16_VALUES
const gated_kernels TYPED(gated) = {0};
#else

/* Pixels that share one load of the channels' constants; floats that are fetched ahead of them. */
enum { PIXELS = 8, AHEAD = 1024 };

INLINE void sweep_vectors(gated_sweep mode, activation kind, const gated_block *g, range pixels,
                          int64_t c, int64_t width)
{
    const norm_block *b = &g->norm;
    const vec mean = vec_load_n(b->mean + c, width), scale = vec_load_n(b->scale + c, width),
              shift = vec_load_n(b->shift + c, width);
    const bool maps = mode == GATED_GATE || mode == GATED_BACKWARD;
    const vec gate = maps ? vec_load_n(g->gate + c, width) : mean;
    vec pull = mean, first = mean, second = mean, sums[GATED_SUM_ROWS] = {0};
    if (mode == GATED_BACKWARD) {
        pull = vec_load_n(g->pull + c, width);
        first = vec_load_n(b->first + c, width);
        second = vec_load_n(b->second + c, width);
    }
    /* The next pixels are fetched in the order of memory. */
    int64_t ahead = pixels.end * b->channels + AHEAD + c * PIXELS;
    for (int64_t i = pixels.first * b->channels + c; i < pixels.end * b->channels;
         i += b->channels, ahead += LANES) {
        __builtin_prefetch((const float *)b->x + ahead, 0, 2);
        if (mode >= GATED_SUMS)
            __builtin_prefetch((const float *)b->dy + ahead, 0, 2);
        const vec centred = vec_load_n((const float *)b->x + i, width) - mean,
                  z = vec_fma(centred, scale, shift);
        const vec dy = mode >= GATED_SUMS ? vec_load_n((const float *)b->dy + i, width) : z;
        const vec slope = vec_derive(kind, NO_SETTINGS, z, vec_set(1));
        /* As a product, SiLU shares the sigmoid with its derivative. */
        const vec active = kind == ACTIVATION_SILU && mode == GATED_SUMS
                               ? z * vec_sigmoid(z)
                               : vec_activate(kind, NO_SETTINGS, z);
        sums[SUM_OF_GATE] += mode == GATED_POOL ? active : dy * active;
        sums[SUM_OF_DY] += dy * slope;
        sums[SUM_OF_DY_CENTRED] += dy * (slope * centred);
        sums[SUM_OF_SLOPE] += slope;
        sums[SUM_OF_SLOPE_CENTRED] += slope * centred;
        const vec result = mode == GATED_GATE ? active * gate
                                              : vec_fma(vec_fma(dy, gate, pull) * slope, scale,
                                                        vec_fma(centred, second, first));
        if (mode == GATED_GATE && width == LANES && b->stream)
            vec_stream((float *)b->result + i, result);
        else if (maps)
            vec_store_n((float *)b->result + i, result, width);
    }
    FOR_UNROLLED (row, mode == GATED_SUMS ? GATED_SUM_ROWS : mode == GATED_POOL) {
        float *to = g->sums + row * round_up(b->channels, LINE) + c;
        vec_store(to, vec_load(to) + sums[row]);
    }
}

INLINE void sweep_block(gated_sweep mode, activation kind, const gated_block *block)
{
    const gated_block g = *block;
    for (int64_t run = 0; run * PIXELS < g.norm.pixels; run++)
        EACH_VECTOR(
            g.norm.channels,
            sweep_vectors(mode, kind, &g, block_range(run, PIXELS, g.norm.pixels), i, width));
    if (g.norm.stream)
        vec_stream_end();
}

INLINE void sweep_with(activation kind, gated_sweep mode, const gated_block *block)
{
    if (mode == GATED_POOL)
        sweep_block(GATED_POOL, kind, block);
    else if (mode == GATED_GATE)
        sweep_block(GATED_GATE, kind, block);
    else if (mode == GATED_SUMS)
        sweep_block(GATED_SUMS, kind, block);
    else
        sweep_block(GATED_BACKWARD, kind, block);
}

static void sweep(gated_sweep mode, const gated_block *block)
{
    if (block->norm.activation == ACTIVATION_RELU)
        sweep_with(ACTIVATION_RELU, mode, block);
    else if (block->norm.activation == ACTIVATION_SILU)
        sweep_with(ACTIVATION_SILU, mode, block);
    else
        sweep_with(ACTIVATION_HARD_SWISH, mode, block);
}

const gated_kernels TYPED(gated) = {sweep};
#endif
