/* Winograd and FFT with a transform for each axis, on shapes that reach each of their paths. */
#include <stdio.h>

#include "conv/nested/variants.h"
#include "kernels/axis_transforms.h"
#include "support.h"

#define VOLUME "t=3,r=3,s=3,pad=1"

static bool is_wanted(const conv_variant *v, const char *words)
{
    return (v->algorithm == &conv_winograd || v->algorithm == &conv_fft) && is_nested(v) &&
           strstr(v->name, words);
}

static void check_plan(const conv_case *c, const conv_plan *plan)
{
    const conv_task *task = &c->task;
    const double error = case_error(c, plan);
    const bool rounds = task->type == VALUES_BF16 && task->pass != PLEAT_GRAD_WEIGHT;
    if (!(error <= (rounds ? MAX_BF16_ERROR : MAX_RELATIVE_ERROR)))
        fail_msg("%s on %s, %s of %s: error %g", plan->variant.name, plan->cpu.kernels->name,
                 conv_pass_name(task->pass), geometry_format(&task->geometry).chars, error);
}

/* On each instruction set, up to `most` of the variants that have these words in their names. */
static void check_case(const conv_case *c, const char *words, int most, rng *r)
{
    static variant_list list;
    for (int isa = 0; test_kernels_at(isa); isa++) {
        const cpu_team cpu = {.kernels = test_kernels_at(isa), .threads = 2, .workers = 2};
        list_all_variants(&c->task, &cpu, &list);
        int left = 0, wanted = most;
        for (int i = 0; i < list.count; i++)
            left += is_wanted(&list.items[i], words);
        if (left == 0)
            fail_msg("%s has no %s", geometry_format(&c->task.geometry).chars, words);
        for (int i = 0; i < list.count; i++) {
            if (!is_wanted(&list.items[i], words) || rng_below(r, left--) >= wanted)
                continue;
            const conv_plan plan = conv_plan_of(&cpu, &c->task, &c->task, &list.items[i]);
            check_plan(c, &plan);
            wanted--;
        }
    }
}

/* Every pass in NHWC, NCHW and bf16. A transposed task has a bias in its input gradient. */
static void check_problem(const char *problem, const char *words, int most)
{
    rng r = {5};
    for (int i = 0; i < 9; i++) {
        const pleat_pass pass = (pleat_pass)(i % 3);
        const value_type type = i / 3 == 2 ? VALUES_BF16 : VALUES_FP32;
        const conv_task task = {.geometry = geometry_of(problem),
                                .pass = pass,
                                .layout = i / 3 == 1 ? LAYOUT_NCHW : LAYOUT_NHWC,
                                .type = type,
                                .arithmetic = type,
                                .relu = pass != PLEAT_GRAD_WEIGHT && i % 2,
                                .transposed = pass == PLEAT_GRAD_INPUT};
        conv_case c = case_create(&task, task.geometry.n, false, true, &r);
        check_case(&c, words, most, &r);
        case_free(&c);
    }
}

static void tiles_of_each_size_on_each_axis(void **state)
{
    check_problem("n=1,c=3,d=7,h=5,w=12,k=17," VOLUME, "winograd-", 4);
    check_problem("n=1,c=17,d=4,h=14,w=5,k=2," VOLUME, "winograd-", 4);
    check_problem("n=1,c=2,d=8,h=6,w=7,k=3,t=5,r=5,s=5,pad=2", "winograd-", 2);
    check_problem("n=1,c=2,d=8,h=9,w=8,k=3,t=7,r=7,s=7,pad=3", "fft-f4x", 1);
}

static void axes_that_are_summed_plainly(void **state)
{
    check_problem("n=2,c=5,d=3,h=8,w=9,k=6,t=1,r=3,s=3,pad=1", "winograd-f1x", 1);
    check_problem("n=2,c=5,d=9,h=3,w=4,k=6,t=3,r=1,s=1,pad=1x0x0", "x1x1-", 1);
    check_problem("n=1,c=5,d=5,h=9,w=8,k=6,t=2,r=3,s=4,pad=1", "winograd-f1x", 1);
    check_problem("n=1,c=2,d=5,h=9,w=12,k=3,t=4,r=6,s=2,pad=2x5x0", "fft-f1x", 1);
}

static void every_size_of_fft(void **state)
{
    static const int down[] = {16, 24, 32, 36, 40, 48, 60, 64},
                     across[] = {8, 12, 16, 18, 20, 24, 28, 30, 32, 36, 40, 42, 48, 56, 64};
    for (int i = 0; i < COUNT_OF(across); i++) {
        const int h = down[i % COUNT_OF(down)], w = across[i];
        char problem[64], words[32];
        snprintf(problem, sizeof problem, "n=1,c=1,h=%d,w=%d,k=2,r=7,s=5", h, w);
        snprintf(words, sizeof words, "fft-%dx%d-", h, w);
        rng r = {(uint64_t)i};
        for (pleat_pass pass = PLEAT_FORWARD; pass <= PLEAT_GRAD_WEIGHT; pass += 2) {
            const conv_task task = {.geometry = geometry_of(problem), .pass = pass};
            conv_case c = case_create(&task, 1, false, true, &r);
            check_case(&c, words, 1, &r);
            case_free(&c);
        }
    }
}

static void thin_sources_share_their_lanes(void **state)
{
    check_problem("n=2,c=3,h=23,w=37,k=5,r=7,s=6,pad=3x2", "-thin", 2);
    check_problem("n=1,c=2,d=2,h=12,w=9,k=8,t=1,r=4,s=5,pad=1x4x0,dilation=1x2x1", "-thin", 1);
}

/* Caches this small make every block spill. The thin layer has several slabs. */
static void streams_what_no_cache_holds(void **state)
{
    static const char *const problems[][2] = {
        {"n=2,c=19,h=14,w=13,k=32,r=5,s=5,pad=1", "fft-16x16-lean6"},
        {"n=2,c=3,h=14,w=13,k=37,r=5,s=5,pad=1", "fft-16x16-thin4"}};
    rng r = {7};
    for (int i = 0; i < 2 * COUNT_OF(problems); i++) {
        const conv_task task = {.geometry = geometry_of(problems[i / 2][0]),
                                .pass = i % 2 ? PLEAT_GRAD_WEIGHT : PLEAT_FORWARD};
        conv_case c = case_create(&task, task.geometry.n, false, true, &r);
        for (int isa = 0; test_kernels_at(isa); isa++) {
            const cpu_team cpu = {.kernels = test_kernels_at(isa),
                                  .threads = 2,
                                  .workers = 2,
                                  .caches = {{KIB, 2 * KIB, 4 * KIB}}};
            conv_plan plan;
            assert_true(conv_plan_named(&cpu, &task, problems[i / 2][1], 512 * MIB, &plan));
            check_plan(&c, &plan);
        }
        case_free(&c);
    }
}

/* The tensors would have to be huge, so the kernel is told directly. */
static void streamed_results_equal_stored_ones(void **state)
{
    enum { CHANNELS = 2 * LINE, POINTS = 10, FLOATS = POINTS * CHANNELS };
    _Alignas(LINE * sizeof(float)) float points[FLOATS], results[2][FLOATS];
    for (int i = 0; i < FLOATS; i++)
        points[i] = (float)(i * 7 % 11 - 5);
    for (int isa = 0; test_kernels_at(isa); isa++) {
        const axis_transform *t = axis_transforms_for(test_kernels_at(isa), VALUES_FP32)->winograd;
        for (t++; t->size; t++) {
            memset(results, 0, sizeof results);
            for (int streams = 0; streams < 2; streams++)
                t->roles[TO_OUTPUT](&(axis_view){.channels = CHANNELS,
                                                 .inner = ONCE,
                                                 .outer = ONCE,
                                                 .pixel = CHANNELS,
                                                 .point = CHANNELS,
                                                 .real = {0, t->size - t->taps},
                                                 .bias = points,
                                                 .relu = true,
                                                 .streams = streams},
                                    points, results[streams]);
            assert_memory_equal(results[0], results[1], sizeof results[0]);
        }
    }
}

static void dilations_interleave_sub_images(void **state)
{
    check_problem("n=1,c=4,d=7,h=11,w=13,k=5,t=3,r=3,s=3,pad=2x3x4,dilation=2x3x4", "winograd-", 2);
    check_problem("n=1,c=3,h=9,w=10,k=4,r=3,s=3,pad=12,dilation=12", "winograd-", 1);
    check_problem("n=1,c=3,h=29,w=40,k=4,r=7,s=7,pad=6x9,dilation=2x3", "fft-", 1);
}

static void long_rows_are_cut_and_groups_kept_apart(void **state)
{
    check_problem("n=1,c=2,d=2,h=3,w=230,k=3," VOLUME, "-fused24", 1);
    check_problem("n=1,c=18,d=3,h=5,w=6,k=20,groups=2," VOLUME, "winograd-", 1);
}

static void filters_are_transformed_as_they_are_used(void **state)
{
    check_problem("n=1,c=70,d=2,h=4,w=5,k=66," VOLUME, "-lean", 1);
    check_problem("n=1,c=70,d=2,h=4,w=5,k=66," VOLUME, "-chunked", 1);
    check_problem("n=140,c=66,h=2,w=2,k=66,r=3,s=3,pad=1", "-swept", 1);
    check_problem("n=1,c=34,h=6,w=7,k=40,r=4,s=4", "fft-16x8-chunked", 1);
}

/* The last slab and the last chunk are short, and the second problem has two blocks. */
static void filters_are_stored_by_slab(void **state)
{
    static const char *const problems[] = {"n=1,c=140,d=3,h=4,w=4,k=132,groups=2," VOLUME,
                                           "n=22,c=70,d=3,h=3,w=9,k=48," VOLUME};
    rng r = {9};
    for (int i = 0; i < COUNT_OF(problems); i++) {
        const conv_task task = {.geometry = geometry_of(problems[i]),
                                .pass = i ? PLEAT_FORWARD : PLEAT_GRAD_INPUT,
                                .packed_once = true};
        conv_case c = case_create(&task, task.geometry.n, false, true, &r);
        check_case(&c, "-stored", 1, &r);
        case_free(&c);
    }
}

/* The least accurate tiles, on sums of many terms with a mean. */
static void long_sums_keep_the_error_small(void **state)
{
    static const char *const problems[][2] = {
        {"n=1,c=320,d=4,h=5,w=6,k=4," VOLUME, "winograd-f4x5x6-"},
        {"n=1,c=2,d=40,h=60,w=96,k=2," VOLUME, "winograd-f4x5x6-fused24"}};
    rng r = {3};
    for (int i = 0; i < COUNT_OF(problems); i++) {
        const conv_task task = {.geometry = geometry_of(problems[i][0]),
                                .pass = i ? PLEAT_GRAD_WEIGHT : PLEAT_FORWARD};
        conv_case c = case_create_rectified(&task, &r);
        check_case(&c, problems[i][1], 1, &r);
        case_free(&c);
    }
}

static void a_huge_volume_needs_little_workspace(void **state)
{
    const cpu_team cpu = {.kernels = plain_context()->cpu.kernels, .threads = 2, .workers = 2};
    for (int i = 0; i < 6; i++) {
        const conv_task task = {.geometry = geometry_of("n=1,c=32,d=256,h=256,w=256,k=32," VOLUME),
                                .pass = (pleat_pass)(i % 3),
                                .layout = i / 3 ? LAYOUT_NCHW : LAYOUT_NHWC,
                                .guarded = true};
        conv_plan plan;
        ASSERT_OK(
            conv_plan_estimate(plain_context(), &cpu, &task, NULL, 512 * MIB, &plan, &last_error));
        ASSERT_CONTAINS(plan.variant.name, "winograd-f");
        assert_in_range(conv_workspace_bytes(&plan), 1, 64 * MIB);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiles_of_each_size_on_each_axis),
        cmocka_unit_test(axes_that_are_summed_plainly),
        cmocka_unit_test(every_size_of_fft),
        cmocka_unit_test(thin_sources_share_their_lanes),
        cmocka_unit_test(streams_what_no_cache_holds),
        cmocka_unit_test(streamed_results_equal_stored_ones),
        cmocka_unit_test(dilations_interleave_sub_images),
        cmocka_unit_test(long_rows_are_cut_and_groups_kept_apart),
        cmocka_unit_test(filters_are_transformed_as_they_are_used),
        cmocka_unit_test(filters_are_stored_by_slab),
        cmocka_unit_test(long_sums_keep_the_error_small),
        cmocka_unit_test(a_huge_volume_needs_little_workspace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
