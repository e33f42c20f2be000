/* Tiles of two rows for filters of 3x3, in place or on a stage. Such filters are too light to pay
 * for a loop over their rows. */
#pragma once

#include "kernels/isa/narrow_tiles.h"

enum { SIDE = 3 };

/* Takes row i of the sources to each row of results that it reaches. */
INLINE void take_row(tile_shape shape, run_place at, const char *pixel, int64_t i,
                     vec filter[SIDE][SIDE], tile_results results)
{
    FOR_UNROLLED (j, tile_sources(shape)) {
        const float *from = stepped(&pixel, j, at.source_step);
        if (!__builtin_expect(is_inside(shape, at.inside, j), 1))
            continue;
        const vec x = load_source(shape, from, j, mask_of_bits(0));
        FOR_UNROLLED (r, shape.height) {
            const int64_t down = i - r * shape.stride;
            FOR_UNROLLED (across, down >= 0 && down < SIDE ? SIDE : 0) {
                const int64_t o = result_reached(shape, j, across), place = r * shape.width + o;
                if (o >= 0 && shape.gradient)
                    filter[down][across] = vec_fma(x, results[place], filter[down][across]);
                else if (o >= 0)
                    results[place] = vec_fma(x, filter[down][across], results[place]);
            }
        }
        if (is_reused(shape, j))
            hold_until_here(x);
    }
}

/* A row of weights, or of their gradients, is in registers only while sources meet it. Where all
 * nine gradients fit, the second and third rows of sources change places, so that neighbours in
 * that order do not wait for each other's sums. */
INLINE void all_planes(tile_shape shape, const tiled_box *box, const tile_column *column,
                       run_place at, tile_results results)
{
    const int64_t lag = (int64_t)(shape.height - 1) * shape.stride, last = lag + SIDE - 1;
    const bool mixes = shape.gradient && shape.height == 2 && REGISTERS > 16;
    for (const tap_line *line = at.lines; line < (shape.single ? at.lines + 1 : at.lines_end);
         line++) {
        float *weights = at.filters + line->filters;
        vec filter[SIDE][SIDE];
        FOR_UNROLLED (step, last + 1) {
            const int64_t i = mixes && (step == 1 || step == 2) ? 3 - step : step;
            FOR_UNROLLED (tap, SIDE * SIDE)
                if (mixes ? step == 0 : tap / SIDE == i)
                    filter[tap / SIDE][tap % SIDE] =
                        shape.gradient ? vec_zero() : load_held(weights + tap * LANES);
            if (!(i == 0 && at.row->no_top) && !(i == last && at.row->no_bottom))
                take_row(shape, at, (const char *)(at.source + line->source + i * box->source_row),
                         i, filter, results);
            FOR_UNROLLED (tap, SIDE * SIDE) {
                float *total = weights + tap * LANES;
                const bool is_done = mixes ? step == last : tap / SIDE == i - lag;
                if (is_done && shape.gradient)
                    vec_store(total, vec_load(total) + filter[tap / SIDE][tap % SIDE]);
                else if (is_done)
                    hold_until_here(filter[tap / SIDE][tap % SIDE]);
            }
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
