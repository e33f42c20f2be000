/* The cost model: what it may depend on, and choices that no refitting should change. */
#include <math.h>
#include <stdio.h>

#include "conv/prices.h"
#include "support.h"

static conv_plan cheapest(const cpu_team *cpu, const char *problem, pleat_pass pass)
{
    const conv_task task = {.geometry = geometry_of(problem), .pass = pass};
    conv_plan plan;
    ASSERT_OK(conv_plan_estimate(plain_context(), cpu, &task, NULL, 512 * MIB, &plan, &last_error));
    return plan;
}

static void clear_winners_are_chosen(void **state)
{
    static const char *const winners[][2] = {
        {"n=32,c=128,h=28,w=28,k=128,r=3,s=3,pad=1", "winograd-f"},
        {"n=32,c=64,h=64,w=64,k=64,r=9,s=9", "fft-"},
        {"n=16,c=128,h=56,w=56,k=128,r=31,s=31,pad=15,groups=128", "fft-"},
        {"n=32,c=1024,h=14,w=14,k=256,r=1,s=1", "direct-"},
        {"n=32,c=384,h=14,w=14,k=384,r=3,s=3,pad=1,groups=384", "direct-"},
        {"n=300,c=1,h=32,w=32,k=6,r=5,s=5", "-lanes-"},
    };
    for (int isa = 0; test_kernels_at(isa); isa++) {
        const cpu_team cpu = {.kernels = test_kernels_at(isa), .threads = 2, .workers = 2};
        /* The prices are not fitted to fewer lanes. */
        for (int i = 0; i < COUNT_OF(winners) * (cpu.kernels->lanes >= 8); i++) {
            const conv_plan plan = cheapest(&cpu, winners[i][0], PLEAT_FORWARD);
            ASSERT_CONTAINS(plan.variant.name, winners[i][1]);
        }
    }
}

static void choices_follow_the_caches(void **state)
{
    cpu_team small = plain_context()->cpu, large = small;
    small.caches = (cache_sizes){{32 * KIB, 256 * KIB, 4 * MIB}};
    large.caches = (cache_sizes){{128 * KIB, 16 * MIB, 32 * MIB}};
    int changed = 0;
    for (int channels = 32; channels <= 256; channels *= 2) {
        char problem[64];
        snprintf(problem, sizeof problem, "n=32,c=%d,h=56,w=56,k=%d,r=3,s=3", channels, channels);
        const conv_plan tight = cheapest(&small, problem, PLEAT_FORWARD),
                        roomy = cheapest(&large, problem, PLEAT_FORWARD);
        assert_true(roomy.needs.cycles < tight.needs.cycles);
        changed += strcmp(tight.variant.name, roomy.variant.name) != 0;
    }
    assert_true(changed > 0);
}

static void only_a_deterministic_context_ignores_the_machine(void **state)
{
    for (int deterministic = 0; deterministic < 2; deterministic++) {
        pleat_context *context = test_context(2, deterministic);
        const cache_sizes expected = deterministic ? (cache_sizes){{0}} : machine_caches();
        assert_memory_equal(&context->cpu.caches, &expected, sizeof expected);
        pleat_context_destroy(context);
    }
}

/* The fit relies on it. */
static void assert_is_counts_times_prices(const conv_plan *plan)
{
    double prices[PRICES] = {0}, sum = 0;
    cpu_team counting = plan->cpu;
    counting.trial_prices = prices;
    for (int i = 0; i < PRICES; i++) {
        prices[i] = 1;
        const double count =
            conv_plan_of(&counting, &plan->task, &plan->task, &plan->variant).needs.cycles;
        prices[i] = 0;
        assert_true(isfinite(count) && count >= 0);
        sum += count * price(&plan->cpu, (priced)i);
    }
    assert_true(sum > 0);
    ASSERT_NEAR(plan->needs.cycles / sum, 1, 1e-9);
}

static conv_task random_task(rng *r)
{
    const int groups = rng_below(r, 3) ? 1 : (int)between(r, 2, 40), taps = (int)between(r, 1, 7);
    const int widest = groups > 1 ? 2 : 300;
    char problem[160];
    snprintf(problem, sizeof problem,
             "n=%d,c=%d,h=%d,w=%d,k=%d,r=%d,s=%d,stride=%d,pad=%d,groups=%d",
             (int)between(r, 1, 40), groups * (int)between(r, 1, widest), (int)between(r, taps, 60),
             (int)between(r, taps, 60), groups * (int)between(r, 1, widest), taps, taps,
             rng_below(r, 2) ? 1 : (int)between(r, 2, 4), (int)between(r, 0, taps + 1), groups);
    conv_task task = {.geometry = geometry_of(problem), .pass = (pleat_pass)rng_below(r, 3)};
    task.arithmetic = rng_below(r, 4) == 0 ? VALUES_BF16 : VALUES_FP32;
    task.packed_once = task.pass != PLEAT_GRAD_WEIGHT && rng_below(r, 3) == 0;
    return task;
}

static void every_estimate_is_a_sum_of_priced_counts(void **state)
{
    rng r = {14};
    for (int trial = 0; trial < 150; trial++) {
        cpu_team cpu = plain_context()->cpu;
        cpu.threads = cpu.workers = 1 << rng_below(&r, 7);
        const conv_task task = random_task(&r);
        variant_list list = {0};
        list_all_variants(&task, &cpu, &list);
        for (int i = 0; i < list.count; i += (int)between(&r, 1, 1 + i / 2)) {
            const conv_plan plan = conv_plan_of(&cpu, &task, &task, &list.items[i]);
            assert_is_counts_times_prices(&plan);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clear_winners_are_chosen),
        cmocka_unit_test(choices_follow_the_caches),
        cmocka_unit_test(only_a_deterministic_context_ignores_the_machine),
        cmocka_unit_test(every_estimate_is_a_sum_of_priced_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
