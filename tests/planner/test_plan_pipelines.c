/* The planner on pipelines and micro-batches: their time, their choice, and its advice. */
#include <math.h>
#include <stdio.h>

#include "planning.h"

/* Each pass of each dense layer takes 2 * 64 * 64 FLOPs a sample. The norm makes the first one
 * compute its input's gradient too. */
#define DENSE "dense outputs=64\n"
#define CHAIN "pleat-model 1\ninput 64x1x1\nbatchnorm\n" DENSE DENSE DENSE DENSE
#define WIDE "dense outputs=2000\n"
#define CONV "conv filters=32 kernel=3 pad=1\n"

/* Two layers take a second for a pass over one sample, and a message is 256 bytes a sample. */
static const pleat_hardware slow_ranks = {
    .flops = 4 * 64 * 64, .efficiency = 1, .link_gbps = 1e6, .latency_us = 1e-6};

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    write_text("chain.txt", CHAIN);
    write_text("heavy.txt", "pleat-model 1\ninput 2000x1x1\n" WIDE WIDE WIDE WIDE);
    write_text("normed.txt", "pleat-model 1\ninput 2000x1x1\nbatchnorm\n" WIDE WIDE WIDE WIDE);
    write_text("skip.txt", "pleat-model 1\ninput 32x16x16\nconv a filters=32 kernel=3 pad=1\n" CONV
                           "conv c filters=32 kernel=3 pad=1\nadd from=a,c");
    return 0;
}

static pleat_planner *chain_planner(int64_t batch, int64_t micro_batches, pleat_hardware hardware)
{
    hardware.size = sizeof hardware;
    const pleat_planner_options options = {sizeof options, &hardware, .batch = batch,
                                           .micro_batches = micro_batches, .local_batchnorm = 1};
    pleat_planner *planner;
    ASSERT_OK(pleat_planner_create(plain_context(), "chain.txt", &options, &planner, &last_error));
    return planner;
}

static double chain_seconds(int64_t samples, const char *split, pleat_hardware hardware)
{
    pleat_planner *p = chain_planner(samples, samples, hardware);
    const double seconds = estimate(p, 2, split).seconds;
    pleat_planner_destroy(p);
    return seconds;
}

/* By hand, with a letter for each second:  rank 0  fffBBfBBBBBB.
 *                                          rank 1  .fBfBfBWfBWWW */
static void weight_gradients_fill_the_gaps(void **state)
{
    static const char *const expected[] = {"fffBBfBBBBBB.", ".fBfBfBWfBWWW"};
    pleat_planner *p = chain_planner(4, 4, slow_ranks);
    const pleat_step_estimate e = estimate(p, 2, "pipeline");
    assert_string_equal(e.parallel, "pipeline=2");
    ASSERT_NEAR(e.seconds, 13, 1e-9);
    ASSERT_NEAR(e.efficiency, 12.0 / 13, 1e-9);
    ASSERT_NEAR(e.bytes_sent, 2 * 4 * 256, 0);

    pleat_timeline *line;
    ASSERT_OK(pleat_planner_timeline(p, 2, "pipeline", &line, &last_error));
    assert_int_equal(line->row_count, 2);
    for (int rank = 0; rank < 2; rank++) {
        for (int second = 0; second < 13; second++) {
            const int64_t slot = (int64_t)((second + 0.5) / line->slot_seconds);
            const char *letters = "fBWus.", *letter = strchr(letters, expected[rank][second]);
            ASSERT_NEAR(line->rows[rank].shares[slot * PLEAT_ACTIVITIES + (letter - letters)], 1,
                        1e-6);
        }
    }
    pleat_free(line);
    pleat_planner_destroy(p);
}

static pleat_hardware with_message_seconds(double seconds)
{
    pleat_hardware h = slow_ranks;
    h.link_gbps = 8e-9 * 256 / seconds;
    return h;
}

/* Computing takes 3 s a micro-batch. */
static void messages_hide_until_the_link_is_the_limit(void **state)
{
    const pleat_hardware quick = with_message_seconds(0.5);
    ASSERT_NEAR(chain_seconds(16, "pipeline", quick) - chain_seconds(8, "pipeline", quick), 8 * 3,
                1e-9);
    assert_true(chain_seconds(8, "pipeline", quick) >= 8 * 3 + 1 + 0.5);

    /* Where both directions share a limit, one alone gets twice the rate, and no more gets through.
     */
    pleat_hardware slow = with_message_seconds(30);
    const double alone = chain_seconds(1, "pipeline", slow);
    ASSERT_NEAR(alone, 1 + 30 + 2 + 30 + 2, 1e-9);
    assert_true(chain_seconds(16, "pipeline", slow) >= 16 * 30);
    slow.one_way_gbps = 2 * slow.link_gbps;
    ASSERT_NEAR(chain_seconds(1, "pipeline", slow), alone - 30, 1e-9);
    assert_true(chain_seconds(16, "pipeline", slow) >= 16 * 30);
}

/* The time line follows every micro-batch, and the estimate only the first few dozen. */
static void many_micro_batches_take_the_time_of_their_whole_schedule(void **state)
{
    pleat_planner *p = chain_planner(600, 300, with_message_seconds(0.7));
    for (int i = 0; i < 2; i++) {
        const char *split = i ? "pipeline=4" : "data=2,pipeline=2";
        pleat_timeline *line;
        ASSERT_OK(pleat_planner_timeline(p, 4, split, &line, &last_error));
        ASSERT_NEAR(estimate(p, 4, split).seconds, line->seconds, 1e-3);
        assert_int_equal(line->rows[1].rank, i ? 1 : 2);
        pleat_free(line);
    }
    pleat_planner_destroy(p);
    ASSERT_NEAR(chain_seconds(INT32_MAX, "pipeline", slow_ranks), 3.0 * INT32_MAX + 1, 1e-6);
}

/* Only the last backward pass, of 4 s, can hide a sum of 100 s. */
static void micro_batches_leave_less_to_hide_a_sum_behind(void **state)
{
    pleat_hardware h = slow_ranks;
    h.link_gbps = 8e-9 * 4 * 4 * (64 * 64 + 64) / 100;
    pleat_planner *whole = chain_planner(16, 1, h), *parts = chain_planner(16, 8, h);
    ASSERT_NEAR(estimate(parts, 2, "data").seconds - estimate(whole, 2, "data").seconds,
                (8 - 1) * (4 - 1), 1e-9);
    assert_true(estimate(parts, 2, "data").memory < estimate(whole, 2, "data").memory);
    pleat_planner_destroy(whole);
    pleat_planner_destroy(parts);
}

static void a_skip_goes_straight_to_its_reader(void **state)
{
    succeed("$P plan skip.txt --ranks 3 --parallel pipeline --batch 6 --flops 1G" QUICK);
    ASSERT_NEAR(number(result, "bytes_sent"), 3 * 2 * 6 * 4 * 32 * 16 * 16, 0);
    ASSERT_NEAR(number(json_array_get(json_object_get(result, "layers"), 2), "stage"), 2, 0);
    assert_true(json_is_false(json_object_get(result, "modelled_only")));
    assert_int_equal(shell("$P plan skip.txt --ranks 9 --parallel pipeline"), 2);
    ASSERT_CONTAINS(err, "at most, not 9");
}

#define ON_TWO " --ranks 2 --batch 256 --flops 100G --efficiency 0.5 "

static void the_link_decides_on_a_pipeline(void **state)
{
    succeed("$P plan heavy.txt --link-gbps 1000" ON_TWO QUICK);
    assert_string_equal(text(result, "parallel"), "data=2");
    succeed("$P plan heavy.txt --link-gbps 1" ON_TWO QUICK);
    assert_string_equal(text(result, "parallel"), "pipeline=2");
    ASSERT_NEAR(number(result, "micro_batches"), 8, 0);

    /* Micro-batches change what batch norm measures, so they must be asked for. */
    succeed("$P plan normed.txt --link-gbps 1" ON_TWO QUICK);
    ASSERT_NEAR(number(result, "micro_batches"), 1, 0);
    const json_t *first = json_array_get(json_object_get(result, "advice"), 0);
    ASSERT_CONTAINS(text(first, "flags"), "--micro-batches");
    ASSERT_CONTAINS(text(first, "effect"), "batch norm measures");
    succeed("$P plan normed.txt --link-gbps 1 --micro-batches 8" ON_TWO QUICK);
    assert_string_equal(text(result, "parallel"), "pipeline=2");
}

/* A flag that is given again replaces its first value. */
static void advice_gains_what_it_says(void **state)
{
    static const char *const jobs[] = {
        "heavy.txt --link-gbps 1 --parallel data --overlap no --batch 256",
        "heavy.txt --link-gbps 1 --parallel pipeline --micro-batches 2 --batch 256",
        "normed.txt --link-gbps 1000 --latency-us 1e5 --parallel data --batch 256"};
    static const char *const wanted[][3] = {
        {"--gradients bf16", "--parallel pipeline=2", "--ranks 1"},
        {"--micro-batches", "--batch 512", ""},
        {"--batchnorm local", "--batch 512", ""}};
    for (int i = 0; i < COUNT_OF(jobs); i++) {
        char line[512];
        const int length = snprintf(line, sizeof line, "$P plan %s" ON_TWO QUICK, jobs[i]);
        succeed(line);
        for (int j = 0; j < 3; j++)
            ASSERT_CONTAINS(out, wanted[i][j]);
        const double rate = number(result, "batch") / number(result, "step_seconds");
        json_t *advice = json_incref(json_object_get(result, "advice"));
        for (size_t j = 0; j < json_array_size(advice); j++) {
            const json_t *item = json_array_get(advice, j);
            snprintf(line + length, sizeof line - (size_t)length, "%s", text(item, "flags"));
            succeed(line);
            assert_true(number(item, "speedup") >= 1.03);
            ASSERT_NEAR(number(result, "batch") / number(result, "step_seconds") / rate,
                        number(item, "speedup"), 1e-6);
        }
        json_decref(advice);
    }
    succeed("$P plan heavy.txt --link-gbps 1000 --parallel data" ON_TWO);
    ASSERT_CONTAINS(out, "No change of one setting would pay");
}

static void a_lack_of_memory_names_micro_batches_only_if_they_would_do(void **state)
{
    assert_int_not_equal(shell("$P plan skip.txt --ranks 1 --batch 1024 --memory 64MiB"), 0);
    ASSERT_CONTAINS(err, "with --micro-batches 8 it needs");
    assert_int_not_equal(shell("$P plan heavy.txt --ranks 1 --batch 1024 --memory 64MiB"), 0);
    ASSERT_CONTAINS(err, "; use more ranks");
}

/* The rank is described as far too fast, and its network gives no classes. */
static void a_rehearsal_corrects_every_stage(void **state)
{
    pleat_planner *p = planner_of(
        "skip.txt", 6, (pleat_hardware){.flops = 1e18, .runs_pleat = 1, .link_gbps = 1e6});
    assert_true(estimate(p, 3, "pipeline").compute_seconds < 1e-8);
    ASSERT_OK(pleat_planner_rehearse(p, 3, "pipeline", &last_error));
    pleat_timeline *line;
    ASSERT_OK(pleat_planner_timeline(p, 3, "pipeline", &line, &last_error));
    for (int stage = 0; stage < 3; stage++)
        assert_true(line->rows[stage].seconds[PLEAT_ACTIVITY_FORWARD] > 1e-6);
    pleat_free(line);
    pleat_planner_destroy(p);
}

static void a_unet_is_planned_for_its_patch(void **state)
{
    succeed("$P plan unet --patch 16x16x16 --width 4 --ranks 2 --parallel pipeline" QUICK);
    const double flops = number(result, "forward_flops");
    ASSERT_NEAR(number(result, "stages"), 2, 0);
    succeed("$P plan unet --patch 16x16 --width 4 --ranks 2" QUICK);
    assert_true(number(result, "forward_flops") < flops / 8);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weight_gradients_fill_the_gaps),
        cmocka_unit_test(messages_hide_until_the_link_is_the_limit),
        cmocka_unit_test(many_micro_batches_take_the_time_of_their_whole_schedule),
        cmocka_unit_test(micro_batches_leave_less_to_hide_a_sum_behind),
        cmocka_unit_test(a_skip_goes_straight_to_its_reader),
        cmocka_unit_test(the_link_decides_on_a_pipeline),
        cmocka_unit_test(advice_gains_what_it_says),
        cmocka_unit_test(a_lack_of_memory_names_micro_batches_only_if_they_would_do),
        cmocka_unit_test(a_rehearsal_corrects_every_stage),
        cmocka_unit_test(a_unet_is_planned_for_its_patch),
    };
    return cmocka_run_group_tests(tests, set_up, leave_shell_folder);
}
