/* The guard and the planner on volumes, dilated tiles and NCHW, natively and by slabs. */
#include <math.h>

#include "conv/sums.h"
#include "guard_trial.h"

#define VOLUME "n=1,c=16,d=10,h=12,w=14,k=16,t=3,r=3,s=3,pad=1"
#define DILATED "n=1,c=16,h=30,w=36,k=16,r=3,s=3,pad=3,dilation=3"

static const struct {
    tensor_layout layout;
    const char *algo;
} ways[] = {
    {LAYOUT_NHWC, "winograd"}, {LAYOUT_NCHW, "winograd-nchw"}, {LAYOUT_NCHW, "winograd-slabs"}};

enum { WAYS = COUNT_OF(ways) };

static trial trial_of(const char *problem, int pass, rng *r)
{
    return trial_create(&(conv_task){.geometry = geometry_of(problem), .pass = (pleat_pass)pass},
                        r);
}

static conv_plan plan_in_way(trial *t, int way)
{
    t->task.layout = ways[way].layout;
    const conv_plan plan = plan_for(&t->task, ways[way].algo);
    assert_true(has_guard(&plan) && guard_approves(&plan));
    assert_int_equal(plan_has_slabs(&plan), way == 2);
    return plan;
}

static conv_plan without_guard(conv_plan plan)
{
    plan.whole.guarded = plan.task.guarded = false;
    return conv_plan_of(&plan.cpu, &plan.whole, &plan.task, &plan.variant);
}

/* Results that the guard changed. */
static int64_t count_redone(const trial *t, const conv_plan *plan)
{
    const conv_plan bare = without_guard(*plan);
    float *with = trial_run(t, plan), *without = trial_run(t, &bare);
    int64_t count = 0;
    for (int64_t i = 0; i < t->counts[t->task.pass]; i++)
        count += with[i] != without[i];
    free(with);
    free(without);
    return count;
}

/* The transform alone must break the bound, and the guard redo no more than `share` to keep it. */
static void hold_in_every_way(trial *t, double share)
{
    for (int way = 0; way < WAYS; way++) {
        const conv_plan plan = plan_in_way(t, way), bare = without_guard(plan);
        assert_true(worst_share(t, &bare) > 1);
        hold_to_bound(t, &plan);
        assert_in_range(count_redone(t, &plan), 1,
                        (int64_t)(share * (double)t->counts[t->task.pass]));
    }
}

static void ordinary_volumes_and_sub_images_are_left_alone(void **state)
{
    rng r = rng_stream(1, RNG_SYNTHETIC, 0);
    for (int i = 0; i < 6; i++) {
        trial t = trial_of(i < 3 ? VOLUME : DILATED, i % 3, &r);
        for (int way = 0; way < WAYS; way++) {
            const conv_plan plan = plan_in_way(&t, way);
            assert_int_equal(count_redone(&t, &plan), 0);
        }
        trial_free(&t);
    }
}

static void a_spike_and_a_nan_are_mended_where_they_lie(void **state)
{
    rng r = rng_stream(2, RNG_SYNTHETIC, 0);
    for (int i = 0; i < 8; i++) {
        trial t = trial_of(i < 4 ? VOLUME : DILATED, i % 2, &r);
        const int source = i % 2 ? Y : X;
        const int64_t pixels = side_pixels(t.sides[source]);
        t.values[source][3 * pixels + pixels / 3] = 1e9;
        t.values[source][t.counts[source] - 5] = NAN;
        trial_solve(&t);
        if (i / 2 % 2)
            trial_add_bias_and_relu(&t, &r);
        hold_in_every_way(&t, 0.5);
        trial_free(&t);
    }
}

/* Along a row, the large pixels of one sub-image lie among the small ones of the others. */
static void one_sub_image_is_judged_apart_from_the_others(void **state)
{
    rng r = rng_stream(3, RNG_SYNTHETIC, 0);
    for (int pass = 0; pass < 2; pass++) {
        trial t = trial_of(DILATED, pass, &r);
        const int source = pass ? Y : X;
        for (int64_t j = 0; j < t.counts[source]; j++)
            t.values[source][j] *= j % 3 == 1 && j % 36 < 14 && j / 36 % 30 < 10 ? 1e6 : 1;
        trial_solve(&t);
        hold_in_every_way(&t, 0.2);
        trial_free(&t);
    }
}

static void only_the_spoiled_channels_of_a_gradient_are_redone(void **state)
{
    static const char *const problems[] = {"n=2,c=160,d=4,h=6,w=6,k=160,t=3,r=3,s=3,pad=1",
                                           "n=3,c=160,h=9,w=8,k=160,r=3,s=3,pad=2,dilation=2"};
    rng r = rng_stream(4, RNG_SYNTHETIC, 0);
    for (int i = 0; i < COUNT_OF(problems); i++) {
        trial t = trial_of(problems[i], W, &r);
        for (int64_t channel = 7; channel < 160; channel += 70) {
            t.values[X][channel * side_pixels(t.sides[X])] = NAN;
            t.values[Y][(channel + 2) * side_pixels(t.sides[Y]) - 1] = INFINITY;
        }
        trial_solve(&t);
        hold_in_every_way(&t, 0.05);
        trial_free(&t);
    }
}

/* As in the last layers of a trained network. An infinity makes a NaN of the zeros that it meets.
 */
static void a_gradient_of_mostly_zeros_keeps_its_bound(void **state)
{
    rng r = rng_stream(6, RNG_SYNTHETIC, 0);
    /* The second has pixels past its last window. */
    static const char *const problems[] = {
        "n=6,c=96,h=7,w=7,k=96,r=3,s=3,pad=1",
        "n=6,c=96,h=6,w=6,k=96,r=3,s=3,dilation=2,transposed=1,output_pad=1"};
    for (int i = 0; i < 6; i++) {
        trial t = trial_of(problems[i / 4], W, &r);
        const int sparse = i % 2 ? Y : X;
        for (int64_t j = 0; j < t.counts[sparse]; j++)
            t.values[sparse][j] *= rng_below(&r, 12) ? 0 : exp(16 * draw_uniform(&r));
        if (i / 2 == 1)
            t.values[X + Y - sparse][24] = INFINITY;
        trial_solve(&t);
        for (int way = 0; way < WAYS; way++) {
            const conv_plan plan = plan_in_way(&t, way);
            hold_to_bound(&t, &plan);
            assert_true(count_redone(&t, &plan) > 0);
        }
        trial_free(&t);
    }
}

/* A tensor of zeros needs no judging, unless it meets an infinity. One whose squares are 0 does. */
static void zeros_are_told_from_tiny_values(void **state)
{
    rng r = rng_stream(7, RNG_SYNTHETIC, 0);
    for (int i = 0; i < 9; i++) {
        const int pass = i % 3, blank = pass == Y ? X : Y, other = pass == W ? X : W;
        trial t = trial_of("n=2,c=32,h=14,w=14,k=32,r=3,s=3,pad=1", pass, &r);
        for (int64_t j = 0; j < t.counts[blank]; j++)
            t.values[blank][j] *= i / 3 < 2 ? 0 : j % 1000 ? 1e-30 : 1e-23;
        if (i / 3 == 1)
            t.values[other][40] = INFINITY;
        trial_solve(&t);
        for (int way = 0; way < WAYS; way++) {
            const conv_plan plan = plan_in_way(&t, way);
            hold_to_bound(&t, &plan);
        }
        trial_free(&t);
    }
}

/* These filters are so many that they are surveyed as they are transformed. The large weight meets
 * only zeros and padding in half of the image. */
static void one_wild_weight_among_many_is_found(void **state)
{
    rng r = rng_stream(5, RNG_SYNTHETIC, 0);
    for (int i = 0; i < 4; i++) {
        trial t = trial_of("n=1,c=80,h=8,w=8,k=80,r=3,s=3,pad=1", i % 2, &r);
        const int64_t channel = 77;
        t.values[W][(channel * 80 + channel) * 9] = i < 2 ? 1e8 : INFINITY;
        for (int64_t j = 0; i < 2 && j < 32; j++)
            t.values[i % 2 ? Y : X][channel * 64 + 2 * j] = 0;
        trial_solve(&t);
        hold_in_every_way(&t, 1);
        trial_free(&t);
    }
}

static void a_large_volume_needs_little_workspace(void **state)
{
    conv_task task = {.geometry = geometry_of("n=1,c=32,d=256,h=256,w=256,k=32,t=3,r=3,s=3,pad=1"),
                      .guarded = true};
    for (int i = 0; i < 3 * WAYS; i++) {
        task.pass = (pleat_pass)(i / WAYS);
        task.layout = ways[i % WAYS].layout;
        const conv_plan plan = plan_for(&task, i % WAYS == 2 ? "winograd-slabs" : "auto");
        assert_true(has_guard(&plan) && plan.needs.rounding.error > 0);
        assert_in_range(conv_workspace_bytes(&plan), 1, 96 * MIB);
    }
}

static void the_bias_gradient_of_a_large_volume_keeps_its_digits(void **state)
{
    const tensor_shape shape = {1, .size = {128, 256, 256}};
    float *values = floats_alloc(shape_values(shape)), sum,
          *scratch = floats_alloc(channel_sums_scratch(LAYOUT_NHWC, 1));
    for (int64_t i = 0; i < shape_values(shape); i++)
        values[i] = 0.1F;
    for (tensor_layout layout = LAYOUT_NHWC; layout <= LAYOUT_NCHW; layout++) {
        channel_sums(&plain_context()->cpu, layout, VALUES_FP32, values, 1, shape, &sum, scratch);
        ASSERT_NEAR(sum / (0.1F * (double)shape_values(shape)), 1, 2e-5);
    }
    free(values);
    free(scratch);
}

/* The sample is cut along every axis. Each layout has its own choice. */
static void a_large_volume_is_tuned_on_a_part_of_it(void **state)
{
    pleat_context_options options = test_options();
    options.tune_seconds = 0.02;
    options.verbose = 1;
    pleat_context *context;
    ASSERT_OK(pleat_context_create(&options, &context, &last_error));
    conv_task task = {.geometry = geometry_of("n=1,c=8,d=900,h=900,w=900,k=8,t=3,r=3,s=3,pad=1"),
                      .guarded = true};
    for (int i = 0; i < 4; i++) {
        task.layout = i % 2 ? LAYOUT_NHWC : LAYOUT_NCHW;
        conv_plan plan;
        notices[0] = '\0';
        ASSERT_OK(conv_plan_create(context, &context->cpu, &task, "winograd", 512 * MIB, &plan,
                                   &last_error));
        ASSERT_CONTAINS(notices, i < 2 ? "times the winner" : "won an earlier tuning");
    }
    pleat_context_destroy(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_volumes_and_sub_images_are_left_alone),
        cmocka_unit_test(a_spike_and_a_nan_are_mended_where_they_lie),
        cmocka_unit_test(one_sub_image_is_judged_apart_from_the_others),
        cmocka_unit_test(only_the_spoiled_channels_of_a_gradient_are_redone),
        cmocka_unit_test(a_gradient_of_mostly_zeros_keeps_its_bound),
        cmocka_unit_test(zeros_are_told_from_tiny_values),
        cmocka_unit_test(one_wild_weight_among_many_is_found),
        cmocka_unit_test(a_large_volume_needs_little_workspace),
        cmocka_unit_test(the_bias_gradient_of_a_large_volume_keeps_its_digits),
        cmocka_unit_test(a_large_volume_is_tuned_on_a_part_of_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
