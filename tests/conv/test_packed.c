/* The algorithms for filters that are packed ahead of time, and the endings of calls. */
#include <math.h>
#include <stdio.h>

#include "guard_trial.h"

static void check_every_variant(const conv_algorithm *algorithm, const char *problem, rng *r)
{
    const bool transposed = algorithm == &conv_direct_spread,
               is_exact = transposed || algorithm == &conv_direct_bands;
    const conv_task task = {.geometry = geometry_of(problem),
                            .pass = mirrored_pass(PLEAT_FORWARD, transposed),
                            .transposed = transposed,
                            .relu = rng_below(r, 2),
                            .packed_once = true};
    assert_null(algorithm->declines(&task));
    conv_case c = case_create(&task, between(r, 1, task.geometry.n), is_exact, rng_below(r, 4), r);
    for (int isa = 0; test_kernels_at(isa); isa++) {
        const int threads = (int)between(r, 1, 3);
        const cpu_team cpu = {
            .kernels = test_kernels_at(isa), .threads = threads, .workers = threads};
        static variant_list list;
        list.count = 0;
        algorithm->list_variants(&task, &cpu, &list);
        assert_true(list.count > 0);
        for (const conv_variant *v = list.items; v < list.items + list.count; v++) {
            const conv_plan plan = conv_plan_of(&cpu, &task, &task, v);
            const double error = case_error(&c, &plan);
            if (error > (is_exact ? 0 : MAX_RELATIVE_ERROR))
                fail_msg("%s on %s: %s: error %g", v->name, cpu.kernels->name, problem, error);
        }
    }
    case_free(&c);
}

static void bands_give_the_exact_sums(void **state)
{
    static const char *const problems[] = {
        "n=2,c=1031,h=7,w=7,k=150,r=1,s=1",
        "n=3,c=19,h=33,w=20,k=24,r=1,s=1",
        "n=3,c=70,h=14,w=15,k=47,r=1,s=1,stride=2x3",
        "n=2,c=5,d=5,h=4,w=9,k=80,t=1,r=1,s=1,stride=2",
        "n=1,c=1,h=1,w=1,k=1,r=1,s=1",
        "n=2,c=70,h=13,w=14,k=50,r=3,s=3,pad=1,stride=2",
        "n=3,c=3,h=9,w=11,k=20,r=2,s=4,pad=3x6x0x7,stride=1x3,dilation=2x1",
        "n=2,c=5,h=4,w=6,k=9,r=1,s=1,pad=2,stride=2"};
    rng r = {1};
    for (int i = 0; i < COUNT_OF(problems); i++)
        check_every_variant(&conv_direct_bands, problems[i], &r);
    /* Every height and width of a register tile. */
    for (int i = 0; i < 48; i++) {
        text_buffer problem = {0};
        text_append(&problem, "n=1,c=7,h=1,w=%d,k=%d,r=1,s=1", 1 + i % 12,
                    i / 12 * 16 + 1 + i % 16);
        check_every_variant(&conv_direct_bands, problem.chars, &r);
        free(problem.chars);
    }
}

static void each_pixel_spreads_over_its_box(void **state)
{
    static const char *const problems[] = {"n=2,c=19,d=3,h=4,w=5,k=24,t=2,r=2,s=2,stride=2",
                                           "n=3,c=5,h=2,w=203,k=3,r=3,s=2,stride=3x2",
                                           "n=5,c=7,h=31,w=17,k=41,r=1,s=3,stride=1x3",
                                           "n=1,c=530,h=2,w=3,k=40,r=2,s=2,stride=2"};
    rng r = {2};
    for (int i = 0; i < COUNT_OF(problems); i++) {
        char problem[96];
        snprintf(problem, sizeof problem, "%s,transposed=1", problems[i]);
        check_every_variant(&conv_direct_spread, problem, &r);
    }
}

static void filters_are_transformed_as_they_are_used(void **state)
{
    static const char *const problems[] = {
        "n=1,c=144,h=7,w=7,k=40,r=3,s=3,pad=1",         "n=2,c=32,h=14,w=11,k=90,r=3,s=3,pad=1",
        "n=3,c=48,h=9,w=35,k=21,r=3,s=3,groups=3",      "n=1,c=16,h=1,w=2,k=3,r=3,s=3,pad=1",
        "n=2,c=16,h=5,w=6,k=16,r=3,s=3,pad=12x11x0x13", "n=1,c=16,h=25,w=6,k=16,r=3,s=3,pad=1"};
    rng r = {2};
    for (int i = 0; i < COUNT_OF(problems); i++)
        check_every_variant(&conv_winograd_taps, problems[i], &r);
}

/* A spike has the guard redo a few pixels, and NaNs boxes of them. */
static void an_ending_is_applied_once_to_every_result(void **state)
{
    static const char *const cases[][2] = {
        {"n=2,c=32,h=20,w=23,k=24,r=3,s=3,pad=1", "winograd-taps"},
        {"n=2,c=32,h=20,w=23,k=24,r=3,s=3,pad=1", "winograd-f4x4"},
        {"n=1,c=16,d=6,h=9,w=9,k=20,t=3,r=3,s=3,pad=2,dilation=2", "winograd-f2x2x2"},
        {"n=2,c=32,h=20,w=23,k=24,r=3,s=3,pad=1", "fft"},
        {"n=2,c=12,h=20,w=23,k=70,r=3,s=3,pad=1,stride=2", "direct"},
        {"n=2,c=24,h=20,w=23,k=24,r=3,s=3,pad=1,stride=2", "winograd-phases"},
        {"n=2,c=3,h=20,w=43,k=32,r=3,s=3,pad=1,stride=2", "direct-thin"},
        {"n=3,c=1,d=3,h=5,w=6,k=16,t=3,r=5,s=5,pad=2", "direct-thin"},
        {"n=2,c=30,h=9,w=9,k=50,r=1,s=1", "direct-bands"},
        {"n=2,c=12,h=9,w=9,k=50,r=3,s=3,pad=1,stride=2", "direct-bands"},
        {"n=2,c=30,h=9,w=9,k=50,r=1,s=1", "trios"}};
    rng r = {3};
    for (int i = 0; i < 3 * COUNT_OF(cases); i++) {
        const conv_task task = {
            .geometry = geometry_of(cases[i / 3][0]), .packed_once = true, .guarded = true};
        trial t = trial_create(&task, &r);
        for (int spikes = 0; spikes < i % 3 * 2; spikes++)
            t.values[X][rng_below(&r, t.counts[X])] = i % 3 == 1 ? 3e4 : NAN;
        trial_solve(&t);
        trial_add_ending(&t, &r);
        const conv_plan plan = plan_for(&task, cases[i / 3][1]);
        hold_to_bound(&t, &plan);
        trial_free(&t);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bands_give_the_exact_sums),
        cmocka_unit_test(each_pixel_spreads_over_its_box),
        cmocka_unit_test(filters_are_transformed_as_they_are_used),
        cmocka_unit_test(an_ending_is_applied_once_to_every_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
