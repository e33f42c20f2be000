/* Checkpoints: a run that is stopped, or killed, and resumed ends with the same bits. */
#include <stdio.h>

#include "model/model.h"
#include "shell.h"

#define NET                                                                                     \
    "pleat-model 1\nconv stem filters=18 kernel=4 stride=4\nbatchnorm norm\nrelu\nconv middle " \
    "filters=18 kernel=3\nsilu\ndropout rate=0.3\ndense head outputs=classes"
#define TRAIN \
    "$P train net.txt --data toys --batch 16 --augment flip,shift --tune-seconds 0 --threads 2 "

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    write_toy_folder("toys", 49, 12);
    write_file("net.txt", NET, strlen(NET));
    return 0;
}

/* The batches are 16, 16, 16 and 1. */
static void two_epochs_and_two_more_are_four(void **state)
{
    succeed("t() { " TRAIN
            "--schedule constant --warmup 0 --optimizer adamw --clip-norm 1 --label-smoothing 0.1 "
            "\"$@\"; }; t --epochs 4 --out four && t --epochs 2 --out halves");
    succeed("$P train net.txt --data toys --threads 2 --epochs 4 --out halves --resume --json");
    assert_true(number(result, "resumed_from_step") == 8 && number(result, "steps") == 16);
    succeed("cmp four halves");
    succeed("$P train net.txt --data toys --out halves --resume --json && cmp four halves");
    assert_true(number(result, "resumed_from_step") == 16 && number(result, "loss") > 0);
}

#define LONG_RUN TRAIN "--steps 300 --out run --log run.csv --resume"
/* Starts it, and signals it once its log has grown by some rows. */
#define INTERRUPT(options, signal)                                                                \
    "rows=$(cat run.csv | wc -l); " LONG_RUN options " & "                                        \
    "while [ $(cat run.csv | wc -l) -lt $((rows + 7)) ] && kill -0 $!; do :; done; kill -" signal \
    " $!; wait $!"

static void signals_and_kills_lose_nothing(void **state)
{
    succeed(TRAIN "--steps 300 --out alone --log alone.csv && head -1 alone.csv >run.csv");
    assert_int_equal(shell(INTERRUPT("", "TERM")), 1);
    ASSERT_CONTAINS(err, "stopped by SIGTERM; step ");
    shell(INTERRUPT(" --checkpoint-every 1", "KILL"));
    shell(INTERRUPT(" --checkpoint-every 5", "KILL"));
    shell(INTERRUPT("", "USR1"));
    shell(INTERRUPT("", "INT"));
    succeed(LONG_RUN " --json && cmp alone run");
    assert_true(number(result, "resumed_from_step") > 20);
    succeed("cut -d, -f1-4,6- run.csv >a && cut -d, -f1-4,6- alone.csv >b && cmp a b && wc -l <a");
    assert_string_equal(out, "301\n");
}

static void a_full_disk_leaves_the_last_checkpoint(void **state)
{
    succeed(TRAIN "--steps 2 --out small && cp small before");
    assert_int_equal(
        shell("ulimit -f 8; " TRAIN "--steps 4 --out small --resume --checkpoint-every 1"), 1);
    ASSERT_CONTAINS(err, "small: cannot write");
    succeed("cmp small before");
}

static void a_resumed_run_keeps_its_algorithms(void **state)
{
    succeed(TRAIN "--steps 2 --out tuned --tune-seconds 0.01 --verbose");
    ASSERT_CONTAINS(err, "grad-weight pass of");
    succeed(TRAIN "--steps 4 --out tuned --tune-seconds 0.01 --verbose --resume");
    assert_null(strstr(err, "grad-weight pass of"));
}

static void what_cannot_be_resumed_is_refused(void **state)
{
    succeed(TRAIN
            "--steps 2 --out begun && $P export begun --out bare.safetensors && cp begun kept");
    assert_int_equal(shell(TRAIN "--out begun --resume --batch 8"), 2);
    ASSERT_CONTAINS(err, "has a batch of 16");
    assert_int_equal(shell(TRAIN "--out begun --resume --optimizer adamw"), 2);
    assert_int_equal(shell(TRAIN "--out begun --resume --seed 5"), 2);
    assert_int_equal(shell(TRAIN "--out begun --resume --standardize image"), 2);
    assert_int_equal(shell("$P train lenet5 --data toys --out begun --resume"), 1);
    ASSERT_CONTAINS(err, "checkpoint of another network");
    assert_int_equal(shell(TRAIN "--out bare.safetensors --resume"), 1);
    ASSERT_CONTAINS(err, "holds no run");
    assert_int_equal(shell(TRAIN "--resume"), 2);
    succeed("cmp begun kept");
}

/* The fixture is step 3 of this same run. */
static void a_checkpoint_of_format_1_goes_on(void **state)
{
#define FIXTURE_RUN \
    "$P train '" FIXTURES "/description-v1.txt' --data toys --json --tune-seconds 0 --steps 6 "
    succeed(FIXTURE_RUN "--batch 16 --optimizer adamw --lr 0.01 --schedule constant --warmup 0 "
                        "--freeze stem.bias --augment flip --seed 5");
    const double unbroken = number(result, "held_out_loss");
    succeed("cp '" FIXTURES "/checkpoint-v1.safetensors' old && " FIXTURE_RUN "--out old --resume");
    assert_true(number(result, "resumed_from_step") == 3);
    ASSERT_NEAR(number(result, "held_out_loss"), unbroken, 1e-3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_epochs_and_two_more_are_four),
        cmocka_unit_test(signals_and_kills_lose_nothing),
        cmocka_unit_test(a_full_disk_leaves_the_last_checkpoint),
        cmocka_unit_test(a_resumed_run_keeps_its_algorithms),
        cmocka_unit_test(what_cannot_be_resumed_is_refused),
        cmocka_unit_test(a_checkpoint_of_format_1_goes_on),
    };
    return cmocka_run_group_tests(tests, set_up, leave_shell_folder);
}
