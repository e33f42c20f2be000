/* Runs that diverge or collapse fail and keep their last good checkpoint; honest ones do not fail.
 */
#include <stdio.h>

#include "data_files.h"
#include "shell.h"
#include "task/list.h"
#include "train/health.h"

#define ON_TOYS " --data toys --batch 16 --threads 1 "
#define PLAIN "$P train plain.txt" ON_TOYS
#define NORMED "$P train normed.txt" ON_TOYS

#define DENSE "$P train dense.txt --threads 1 --data "

/* 4x4 images of noise, which is brighter by `signal` with each class. A share of `common` in 20 are
 * of the first class, and the others take the rest in turn. */
static void write_noisy_data(const char *path, int classes, int common, float signal)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    rng r = rng_stream(1, RNG_SYNTHETIC, 0);
    for (int i = 0; i < 2000; i++) {
        const int label = i % 20 < common ? 0 : 1 + i % (classes - 1);
        float pixels[16];
        rng_fill_uniform(&r, 17, pixels, 16);
        fprintf(file, "%d", label);
        for (int j = 0; j < 16; j++)
            fprintf(file, ",%.0f", 50 + pixels[j] + signal * (float)label);
        fputc('\n', file);
    }
    fclose(file);
}

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    write_toy_folder("toys", 96, 12);
    write_text("plain.txt",
               "pleat-model 1\nconv filters=6 kernel=4 stride=4\nrelu\ndense outputs=8\n"
               "relu\ndense outputs=classes");
    write_text("normed.txt", "pleat-model 1\nconv filters=6 kernel=4 stride=4\nbatchnorm\nrelu\n"
                             "dense outputs=8\nrelu\ndense outputs=classes");
    write_text("dense.txt", "pleat-model 1\ndense outputs=8\nrelu\ndense outputs=classes");
    write_text("linear.txt", "pleat-model 1\ndense outputs=classes");
    write_text("sigmoid.txt",
               "pleat-model 1\ndense outputs=8\nrelu\ndense outputs=classes\nsigmoid");
    write_noisy_data("rare.csv", 2, 19, 2);
    write_noisy_data("ten.csv", 10, 2, 10);
    return 0;
}

static void a_failed_run_saves_nothing(void **state)
{
    static const char *const cases[][2] = {
        {PLAIN "--steps 10 --lr 1e9", "NaN or infinite"},
        {PLAIN "--steps 1 --lr 1e20", "NaN or infinite"},
        {PLAIN "--steps 1 --lr 1000", "has diverged"},
        {NORMED "--steps 2 --lr 1000", "has diverged"},
        {PLAIN "--steps 20 --lr 3", "collapsed to one class"},
        {PLAIN "--steps 8 --lr 2", "collapsed to one class"},
        {NORMED "--steps 60 --lr 10", "collapsed to one class"},
        /* Here the loss never rises. */
        {PLAIN "--steps 40 --weight-decay 10", "collapsed to one class"},
        {DENSE "rare.csv --weight-decay 10", "collapsed to one class"},
        {"$P train sigmoid.txt --data ten.csv --threads 1 --weight-decay 10",
         "collapsed to one class"},
    };
    write_text("old", "old");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char line[256];
        snprintf(line, sizeof line, "%s --out old --overwrite --json", cases[i][0]);
        if (shell(line) != 1)
            fail_msg("%s did not fail: %s", line, err);
        ASSERT_CONTAINS(err, cases[i][1]);
        ASSERT_CONTAINS(err, "; old is as it was");
        assert_string_equal(out, "");
    }
    succeed("cat old");
    assert_string_equal(out, "old");
}

/* The first update at the new rate already spoils the weights, though they stay finite. */
static void the_last_good_checkpoint_stays(void **state)
{
    const char *const runs[] = {PLAIN, NORMED};
    for (int i = 0; i < COUNT_OF(runs); i++) {
        char line[512];
        snprintf(line, sizeof line,
                 "rm -f run; t() { %s --schedule constant --warmup 0 --out run --resume \"$@\"; }; "
                 "t --steps 36 --lr 0.002 && cp run good && ! t --steps 60 --lr 1e5 "
                 "--checkpoint-every 1 && "
                 "cmp run good",
                 runs[i]);
        succeed(line);
        ASSERT_CONTAINS(err, "saving nothing until the run recovers");
        ASSERT_CONTAINS(err, "; run keeps step 36");
    }
}

/* The rate rises all the way, from one that learns to one that ruins. */
#define SOARING " --lr 3 --weight-decay 0.05 --warmup 1 --epochs 200 --out soar "

static void the_best_epoch_outlives_its_run(void **state)
{
    static const char *const runs[] = {PLAIN SOARING, PLAIN SOARING "--keep best"};
    for (int i = 0; i < COUNT_OF(runs); i++) {
        succeed("rm -f soar*");
        assert_int_equal(shell(runs[i]), 1);
        ASSERT_CONTAINS(err, ", is saved in soar.best-1");
        succeed("test ! -e soar && $P eval soar.best-1 --data toys --json");
        ASSERT_NEAR(number(result, "accuracy"), 1, 0);
    }
    assert_int_equal(shell(PLAIN SOARING "--keep best --resume"), 1);
    ASSERT_CONTAINS(err, "; soar keeps step");
    succeed("test ! -e soar.best-2 && $P train soar.best-1" ON_TOYS "--steps 1");
    assert_int_equal(shell(PLAIN SOARING "--out /dev/null"), 1);
    assert_null(strstr(err, "best epoch"));
    assert_int_equal(shell("ln -s /dev/null void && " PLAIN SOARING "--out void"), 1);
    assert_null(strstr(err, "best epoch"));
}

static void a_signal_does_not_save_a_collapsed_run(void **state)
{
    succeed("rm -f run; " PLAIN "--steps 36 --out run && cp run good && touch log");
    assert_int_equal(
        shell(PLAIN "--steps 1000000 --weight-decay 10 --warmup 0 --out run --resume --log log "
                    "--checkpoint-every 1000000 & while [ $(wc -l <log) -lt 100 ] && "
                    "kill -0 $!; do sleep 0.01; done; kill $!; wait $!"),
        1);
    ASSERT_CONTAINS(err, "collapsed to one class");
    succeed("cmp run good");
}

static void honest_runs_that_learn_little_succeed(void **state)
{
    write_toy_folder("few", 5, 1);
    succeed(
        "for net in plain.txt normed.txt lenet5; do for steps in 1 2 5; do $P train $net" ON_TOYS
        "--steps $steps && $P train $net --data few --steps $steps || exit; done; done");
    succeed(PLAIN "--data few --epochs 40 --batch 1 --lr 0.003");
    succeed(PLAIN "--steps 40 --lr 0");
    succeed("$P train sigmoid.txt --data ten.csv --threads 1");
    succeed(PLAIN "--steps 15 --weight-decay 20");
    ASSERT_CONTAINS(err, "all 12 held-out images get the same class");
}

static void the_commonest_class_may_be_the_best_answer(void **state)
{
    succeed(DENSE "rare.csv");
    ASSERT_CONTAINS(err, "held-out images get the same class");
    succeed(DENSE "rare.csv --label-smoothing 0.1");
    succeed(DENSE "rare.csv --batch 2 --lr 0.002 --epochs 2");
}

/* Real runs that end so are too chaotic to repeat on every machine. */
static void a_loss_that_is_borne_midway_fails_a_run_that_is_over(void **state)
{
    pleat_dataset *data;
    pleat_model *model;
    write_noisy_data("noise.csv", 10, 2, 0);
    ASSERT_OK(open_split("noise.csv", PLEAT_SPLIT_TRAIN, &data));
    const pleat_model_options options = {.size = sizeof options, .data = data};
    ASSERT_OK(pleat_model_open(plain_context(), "linear.txt", &options, &model, &last_error));
    for (int64_t i = 0; i < model->graph.arena_floats; i++)
        model->weights[i] *= 10;
    bound_task t;
    ASSERT_OK(task_bind(model, data, &t, &last_error));
    pleat_progress progress = {.step = 99, .steps = 100, .epochs = 2};
    const run_evidence run = {&progress, {2.3, 15, 15, 2.3, 10000}, 15, 128, false};
    ASSERT_OK(check_health(plain_context(), &t, &run, &last_error));
    progress.step++;
    assert_int_equal(check_health(plain_context(), &t, &run, &last_error), PLEAT_ERROR_DIVERGED);
    ASSERT_CONTAINS(last_error.message, "diverged, and ends with a loss of");
    task_release(&t);
    pleat_model_destroy(model);
    pleat_dataset_destroy(data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_run_saves_nothing),
        cmocka_unit_test(the_last_good_checkpoint_stays),
        cmocka_unit_test(the_best_epoch_outlives_its_run),
        cmocka_unit_test(a_signal_does_not_save_a_collapsed_run),
        cmocka_unit_test(honest_runs_that_learn_little_succeed),
        cmocka_unit_test(the_commonest_class_may_be_the_best_answer),
        cmocka_unit_test(a_loss_that_is_borne_midway_fails_a_run_that_is_over),
    };
    return cmocka_run_group_tests(tests, set_up, leave_shell_folder);
}
