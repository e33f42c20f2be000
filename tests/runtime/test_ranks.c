/* The CLI under mpirun: results, checkpoints and faults. check_ranks.c checks the gradients. */
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "backend/cpu/placement.h"
#include "comm/grid.h"
#include "data_files.h"
#include "model/model.h"
#include "shell.h"

#define NET                                                                                    \
    "pleat-model 1\nconv stem filters=6 kernel=4 stride=2\nbatchnorm norm\nsilu\nconv middle " \
    "filters=18 kernel=3 stride=2\nsilu\ndropout rate=0.3\ndense head outputs=classes"
#define QUICK " --tune-seconds 0 --threads 1 "
#define TRAIN " $P train net.txt --data toys --batch 32 --augment flip,shift --clip-norm 0.5" QUICK
#define ON(ranks) MPIRUN " " #ranks

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    write_toy_folder("toys", 858, 10);
    write_file("net.txt", NET, strlen(NET));
    return 0;
}

/* The largest difference between the weights of two saved models. */
static double distance(const char *left, const char *right)
{
    pleat_model *a, *b;
    ASSERT_OK(pleat_model_open(plain_context(), left, NULL, &a, &last_error));
    ASSERT_OK(pleat_model_open(plain_context(), right, NULL, &b, &last_error));
    double most = 0;
    for (int64_t i = 0; i < a->graph.arena_floats; i++)
        most = fmax(most, fabsf(a->weights[i] - b->weights[i]));
    pleat_model_destroy(a);
    pleat_model_destroy(b);
    return most;
}

static void splits_are_read_and_written(void **state)
{
    rank_split split;
    ASSERT_OK(split_parse("spatial=2, data=3", 6, &split, &last_error));
    assert_string_equal(split_format(split).chars, "data=3,spatial=2");
    ASSERT_OK(split_parse("filter=2", 8, &split, &last_error));
    assert_string_equal(split_format(split).chars, "data=4,filter=2");
    ASSERT_FAILS(split_parse("data=3", 2, &split, &last_error), PLEAT_ERROR_ARGUMENT,
                 "takes 3 ranks, not 2");
    ASSERT_FAILS(split_parse("filter=2", 1, &split, &last_error), PLEAT_ERROR_ARGUMENT,
                 "a multiple of 2 ranks, not 1");
    ASSERT_OK(split_parse("filter=2,spatial", 8, &split, &last_error));
    assert_string_equal(split_format(split).chars, "filter=2,spatial=4");
    ASSERT_FAILS(split_parse("data=2147483647,filter=2147483647,spatial=4", 2, &split, &last_error),
                 PLEAT_ERROR_ARGUMENT, "ranks, not 2");
    ASSERT_OK(split_parse_one_image("filter", 1, &split, &last_error));
    assert_string_equal(split_format_one_image(split).chars, "spatial=1");
    ASSERT_FAILS(split_parse_one_image("filter=2", 4, &split, &last_error), PLEAT_ERROR_ARGUMENT,
                 "takes 2 ranks, not 4");
    ASSERT_FAILS(split_parse_one_image("data=2", 2, &split, &last_error), PLEAT_ERROR_ARGUMENT,
                 "as in filter=2,spatial=2");
    const char *const wrong[] = {"",       "data,filter", "data=0",  "data=2,", "data=1,data=2",
                                 "rows=2", "data=-2",     "data=2x1"};
    for (int i = 0; i < COUNT_OF(wrong); i++)
        ASSERT_FAILS(split_parse(wrong[i], 2, &split, &last_error), PLEAT_ERROR_ARGUMENT,
                     "is not a split");
}

/* 858 images end in a batch of 26, which 4 ranks cannot share evenly. */
static void ranks_train_the_model_of_one_process(void **state)
{
    need_mpi();
    succeed(TRAIN "--epochs 1 --out one --json");
    const double loss = number(result, "loss"), held_out_loss = number(result, "held_out_loss");
    assert_true(number(result, "bytes_sent") == 0);
    succeed(ON(4) TRAIN "--epochs 1 --out four --log four.csv --json");
    assert_string_equal(text(result, "parallel"), "data=4");
    assert_true(number(result, "steps") == 27 && number(result, "bytes_sent") > 0);
    ASSERT_NEAR(number(result, "loss"), loss, 1e-5);
    ASSERT_NEAR(number(result, "held_out_loss"), held_out_loss, 1e-5);
    assert_true(distance("one", "four") < 1e-5);
    succeed("wc -l <four.csv");
    assert_string_equal(out, "28\n");

    succeed(ON(4) TRAIN "--epochs 1 --out grid --parallel filter=2,spatial=2");
    ASSERT_CONTAINS(out, "filter=2,spatial=2: ");
    assert_true(distance("one", "grid") < 1e-5);
}

static void a_checkpoint_resumes_under_any_split(void **state)
{
    need_mpi();
#define STEADY TRAIN "--optimizer adamw --epsilon 1e-3 --schedule constant --warmup 0 --resume "
    succeed(STEADY "--steps 12 --out straight");
    succeed(ON(3) STEADY "--steps 3 --out moved --parallel filter=3");
    succeed(ON(2) STEADY "--steps 6 --out moved --parallel spatial=2");
    succeed(STEADY "--steps 9 --out moved");
    succeed(ON(4) STEADY "--steps 12 --out moved --parallel data=2,filter=2 --json");
    assert_true(number(result, "resumed_from_step") == 9);
    assert_true(distance("straight", "moved") < 1e-5);

    succeed(ON(2) STEADY "--steps 6 --out whole --batchnorm local --overlap no");
    succeed(ON(2) STEADY "--steps 3 --out halves --batchnorm local");
    succeed(ON(2) STEADY "--steps 6 --out halves && cmp whole halves");
    succeed(STEADY "--steps 6 --out synchronised");
    assert_true(distance("whole", "synchronised") > 1e-5);
}

static void gradients_in_bf16_take_half_the_bytes_and_resume(void **state)
{
    need_mpi();
    write_text("plain.txt", "pleat-model 1\ndense outputs=40\ntanh\ndense outputs=classes");
#define PLAIN                                                                              \
    " $P train plain.txt --data toys --batch 32 --lr 0.01 --schedule constant --warmup 0 " \
    "--resume --json" QUICK
    succeed(ON(3) PLAIN "--steps 6 --out wide");
    const double bytes = number(result, "bytes_sent");
    succeed(ON(3) PLAIN "--steps 6 --out narrow --gradients bf16");
    ASSERT_NEAR(number(result, "bytes_sent"), bytes / 2, 0);
    assert_true(distance("wide", "narrow") > 1e-6 && distance("wide", "narrow") < 1e-3);
    succeed(ON(3) PLAIN "--steps 3 --out parts --gradients bf16");
    succeed(ON(3) PLAIN "--steps 6 --out parts && cmp narrow parts");
    succeed(ON(3) PLAIN "--steps 12 --out parts --gradients fp32");
    ASSERT_NEAR(number(result, "bytes_sent"), bytes, 0);
    assert_int_equal(
        shell(ON(2) " sh -c 'set -- fp32 bf16; shift ${OMPI_COMM_WORLD_RANK:-$PMI_RANK};"
                    " exec" PLAIN "--out mixed --gradients $1'"),
        2);
    ASSERT_CONTAINS(err, "differ in --gradients: fp32 on rank 0, but bf16 on rank 1");
}

static void each_image_is_judged_once(void **state)
{
    need_mpi();
    succeed(TRAIN "--steps 5 --out judged >&2 && $P eval judged --data toys --json" QUICK);
    json_t *confusion = json_incref(json_object_get(result, "confusion"));
    const double loss = number(result, "loss");
    succeed(ON(3) " $P eval judged --data toys --json" QUICK);
    assert_true(number(result, "samples") == 10 &&
                json_equal(confusion, json_object_get(result, "confusion")));
    ASSERT_NEAR(number(result, "loss"), loss, 1e-6);
    json_decref(confusion);
#define PREDICT " $P predict judged toys/t10k-images* --batch 4" QUICK
    succeed(PREDICT "| cut -f1,2 >a && " ON(3) PREDICT "| cut -f1,2 >b && cmp a b && wc -l <b");
    assert_string_equal(out, "10\n");
}

static void more_ranks_than_work(void **state)
{
    need_mpi();
    write_toy_folder("three", 3, 2);
    succeed("$P train net.txt --data three --steps 2 --out few" QUICK);
    succeed(ON(7) " $P train net.txt --data three --steps 2 --out many --parallel data=7" QUICK);
    assert_true(distance("few", "many") < 1e-5);
    assert_int_equal(shell(ON(3) " $P train net.txt --data toys --parallel data=2"), 2);
    ASSERT_CONTAINS(err, "takes 2 ranks, not 3");
    write_text("flat.txt", "pleat-model 1\ndense outputs=classes");
    assert_int_equal(shell(ON(2) " $P train flat.txt --data toys --parallel spatial=2"), 2);
    ASSERT_CONTAINS(err, "no layer has the rows for 2 strips");
}

/* Each rank works in the folder of its number. */
#define IN_OWN_FOLDER(command) " sh -c 'cd ${OMPI_COMM_WORLD_RANK:-$PMI_RANK} && exec " command "'"

static void a_fault_on_one_rank_ends_the_job(void **state)
{
    need_mpi();
    for (int i = 0; i < 40; i++) {
        char path[64];
        snprintf(path, sizeof path, "%d/photos/%c/%d.png", i % 2, i / 2 % 2 ? 'a' : 'b', i / 4);
        write_flat_png(path, 16, 16, (uint8_t)(i / 2));
    }
#define PHOTOS ON(2) IN_OWN_FOLDER("$P train ../net.txt --data photos --standardize none" QUICK)
    const char *const faults[][2] = {
        {"printf XXXX | dd of=1/photos/a/3.png bs=1 seek=45 conv=notrunc",
         "is not the same as photos/a/3.png"},
        /* Damage that shows only when one rank decodes the image, in the middle of the run. */
        {"cp 1/photos/a/3.png 0/photos/a", "pleat: rank "},
        {"rm 1/photos/a/[0-5].png", "rank 0 finds photos/a/"},
        {"rm -r 1/photos", "rank 1: photos"},
    };
    succeed(PHOTOS);
    for (int i = 0; i < COUNT_OF(faults); i++) {
        succeed(faults[i][0]);
        assert_int_equal(shell(PHOTOS), 1);
        ASSERT_CONTAINS(err, faults[i][1]);
    }
    /* Rank 1 is by then waiting in a collective that rank 0 never joins. */
    assert_int_equal(shell(ON(1) TRAIN "--steps 0 : -n 1" TRAIN), 2);
    ASSERT_CONTAINS(err, "rank 0: --steps takes");
}

static void ranks_that_differ_say_how_and_do_no_work(void **state)
{
    need_mpi();
    succeed("cp -r toys twin && cp net.txt twin.txt && sed s/0.3/0.4/ net.txt >other.txt");
    succeed("cp -r toys changed && printf '\\1' | dd of=$(ls changed/train-images*) bs=1 seek=9000 "
            "conv=notrunc");
    /* The same program but for its version, which finds its libraries as the original does. */
    succeed("mkdir newer && sed 's/" PLEAT_VERSION "/9.9.9/' $(which $P) >newer/pleat && "
            "chmod +x newer/pleat");
#define PAIR(first, second) \
    ON(1) first " --steps 1 --out pair : -n 1" second " --steps 1 --out pair"
    const char *const pairs[][2] = {
        {PAIR(TRAIN "--lr 0.1", TRAIN "--lr 0.2"), "in --lr: 0.1 on rank 0, but 0.2 on rank 1"},
        {PAIR(TRAIN, TRAIN "--resume"), "in --resume: not given on rank 0, but given on rank 1"},
        {PAIR(TRAIN, TRAIN "--device opencl"), "device: the CPU on rank 0, but a GPU on rank 1"},
        {PAIR(TRAIN, TRAIN "--data changed"), "rank 1 finds other images or labels in "},
        {PAIR(" $P train net.txt --data toys", " $P train other.txt --data toys"),
         "is not the same as other.txt"},
        {PAIR(" $P train net.txt --data toys", " $P train lenet5 --data toys"),
         "in MODEL: net.txt on rank 0, but lenet5 on rank 1"},
        {ON(1) TRAIN " : -n 1 $P data toys", "in the command: train on rank 0, but data on rank 1"},
        {PAIR(TRAIN, " env LD_LIBRARY_PATH=\"$(dirname \"$(which $P)\")\" newer/pleat train"),
         "9.9.9 on rank 1"},
    };
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        assert_int_not_equal(shell(pairs[i][0]), 0);
        ASSERT_CONTAINS(err, pairs[i][1]);
        assert_null(strstr(err, "epoch"));
        assert_int_not_equal(access("pair", F_OK), 0);
    }
    succeed(PAIR(" $P train net.txt --data toys --threads 1", " $P train twin.txt --data twin"));
}

static void ranks_replace_no_model_unasked(void **state)
{
    need_mpi();
    write_text("kept", "kept");
    write_toy_folder("small", 32, 4);
    assert_int_equal(shell(ON(2) TRAIN "--out kept"), 2);
    ASSERT_CONTAINS(err, "pleat: kept exists;");
    assert_null(strstr(err, "pleat: rank"));
    assert_int_equal(
        shell(
            ON(2) TRAIN
            "--out kept --overwrite --steps 40 --weight-decay 30 --data small --parallel filter=2"),
        1);
    ASSERT_CONTAINS(err, "collapsed to one class");
    succeed("cat kept");
    assert_string_equal(out, "kept");
}

/* ROMIO, which is MPICH's MPI-IO and one of Open MPI's two, is the one that minds a colon. */
static void a_path_may_be_long_and_hold_colons(void **state)
{
    need_mpi();
    succeed(TRAIN "--steps 2 --out plain");
    succeed(
        "d=12:30/$(printf %0200d 1)/$(printf %0200d 2); mkdir -p $d && for io in ompio ^ompio; do "
        "OMPI_MCA_io=$io " ON(2) TRAIN "--steps 2 --parallel filter=2 --out $d/ufs:$io >&2 && "
                                       "cp $d/ufs:$io long || exit; done; LC_ALL=C ls -A $d");
    assert_string_equal(out, "ufs:^ompio\nufs:ompio\n");
    assert_true(distance("plain", "long") < 1e-5);
}

/* What srun --mpi=none -n 2 gives its second task. MPI_Init aborts on it. */
#define SLURM_TASK                                                                             \
    "export SLURM_JOB_ID=7 SLURM_JOBID=7 SLURM_STEP_ID=0 SLURM_STEPID=0 SLURM_NODELIST=node1 " \
    "SLURM_NTASKS=2 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1; "

static void slurm_tasks_without_pmi_start_no_mpi(void **state)
{
    succeed(SLURM_TASK "$P --version && $P --help && $P train --help && $P info --seconds 0");
    ASSERT_CONTAINS(out, "pleat " PLEAT_VERSION "\n");
    assert_string_equal(err, "");
    assert_int_equal(shell(SLURM_TASK TRAIN "--steps 1 --out task"), 1);
    ASSERT_CONTAINS(err, "2 tasks were started without MPI, and each would write the same files");
    succeed(SLURM_TASK "test ! -e task && PLEAT_MPI=0" TRAIN "--steps 1 --out task");
    succeed(SLURM_TASK "$P eval task --data toys");
    ASSERT_CONTAINS(err, "each works alone");
    succeed(SLURM_TASK "SLURM_STEP_NUM_TASKS=1" TRAIN "--steps 1 --out only");
}

/* One rank runs something else, so an MPI_Init would fail or wait for ever. */
static void version_help_and_info_start_no_mpi(void **state)
{
    need_mpi();
    succeed(ON(1) " sh -c '$P --version && $P eval --help && $P info --seconds 0' : -n 1 true");
    ASSERT_CONTAINS(err, "--all-ranks starts MPI");
    succeed(ON(2) " $P info --seconds 0 --json");
    assert_int_equal(json_array_size(json_object_get(result, "ranks")), 1);
}

/* Rank 1 gets the signal once the log has some rows. */
#define SIGNAL_RANK_1(signal)                                                                    \
    "rm -f run run.csv; touch run.csv; " ON(                                                     \
        2) " sh -c 'echo $$ >pid${OMPI_COMM_WORLD_RANK:-$PMI_RANK}; exec" TRAIN                  \
           "--steps 100000 --out run --log run.csv --checkpoint-every 2 --parallel filter=2' & " \
           "while [ $(wc -l <run.csv) -lt 7 ] && kill -0 $!; do sleep 0.01; done; kill -" signal \
           " $(cat pid1); wait $!"

static void signals_and_kills_leave_a_whole_checkpoint(void **state)
{
    need_mpi();
    assert_int_equal(shell(SIGNAL_RANK_1("USR1")), 1);
    ASSERT_CONTAINS(err, "is saved in run");
    const int status = shell(SIGNAL_RANK_1("KILL"));
    assert_true(status != 0 && status != 124);
    succeed(TRAIN "--steps 1 --out run --resume --json");
    assert_true(number(result, "resumed_from_step") >= 4);
}

/* Rank 1 is frozen for good, or held up for longer than the limit while all are. */
static void a_silent_rank_ends_the_job_but_a_suspended_job_lives(void **state)
{
    need_mpi();
#define WATCHED(action)                                                                    \
    "rm -f run run.csv; touch run.csv; " ON(                                               \
        2) " sh -c 'echo $$ >pid${OMPI_COMM_WORLD_RANK:-$PMI_RANK}; exec" TRAIN            \
           "--steps 100000 --out run --log run.csv --rank-timeout 2' & "                   \
           "while [ $(wc -l <run.csv) -lt 3 ] && kill -0 $!; do sleep 0.01; done; " action \
           "; wait $!"
    assert_int_equal(shell(WATCHED("kill -STOP $(cat pid1)")), 1);
    ASSERT_CONTAINS(err, "rank 0: rank 1 on ");
    ASSERT_CONTAINS(err, "silent for 2 seconds");
    assert_int_equal(shell(WATCHED("kill -STOP $(cat pid?); sleep 2.5; kill -CONT $(cat pid?); "
                                   "sleep 0.3; kill -USR1 $(cat pid1)")),
                     1);
    ASSERT_CONTAINS(err, "is saved in run");
}

static void the_example_runs_on_the_shared_libraries(void **state)
{
    need_mpi();
    write_toy_folder("forty", 40, 8);
    succeed(ON(2) " example-ranks forty spatial=2");
    ASSERT_CONTAINS(out, "spatial=2: accuracy ");
}

static void threads_follow_the_ranks_cores(void **state)
{
    need_mpi();
    succeed("taskset -c 0 env -u OMP_NUM_THREADS " ON(
        2) " taskset -c 0 $P info --all-ranks --seconds 0 --json");
    assert_true(number(result, "threads") == 1);
    const json_t *ranks = json_object_get(result, "ranks");
    assert_int_equal(json_array_size(ranks), 2);
    ASSERT_CONTAINS(json_string_value(json_array_get(ranks, 1)), "core 0, 1 thread");
}

static void idle_cores_are_pointed_out(void **state)
{
    need_mpi();
    if (sysconf(_SC_NPROCESSORS_ONLN) < 2 || quota_cores() == 1) {
        print_message("skipped: there is only one core\n");
        skip();
    }
    succeed("env -u OMP_NUM_THREADS " ON(1) " taskset -c 0 $P info --seconds 0");
    ASSERT_CONTAINS(err, "sit idle");
}

static void threads_follow_the_quota(void **state)
{
    if (shell("unshare -m mount -t tmpfs none /sys/fs/cgroup") != 0) {
        print_message("skipped: a mock of the container's quota needs a mount namespace\n");
        skip();
    }
    succeed("unshare -m sh -c 'mount -t tmpfs none /sys/fs/cgroup && echo 100000 100000 "
            ">/sys/fs/cgroup/cpu.max && env -u OMP_NUM_THREADS $P info --seconds 0 --json'");
    assert_true(number(result, "threads") == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(splits_are_read_and_written),
        cmocka_unit_test(ranks_train_the_model_of_one_process),
        cmocka_unit_test(a_checkpoint_resumes_under_any_split),
        cmocka_unit_test(gradients_in_bf16_take_half_the_bytes_and_resume),
        cmocka_unit_test(each_image_is_judged_once),
        cmocka_unit_test(more_ranks_than_work),
        cmocka_unit_test(a_fault_on_one_rank_ends_the_job),
        cmocka_unit_test(ranks_that_differ_say_how_and_do_no_work),
        cmocka_unit_test(a_silent_rank_ends_the_job_but_a_suspended_job_lives),
        cmocka_unit_test(ranks_replace_no_model_unasked),
        cmocka_unit_test(a_path_may_be_long_and_hold_colons),
        cmocka_unit_test(slurm_tasks_without_pmi_start_no_mpi),
        cmocka_unit_test(version_help_and_info_start_no_mpi),
        cmocka_unit_test(signals_and_kills_leave_a_whole_checkpoint),
        cmocka_unit_test(the_example_runs_on_the_shared_libraries),
        cmocka_unit_test(threads_follow_the_ranks_cores),
        cmocka_unit_test(idle_cores_are_pointed_out),
        cmocka_unit_test(threads_follow_the_quota),
    };
    return cmocka_run_group_tests(tests, set_up, leave_shell_folder);
}
