/* Convolutions that normalise and join their input as they read it, and gather the moments of their
 * result. Each result is held to the guard's bound. */
#include <math.h>
#include <stdio.h>

#include "base/memory.h"
#include "conv/deferred.h"
#include "reference_conv.h"
#include "support.h"

enum { TABLE_ROWS = 3 };

#define SLOPE 0.125F

/* The first tensor has LINE channels as they are, if there are two. The last is normalised. */
typedef struct {
    conv_task task;
    int count;
    float *values[MOST_DEFERRED], *table, *w, *bias;
    double *expected, *bounds; /* NCDHW */
} deferred_case;

static deferred_tensor tensor_of(const deferred_case *c, int index)
{
    const int64_t normed = c->task.geometry.c - (int64_t)(c->count - 1) * LINE;
    return index + 1 < c->count
               ? (deferred_tensor){c->values[index], .channels = LINE}
               : (deferred_tensor){c->values[index],
                                   normed,
                                   {c->table, c->table + normed, c->table + 2 * normed, SLOPE},
                                   TABLE_ROWS * normed};
}

static double source_value(const deferred_case *c, int64_t image, int64_t channel, int64_t pixel)
{
    const int index = c->count > 1 && channel >= LINE;
    const deferred_tensor t = tensor_of(c, index);
    channel -= (int64_t)index * LINE;
    const int64_t at = image * t.sample_norms + channel;
    const double x =
        t.values[(image * side_pixels(x_side(&c->task.geometry)) + pixel) * t.channels + channel];
    if (!t.norms.mean)
        return x;
    const double z = (x - t.norms.mean[at]) * t.norms.scale[at] + t.norms.shift[at];
    return z > 0 ? z : SLOPE * z;
}

static int by_size(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The results, or the sums of their absolute terms. */
static double *convolve(const deferred_case *c, bool absolute)
{
    const conv_geometry *g = &c->task.geometry;
    const int64_t pixels = side_pixels(x_side(g));
    double *x = memory_zeroed(g->n * geometry_x_size(g), sizeof *x),
           *w = memory_zeroed(geometry_w_size(g), sizeof *w),
           *bias = memory_zeroed(g->k, sizeof *bias),
           *y = memory_zeroed(g->n * geometry_y_size(g), sizeof *y);
    for (int64_t i = 0; i < g->n * geometry_x_size(g); i++) {
        x[i] = source_value(c, i / pixels / g->c, i / pixels % g->c, i % pixels);
        x[i] = absolute ? fabs(x[i]) : x[i];
    }
    for (int64_t i = 0; i < geometry_w_size(g); i++)
        w[i] = absolute ? fabsf(c->w[i]) : c->w[i];
    for (int64_t i = 0; i < g->k && !absolute; i++)
        bias[i] = c->bias[i];
    reference_conv(g, PLEAT_FORWARD, x, w, bias, y);
    free(x);
    free(w);
    free(bias);
    return y;
}

/* `spike` is the value of one input of the last sample, unless it is 0. */
static deferred_case case_of(const char *problem, int count, float spike, rng *r)
{
    deferred_case c = {{.geometry = geometry_of(problem),
                        .packed_once = true,
                        .guarded = true,
                        .is_deferred = true,
                        .wants_moments = true},
                       .count = count};
    const conv_geometry *g = &c.task.geometry;
    const int64_t pixels = g->n * side_pixels(x_side(g)), results = g->n * geometry_y_size(g);
    c.table = random_floats(g->n * TABLE_ROWS * g->c, r);
    c.w = random_floats(geometry_w_size(g), r);
    c.bias = random_floats(g->k, r);
    for (int i = 0; i < count; i++)
        c.values[i] = random_floats(pixels * tensor_of(&c, i).channels, r);
    if (spike != 0)
        c.values[count - 1][(pixels - g->cols.in - 3) * tensor_of(&c, count - 1).channels] = spike;
    c.expected = convolve(&c, false);
    c.bounds = convolve(&c, true);
    double *sorted = memory_zeroed(results, sizeof *sorted);
    int64_t sizes = 0;
    for (int64_t i = 0; i < results; i++)
        if (c.bounds[i] > 0)
            sorted[sizes++] = c.bounds[i];
    qsort(sorted, (size_t)sizes, sizeof *sorted, by_size);
    for (int64_t i = 0; i < results; i++)
        c.bounds[i] = 1e-4 * fmax(c.bounds[i], sorted[sizes / 2]);
    free(sorted);
    return c;
}

static void check_moments(const conv_plan *plan, const result_moments *m, const float *y)
{
    const conv_geometry *g = &plan->task.geometry;
    const int64_t pixels = side_pixels(y_side(g));
    for (int64_t i = 0; i < g->n * g->k; i++) {
        const int64_t image = i / g->k, k = i % g->k;
        double count = 0, sum = 0, squares = 0, all_squares = 0;
        for (int64_t pixel = 0; pixel < pixels; pixel++) {
            const double value = y[(image * pixels + pixel) * g->k + k];
            sum -= value;
            all_squares += value * value;
        }
        for (int64_t share = image * m->shares; share < (image + 1) * m->shares; share++) {
            const running_moments own = share_moments(m, g->k, share, k);
            const double some = *share_pixels(m, g->k, share), origin = *own.origin;
            count += some;
            sum += some > 0 ? some * origin + *own.first : 0;
            squares += some > 0 ? origin * (some * origin + 2.0 * *own.first) + *own.second : 0;
        }
        ASSERT_NEAR(count, (double)pixels, 0);
        ASSERT_NEAR(sum, 0, 1e-5 * sqrt(all_squares * count));
        ASSERT_NEAR(squares, all_squares, 1e-5 * all_squares);
    }
}

static void check_results(const deferred_case *c, const conv_plan *plan, const float *y)
{
    const conv_geometry *g = &c->task.geometry;
    const int64_t pixels = side_pixels(y_side(g));
    for (int64_t i = 0; i < g->n * geometry_y_size(g); i++) {
        const float found = y[(i / pixels / g->k * pixels + i % pixels) * g->k + i / pixels % g->k];
        if (isnan(c->expected[i]) ? !isnan(found) : !(fabs(found - c->expected[i]) <= c->bounds[i]))
            fail_msg("%s on %s, %s: %g should be %g", plan->variant.name, plan->cpu.kernels->name,
                     geometry_format(g).chars, found, c->expected[i]);
    }
}

/* What a run got through without a sweep of its own. */
enum { SPARED_INPUT = 1, SPARED_MOMENTS = 2, SPARED_BOTH = 3 };

static int check_plan(const deferred_case *c, const conv_plan *plan)
{
    const conv_geometry *g = &c->task.geometry;
    const int64_t moment_floats = conv_moment_floats(plan);
    float *workspace = nan_floats(conv_workspace_floats(plan)),
          *packed = nan_floats(conv_packed_floats(plan)),
          *x = nan_floats(g->n * geometry_x_size(g)), *y = nan_floats(g->n * geometry_y_size(g));
    result_moments *moments = moment_floats ? (void *)nan_floats(moment_floats) : NULL;
    deferred_source source = {.count = c->count};
    for (int i = 0; i < c->count; i++)
        source.tensors[i] = tensor_of(c, i);
    conv_pack(plan, c->w, packed, workspace);
    conv_run(plan,
             &(conv_call){g->n, x, .bias = c->bias, .packed = packed, .y = y, .deferred = &source,
                          .moments = moments},
             workspace);
    check_results(c, plan, y);
    const bool gathered = moments && moments->shares > 0;
    if (gathered)
        check_moments(plan, moments, y);
    const int spared = (isnan(x[0]) ? SPARED_INPUT : 0) | (gathered ? SPARED_MOMENTS : 0);
    free(workspace);
    free(packed);
    free(x);
    free(y);
    free(moments);
    return spared;
}

/* On each instruction set, up to `most` of the variants with these words in their names. */
static void check_problem(const char *problem, int count, float spike, const char *words, int most,
                          int spared)
{
    static variant_list list;
    rng r = {4};
    deferred_case c = case_of(problem, count, spike, &r);
    for (int isa = 0; test_kernels_at(isa); isa++) {
        const cpu_team cpu = {.kernels = test_kernels_at(isa), .threads = 2, .workers = 2};
        list_all_variants(&c.task, &cpu, &list);
        int left = 0, wanted = most;
        for (int i = 0; i < list.count; i++)
            left += strstr(list.items[i].name, words) != NULL;
        assert_true(left > 0);
        for (int i = 0; i < list.count; i++) {
            if (!strstr(list.items[i].name, words) || rng_below(&r, left--) >= wanted)
                continue;
            const conv_plan plan = conv_plan_of(&cpu, &c.task, &c.task, &list.items[i]);
            const int found = check_plan(&c, &plan);
            if (spared >= 0 && found != spared)
                fail_msg("%s of %s spares %d, not %d", plan.variant.name, problem, found, spared);
            wanted--;
        }
    }
    for (int i = 0; i < count; i++)
        free(c.values[i]);
    free(c.table);
    free(c.w);
    free(c.bias);
    free(c.expected);
    free(c.bounds);
}

#define VOLUME ",t=3,r=3,s=3,pad=1"
#define IMAGE ",r=3,s=3,pad=1"

enum { WHATEVER = -1 };

static void nested_transforms_do_the_norms_work(void **state)
{
    static const char *const tiles[] = {"f2x4-fu", "f4x4-fu", "f5x4-fu", "f6x4-fu", "f7x4-fu"};
    for (int i = 0; i < COUNT_OF(tiles); i++) {
        char problem[64];
        snprintf(problem, sizeof problem, "n=2,c=32,h=%d,w=11,k=16" IMAGE,
                 2 * (tiles[i][1] - '0') - 1 + (i == 0));
        check_problem(problem, 1 + i % 2, 0, tiles[i], 1, SPARED_BOTH);
    }
    check_problem("n=2,c=80,d=5,h=4,w=4,k=16" VOLUME, 2, 0, "f5x4x4-fused", 1, SPARED_BOTH);
    check_problem("n=1,c=80,d=4,h=4,w=4,k=48" VOLUME, 2, 0, "f4x4x4-stored", 1, SPARED_BOTH);
    check_problem("n=1,c=16,d=8,h=2,w=5,k=16,t=3,r=1,s=1,pad=1x0x0", 1, 0, "winograd-f4x1x1", 1,
                  SPARED_BOTH);
}

static void staged_copies_do_the_norms_work(void **state)
{
    check_problem("n=1,c=32,d=7,h=8,w=23,k=16,stride=2" VOLUME, 2, 0, "phases-f4x4x4-fused", 1,
                  SPARED_BOTH);
    check_problem("n=2,c=16,h=31,w=63,k=32,stride=2" IMAGE, 1, 0, "phases-f4x4-fused12", 1,
                  SPARED_BOTH);
    check_problem("n=2,c=32,h=9,w=31,k=3,r=1,s=1", 2, 0, "direct-thin", 1, SPARED_INPUT);
    check_problem("n=3,c=32,h=5,w=7,k=19,r=1,s=1", 2, 0, "direct-bands", 1, SPARED_INPUT);
}

static void any_algorithm_takes_a_deferred_input(void **state)
{
    check_problem("n=2,c=32,h=7,w=9,k=16,r=3,s=3,pad=4x2,dilation=2x3", 2, 0, "", 8, WHATEVER);
    check_problem("n=3,c=16,h=3,w=5,k=16,r=3,s=3,pad=9x1", 1, 0, "winograd", 6, WHATEVER);
    check_problem("n=3,c=16,h=9,w=8,k=16,stride=2x3,r=5,s=4,pad=3", 1, 0, "", 8, WHATEVER);
}

static void the_guard_sees_what_the_input_becomes(void **state)
{
    static const float spikes[] = {1e7F, NAN};
    for (int i = 0; i < COUNT_OF(spikes); i++) {
        check_problem("n=2,c=32,h=12,w=12,k=16" IMAGE, 2, spikes[i], "f6x6-fused", 1, 0);
        check_problem("n=1,c=16,h=16,w=32,k=16,stride=2" IMAGE, 1, spikes[i], "phases-f4x4-fused",
                      1, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nested_transforms_do_the_norms_work),
        cmocka_unit_test(staged_copies_do_the_norms_work),
        cmocka_unit_test(any_algorithm_takes_a_deferred_input),
        cmocka_unit_test(the_guard_sees_what_the_input_becomes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
