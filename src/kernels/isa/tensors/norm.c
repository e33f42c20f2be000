/* The four sweeps of batch norm over [pixel][channel], with the activation and a residual sum
 * folded in, so that each tensor crosses the memory bus as few times as it can. */
#include "kernels/isa/activations.h"
#include "kernels/isa/values.h"

#define AT(tensor, index) ((value *)(tensor) + (index))

typedef enum { MOMENTS, NORMALIZE, GRADIENT_SUMS, BACKWARD } sweep;

/* Pixels that share one load of the channels' constants, and one update of their sums. */
enum { PIXELS = 4 };

INLINE void sweep_vectors(sweep mode, activation kind, const norm_block *b, int64_t pixels,
                          int64_t at, int64_t c, int64_t width)
{
    const vec mean = vec_load_n(b->mean + c, width);
    const vec scale = mode == MOMENTS ? mean : vec_load_n(b->scale + c, width);
    const vec shift = mode == MOMENTS ? mean : vec_load_n(b->shift + c, width);
    vec first = vec_zero(), second = vec_zero();
    if (mode == BACKWARD) {
        first = vec_load_n(b->first + c, width);
        second = vec_load_n(b->second + c, width);
    }
    FOR_UNROLLED (pixel, pixels) {
        const int64_t i = at + pixel * b->channels + c;
        const vec centred = values_load_n(AT(b->x, i), width) - mean;
        vec z = vec_fma(centred, scale, shift), term = centred;
        if (mode == NORMALIZE) {
            z = vec_activate(kind, b->settings,
                             b->addend ? z + values_load_n(AT(b->addend, i), width) : z);
        } else if (mode != MOMENTS) {
            term = values_load_n(AT(b->dy, i), width);
            if (mode == GRADIENT_SUMS && b->addend)
                term += values_load_n(AT(b->addend, i), width);
            if (mode == GRADIENT_SUMS && b->y)
                z = values_load_n(AT(b->y, i), width);
            z = term = vec_derive(kind, b->settings, z, term);
        }
        if (mode == BACKWARD)
            z = vec_fma(term, scale, vec_fma(centred, second, first));
        if (mode == MOMENTS || mode == GRADIENT_SUMS) {
            first += term;
            second = vec_fma(term, centred, second);
        }
        if (width == LANES && (mode == NORMALIZE || mode == BACKWARD) && b->stream)
            values_stream(AT(b->result, i), z);
        else if (mode != MOMENTS && (mode != GRADIENT_SUMS || b->result))
            values_store_n(AT(b->result, i), z, width);
    }
    if (mode == MOMENTS || mode == GRADIENT_SUMS) {
        vec_store(b->first + c, vec_load(b->first + c) + first);
        vec_store(b->second + c, vec_load(b->second + c) + second);
    }
}

/* The processor's own prefetcher loses track of pixels that take turns. */
INLINE void fetch_ahead(sweep mode, const norm_block *b, int64_t at)
{
    enum { AHEAD = 64 * LINE_VALUES };
    FOR_UNROLLED (line, PIXELS * LANES / LINE_VALUES) {
        const int64_t i = at + AHEAD + line * LINE_VALUES;
        __builtin_prefetch(AT(b->x, i));
        if (mode == GRADIENT_SUMS || mode == BACKWARD)
            __builtin_prefetch(AT(b->dy, i));
        if ((mode == NORMALIZE || mode == GRADIENT_SUMS) && b->addend)
            __builtin_prefetch(AT(b->addend, i));
        if (mode == GRADIENT_SUMS && b->y)
            __builtin_prefetch(AT(b->y, i));
        if ((mode == NORMALIZE || mode == BACKWARD) && !b->stream && b->result != b->dy)
            __builtin_prefetch(AT(b->result, i), 1);
    }
}

INLINE void sweep_pixels(sweep mode, activation kind, const norm_block *b, int64_t pixels,
                         int64_t first)
{
    int64_t c = 0;
    for (; c + LANES <= b->channels; c += LANES) {
        fetch_ahead(mode, b, first * b->channels + c * pixels);
        sweep_vectors(mode, kind, b, pixels, first * b->channels, c, LANES);
    }
    if (c < b->channels) {
        fetch_ahead(mode, b, first * b->channels + c * pixels);
        sweep_vectors(mode, kind, b, pixels, first * b->channels, c, b->channels - c);
    }
}

INLINE void sweep_block(sweep mode, activation kind, const norm_block *block)
{
    const norm_block b = *block;
    int64_t pixel = 0;
    for (; pixel + PIXELS <= b.pixels; pixel += PIXELS)
        sweep_pixels(mode, kind, &b, PIXELS, pixel);
    for (; pixel < b.pixels; pixel++)
        sweep_pixels(mode, kind, &b, 1, pixel);
    if (b.stream)
        vec_stream_end();
}

INLINE void sweep_any(sweep mode, const norm_block *b)
{
    if (b->activation == ACTIVATION_RELU)
        sweep_block(mode, ACTIVATION_RELU, b);
    else if (b->activation == ACTIVATION_RELU6)
        sweep_block(mode, ACTIVATION_RELU6, b);
    else if (b->activation == ACTIVATION_SILU)
        sweep_block(mode, ACTIVATION_SILU, b);
    else if (b->activation == ACTIVATION_LEAKY_RELU)
        sweep_block(mode, ACTIVATION_LEAKY_RELU, b);
    else if (b->activation == ACTIVATION_HARD_SWISH)
        sweep_block(mode, ACTIVATION_HARD_SWISH, b);
    else
        sweep_block(mode, ACTIVATION_NONE, b);
}

void TYPED(norm_moments)(const norm_block *b)
{
    sweep_block(MOMENTS, ACTIVATION_NONE, b);
}

void TYPED(norm_forward)(const norm_block *b)
{
    sweep_any(NORMALIZE, b);
}

void TYPED(norm_gradient_sums)(const norm_block *b)
{
    sweep_any(GRADIENT_SUMS, b);
}

void TYPED(norm_backward)(const norm_block *b)
{
    sweep_any(BACKWARD, b);
}
