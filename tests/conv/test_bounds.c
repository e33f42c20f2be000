/* The lower bounds and the tile model, against worked values, plain counts and a simulated cache.
 */
#include <math.h>

#include "conv/bounds.h"
#include "conv/direct/direct.h"
#include "support.h"

static void worked_values(void **state)
{
#define WIDE "n=16,c=256,h=56,w=56,k=256,r=3,s=3,pad=1"
    static const struct {
        const char *problem;
        int ranks;
        double terms[4];
        const char *binding;
    } rows[] = {
        {"n=1,c=1,h=1024,w=1024,k=128,r=5,s=5",
         1,
         {134222976, 2287572, 597321, 11988928},
         "compulsory"},
        {"n=300,c=6,h=14,w=14,k=16,r=5,s=5", 1, {835200, 177567, 896, 235232}, "compulsory"},
        {WIDE, 1, {26279936, 13580564, 5278464, 173749196}, "small_filter"},
        {WIDE, 16, {1642496, 2138805, 318384, 10836285}, "small_filter"},
        {"n=16,c=3,h=224,w=224,k=64,r=7,s=7,stride=2,pad=3",
         1,
         {15262912, 1961414, 328184, 9513513},
         "compulsory"},
        {"n=1,c=32,d=64,h=96,w=96,k=32,t=3,r=3,s=3,pad=1",
         1,
         {37776384, 6326892, 2901694, 55233166},
         "small_filter"},
    };
    for (int i = 0; i < COUNT_OF(rows); i++) {
        pleat_conv_problem problem;
        pleat_conv_traffic *t;
        pleat_conv_problem_init(&problem, sizeof problem);
        ASSERT_OK(pleat_conv_problem_parse(rows[i].problem, &problem, &last_error));
        ASSERT_OK(pleat_conv_count_traffic(plain_context(), &problem, 49152, rows[i].ranks, NULL,
                                           &t, &last_error));
        ASSERT_NEAR(t->per_rank.compulsory, rows[i].terms[0], 0.5);
        ASSERT_NEAR(t->per_rank.footprint, rows[i].terms[1], 0.5);
        ASSERT_NEAR(t->per_rank.large_filter, rows[i].terms[2], 0.5);
        ASSERT_NEAR(t->per_rank.small_filter, rows[i].terms[3], 0.5);
        assert_string_equal(t->per_rank.binding, rows[i].binding);
        assert_true(t->tile_words >= t->per_rank.best);
        /* With 27 taps, this memory holds the weights of few channels, and outputs move often. */
        assert_true(t->tile_words < (problem.d ? 3 : 2) * t->per_rank.best);
        pleat_free(t);
    }
}

static int64_t from_one_to(rng *r, int64_t most)
{
    return 1 + rng_below(r, most);
}

static conv_axis random_axis(rng *r, int64_t most)
{
    const bool plain = rng_below(r, 2);
    conv_axis a = {.in = from_one_to(r, most),
                   .taps = from_one_to(r, 5),
                   .stride = plain ? 1 : from_one_to(r, 4),
                   .dilation = plain ? 1 : from_one_to(r, 3),
                   .pad = rng_below(r, plain ? 2 : 6)};
    a.out = max64(a.in + a.pad + rng_below(r, 4) - axis_reach(&a), 0) / a.stride + 1;
    return a;
}

static conv_geometry random_geometry(rng *r, int64_t channels, int64_t pixels)
{
    conv_geometry g = {.n = from_one_to(r, 3), .groups = rng_below(r, 4) ? 1 : 3};
    g.c = g.groups * from_one_to(r, channels / g.groups);
    g.k = g.groups * from_one_to(r, channels / g.groups);
    const bool volume = rng_below(r, 3) == 0;
    g.planes = volume ? random_axis(r, pixels / 2) : UNIT_AXIS;
    g.rows = random_axis(r, volume ? pixels / 2 : pixels);
    g.cols = random_axis(r, volume ? pixels / 2 : pixels);
    return g;
}

static conv_tile random_tile(rng *r, const tile_problem *p)
{
    const conv_geometry *g = p->geometry;
    return (conv_tile){from_one_to(r, (int64_t)1 << rng_below(r, 12)),
                       from_one_to(r, (p->transposed ? g->k : g->c) / g->groups),
                       from_one_to(r, (p->transposed ? g->c : g->k) / g->groups),
                       (tile_order)rng_below(r, 2)};
}

/* A fully associative cache of single words, which drops the one that was used longest ago. */
enum { MOST_WORDS = 1 << 15, HEAD = MOST_WORDS };
typedef struct {
    int64_t capacity, held, misses, distinct;
    double multiplies;
    int newer[MOST_WORDS + 1], older[MOST_WORDS + 1];
    enum { UNSEEN, HELD, DROPPED } states[MOST_WORDS];
} cache;

static void unlink_word(cache *c, int word)
{
    c->older[c->newer[word]] = c->older[word];
    c->newer[c->older[word]] = c->newer[word];
    c->states[word] = DROPPED;
    c->held--;
}

static void touch(cache *c, int64_t address)
{
    const int word = (int)address;
    c->misses += c->states[word] != HELD;
    c->distinct += c->states[word] == UNSEEN;
    if (c->states[word] == HELD || c->held == c->capacity)
        unlink_word(c, c->states[word] == HELD ? word : c->newer[HEAD]);
    c->older[word] = c->older[HEAD];
    c->newer[word] = HEAD;
    c->older[HEAD] = c->newer[c->older[word]] = word;
    c->states[word] = HELD;
    c->held++;
}

static void run_window(cache *c, const conv_geometry *g, int64_t n, int64_t pixel, int64_t k,
                       int64_t source)
{
    const int64_t taps = geometry_taps(g), sources = g->c / g->groups;
    const int64_t x = geometry_w_size(g), y = x + g->n * geometry_x_size(g);
    const int64_t channel = k / (g->k / g->groups) * sources + source;
    for (int64_t tap = 0; tap < taps; tap++) {
        const int64_t line = pixel / g->cols.out, tap_line = tap / g->cols.taps;
        const int64_t plane = axis_input(&g->planes, line / g->rows.out, tap_line / g->rows.taps),
                      row = axis_input(&g->rows, line % g->rows.out, tap_line % g->rows.taps),
                      col = axis_input(&g->cols, pixel % g->cols.out, tap % g->cols.taps);
        if (plane < 0 || plane >= g->planes.in || row < 0 || row >= g->rows.in || col < 0 ||
            col >= g->cols.in)
            continue;
        touch(c, (k * sources + source) * taps + tap);
        touch(c, x + pixel_offset(x_side(g), n, plane * g->rows.in + row, col) + channel);
        touch(c, y + n * geometry_y_size(g) + pixel * g->k + k);
        c->multiplies++;
    }
}

static void run_tile(cache *c, const conv_geometry *g, patch at, range results, range sources)
{
    for (int64_t source = sources.first; source < sources.end; source++)
        for (int64_t n = at.images.first; n < at.images.end; n++)
            for (int64_t plane = at.planes.first; plane < at.planes.end; plane++)
                for (int64_t row = at.rows.first; row < at.rows.end; row++)
                    for (int64_t col = at.cols.first; col < at.cols.end; col++)
                        for (int64_t k = results.first; k < results.end; k++)
                            run_window(c, g, n, (plane * g->rows.out + row) * g->cols.out + col, k,
                                       source);
}

static void no_loop_nest_misses_less_than_the_bound(void **state)
{
    static cache c;
    rng r = {7};
    int beyond_compulsory = 0;
    for (int trial = 0; trial < 400; trial++) {
        const conv_geometry g = random_geometry(&r, 9, 9);
        const tile_problem p = {&g, false, 3 + rng_below(&r, 8 << rng_below(&r, 5)), false};
        conv_tile tile = random_tile(&r, &p);
        if (trial % 2)
            tile_choose(&p, &(tile_limits){1, 1, 1, 256, 9, false}, &tile);
        assert_true(geometry_w_size(&g) + g.n * (geometry_x_size(&g) + geometry_y_size(&g)) <=
                    MOST_WORDS);
        memset(&c, 0, sizeof c);
        c.capacity = p.words;
        c.newer[HEAD] = c.older[HEAD] = HEAD;
        const patch_grid grid = tile_grid(&p, &tile);
        const int64_t patches = patch_count(&grid, g.n), sources = g.c / g.groups,
                      blocks = ceil_div(sources, tile.sources);
        const bool held = tile.order == FILTERS_STAY;
        for (int64_t block = 0; block * tile.results < g.k; block++)
            for (int64_t i = 0; i < patches * blocks; i++)
                run_tile(&c, &g, patch_at(&grid, g.n, held ? i % patches : i / blocks),
                         block_range(block, tile.results, g.k),
                         block_range(held ? i / patches : i % blocks, tile.sources, sources));

        const conv_work work = conv_work_of(&g);
        const pleat_bound bound = conv_bound(&work, (double)p.words, 1);
        ASSERT_NEAR(work.multiplies, c.multiplies, 0);
        ASSERT_NEAR(work.touched, (double)c.distinct, 0);
        assert_true((double)c.misses >= bound.best * (1 - 1e-12));
        beyond_compulsory += bound.best > bound.compulsory;
    }
    assert_true(beyond_compulsory > 40);
}

static void no_tiling_is_counted_under_the_bound(void **state)
{
    rng r = {11};
    for (int trial = 0; trial < 20000; trial++) {
        const conv_geometry g = random_geometry(&r, 600, 120);
        tile_problem p = {&g, rng_below(&r, 2), 64 << rng_below(&r, 14), rng_below(&r, 2)};
        conv_tile tile = random_tile(&r, &p);
        if (trial % 20 == 0 && tile_choose(&p, &(tile_limits){1, 1, 1, 4096, 600, false}, &tile))
            assert_true(tile_footprint(&p, &tile) <= (double)p.words);
        else
            p.words = (int64_t)ceil(tile_footprint(&p, &tile));
        const conv_work work = conv_work_of(&g);
        const pleat_bound bound = conv_bound(&work, (double)p.words, 1);
        assert_true(tile_traffic(&p, &tile) >= bound.best);
    }
}

/* A product of two N x N matrices, in tiles of B x B results, needs M = B^2 + 2B words and moves
 * 2N^3 / B + N^2. The bound is 2N^3 / sqrt(M) - 2M, so their ratio nears 1 as 1/B + B/2N does 0. */
static void square_tiles_of_a_matrix_product_reach_the_bound(void **state)
{
    enum { N = 8192, B = 128, M = B * B + 2 * B };
    const conv_geometry g = geometry_of_vectors(N, N, N, 1);
    const tile_problem p = {&g, false, M, false};
    const conv_tile tile = {B, 1, B, RESULTS_STAY};
    const conv_work work = conv_work_of(&g);
    ASSERT_NEAR(tile_footprint(&p, &tile), M, 0);
    ASSERT_NEAR(tile_traffic(&p, &tile), 2 * pow(N, 3) / B + pow(N, 2), 0);
    ASSERT_NEAR(conv_bound(&work, M, 1).best, 2 * pow(N, 3) / sqrt(M) - 2 * M, 0.5);
}

/* Filters too large for the cache, so that tiles cut both kinds of channels, unevenly. */
static void direct_convolution_runs_the_models_tile(void **state)
{
    pleat_context *context = test_context(3, false);
    for (pleat_pass pass = PLEAT_FORWARD; pass <= PLEAT_GRAD_INPUT; pass++) {
        const conv_task task = {geometry_of("n=40,c=392,h=6,w=7,k=330,r=3,s=3,pad=1"), pass,
                                .relu = pass == PLEAT_FORWARD};
        conv_tile best;
        assert_true(direct_best_tile(&task, &context->cpu, DIRECT_CACHE_FLOATS, &best));
        assert_true(best.results < 330);
        conv_case c = case_create(&task, 3, true, pass == PLEAT_FORWARD, &(rng){5});
        variant_list list = {0};
        direct_variants(&task, &context->cpu, &list);
        const conv_tile first = direct_variant_tile(&list.items[0]);
        assert_true(first.pixels == best.pixels && first.sources == best.sources &&
                    first.results == best.results && first.order == best.order);
        int held = 0;
        for (int i = 0; i < list.count; i++) {
            const conv_plan plan = conv_plan_of(&context->cpu, &task, &task, &list.items[i]);
            ASSERT_NEAR(case_error(&c, &plan), 0, 0);
            held += list.items[i].knobs[KNOB_KIND] == FILTERS_HELD;
        }
        assert_true(held > 0 && held < list.count);
        case_free(&c);
    }
    pleat_context_destroy(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(worked_values),
        cmocka_unit_test(no_loop_nest_misses_less_than_the_bound),
        cmocka_unit_test(no_tiling_is_counted_under_the_bound),
        cmocka_unit_test(square_tiles_of_a_matrix_product_reach_the_bound),
        cmocka_unit_test(direct_convolution_runs_the_models_tile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
