/* Gradients with spikes in every tile, as behind strided shortcuts. They keep the bound, and most
 * of the transform's speed. */
#include <math.h>

#include "guard_trial.h"

static trial spiky_trial(const char *problem, int pass, int64_t period, double rest, rng *r)
{
    trial t =
        trial_create(&(conv_task){.geometry = geometry_of(problem), .pass = (pleat_pass)pass}, r);
    const tensor_side side = t.sides[Y];
    for (int64_t j = 0; j < t.counts[Y]; j++)
        t.values[Y][j] *= j % side.w % period == 0 && j / side.w % side.h % period == 0 ? 1 : rest;
    return t;
}

/* Of the results. */
static double share_alike(const trial *t, const conv_plan *a, const conv_plan *b)
{
    float *first = trial_run(t, a), *second = trial_run(t, b);
    int64_t count = 0;
    for (int64_t i = 0; i < t->counts[t->task.pass]; i++)
        count += first[i] == second[i];
    free(first);
    free(second);
    return (double)count / (double)t->counts[t->task.pass];
}

static conv_plan bare(conv_plan plan)
{
    plan.exact = (conv_standby){0};
    return plan;
}

static double share_of_direct(const trial *t, const conv_plan *plan)
{
    const conv_plan direct = standby_plan(plan, &plan->exact);
    return share_alike(t, plan, &direct);
}

static void an_input_gradient_is_transformed_without_its_spikes(void **state)
{
    /* The first is copied in two parts of different sizes. */
    static const char *const problems[] = {"n=7,c=26,h=54,w=55,k=56,r=3,s=3,pad=1x0x1x2",
                                           "n=1,c=36,d=6,h=32,w=33,k=44,t=3,r=3,s=3,pad=1",
                                           "n=2,c=64,h=96,w=97,k=58,r=4,s=4,pad=1,stride=2"};
    rng r = rng_stream(1, RNG_SYNTHETIC, 0);
    for (int i = 0; i < COUNT_OF(problems); i++) {
        trial t = spiky_trial(problems[i], X, 7, 1e-5, &r);
        t.values[Y][side_pixels(t.sides[Y]) - 1] = NAN;
        t.values[Y][t.counts[Y] - 100] = INFINITY;
        trial_solve(&t);
        for (int nchw = 0; nchw < 2; nchw++) {
            t.task.layout = nchw ? LAYOUT_NCHW : LAYOUT_NHWC;
            t.task.packed_once = nchw == i % 2;
            const conv_plan plan =
                                plan_for(&t.task, i == 1 && nchw ? "winograd-slabs" : "winograd"),
                            alone = bare(plan);
            assert_true(worst_share(&t, &alone) > 1);
            hold_to_bound(&t, &plan);
            assert_true(share_of_direct(&t, &plan) < 0.2);
        }
        /* Nothing can be added after an activation. */
        t.task.layout = LAYOUT_NHWC;
        (i == 2 ? trial_add_bias_and_relu : trial_add_ending)(&t, &r);
        const conv_plan rectified = plan_for(&t.task, "winograd");
        hold_to_bound(&t, &rectified);
        trial_free(&t);
    }
}

/* The median is then that of the spikes. */
static void spikes_among_zeros_are_left_to_the_transform(void **state)
{
    rng r = rng_stream(2, RNG_SYNTHETIC, 0);
    trial t = spiky_trial("n=3,c=56,h=56,w=56,k=58,r=3,s=3,pad=1", X, 4, 0, &r);
    trial_solve(&t);
    const conv_plan plan = plan_for(&t.task, "winograd"), alone = bare(plan);
    hold_to_bound(&t, &plan);
    assert_true(share_alike(&t, &plan, &alone) > 0.1);
    trial_free(&t);
}

/* The spikes make up S as well as the errors, but an even sample meets too few of them. */
static void a_weight_gradient_is_left_to_the_transform(void **state)
{
    rng r = rng_stream(3, RNG_SYNTHETIC, 0);
    trial t = spiky_trial("n=8,c=32,h=56,w=56,k=32,r=3,s=3,pad=1", W, 8, 1e-5, &r);
    trial_solve(&t);
    const conv_plan plan = plan_for(&t.task, "winograd-f7x7"), alone = bare(plan);
    hold_to_bound(&t, &plan);
    assert_true(share_alike(&t, &plan, &alone) > 0.8);
    trial_free(&t);
}

/* These sizes pass that at which the guard starts to act. */
static void lone_spikes_keep_the_bound(void **state)
{
    rng r = rng_stream(4, RNG_SYNTHETIC, 0);
    for (int step = 0; step < 6; step++) {
        trial t =
            spiky_trial("n=1,c=32,h=56,w=56,k=32,r=3,s=3,pad=1", X, 6, 0.1 * pow(0.64, step), &r);
        trial_solve(&t);
        const conv_plan plan = plan_for(&t.task, "winograd-f7x7");
        hold_to_bound(&t, &plan);
        trial_free(&t);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_input_gradient_is_transformed_without_its_spikes),
        cmocka_unit_test(spikes_among_zeros_are_left_to_the_transform),
        cmocka_unit_test(a_weight_gradient_is_left_to_the_transform),
        cmocka_unit_test(lone_spikes_keep_the_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
