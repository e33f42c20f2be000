/* What the cost model counts. prices.c has the price of each, in the model's unit. */
#pragma once

#include "backend/context.h"

typedef enum {
    /* Products; see matmul.h. */
    PRICE_MULTIPLY,       /* a multiply-add of vectors */
    PRICE_EMULATED_PAIR,  /* more for one of pairs, without an instruction for it */
    PRICE_COLUMNWISE,     /* more for one whose factors are both loaded */
    PRICE_COLUMNWISE_SUM, /* more for such a sum in a strided input gradient */
    PRICE_STALL,          /* a turn that a small register tile spends on loads or latency */
    PRICE_STEP,           /* one step of a register tile along its sum */
    PRICE_FAR_STEP,       /* more for one that lands on another page */
    PRICE_LOOP,           /* starting its inner loop again */
    PRICE_TILE,           /* starting and finishing it */
    PRICE_RAGGED_SUM,     /* storing part of a vector */
    PRICE_CALL,           /* one matmul */
    PRICE_SPAN,           /* setting matmuls up for a span or a block */
    PRICE_DOT_MULTIPLY,   /* a multiply-add in dot_products */
    PRICE_DOT,            /* summing the lanes of its result */
    PRICE_NARROW_MULTIPLY,
    PRICE_NARROW_TURN,  /* swapping the lanes of a sum */
    PRICE_NARROW_CHORE, /* about a cycle of what narrow kernels do besides */

    /* Transforms, by the vector that goes into a pass along one axis. */
    PRICE_WINOGRAD,
    PRICE_WINOGRAD_PARTIAL, /* more where pixels or channels are missing */
    PRICE_WINOGRAD_ROWS,
    PRICE_WINOGRAD_LANES,
    PRICE_WINOGRAD_LONG, /* more in lanes for over 8 points */
    PRICE_FFT,
    PRICE_FFT_SIZE,    /* more for each pixel of the tile's side */
    PRICE_FFT_RADIX_7, /* more if that has a factor of 7 */
    PRICE_FFT_PASS,    /* one row or column of a cache line of channels */
    PRICE_TRANSFORM,   /* starting on a tile */
    PRICE_STRIP,       /* starting on one point of a strip */

    /* The driver of nested/. */
    PRICE_PANEL_MULTIPLY, /* a multiply-add of vectors in point_products */
    PRICE_PANEL_LOAD,     /* loading one of its factors */
    PRICE_PANEL_SUM,      /* starting and storing a vector of sums */
    PRICE_AXIS_POINT,     /* a vector of Winograd's points */
    PRICE_AXIS_SIZE,      /* more for each point of its transform */
    PRICE_AXIS_PAIRED,    /* more in a weight gradient, which holds two transformed tensors */
    PRICE_AXIS_PLAIN,     /* a vector of a plain sum's */
    PRICE_FFT_DOWN,       /* a vector of an FFT's, down the columns */
    PRICE_FFT_ACROSS,     /* and along the rows */
    PRICE_AXIS_PIXEL,     /* a vector of a tensor, each time it is read or written */
    PRICE_AXIS_TURN,      /* transposing one */
    PRICE_AXIS_GATHER,    /* a vector of weights */
    PRICE_AXIS_CALL,      /* one transform or product along a row */
    PRICE_AXIS_HANDED,    /* a line of points that another core wrote */
    PRICE_AXIS_STRIP,     /* starting on a strip, or a piece of the filters */

    /* Moving what is in cache. */
    PRICE_COPY,      /* a vector */
    PRICE_PAIRING,   /* a vector */
    PRICE_TRANSPOSE, /* a vector of pixels */
    PRICE_GATHER,    /* a vector of filters */
    PRICE_SCALAR,    /* a float */
    PRICE_RUN,       /* a few floats in a row */

    /* Products of strands, by the vector. */
    PRICE_STRAND_MULTIPLY,
    PRICE_TRIO,           /* a third of one, with spare adders */
    PRICE_STRAND_LOAD,    /* gathering across the lines */
    PRICE_STRAND_TURN,    /* and along them */
    PRICE_STRAND_BALANCE, /* more for trios */

    /* Inference with packed filters, by the vector. */
    PRICE_BAND_MULTIPLY,
    PRICE_TAP_MULTIPLY,
    PRICE_TAP_POINT,     /* making one of a filter's points */
    PRICE_TAP_TRANSFORM, /* and one of a tile's, along both axes */

    /* The driver of phases/. */
    PRICE_LISTED_MULTIPLY, /* a multiply-add of vectors */
    PRICE_LISTED_LOAD,     /* loading one of its factors */
    PRICE_DOTS_LOAD,       /* the same in dots */
    PRICE_LISTED_SUM,      /* starting and storing a vector of sums */
    PRICE_LISTED_TERM,     /* starting the run of a term */
    PRICE_LISTED_ROW,      /* listing a row of a weight gradient, and adding to it */
    PRICE_LISTED_CALL,     /* one product */
    PRICE_LINE_WINOGRAD,   /* a vector of points, times log2 of the size */
    PRICE_LINE_FFT,        /* likewise */
    PRICE_MATRIX,          /* a vector of the filters' points */
    PRICE_STAGED_VECTOR,   /* copying one */
    PRICE_STAGED_TURN,     /* transposing one */
    PRICE_STAGED_RUN,      /* a few floats in a row */
    PRICE_STAGED_ROW,      /* starting on a row */
    PRICE_UNROLLED,        /* a vector that is read to unroll a plane */

    /* Threads. */
    PRICE_BARRIER,
    PRICE_SHARED_LINE, /* reading a cache line that another core wrote */
    PRICE_HANDED_LINE, /* and writing it again, while that core still holds it */

    /* A cache line that misses each level in turn, from L1 outward, when it is: */
    PRICE_SWEPT,                                  /* taken in the order of memory */
    PRICE_SCATTERED = PRICE_SWEPT + CACHE_LEVELS, /* a pixel of a tile */
    PRICE_POINT = PRICE_SCATTERED + CACHE_LEVELS, /* written by one stage and read by the next */
    PRICE_FETCHED = PRICE_POINT + CACHE_LEVELS,   /* fetched ahead of a product */
    PRICE_AWAITED = PRICE_FETCHED + CACHE_LEVELS, /* an operand that is asked for too late */
    PRICE_SUMMED = PRICE_AWAITED + CACHE_LEVELS,  /* added to */
    PRICE_SPILLED = PRICE_SUMMED + CACHE_LEVELS,  /* needed over and over */
    PRICE_COLD = PRICE_SPILLED + CACHE_LEVELS,    /* an operand that nothing has asked for */
    PRICE_STAGED = PRICE_COLD + CACHE_LEVELS,     /* staged, and read back */
    PRICE_STAGED_AGAIN = PRICE_STAGED + CACHE_LEVELS,    /* read by another piece of the filters */
    PRICE_MATRICES = PRICE_STAGED_AGAIN + CACHE_LEVELS,  /* of the filters' points */
    PRICE_UNSTAGED = PRICE_MATRICES + CACHE_LEVELS,      /* of a tensor that is staged */
    PRICE_PIXEL_LINE = PRICE_UNSTAGED + CACHE_LEVELS,    /* of a tensor, for nested transforms */
    PRICE_STRIP_LINE = PRICE_PIXEL_LINE + CACHE_LEVELS,  /* of their strips */
    PRICE_STRIP_AGAIN = PRICE_STRIP_LINE + CACHE_LEVELS, /* and read by another slab */
    PRICE_ROW_LINE = PRICE_STRIP_AGAIN + CACHE_LEVELS,   /* of their points along a row */
    PRICE_ROW_AGAIN = PRICE_ROW_LINE + CACHE_LEVELS,     /* and used by another cell */
    PRICE_PIECE_LINE =
        PRICE_ROW_AGAIN + CACHE_LEVELS, /* of their filters, as it is made or undone */
    PRICE_CELL_LINE = PRICE_PIECE_LINE + CACHE_LEVELS,  /* as it meets a block */
    PRICE_CELL_SUM = PRICE_CELL_LINE + CACHE_LEVELS,    /* as a block is added to it */
    PRICE_CELL_AWAITED = PRICE_CELL_SUM + CACHE_LEVELS, /* more if the block is small */
    PRICES = PRICE_CELL_AWAITED + CACHE_LEVELS
} priced;

/* For AVX2, which stands in for narrower vectors too, and for AVX-512. */
extern const double fitted_prices[PRICES][2];

static inline double price(const cpu_team *cpu, priced what)
{
    return cpu->trial_prices ? cpu->trial_prices[what]
                             : fitted_prices[what][cpu->kernels->lanes == 16];
}
