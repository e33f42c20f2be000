/* Layers without padding as a product of matrices, at sizes that random shapes are too small for.
 */
#include <math.h>

#include "guard_trial.h"

static void check_problem(const char *text, bool transposed, int workers, rng *r)
{
    for (int i = 0; i < 6; i++) {
        conv_task task = {.geometry = geometry_of(text),
                          .pass = (pleat_pass)(i % 3),
                          .layout = i < 3 ? LAYOUT_NHWC : LAYOUT_NCHW,
                          .guarded = rng_below(r, 2),
                          .transposed = transposed};
        task.relu = mirrored_pass(task.pass, transposed) == PLEAT_FORWARD;
        task.packed_once = task.pass != PLEAT_GRAD_WEIGHT && rng_below(r, 3) == 0;
        conv_case c = case_create(&task, between(r, 1, task.geometry.n), true, true, r);
        for (int isa = 0; test_kernels_at(isa); isa++) {
            const cpu_team cpu = {
                .kernels = test_kernels_at(isa), .threads = 2, .workers = workers};
            static variant_list list;
            list.count = 0;
            conv_direct_matrix.list_variants(&task, &cpu, &list);
            conv_trios.list_variants(&task, &cpu, &list);
            assert_true(list.count >= 2);
            for (int64_t v = rng_below(r, 2); v < list.count; v += between(r, 1, 4)) {
                const conv_plan plan = conv_plan_of(&cpu, &task, &task, &list.items[v]);
                /* Scaling by powers of two leaves the sums of whole numbers exact. */
                if (case_error(&c, &plan) != 0)
                    fail_msg("%s on %s: %s of %s, layout %d", plan.variant.name, cpu.kernels->name,
                             conv_pass_name(task.pass), text, task.layout);
            }
        }
        case_free(&c);
    }
}

static void several_blocks_parts_and_slots_give_the_exact_sums(void **state)
{
    static const char *const problems[] = {
        "n=3,c=403,h=7,w=7,k=45,r=1,s=1",
        "n=2,c=32,h=5,w=9,k=520,r=1,s=1",
        "n=4,c=19,h=33,w=20,k=32,r=1,s=1",
        "n=3,c=140,h=14,w=15,k=70,r=1,s=1,stride=2",
        "n=3,c=300,h=1,w=1,k=20,r=1,s=1",
        "n=2,c=20,h=1,w=30,k=1,r=1,s=20,stride=1x20,transposed=1",
        "n=2,c=3,h=50,w=48,k=40,r=16,s=16,stride=16",
        "n=2,c=40,d=3,h=4,w=19,k=36,t=2,r=2,s=2,stride=2,transposed=1",
        "n=2,c=24,h=6,w=17,k=20,r=2,s=2,stride=3,transposed=1,output_pad=2"};
    rng r = {3};
    for (int i = 0; i < COUNT_OF(problems); i++)
        check_problem(problems[i], strstr(problems[i], "transposed"), i % 2 ? 2 : 16, &r);
}

static void results_that_no_cache_holds_are_streamed_whole(void **state)
{
    const conv_task tasks[] = {
        {.geometry = geometry_of("n=1,c=2,h=260,w=256,k=128,r=1,s=1")},
        {.geometry = geometry_of("n=1,c=2,h=260,w=256,k=32,r=2,s=2,stride=2,transposed=1"),
         .pass = PLEAT_GRAD_INPUT,
         .layout = LAYOUT_NCHW,
         .transposed = true}};
    static const char *const algos[][2] = {
        {"trios", "direct-matrix-128x2-cols-inplace"},
        {"trios-128x2-rows-crs-nchw", "direct-matrix-128x2-rows-crs-nchw"}};
    rng r = {4};
    for (int i = 0; i < COUNT_OF(tasks); i++) {
        conv_case c = case_create(&tasks[i], 1, true, true, &r);
        for (int j = 0; j < 2; j++) {
            const conv_plan plan = plan_for(&tasks[i], algos[i][j]);
            ASSERT_NEAR(case_error(&c, &plan), 0, 0);
        }
        case_free(&c);
    }
}

static conv_task task_of(const char *problem, int index)
{
    return (conv_task){.geometry = geometry_of(problem),
                       .pass = (pleat_pass)(index % 3),
                       .layout = index < 3 ? LAYOUT_NHWC : LAYOUT_NCHW};
}

/* The plain sum rounds differently, so any result that it redid would show. */
static void rectified_channels_of_unequal_sizes_are_left_to_the_trios(void **state)
{
    rng r = {5};
    for (int i = 0; i < 6; i++) {
        const conv_task task = task_of("n=4,c=320,h=14,w=14,k=288,r=1,s=1", i);
        trial t = trial_create(&task, &r);
        for (int tensor = Y; tensor <= X; tensor++)
            for (int64_t j = 0; j < t.counts[tensor]; j++)
                t.values[tensor][j] =
                    fmax(t.values[tensor][j], 0) * (double)(1 + j / 196 % 5) * (double)(1 + j % 3);
        /* The cost model may go through slabs of the other layout, whose guarded sum is plain. */
        const conv_plan chosen = plan_for(&t.task, "trios"),
                        guarded = conv_plan_of(&chosen.cpu, &t.task, &t.task, &chosen.variant),
                        bare = conv_plan_of(&chosen.cpu, &task, &task, &chosen.variant);
        float *with = trial_run(&t, &guarded), *without = trial_run(&t, &bare);
        assert_memory_equal(with, without, (size_t)float_bytes(t.counts[task.pass]));
        free(with);
        free(without);
        trial_free(&t);
    }
}

/* One term of a few sums has a huge factor, and a zero for the other. */
static void a_large_value_that_meets_a_zero_spoils_only_unguarded_trios(void **state)
{
    rng r = {6};
    for (int i = 0; i < 6; i++) {
        const conv_task task = task_of("n=2,c=96,h=14,w=14,k=80,r=1,s=1", i);
        trial t = trial_create(&task, &r);
        t.values[task.pass == PLEAT_GRAD_INPUT ? Y : X][0] = 1e8;
        t.values[task.pass == PLEAT_GRAD_WEIGHT ? Y : W][0] = 0;
        trial_solve(&t);
        const conv_plan guarded = plan_for(&t.task, "trios"), bare = plan_for(&task, "trios");
        hold_to_bound(&t, &guarded);
        assert_true(worst_share(&t, &bare) > 1);
        trial_free(&t);
    }
}

/* The first block's trios round differently from the plain sum, which a redoing would have run. */
static void a_gradient_of_very_unequal_channels_turns_plain_and_is_not_redone(void **state)
{
    rng r = {7};
    trial t =
        trial_create(&(conv_task){.geometry = geometry_of("n=1,c=32,h=100,w=100,k=32,r=1,s=1"),
                                  .pass = PLEAT_GRAD_WEIGHT},
                     &r);
    for (int64_t j = 0; j < 10000; j++)
        t.values[X][j] *= 500;
    trial_solve(&t);
    const cpu_team alone = {.kernels = plain_context()->cpu.kernels, .threads = 1, .workers = 1};
    conv_task unguarded = t.task;
    unguarded.guarded = false;
    const conv_variant trios = plan_for(&t.task, "trios").variant;
    conv_variant plain = trios;
    plain.algorithm = &conv_direct_matrix;
    const conv_plan guarded = conv_plan_of(&alone, &t.task, &t.task, &trios),
                    others[] = {conv_plan_of(&alone, &unguarded, &unguarded, &trios),
                                conv_plan_of(&alone, &t.task, &t.task, &plain)};
    hold_to_bound(&t, &guarded);
    float *mixed = trial_run(&t, &guarded);
    for (int i = 0; i < COUNT_OF(others); i++) {
        float *pure = trial_run(&t, &others[i]);
        assert_memory_not_equal(mixed, pure, (size_t)float_bytes(t.counts[W]));
        free(pure);
    }
    free(mixed);
    trial_free(&t);
}

static void trios_are_chosen_only_for_spare_adders(void **state)
{
    const conv_task task = {.geometry = geometry_of("n=32,c=1024,h=14,w=14,k=1024,r=1,s=1"),
                            .guarded = true};
    for (int i = 0; test_kernels_at(i / 2); i++) {
        const cpu_team cpu = {.kernels = test_kernels_at(i / 2),
                              .threads = 2,
                              .workers = 2,
                              .has_spare_adders = i % 2};
        conv_plan plan;
        ASSERT_OK(
            conv_plan_estimate(plain_context(), &cpu, &task, NULL, 512 * MIB, &plan, &last_error));
        assert_int_equal(plan.variant.algorithm == &conv_trios,
                         cpu.has_spare_adders && cpu.kernels->lanes == 16);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(several_blocks_parts_and_slots_give_the_exact_sums),
        cmocka_unit_test(results_that_no_cache_holds_are_streamed_whole),
        cmocka_unit_test(rectified_channels_of_unequal_sizes_are_left_to_the_trios),
        cmocka_unit_test(a_large_value_that_meets_a_zero_spoils_only_unguarded_trios),
        cmocka_unit_test(a_gradient_of_very_unequal_channels_turns_plain_and_is_not_redone),
        cmocka_unit_test(trios_are_chosen_only_for_spare_adders),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
