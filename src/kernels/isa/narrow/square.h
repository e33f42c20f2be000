/* Tiles of two rows for filters of 3x3, in place or on a stage. Such filters are too light to pay
 * for a loop over their rows. */
#pragma once

#include "kernels/isa/narrow/instances.h"

enum { SIDE = 3, MOST_CHAINS = 3 };

/* Weights, or for their gradients a few chains of sums each. */
typedef vec tile_filter[SIDE][SIDE][MOST_CHAINS];

/* Enough to hide the latency of the multiply-adds, if the registers allow. */
INLINE int chains_of(tile_shape shape)
{
    const int room = (REGISTERS - 1 - shape.height * shape.width) / (SIDE * shape.height);
    return shape.gradient && shape.width >= 5
               ? (int)clamp64(room, 1, 1 + MOST_CHAINS - shape.height)
               : 1;
}

/* Takes row i of the sources to each row of results that it reaches. */
INLINE void take_row(tile_shape shape, run_place at, const char *pixel, int64_t i,
                     tile_filter filter, tile_results results)
{
    FOR_UNROLLED (j, tile_sources(shape)) {
        const float *from = stepped(&pixel, j, at.source_step);
        if (!__builtin_expect(is_inside(shape, at.inside, j), 1))
            continue;
        const vec x = load_source(shape, from, j, mask_of_bits(0));
        FOR_UNROLLED (r, shape.height) {
            FOR_UNROLLED (across, i >= r && i - r < SIDE ? SIDE : 0) {
                const int64_t o = result_reached(shape, j, across), place = r * shape.width + o;
                vec *tap = filter[i - r][across];
                if (o >= 0 && shape.gradient)
                    tap[o % chains_of(shape)] =
                        vec_fma(x, results[place], tap[o % chains_of(shape)]);
                else if (o >= 0)
                    results[place] = vec_fma(x, tap[0], results[place]);
            }
        }
        if (is_reused(shape, j))
            hold_until_here(x);
    }
}

INLINE void begin_taps(tile_shape shape, const float *weights, vec taps[SIDE][MOST_CHAINS])
{
    FOR_UNROLLED (across, SIDE)
        FOR_UNROLLED (chain, chains_of(shape))
            taps[across][chain] = shape.gradient ? vec_zero() : load_held(weights + across * LANES);
}

INLINE void end_taps(tile_shape shape, float *totals, vec taps[SIDE][MOST_CHAINS])
{
    FOR_UNROLLED (across, SIDE) {
        FOR_UNROLLED (chain, chains_of(shape) - 1)
            taps[across][0] += taps[across][chain + 1];
        if (shape.gradient)
            vec_store(totals + across * LANES, vec_load(totals + across * LANES) + taps[across][0]);
        else
            hold_until_here(taps[across][0]);
    }
}

/* A row of taps is in registers only while sources meet it. Only a stride of 1 has two rows. */
INLINE void all_planes(tile_shape shape, const tiled_box *box, const tile_column *column,
                       run_place at, tile_results results)
{
    const int64_t lag = shape.height - 1, last = lag + SIDE - 1;
    for (const tap_line *line = at.lines; line < (shape.single ? at.lines + 1 : at.lines_end);
         line++) {
        const float *source = at.source + line->source;
        float *weights = at.filters + line->filters;
        tile_filter filter;
        FOR_UNROLLED (i, last + 1) {
            if (i < SIDE)
                begin_taps(shape, weights + i * SIDE * LANES, filter[i]);
            if (!(i == 0 && at.row->no_top) && !(i == last && at.row->no_bottom))
                take_row(shape, at, (const char *)source, i, filter, results);
            source += box->source_row;
            if (i >= lag)
                end_taps(shape, weights + (i - lag) * SIDE * LANES, filter[i - lag]);
        }
    }
}

INLINE void run_tiles(tile_shape shape, const tiled_box *box, const tile_column *column,
                      const narrow_vector *v)
{
    run_column(shape, box, column, v, place_of_run(box, column, v), all_planes);
}

/* With few registers, the widest tile is too narrow to cover a row well alone. */
#if REGISTERS > 16
#define SHAPES_OF_3X3(X) \
    X(3, 1, 1) X(3, 1, 4) X(3, 1, 7) X(3, 1, 8) X(3, 2, 1) X(3, 2, 4) X(3, 2, 7) X(3, 2, 14)
#else
#define SHAPES_OF_3X3(X) \
    X(3, 1, 1) X(3, 1, 3) X(3, 1, 4) X(3, 2, 1) X(3, 2, 4) X(3, 2, 7) X(3, 2, 10)
#endif
