#include "kernels/lane_rows.h"

#include "kernels/isa/values.h"

#ifdef BF16_VALUES
/* Lanes hold only floats. */
const lane_rows_kernels TYPED(lane_rows) = {0};
#else

enum {
    PIXEL = LINE,
    MOST_TAPS = 5,
    /* A spreading tile is some channels, all taps, and some vectors of one pixel. */
    SPREAD_VECTORS = PIXEL / LANES < PANEL_VECTORS ? PIXEL / LANES : PANEL_VECTORS,
    SPREAD_CHANNELS = SPREAD_VECTORS == 1 ? 3 : 1,
    GRADIENT_FILTERS = REGISTERS / 8
};

INLINE void correlate_tile(int taps, int filters, int vectors, const lane_rows *r, const float *w,
                           const float *wide, float *narrow)
{
    const int64_t filter = r->channels * taps;
    vec sums[TILE_ROWS][PANEL_VECTORS];
    FOR_UNROLLED (k, filters)
        FOR_UNROLLED (v, vectors)
            sums[k][v] = vec_zero();
    for (int64_t c = r->channels; c > 0; c--, w += taps, wide += r->wide_step) {
        FOR_UNROLLED (t, taps) {
            /* There are no registers to keep a pixel in from tap to tap. */
            OPAQUE(wide);
            vec x[PANEL_VECTORS];
            FOR_UNROLLED (v, vectors)
                x[v] = vec_load(wide + t * PIXEL + v * LANES);
            FOR_UNROLLED (k, filters) {
                const vec weight = vec_set(w[k * filter + t]);
                FOR_UNROLLED (v, vectors)
                    sums[k][v] = vec_fma(weight, x[v], sums[k][v]);
            }
        }
        OPAQUE(w);
    }
    FOR_UNROLLED (k, filters) {
        FOR_UNROLLED (v, vectors)
            vec_store(narrow + v * LANES, sums[k][v]);
        narrow += r->narrow_step;
        OPAQUE(narrow);
    }
}

/* Takes `filters` at a time from `k` on, and returns the first that is left. */
INLINE int64_t correlate_filters(int taps, int filters, const lane_rows *r, int64_t k,
                                 const float *w, const float *wide, float *narrow)
{
    const int64_t floats = r->pixels * PIXEL;
    for (; k + filters <= r->filters; k += filters) {
        const float *own = w + k * r->channels * taps;
        float *to = narrow + k * r->narrow_step;
        int64_t at = 0;
        for (; at + PANEL <= floats; at += PANEL)
            correlate_tile(taps, filters, PANEL_VECTORS, r, own, wide + at, to + at);
        for (; PANEL > PIXEL && at + PANEL / 2 <= floats; at += PANEL / 2)
            correlate_tile(taps, filters, PANEL_VECTORS / 2, r, own, wide + at, to + at);
        for (; PANEL > PIXEL && at < floats; at += LANES)
            correlate_tile(taps, filters, 1, r, own, wide + at, to + at);
    }
    return k;
}

INLINE void correlate(int taps, lane_rows r, const float *w, const float *wide, float *narrow)
{
    int64_t k = correlate_filters(taps, TILE_ROWS, &r, 0, w, wide, narrow);
    k = correlate_filters(taps, 4, &r, k, w, wide, narrow);
    correlate_filters(taps, 1, &r, k, w, wide, narrow);
}

/* The sums of the pixels that are under way slide through the registers, and each is stored once.
 */
INLINE void spread_row(int taps, int channels, const lane_rows *r, const float *w,
                       const float *narrow, float *wide)
{
    vec sums[SPREAD_CHANNELS][MOST_TAPS][SPREAD_VECTORS];
    FOR_UNROLLED (c, channels)
        FOR_UNROLLED (t, taps)
            FOR_UNROLLED (v, SPREAD_VECTORS)
                sums[c][t][v] = vec_zero();
    for (int64_t p = 0; p < r->pixels + taps - 1; p++, narrow += PIXEL, wide += PIXEL) {
        const float *weights = w, *from = narrow;
#pragma GCC unroll 2
        for (int64_t k = p < r->pixels ? r->filters : 0; k > 0; k--) {
            vec y[SPREAD_VECTORS];
            FOR_UNROLLED (v, SPREAD_VECTORS)
                y[v] = vec_load_once(from + v * LANES);
            FOR_UNROLLED (c, channels) {
                FOR_UNROLLED (t, taps) {
                    const vec weight = vec_set(weights[c * taps + t]);
                    FOR_UNROLLED (v, SPREAD_VECTORS)
                        sums[c][t][v] = vec_fma(weight, y[v], sums[c][t][v]);
                }
            }
            weights += r->channels * taps;
            from += r->narrow_step;
        }
        FOR_UNROLLED (c, channels) {
            FOR_UNROLLED (v, SPREAD_VECTORS) {
                vec_store(wide + c * r->wide_step + v * LANES, sums[c][0][v]);
                FOR_UNROLLED (t, taps - 1)
                    sums[c][t][v] = sums[c][t + 1][v];
                sums[c][taps - 1][v] = vec_zero();
            }
        }
    }
}

INLINE void spread(int taps, lane_rows r, const float *w, const float *narrow, float *wide)
{
    for (int64_t at = 0; at < PIXEL; at += (int64_t)SPREAD_VECTORS * LANES) {
        int64_t c = 0;
        for (; c + SPREAD_CHANNELS <= r.channels; c += SPREAD_CHANNELS)
            spread_row(taps, SPREAD_CHANNELS, &r, w + c * taps, narrow + at,
                       wide + c * r.wide_step + at);
        for (; SPREAD_CHANNELS > 1 && c < r.channels; c++)
            spread_row(taps, 1, &r, w + c * taps, narrow + at, wide + c * r.wide_step + at);
    }
}

INLINE void gradient_tile(int taps, int filters, const lane_rows *r, int64_t rows,
                          const float *wide, const float *narrow, float *w)
{
    vec sums[GRADIENT_FILTERS * MOST_TAPS];
    const int count = filters * taps;
    FOR_UNROLLED (i, count)
        sums[i] = vec_zero();
    for (; rows > 0; rows--, wide += (int64_t)(taps - 1) * PIXEL) {
#pragma GCC unroll 2
        for (int64_t left = r->pixels * (PIXEL / LANES); left > 0; left--) {
            vec y[GRADIENT_FILTERS];
            FOR_UNROLLED (k, filters)
                y[k] = vec_load_once(narrow + k * r->narrow_step);
            FOR_UNROLLED (t, taps) {
                const vec x = vec_load_once(wide + t * PIXEL);
                FOR_UNROLLED (k, filters)
                    sums[k * taps + t] = vec_fma(x, y[k], sums[k * taps + t]);
            }
            wide += LANES;
            narrow += LANES;
            OPAQUE(wide);
            OPAQUE(narrow);
        }
    }
    FOR_UNROLLED (four, (count + 3) / 4) {
        const int64_t i = 4 * four;
        const float4 totals =
            vec_sum4(sums[i], sums[(i + 1) % count], sums[(i + 2) % count], sums[(i + 3) % count]);
        FOR_UNROLLED (j, min64(4, count - i))
            w[(i + j) / taps * r->channels * taps + (i + j) % taps] += totals[j];
    }
}

INLINE int64_t gradient_filters(int taps, int filters, const lane_rows *r, int64_t k, int64_t rows,
                                const float *wide, const float *narrow, float *w)
{
    for (; k + filters <= r->filters; k += filters)
        for (int64_t c = 0; c < r->channels; c++)
            gradient_tile(taps, filters, r, rows, wide + c * r->wide_step,
                          narrow + k * r->narrow_step, w + (k * r->channels + c) * taps);
    return k;
}

INLINE void add_gradient(int taps, lane_rows r, int64_t rows, const float *wide,
                         const float *narrow, float *w)
{
    int64_t k = gradient_filters(taps, GRADIENT_FILTERS, &r, 0, rows, wide, narrow, w);
    if (GRADIENT_FILTERS > 2)
        k = gradient_filters(taps, 2, &r, k, rows, wide, narrow, w);
    gradient_filters(taps, 1, &r, k, rows, wide, narrow, w);
}

#define INSTANCES(taps)                                                                            \
    static void correlate_##taps(const lane_rows *r, const float *w, const float *from, float *to) \
    {                                                                                              \
        correlate(taps, *r, w, from, to);                                                          \
    }                                                                                              \
    static void spread_##taps(const lane_rows *r, const float *w, const float *from, float *to)    \
    {                                                                                              \
        spread(taps, *r, w, from, to);                                                             \
    }                                                                                              \
    static void add_gradient_##taps(const lane_rows *r, int64_t rows, const float *wide,           \
                                    const float *narrow, float *w)                                 \
    {                                                                                              \
        add_gradient(taps, *r, rows, wide, narrow, w);                                             \
    }
INSTANCES(3)
INSTANCES(5)

const lane_rows_kernels TYPED(lane_rows) = {
    {{3, correlate_3, spread_3, add_gradient_3}, {5, correlate_5, spread_5, add_gradient_5}}};
#endif
