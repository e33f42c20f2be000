/* Tiles for any filter, stride and dilation, on a stage or in place. */
#include "kernels/isa/narrow/instances.h"

INLINE void run_of_length(tile_shape shape, int taps, run_place at, tile_results results)
{
    shape.taps = taps;
    apply_run(shape, at, results);
}

/* A run that lies far into the padding is taken a tap at a time. */
INLINE void ragged_run(tile_shape shape, int64_t taps, run_place at, tile_results results)
{
    shape.ragged = true;
    for (; taps > 0; taps--, at.inside.first--, at.inside.end--) {
        if (at.inside.first < shape.width && at.inside.end > 0)
            run_of_length(shape, 1, at, results);
        at.source += at.source_step.times[1] / (int64_t)sizeof(float);
        at.filters += at.tap_step.times[1] / (int64_t)sizeof(float);
    }
}

INLINE void all_runs(tile_shape shape, const tiled_box *box, const tile_column *column,
                     run_place turn, tile_results results)
{
    for (const tap_run *run = column->runs; run < column->runs_end; run++) {
        const int64_t taps = run->taps, edge = taps >> 1;
        run_place at = turn;
        at.source += run->source;
        at.filters += run->filters;
        at.inside = inside_of(run, column);
        if (__builtin_expect(
                at.inside.first > edge || at.inside.end < shape.width + taps - 1 - edge, 0))
            ragged_run(shape, taps, at, results);
        else if (taps == 1)
            run_of_length(shape, 1, at, results);
        else if (taps == 2)
            run_of_length(shape, 2, at, results);
        else if (taps == 3)
            run_of_length(shape, 3, at, results);
        else if (taps == 4)
            run_of_length(shape, 4, at, results);
        else
            run_of_length(shape, LONGEST_SPLIT_RUN, at, results);
    }
}

INLINE void run_tiles(tile_shape shape, const tiled_box *box, const tile_column *column,
                      const narrow_vector *v)
{
    const int64_t size = sizeof(float);
    const run_place at = {.source = (const float *)v->source + column->shift * box->source_step,
                          .filters = v->filters,
                          .source_step = multiples_of(box->source_step * size),
                          .tap_step = multiples_of(box->tap_step * size)};
    run_column(shape, box, column, v, at, all_runs);
}

#define STYLE TILE_GENERAL
#define SHAPES(X) X(1, 1, 1) X(1, 1, 2) X(1, 1, 4) X(1, 1, 7) X(1, 1, 8)

TILE_FINDER(find_general_tiles, SHAPES)
