/* Runs that diverge or collapse fail and keep their last good checkpoint; honest ones do not fail.
 */
#include <stdio.h>

#include "data_files.h"
#include "shell.h"

#define ON_TOYS " --data toys --batch 16 --threads 1 "
#define PLAIN "$P train plain.txt" ON_TOYS
#define NORMED "$P train normed.txt" ON_TOYS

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
    succeed(PLAIN "--steps 15 --weight-decay 20");
    ASSERT_CONTAINS(err, "all 12 held-out images get the same class");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_run_saves_nothing),
        cmocka_unit_test(the_last_good_checkpoint_stays),
        cmocka_unit_test(a_signal_does_not_save_a_collapsed_run),
        cmocka_unit_test(honest_runs_that_learn_little_succeed),
    };
    return cmocka_run_group_tests(tests, set_up, leave_shell_folder);
}
