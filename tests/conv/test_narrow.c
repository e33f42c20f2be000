/* Depthwise layers and narrow groups: every kind of variant, in boxes of any size. */
#include <math.h>
#include <stdio.h>

#include "conv/narrow/narrow.h"
#include "support.h"
#include "tensor/problem.h"

#define DRAW(r, ...) \
    ((const int64_t[]){__VA_ARGS__})[rng_below(r, COUNT_OF(((const int64_t[]){__VA_ARGS__})))]

/* Mostly the windows that have kernels of their own. */
static axis_window random_window(rng *r, int64_t taps, int64_t stride, int64_t dilation)
{
    const int64_t half = taps / 2 * dilation;
    if (rng_below(r, 4))
        return (axis_window){taps, stride, dilation, half * (rng_below(r, 6) > 0), half};
    return (axis_window){between(r, 1, 9), between(r, 1, 3), DRAW(r, 1, 1, 2, 3), between(r, 0, 6),
                         between(r, 0, 6)};
}

static conv_geometry random_geometry(rng *r)
{
    for (;;) {
        const int64_t axes = DRAW(r, 1, 2, 2, 2, 2, 3), taps = DRAW(r, 3, 3, 3, 5, 7),
                      side = DRAW(r, 8, 33, 33), stride = DRAW(r, 1, 1, 2),
                      dilation = DRAW(r, 1, 1, 1, 1, 1, 2, 3),
                      sources = DRAW(r, 1, 1, 1, 1, 1, 3, 4, 8, 16, 24, 32),
                      results = rng_below(r, 6) ? sources : DRAW(r, 1, 2, 6, 16),
                      groups = sources == 1 ? DRAW(r, 3, 16, 21, 32, 56, 128) : between(r, 2, 5);
        tensor_shape x = vector_shape(groups * sources);
        axis_window windows[SPATIAL_AXES] = {UNIT_WINDOW, UNIT_WINDOW, UNIT_WINDOW};
        for (int64_t axis = SPATIAL_AXES - axes; axis < SPATIAL_AXES; axis++) {
            x.size[axis] = between(r, 1, axes == 1 ? 400 : axis == AXIS_D ? 4 : side);
            if (axis == AXIS_W && rng_below(r, 8) == 0)
                x.size[axis] = round_up(x.size[axis], LINE);
            windows[axis] = random_window(r, taps, stride, dilation);
        }
        conv_geometry g;
        if (geometry_create(between(r, 1, 3), x, groups * results, groups, windows, &g, NULL) ==
                PLEAT_OK &&
            geometry_taps(&g) * max64(sources, results) < LONGEST_GUARDED_SUM &&
            geometry_multiplies(&g) < 1.5e6 && g.n * geometry_x_size(&g) < 40000)
            return g;
    }
}

static conv_task random_task(rng *r)
{
    conv_task task = {.geometry = random_geometry(r),
                      .pass = (pleat_pass)rng_below(r, 3),
                      .layout = rng_below(r, 3) ? LAYOUT_NHWC : LAYOUT_NCHW};
    task.transposed = rng_below(r, 2);
    task.relu = task.pass == mirrored_pass(PLEAT_FORWARD, task.transposed) && rng_below(r, 2);
    task.packed_once = task.pass != PLEAT_GRAD_WEIGHT && rng_below(r, 4) == 0;
    if (task.layout == LAYOUT_NHWC && rng_below(r, 5) == 0)
        task.type = task.arithmetic = VALUES_BF16;
    return task;
}

/* With a tiny last level of cache, even small tensors are fetched ahead and streamed. */
static cpu_team random_team(const kernel_table *kernels, rng *r)
{
    const int threads = (int)between(r, 1, 3);
    return (cpu_team){.kernels = kernels,
                      .threads = threads,
                      .workers = rng_below(r, 4) ? threads : 16,
                      .caches = {{0, 0, rng_below(r, 2) * KIB}}};
}

static variant_list variants_of(const conv_task *task, const cpu_team *cpu)
{
    variant_list list = {0};
    assert_null(conv_direct_narrow.declines(task));
    conv_direct_narrow.list_variants(task, cpu, &list);
    return list;
}

static void resize_boxes(conv_variant *variant, rng *r)
{
    variant->knobs[KNOB_BLOCK_VECTORS] = between(r, 1, 12);
    variant->knobs[KNOB_BOX_PLANES] =
        variant->knobs[KNOB_KIND] & NARROW_SWEEPS ? 1 : between(r, 1, 4);
    variant->knobs[KNOB_BOX_ROWS] = between(r, 1, 33);
    variant->knobs[KNOB_BOX_COLS] = DRAW(r, 4, 9, 20, 33, 400);
}

static void every_variant_is_exact_on_whole_numbers(void **state)
{
    rng r = {16};
    unsigned kinds = 0, styles = 0;
    bool has_wide_vectors = false;
    for (int trial = 0; trial < 1500; trial++) {
        const conv_task task = random_task(&r);
        conv_case c =
            case_create(&task, between(&r, 1, task.geometry.n), true, rng_below(&r, 2), &r);
        for (int isa = 0; test_kernels_at(isa); isa++) {
            const cpu_team cpu = random_team(test_kernels_at(isa), &r);
            has_wide_vectors = cpu.kernels->lanes == 16;
            variant_list list = variants_of(&task, &cpu);
            for (conv_variant *v = list.items; v < list.items + list.count; v++) {
                if (rng_below(&r, 2))
                    resize_boxes(v, &r);
                const conv_plan plan = conv_plan_of(&cpu, &task, &task, v);
                kinds |= 1U << v->knobs[KNOB_KIND];
                styles |= 1U << narrow_job_of(&plan, 1).tiles.style;
                if (case_error(&c, &plan) != 0)
                    fail_msg("trial %d, %s on %s: %s of %s", trial, v->name, cpu.kernels->name,
                             conv_pass_name(task.pass), geometry_format(&task.geometry).chars);
            }
        }
        case_free(&c);
    }
    assert_int_equal(__builtin_popcount(kinds), 10);
    assert_int_equal(styles | (has_wide_vectors ? 0 : 1U << TILE_PLANAR_3X3 | 1U << TILE_FOLDED),
                     (1U << TILE_STYLES) - 1);
}

/* Those variants run without the guard. Plain direct convolution skips padding too. */
static void a_variant_that_skips_padding_spreads_no_nan(void **state)
{
    rng r = {17};
    for (int trial = 0; trial < 150; trial++) {
        const conv_task task = {.geometry = random_geometry(&r),
                                .pass = (pleat_pass)rng_below(&r, 3)};
        const cpu_team *own = &plain_context()->cpu;
        conv_case c = case_create(&task, task.geometry.n, true, false, &r);
        for (int i = 0; i < 3; i++) {
            c.x[rng_below(&r, c.x_floats)] = NAN;
            c.y[rng_below(&r, c.y_floats)] = NAN;
            c.w[rng_below(&r, geometry_w_size(&task.geometry))] = NAN;
        }
        variant_list list = {0};
        conv_direct.list_variants(&task, own, &list);
        conv_plan plan = conv_plan_of(own, &task, &task, &list.items[0]);
        int64_t floats;
        const float *result = case_result(&c, &floats);
        float *expected = floats_alloc(floats);
        case_error(&c, &plan);
        floats_copy(expected, result, floats);
        for (int isa = 0; test_kernels_at(isa); isa++) {
            const cpu_team cpu = random_team(test_kernels_at(isa), &r);
            list = variants_of(&task, &cpu);
            plan = conv_plan_of(&cpu, &task, &task, &list.items[rng_below(&r, list.count)]);
            assert_true(plan.needs.skips_padding);
            case_error(&c, &plan);
            int64_t wrong = 0;
            for (int64_t i = 0; i < floats; i++)
                wrong += isnan(expected[i]) ? !isnan(result[i]) : result[i] != expected[i];
            assert_int_equal(wrong, 0);
        }
        free(expected);
        case_free(&c);
    }
}

static void the_threads_change_no_bit_when_deterministic(void **state)
{
    rng r = {18};
    for (int trial = 0; trial < 20; trial++) {
        const conv_task task = random_task(&r);
        conv_case c = case_create(&task, task.geometry.n, false, true, &r);
        int64_t floats;
        const float *result = case_result(&c, &floats);
        float *first = floats_alloc(floats);
        for (int threads = 1; threads <= 5; threads += 2) {
            const cpu_team cpu = {
                .kernels = plain_context()->cpu.kernels, .threads = threads, .workers = 16};
            const variant_list list = variants_of(&task, &cpu);
            const conv_plan plan =
                conv_plan_of(&cpu, &task, &task, &list.items[trial % list.count]);
            ASSERT_NEAR(case_error(&c, &plan), 0,
                        task.type == VALUES_BF16 ? MAX_BF16_ERROR : MAX_RELATIVE_ERROR);
            if (threads == 1)
                floats_copy(first, result, floats);
            assert_memory_equal(first, result, (size_t)float_bytes(floats));
        }
        free(first);
        case_free(&c);
    }
}

static void a_huge_volume_needs_little_workspace(void **state)
{
    const cpu_team cpu = {.kernels = plain_context()->cpu.kernels, .threads = 2, .workers = 2};
    for (int i = 0; i < 6; i++) {
        const conv_task task = {
            .geometry = geometry_of("n=2,c=32,d=256,h=256,w=256,k=32,t=3,r=3,s=3,pad=1,groups=32"),
            .pass = (pleat_pass)(i % 3),
            .layout = i < 3 ? LAYOUT_NHWC : LAYOUT_NCHW};
        const variant_list list = variants_of(&task, &cpu);
        for (int v = 0; v < list.count; v++) {
            const conv_plan plan = conv_plan_of(&cpu, &task, &task, &list.items[v]);
            assert_in_range(conv_workspace_bytes(&plan), 1, 4 * MIB);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_variant_is_exact_on_whole_numbers),
        cmocka_unit_test(a_variant_that_skips_padding_spreads_no_nan),
        cmocka_unit_test(the_threads_change_no_bit_when_deterministic),
        cmocka_unit_test(a_huge_volume_needs_little_workspace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
