/* Planar tiles. Their weights are single floats, but their gradients are summed in whole vectors.
 */
#include "kernels/isa/narrow/instances.h"

enum { SIDE = 3, TAPS = SIDE * SIDE };

/* For each lane of the results, the source that a tap takes to it, from a row of two vectors. */
INLINE vec sources_of_tap(tile_shape shape, const vec row[2], int64_t across)
{
    ivec from;
    FOR_UNROLLED (lane, LANES)
        from[lane] = (int32_t)((lane * shape.stride + across) % ((int64_t)shape.stride * LANES));
    if (shape.stride == 1)
        return across > 0 ? vec_permute(row[0], from) : row[0];
#ifdef __clang__
    return vec_select(from < LANES, vec_permute(row[0], from % LANES),
                      vec_permute(row[1], from % LANES));
#else
    return __builtin_shuffle(row[0], row[1], from);
#endif
}

/* A row of sources is loaded once, and its lanes are shifted for the other two taps. That costs
 * less than two more loads, which would cross cache lines. */
INLINE void take_shifted_row(tile_shape shape, const vec row[2], int64_t i, vec filter[SIDE][SIDE],
                             tile_results results)
{
    FOR_UNROLLED (across, SIDE) {
        const vec x = sources_of_tap(shape, row, across);
        FOR_UNROLLED (down, SIDE) {
            const int64_t o = result_reached(shape, i, down);
            if (o >= 0 && shape.gradient)
                filter[down][across] = vec_fma(x, results[o], filter[down][across]);
            else if (o >= 0)
                results[o] = vec_fma(x, filter[down][across], results[o]);
        }
        hold_until_here(x);
    }
}

/* The step between taps is that along a row. */
INLINE void shifted_run(tile_shape shape, run_place at, tile_results results)
{
    for (const tap_line *line = at.lines; line < at.lines_end; line++) {
        const char *pixel = (const char *)(at.source + line->source);
        float *weights = at.filters + line->filters;
        const char *weight = (const char *)weights;
        const lane_mask lanes[2] = {mask_of_bits(line->lanes), mask_of_bits(line->lanes >> LANES)};
        vec filter[SIDE][SIDE];
        FOR_UNROLLED (tap, TAPS)
            filter[tap / SIDE][tap % SIDE] =
                shape.gradient ? vec_zero()
                               : vec_set(*(const float *)stepped(&weight, tap, at.tap_step));
        const char *from = pixel;
        FOR_UNROLLED (step, tile_sources(shape)) {
            const int64_t i = spaced_source(shape, step);
            from = i < SIDE ? pixel + at.source_step.times[i] : from + at.source_step.times[SIDE];
            OPAQUE(from);
            if (!__builtin_expect(is_inside(shape, at.inside, i), 1))
                continue;
            vec row[2] = {0};
            FOR_UNROLLED (half, shape.stride)
                row[half] = vec_load_masked((const float *)from + half * LANES, lanes[half]);
            take_shifted_row(shape, row, i, filter, results);
        }
        FOR_UNROLLED (tap, TAPS) {
            if (shape.gradient)
                vec_store(weights + tap * LANES,
                          vec_load(weights + tap * LANES) + filter[tap / SIDE][tap % SIDE]);
            else
                hold_until_here(filter[tap / SIDE][tap % SIDE]);
        }
    }
}

INLINE void run_tiles(tile_shape shape, const tiled_box *box, const tile_column *column,
                      const narrow_vector *v)
{
    run_place at = place_of_run(box, column, v);
    at.tap_step = multiples_of(box->tap_step * (int64_t)sizeof(float));
    const result_row *strips = box->rows + column->strips.first;
    const tap_line *lines = strips > box->rows ? strips[-1].lines_end : box->lines;
    float *result = (float *)v->result + column->result;
    for (int64_t plane = 0; plane < v->count; plane++) {
        at.lines_end = lines;
        for (const result_row *strip = strips; strip < box->rows + column->strips.end; strip++) {
            fetch_beside(v->upcoming, (int64_t)shape.width * strip->lanes);
            at.lines = at.lines_end;
            at.lines_end = strip->lines_end;
            tile_results results;
            begin_tile(shape, box, result + strip->result, strip->lanes,
                       v->bias ? vec_set(v->bias[plane]) : vec_zero(), results);
            if (shape.style == TILE_PLANAR_3X3)
                shifted_run(shape, at, results);
            else
                apply_run(shape, at, results);
            end_tile(shape, box, v, result + strip->result, strip->lanes, results);
        }
        at.source += box->next_source;
        at.filters += box->next_filters;
        result += box->next_result;
    }
}

/* Without masked loads, transposing is always faster. Only wide vectors have lanes to spare for a
 * halo. */
#define HEIGHTS(X, taps) X(taps, 1, 1) X(taps, 1, 4) X(taps, 1, 7)
#if LANES >= 16
#define SHAPES(X) X(1, 1, 1) X(1, 1, 8) HEIGHTS(X, 3) X(3, 1, 8) HEIGHTS(X, 5) X(5, 1, 14)
#define SHIFTED_SHAPES(X) HEIGHTS(X, 3) X(3, 1, 14) X(3, 2, 1) X(3, 2, 4) X(3, 2, 7)
#elif LANES >= 8
#define SHAPES(X) X(1, 1, 1) X(1, 1, 8) HEIGHTS(X, 3) X(3, 1, 8) HEIGHTS(X, 5)
#define SHIFTED_SHAPES(X) X(3, 1, 1)
#else
#define SHAPES(X) X(3, 1, 1)
#define SHIFTED_SHAPES(X) X(3, 1, 1)
#endif

#define STYLE TILE_PLANAR
TILE_FINDER(find_planar_tiles, SHAPES)
#undef STYLE
#define STYLE TILE_PLANAR_3X3
TILE_FINDER(find_planar_3x3_tiles, SHIFTED_SHAPES)

/* Streams the whole cache lines of a run, and stores the floats around them. */
static void stream_run(float *to, const float *from, int64_t count)
{
    const int64_t head = min64((int64_t)(-(uintptr_t)to / sizeof(float) % LINE), count),
                  tail = head + (count - head) / LINE * LINE;
    for (int64_t i = 0; i < head; i += LANES)
        vec_store_n(to + i, vec_load_n(from + i, head - i), head - i);
    for (int64_t i = head; i < tail; i += LINE) {

        FOR_UNROLLED (part, LINE / LANES)
            vec_stream(to + i + part * LANES, vec_load(from + i + part * LANES));
    }
    for (int64_t i = tail; i < count; i += LANES)
        vec_store_n(to + i, vec_load_n(from + i, count - i), count - i);
}

void KERNEL(stream_planes)(const stage_copy *copy)
{
    const int64_t joined = copy->inner.count == copy->channel_step ? copy->vectors : 1;
    for (int64_t plane = 0; plane < copy->vectors; plane += joined)
        for (int64_t i = 0; i < copy->outer.count; i++)
            for (int64_t j = 0; j < copy->middle.count; j++)
                stream_run((float *)copy->tensor + plane * copy->channel_step + i * copy->outer.a +
                               j * copy->middle.a,
                           copy->stage + plane * copy->stage_floats + i * copy->outer.b +
                               j * copy->middle.b,
                           joined * copy->inner.count);
}

void KERNEL(sum_lanes)(const float *vectors, float *sums, int64_t count)
{
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
        const float *from = vectors + i * LANES;
        const float4 four =
            vec_sum4(vec_load(from), vec_load(from + LANES), vec_load(from + 2 * (int64_t)LANES),
                     vec_load(from + 3 * (int64_t)LANES));
        memcpy(sums + i, &four, sizeof four);
    }
    for (; i < count; i++)
        sums[i] = vec_sum(vec_load(vectors + i * LANES));
}
