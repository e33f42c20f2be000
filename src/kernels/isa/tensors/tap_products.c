/* Points hold floats, so the builds for bf16 have no kernels. */
#include "kernels/tap_products.h"

#include "kernels/isa/values.h"

#ifdef BF16_VALUES
const tap_products_kernels TYPED(tap_products) = {0};
#else
#include "kernels/isa/winograd_1d.h"

enum { MOST_TILES = REGISTERS * 3 / 8, SOURCE_FLOATS = FILTER_TAPS * LANES };

static tap_points points_of(int size)
{
    tap_points p = {.size = size, .scales[0] = (float)(1 / pairs_polynomial(size, -1, 0))};
    for (int pair = 0, at = first_pair(size); pair < pair_count(size); pair++, at += 2) {
        p.pairs[pair] = (float)pair_point(size, pair);
        p.scales[at] = (float)(1 / pair_weight(size, pair));
        p.scales[at + 1] = first_pair(size) ? p.scales[at] : -p.scales[at];
    }
    p.scales[size - 1] = 1;
    return p;
}

/* A register tile is all the tiles at two points: a pair, or two whose filters are single taps. */
typedef struct {
    const float *taps[2]; /* a pair has only the first */
    float pair;
    int64_t down[2], across[2];
    const char *fetch;
    int64_t fetch_step; /* bytes, for every two sources */
} two_points;

INLINE void evaluate_pair(const float *taps, int64_t tap_stride, vec a, vec squared, vec at[2])
{
    const vec even = vec_fma(vec_load(taps + 2 * tap_stride), squared, vec_load(taps)),
              odd = vec_load(taps + tap_stride) * a;
    at[0] = even + odd;
    at[1] = even - odd;
}

INLINE void store_points(int tiles, const tap_product *p, const two_points *at,
                         vec sums[2][MOST_TILES])
{
    float *results[2];
    FOR_UNROLLED (side, 2) {
        const vec scale =
            vec_set(p->down->scales[at->down[side]] * p->across->scales[at->across[side]]);
        results[side] =
            p->results + (at->down[side] * p->across->size + at->across[side]) * p->result_point;
        FOR_UNROLLED (i, tiles)
            sums[side][i] *= scale;
        if (p->accumulate)
            FOR_UNROLLED (i, tiles)
                sums[side][i] += vec_load(results[side] + i * p->result_tile);
    }
    /* The two may be the same point. */
    const int64_t result_tile = p->result_tile;
    FOR_UNROLLED (side, 2)
        FOR_UNROLLED (i, tiles)
            vec_store(results[side] + i * result_tile, sums[side][i]);
}

INLINE void multiply_points(int tiles, bool is_pair, const tap_product *p, two_points *at)
{
    const vec a = vec_set(at->pair), squared = a * a;
    const float *taps[2] = {at->taps[0], at->taps[1]}, *sources[2];
    const char *fetch = at->fetch;
    const int64_t fetch_step = at->fetch_step;
    vec sums[2][MOST_TILES];
    FOR_UNROLLED (side, 2) {
        sources[side] =
            p->sources + (at->down[side] * p->across->size + at->across[side]) * p->source_point;
        FOR_UNROLLED (i, tiles)
            sums[side][i] = vec_zero();
    }
    for (int64_t lines = p->depth / LINE; lines > 0; lines--) {
        for (const float *end = sources[0] + LINE; sources[0] < end; fetch += fetch_step) {
            __builtin_prefetch(fetch, 0, 2);
            FOR_UNROLLED (term, 2) {
                vec filters[2];
                if (is_pair)
                    evaluate_pair(taps[0] + term * SOURCE_FLOATS, LANES, a, squared, filters);
                FOR_UNROLLED (side, 2) {
                    if (!is_pair)
                        filters[side] = vec_load_once(taps[side] + term * SOURCE_FLOATS);
                    FOR_UNROLLED (i, tiles)
                        sums[side][i] = vec_fma(vec_set(sources[side][i * LINE + term]),
                                                filters[side], sums[side][i]);
                }
            }
            FOR_UNROLLED (side, 2) {
                taps[side] += (int64_t)2 * SOURCE_FLOATS;
                sources[side] += 2;
                OPAQUE(sources[side]);
            }
        }
        FOR_UNROLLED (side, 2)
            sources[side] += (int64_t)(tiles - 1) * LINE;
    }
    at->fetch = fetch;
    store_points(tiles, p, at, sums);
}

typedef void points_function(const tap_product *p, two_points *at);

#define INSTANCE(tiles, is_pair)                                                 \
    static void points_##tiles##_##is_pair(const tap_product *p, two_points *at) \
    {                                                                            \
        multiply_points(tiles, is_pair, p, at);                                  \
    }
#define INSTANCES(tiles) INSTANCE(tiles, 0) INSTANCE(tiles, 1)
#define ENTRIES(tiles) {points_##tiles##_0, points_##tiles##_1},
#if REGISTERS == 32
#define HEIGHTS(X) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12)
#else
#define HEIGHTS(X) X(1) X(2) X(3) X(4) X(5) X(6)
#endif

HEIGHTS(INSTANCES)

/* All the points along the row, for two points down the column, whose taps are `rows`. The two may
 * be the same. */
static void multiply_rows(const tap_product *p, const float *const rows[2], const int64_t down[2],
                          two_points *at)
{
    static points_function *const instances[][2] = {HEIGHTS(ENTRIES)};
    points_function *const *multiply = instances[p->tiles - 1];
    const int size = p->across->size;
    for (int side = 0; side < 1 + (down[1] != down[0]); side++) {
        at->down[0] = at->down[1] = down[side];
        at->taps[0] = at->taps[1] = rows[side];
        for (int pair = 0; pair < pair_count(size); pair++) {
            at->pair = p->across->pairs[pair];
            at->across[0] = first_pair(size) + 2 * pair;
            at->across[1] = at->across[0] + 1;
            multiply[1](p, at);
        }
    }
    /* Infinity takes the last tap, and 0 the first. */
    for (int64_t end = 0; end <= first_pair(size); end++) {
        for (int side = 0; side < 2; side++) {
            at->down[side] = down[side];
            at->across[side] = end ? 0 : size - 1;
            at->taps[side] = rows[side] + (end ? 0 : 2 * LANES);
        }
        multiply[0](p, at);
    }
}

static void multiply(const tap_product *p)
{
    const int size = p->down->size;
    const int64_t row = p->depth * SOURCE_FLOATS, turns = (int64_t)size * p->across->size / 2;
    two_points at = {.fetch = (const char *)(p->taps + FILTER_TAPS * row),
                     .fetch_step =
                         ceil_div(2 * sizeof(float) * FILTER_TAPS * SOURCE_FLOATS, turns)};
    const float *last = p->taps + 2 * row, *taps = p->taps;
    float *points = p->scratch;
    for (int pair = 0; pair < pair_count(size); pair++) {
        const vec a = vec_set(p->down->pairs[pair]), squared = a * a;
        for (int64_t source = 0; source < row; source += SOURCE_FLOATS) {
            FOR_UNROLLED (tap, FILTER_TAPS) {
                vec filters[2];
                evaluate_pair(taps + source + tap * LANES, row, a, squared, filters);
                vec_store(points + source + tap * LANES, filters[0]);
                vec_store(points + row + source + tap * LANES, filters[1]);
            }
        }
        const int64_t plus = first_pair(size) + 2 * pair;
        multiply_rows(p, (const float *[]){points, points + row}, (int64_t[]){plus, plus + 1}, &at);
    }
    multiply_rows(p, (const float *[]){first_pair(size) ? taps : last, last},
                  (int64_t[]){first_pair(size) ? 0 : size - 1, size - 1}, &at);
}

const tap_products_kernels TYPED(tap_products) = {MOST_TILES, points_of, multiply};
#endif
