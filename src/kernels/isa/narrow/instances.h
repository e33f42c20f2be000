/* Making tile kernels from a list of their shapes. */
#pragma once

#include "kernels/isa/narrow/tiles.h"

/* A file defines STYLE and run_tiles, and lists its shapes as X(taps, stride, width). Expanding the
 * list with these gives the kernels, and the rows of their table. A shape that the registers cannot
 * hold is never compiled, and the portable kernels have only a few widths. */
#define IS_WORTH_COMPILING(width) (LANES * REGISTERS > 64 || (width) == 1 || (width) % 4 == 0)
#define TILE_FITS(taps, stride, width) \
    (IS_WORTH_COMPILING(width) &&      \
     ((width) + (taps)) * (IS_3X3(STYLE) && (stride) == 1 ? 2 : 1) + 1 < REGISTERS)
#define TILE_NAME(pass, taps, stride, width) JOIN(pass##_##taps##_by_##stride##_##width, STYLE)
#define TILE_KERNEL(name, taps, stride, width, gradient)                                        \
    static inline void name(const tiled_box *box, const tile_column *column,                    \
                            const narrow_vector *v)                                             \
    {                                                                                           \
        run_tiles((tile_shape){STYLE, taps, stride, width, gradient, .height = 1}, box, column, \
                  v);                                                                           \
    }
#define TILE_KERNELS(taps, stride, width)                                              \
    TILE_KERNEL(TILE_NAME(correlate, taps, stride, width), taps, stride, width, false) \
    TILE_KERNEL(TILE_NAME(gradient, taps, stride, width), taps, stride, width, true)
#define TILE_ROW(taps, stride, width)                                                      \
    [taps][stride][width] = {                                                              \
        TILE_FITS(taps, stride, width) ? TILE_NAME(correlate, taps, stride, width) : NULL, \
        TILE_FITS(taps, stride, width) && !IS_SPREAD(STYLE)                                \
            ? TILE_NAME(gradient, taps, stride, width)                                     \
            : NULL},
#define TILE_FINDER(name, shapes)                                                               \
    shapes(TILE_KERNELS) tile_kernel *KERNEL(name)(int64_t taps, int64_t stride, int64_t width, \
                                                   bool gradient)                               \
    {                                                                                           \
        static tile_kernel *const table[LONGEST_TAP_RUN + 1][3][WIDEST_NARROW_TILE + 1][2] = {  \
            shapes(TILE_ROW)};                                                                  \
        return taps <= LONGEST_TAP_RUN && stride <= 2 ? table[taps][stride][width][gradient]    \
                                                      : NULL;                                   \
    }
