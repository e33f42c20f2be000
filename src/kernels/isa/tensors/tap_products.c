/* Points hold floats, so the builds for bf16 have no kernels. */
#include "kernels/tap_products.h"

#include "kernels/isa/values.h"

#ifdef BF16_VALUES
const tap_products_kernels TYPED(tap_products) = {0};
#else
#include "kernels/isa/add_product.h"
#include "kernels/isa/winograd_1d.h"

enum { MOST_VECTORS = REGISTERS / 16 };

typedef struct {
    int size;
    float pairs[MAX_PAIRS], scales[MAX_TILE];
} axis_points;

INLINE axis_points points_of_size(int size)
{
    axis_points p = {.size = size, .scales[0] = (float)(1 / pairs_polynomial(size, -1, 0))};
    FOR_UNROLLED (pair, pair_count(size)) {
        const int64_t at = first_pair(size) + 2 * pair;
        p.pairs[pair] = (float)pair_point(size, pair);
        p.scales[at] = (float)(1 / pair_weight(size, pair));
        p.scales[at + 1] = first_pair(size) ? p.scales[at] : -p.scales[at];
    }
    p.scales[size - 1] = 1;
    return p;
}

static axis_points points_of(int size)
{
    return size == 6   ? points_of_size(6)
           : size == 7 ? points_of_size(7)
           : size == 8 ? points_of_size(8)
                       : points_of_size(9);
}

static void set_point(two_points *step, int side, const axis_points axes[2], int down, int across)
{
    step->points[side] = down * axes[1].size + across;
    step->scales[side] = axes[0].scales[down] * axes[1].scales[across];
}

/* All the points along the row, for two points down the column. The two may be the same. */
static void schedule_rows(const axis_points axes[2], const int rows[2], const int down[2],
                          float new_rows, tap_schedule *s)
{
    const int size = axes[1].size;
    for (int row = 0; row < 1 + (down[1] != down[0]); row++) {
        for (int pair = 0; pair < pair_count(size); pair++) {
            two_points *step = &s->steps[s->count++];
            *step = (two_points){.new_rows = row + pair == 0 ? new_rows : 0,
                                 .pair = axes[1].pairs[pair],
                                 .rows = {rows[row]}};
            for (int side = 0; side < 2; side++)
                set_point(step, side, axes, down[row], first_pair(size) + 2 * pair + side);
        }
    }
    /* Infinity takes the last tap, and 0 the first. */
    for (int end = 0; end <= first_pair(size); end++) {
        two_points *step = &s->steps[s->count++];
        *step = (two_points){.rows = {rows[0], rows[1]}, .taps = {2 - 2 * end, 2 - 2 * end}};
        for (int side = 0; side < 2; side++)
            set_point(step, side, axes, down[side], end ? 0 : size - 1);
    }
}

static void schedule(int size, int points_across, tap_schedule *made)
{
    const axis_points axes[] = {points_of(size), points_of(points_across)};
    made->count = 0;
    schedule_rows(axes, (int[]){first_pair(size) ? 0 : 2, 2},
                  (int[]){first_pair(size) ? 0 : size - 1, size - 1}, 0, made);
    for (int pair = 0, plus = first_pair(size); pair < pair_count(size); pair++, plus += 2)
        schedule_rows(axes, (int[]){FILTER_TAPS, FILTER_TAPS + 1}, (int[]){plus, plus + 1},
                      axes[0].pairs[pair], made);
    made->steps[made->count] = made->steps[0];
}

/* The product is kept apart from the sum and the difference, which some processors have other
 * units for. */
INLINE void evaluate_pair(const float *taps, int64_t tap_stride, vec a, vec squared, vec at[2])
{
    const vec even = vec_fma(vec_load(taps + 2 * tap_stride), squared, vec_load(taps));
    vec odd = vec_load(taps + tap_stride) * a;
#if defined(__x86_64__) && LANES >= 8 && defined(__FMA__)
    __asm__("" : "+v"(odd));
#endif
    at[0] = even + odd;
    at[1] = even - odd;
}

static void evaluate_rows(const float *taps, int64_t row, float pair, float *points)
{
    const vec a = vec_set(pair), squared = a * a;
    for (int64_t at = 0; at < row; at += (int64_t)FILTER_TAPS * LANES) {
        FOR_UNROLLED (i, FILTER_TAPS) {
            vec filters[2];
            evaluate_pair(taps + at + i * LANES, row, a, squared, filters);
            vec_store(points + at + i * LANES, filters[0]);
            vec_store(points + row + at + i * LANES, filters[1]);
        }
    }
}

/* Constant in every instance, so that the sums live in registers. */
typedef struct {
    int tiles, vectors;
    bool is_pair;
} points_tile;

typedef vec points_sums[2][MOST_TAP_TILES][MOST_VECTORS];

/* Moves on with every two sources. */
typedef struct {
    const float *taps[2], *sources[2];
    const float *next_sources[2]; /* of the next step, which are fetched into L1 */
    const char *next_taps;        /* of the next product, into L2 */
    int64_t fetch_step;           /* bytes */
} point_cursor;

INLINE void add_source(points_tile tile, vec a, vec squared, const point_cursor *at, int64_t term,
                       points_sums sums)
{
    const int64_t width = (int64_t)tile.vectors * LANES, first = term * FILTER_TAPS * width;
    vec filters[MOST_VECTORS][2];
    FOR_UNROLLED (j, tile.vectors) {
        if (tile.is_pair)
            evaluate_pair(at->taps[0] + first + j * LANES, width, a, squared, filters[j]);
        else
            FOR_UNROLLED (side, 2)
                filters[j][side] = vec_load_once(at->taps[side] + first + j * LANES);
    }
    FOR_UNROLLED (side, 2) {
        FOR_UNROLLED (i, tile.tiles) {
            const vec source = vec_set(at->sources[side][i * LINE + term]);
            FOR_UNROLLED (j, tile.vectors)
                sums[side][i][j] = tile.vectors > 1
                                       ? add_product(sums[side][i][j], source, filters[j][side])
                                       : vec_fma(source, filters[j][side], sums[side][i][j]);
        }
    }
}

INLINE void add_two_sources(points_tile tile, vec a, vec squared, point_cursor *at,
                            points_sums sums)
{
    FOR_UNROLLED (term, 2) {
        if (term < tile.vectors) {
            __builtin_prefetch(at->next_taps, 0, 2);
            at->next_taps += at->fetch_step;
        }
        add_source(tile, a, squared, at, term, sums);
    }
    FOR_UNROLLED (side, 2) {
        __builtin_prefetch(at->next_sources[side]);
        at->next_sources[side] += (int64_t)2 * tile.tiles;
        at->taps[side] += (int64_t)2 * FILTER_TAPS * tile.vectors * LANES;
        at->sources[side] += 2;
        OPAQUE(at->sources[side]);
    }
}

INLINE void multiply_points(points_tile tile, const tap_product *p, const two_points *step,
                            point_cursor *at)
{
    const vec a = vec_set(step->pair), squared = a * a;
    const int64_t count = (int64_t)tile.tiles * tile.vectors;
    float *results[2];
    points_sums sums;
    FOR_UNROLLED (side, 2) {
        results[side] = p->results + step->points[side] * p->result_point;
        FOR_UNROLLED (i, count)
            sums[side][i / tile.vectors][i % tile.vectors] = vec_zero();
        FOR_UNROLLED (line, ceil_div(count * LANES, LINE))
            __builtin_prefetch(results[side] + line * LINE);
    }
    for (int64_t lines = p->depth / LINE; lines > 0; lines--) {
        for (const float *end = at->sources[0] + LINE; at->sources[0] < end;)
            add_two_sources(tile, a, squared, at, sums);
        FOR_UNROLLED (side, 2)
            at->sources[side] += (int64_t)(tile.tiles - 1) * LINE;
    }
    if (p->accumulate)
        FOR_UNROLLED (side, 2)
            FOR_UNROLLED (i, count)
                sums[side][i / tile.vectors][i % tile.vectors] +=
                    vec_load(results[side] + i * LANES);
    FOR_UNROLLED (side, 2) {
        if (p->is_last)
            FOR_UNROLLED (i, count)
                sums[side][i / tile.vectors][i % tile.vectors] *= step->scales[side];
        FOR_UNROLLED (i, count)
            vec_store(results[side] + i * LANES, sums[side][i / tile.vectors][i % tile.vectors]);
    }
}

INLINE void multiply_tiles(int tiles, int vectors, const tap_product *p)
{
    const int count = p->schedule->count;
    const int64_t width = (int64_t)vectors * LANES, row = p->depth * FILTER_TAPS * width;
    const float *const rows[] = {p->taps, NULL, p->taps + 2 * row, p->scratch, p->scratch + row};
    point_cursor at = {.next_taps = (const char *)(p->taps + FILTER_TAPS * row),
                       .fetch_step = ceil_div(2 * sizeof(vec) * FILTER_TAPS * FILTER_TAPS, count)};
    for (int i = 0; i < count; i++) {
        const two_points *step = &p->schedule->steps[i];
        if (step->new_rows != 0)
            evaluate_rows(p->taps, row, step->new_rows, p->scratch);
        FOR_UNROLLED (side, 2) {
            at.taps[side] = rows[step->rows[side]] + step->taps[side] * width;
            at.sources[side] = p->sources + step->points[side] * p->source_point;
            at.next_sources[side] = p->sources + step[1].points[side] * p->source_point +
                                    (i + 1 < count ? 0 : p->depth * tiles);
        }
        if (step->pair != 0)
            multiply_points((points_tile){tiles, vectors, true}, p, step, &at);
        else
            multiply_points((points_tile){tiles, vectors, false}, p, step, &at);
    }
}

#define INSTANCE(tiles, vectors)                                   \
    static void multiply_##tiles##_##vectors(const tap_product *p) \
    {                                                              \
        multiply_tiles(tiles, vectors, p);                         \
    }
#define ENTRY(tiles, vectors) [(vectors)-1][(tiles)-1] = multiply_##tiles##_##vectors,
/* clang-format off */
#define HEIGHTS(X, vectors) X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#if REGISTERS == 32
#define TILES(X) HEIGHTS(X, 1) HEIGHTS(X, 2)
#else
#define TILES(X) HEIGHTS(X, 1)
#endif
/* clang-format on */

TILES(INSTANCE)

static void multiply(const tap_product *p)
{
    static void (*const instances[][MOST_TAP_TILES])(const tap_product *) = {TILES(ENTRY)};
    instances[p->width / LANES - 1][p->tiles - 1](p);
}

const tap_products_kernels TYPED(tap_products) = {(int64_t)MOST_VECTORS * LANES, schedule,
                                                  multiply};
#endif
