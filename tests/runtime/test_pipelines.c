/* Whole commands with a pipeline, under mpirun. test_stages.c checks the gradients of every cut. */
#include <stdio.h>

#include "data_files.h"
#include "model/architectures.h"
#include "model/model.h"
#include "scan_files.h"
#include "shell.h"

#include "../train/rounding.h"

#define ON(ranks) MPIRUN " " #ranks
#define QUICK " --tune-seconds 0 --threads 1 --json "
/* Batches have 14 images and then 4. Every step is clipped, and at this rate moves the weights by
 * far more than rounding may. */
#define TRAIN(net)                                                                    \
    " $P train " net " --data toys --batch 14 --lr 2 --schedule constant --warmup 0 " \
    "--clip-norm 0.1" QUICK
#define SMALL TRAIN("small.txt") "--optimizer adamw --lr 0.01 --epsilon 1e-3 --resume "

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    write_toy_folder("toys", 18, 10);
    write_text("small.txt", "pleat-model 1\nconv filters=6 kernel=4 stride=2\nbatchnorm\nsilu a\n"
                            "conv b filters=6 kernel=3 pad=1\nadd from=a,b\n"
                            "conv filters=18 kernel=3 stride=2\nsilu\ndropout rate=0.3\n"
                            "dense head outputs=classes");
    return 0;
}

static pleat_model *checkpoint(const char *path)
{
    pleat_model *model;
    const pleat_model_options options = {sizeof options, .checkpoint = path};
    ASSERT_OK(pleat_model_open(plain_context(), path, &options, &model, &last_error));
    return model;
}

/* The optimizer's first moment is a sum of the steps' gradients. */
static void assert_same_run(const char *path, const char *expected_path)
{
    pleat_model *actual = checkpoint(path), *expected = checkpoint(expected_path);
    const int64_t floats = expected->graph.arena_floats;
    const double bound =
        (double)expected->run.step * gradient_rounding(&expected->graph, expected->recipe.batch);
    assert_int_equal(actual->run.step, expected->run.step);
    ASSERT_NEAR(actual->info.loss / expected->info.loss, 1, bound);
    ASSERT_NEAR(relative_distance(actual->run.moments[0], expected->run.moments[0], floats), 0,
                bound);
    ASSERT_NEAR(relative_distance(actual->weights, expected->weights, floats), 0, bound);
    pleat_model_destroy(actual);
    pleat_model_destroy(expected);
}

static void check_split(const char *command, int ranks, const char *split)
{
    char line[1024];
    snprintf(line, sizeof line, MPIRUN " %d %s --out many --overwrite --parallel %s", ranks,
             command, split);
    succeed(line);
    assert_string_equal(text(result, "parallel"), split);
    assert_same_run("many", "one");
}

static void train_alone(const char *command)
{
    char line[1024];
    snprintf(line, sizeof line, "%s --out one --overwrite", command);
    succeed(line);
}

static void check_pipelines(const char *command)
{
    need_mpi();
    train_alone(command);
    check_split(command, 2, "pipeline=2");
    check_split(command, 3, "pipeline=3");
    check_split(command, 4, "pipeline=4");
    check_split(command, 4, "data=2,pipeline=2");
}

static void lenet5_matches_one_process(void **state)
{
    check_pipelines(TRAIN("lenet5") "--micro-batches 5 --steps 2");
}

/* Rounding would flip a few of its million rectifiers, so it has SiLU in their place. test_stages.c
 * cuts a network with fewer of them. */
static void resnet20_matches_one_process(void **state)
{
    text_buffer layers = {0};
    text_append(&layers, "pleat-model 1\n");
    describe_resnet20(image_shape(1, 28, 28), &layers);
    write_text("resnet20.txt", layers.chars);
    free(layers.chars);
    succeed("sed -i s/^relu/silu/ resnet20.txt");
    check_pipelines(TRAIN("resnet20.txt") "--micro-batches 4 --steps 2");
}

/* Volumes of a bright box in noise, whose `answers` are its mask. */
static void write_cases(const char *folder, const char *answers, int side)
{
    enum { CASES = 5, MOST = 20 * 20 * 20 };
    static float scan_values[MOST], mask[MOST];
    rng r = {4};
    for (int i = 0; i < CASES; i++) {
        rng_fill_uniform(&r, 0.3F, scan_values, MOST);
        for (int at = 0; at < MOST; at++)
            scan_values[at] += mask[at] = (float)(at % side > 2 + i && at / side % side < 9);
        char path[64];
        for (int j = 0; j < 2; j++) {
            snprintf(path, sizeof path, "%s/%s/%d.nii", folder, j ? answers : "images", i);
            make_parents(path);
            write_plain_nifti(path, side, side, side, j ? mask : scan_values);
        }
    }
}

#define UNET " $P train unet --batch 5 --micro-batches 4 --steps 1 --width 4" QUICK

static void a_unet_matches_one_process(void **state)
{
    write_cases("boxes", "masks", 16);
    check_pipelines(UNET "--data boxes --patch 16x16x16");
}

/* It has no norms, so it is tiled exactly, at another size than its patch. Its input is read again
 * by the last stage. */
static void a_pipeline_tiles_scans_of_any_size(void **state)
{
    need_mpi();
    write_cases("noisy", "targets", 20);
    const char *command = UNET "--data noisy --task image --patch 8x8x8";
    train_alone(command);
    const double loss = number(result, "held_out_loss");
    check_split(command, 3, "pipeline=3");
    ASSERT_NEAR(number(result, "held_out_loss") / loss, 1, 1e-4);
}

/* The first and last of the layers that share a tensor lie in different stages. */
static void ties_hold_across_stages(void **state)
{
    need_mpi();
    write_text("tied.txt",
               "pleat-model 2\navgpool kernel=4\ndense outputs=90\ntanh\n"
               "dense a outputs=90\ntanh\ndense b outputs=90 weight_of=a bias_of=a\ntanh\n"
               "dense outputs=90 weight_of=a transposed=yes\ntanh\ndense outputs=classes");
    const char *command = TRAIN("tied.txt") "--micro-batches 3 --steps 3";
    train_alone(command);
    check_split(command, 4, "pipeline=4");
}

/* Its tie leaves only data and pipeline, and its weights make the pipeline much the faster. */
static void auto_changes_no_loss_unasked(void **state)
{
    need_mpi();
    write_cases("large", "masks", 6);
    write_text("heavy.txt",
               "pleat-model 2\nconv filters=4 kernel=1\nconv a filters=4 kernel=1\n"
               "conv filters=4 kernel=1 weight_of=a\nconv filters=500 kernel=1\n"
               "conv filters=500 kernel=1\nconv filters=500 kernel=1\nconv filters=2 kernel=1");
#define AUTO \
    ON(2)    \
    " $P train heavy.txt --data large --batch 2 --steps 1 --deterministic --parallel auto" QUICK
    succeed(AUTO "--patch 2x2x2 --loss dice");
    assert_string_equal(text(result, "parallel"), "pipeline=2");
    succeed(AUTO "--patch 2x2x2");
    assert_string_equal(text(result, "parallel"), "data=2");
    ASSERT_CONTAINS(err, "batch-dice would then measure each micro-batch alone");
#define PLANNED "$P plan heavy.txt --data large --batch 2 --patch 2x2x2 --ranks 2" QUICK
    succeed(PLANNED "--loss dice");
    assert_string_equal(text(result, "parallel"), "pipeline=2");
    succeed(PLANNED);
    assert_string_equal(text(result, "parallel"), "data=2");
}

static void a_plan_counts_the_sums_of_dice(void **state)
{
    need_mpi();
    write_cases("cases", "masks", 6);
    write_text("segmenter.txt", "pleat-model 2\nconv filters=4 kernel=3 pad=1\nrelu\n"
                                "conv filters=classes kernel=1");
    static const char *const losses[] = {"dice", "batch-dice"};
    for (int i = 0; i < COUNT_OF(losses); i++) {
        char line[1024], job[256];
        snprintf(job, sizeof job,
                 "segmenter.txt --data cases --patch 4x6x4 --batch 5 --micro-batches 2 --loss %s "
                 "--parallel data=2,spatial=2" QUICK,
                 losses[i]);
        snprintf(line, sizeof line, "$P plan %s --ranks 4", job);
        succeed(line);
        const double predicted = number(result, "bytes_sent");
        snprintf(line, sizeof line, ON(4) " $P train %s --steps 1", job);
        succeed(line);
        ASSERT_NEAR(number(result, "bytes_sent"), predicted, 0);
    }
    assert_int_equal(shell("$P plan lenet5 --loss batch-dice"), 2);
}

static void a_checkpoint_resumes_under_any_split(void **state)
{
    need_mpi();
    succeed(SMALL "--steps 5 --out straight --micro-batches 3");
    const double held_out_loss = number(result, "held_out_loss");
    succeed(SMALL "--steps 1 --out moved --micro-batches 3");
    succeed(ON(3) SMALL "--steps 2 --out moved --parallel pipeline");
    succeed(ON(2) SMALL "--steps 3 --out moved --parallel filter=2");
    succeed(ON(4) SMALL "--steps 5 --out moved --parallel pipeline=2,spatial=2");
    assert_true(number(result, "resumed_from_step") == 3);
    ASSERT_NEAR(number(result, "held_out_loss") / held_out_loss, 1, 1e-4);
    assert_same_run("moved", "straight");
}

/* The second stage is killed once the log has some rows, wherever it then is. */
#define TWO_STAGES SMALL "--micro-batches 4 --parallel pipeline=2 "

static void a_kill_and_a_resume_give_the_same_bits(void **state)
{
    need_mpi();
    const int status = shell("touch run.csv; " ON(
        2) " sh -c 'echo $$ >pid${OMPI_COMM_WORLD_RANK:-$PMI_RANK}; exec" TWO_STAGES
           "--steps 100000 --out run --log run.csv --checkpoint-every 1' & "
           "while [ $(wc -l <run.csv) -lt 4 ] && kill -0 $!; do sleep 0.01; done; kill -KILL $(cat "
           "pid1); wait $!");
    assert_true(status != 0 && status != 124);
    pleat_model *saved = checkpoint("run");
    const long steps = (long)saved->run.step + 3;
    pleat_model_destroy(saved);
    char line[1024];
    snprintf(line, sizeof line,
             ON(2) TWO_STAGES "--steps %ld --out run && " ON(2) TWO_STAGES
             "--steps %ld --out whole && cmp run whole",
             steps, steps);
    succeed(line);
}

static void a_pipeline_evaluates_and_predicts(void **state)
{
    need_mpi();
    succeed(SMALL "--steps 2 --out judged >&2 && $P eval judged --data toys" QUICK);
    const double loss = number(result, "loss"), accuracy = number(result, "accuracy");
    succeed(ON(4) " $P eval judged --data toys --parallel pipeline=2" QUICK);
    assert_true(number(result, "samples") == 10 && number(result, "accuracy") == accuracy);
    ASSERT_NEAR(number(result, "loss") / loss, 1, 1e-5);
#define PREDICT " $P predict judged toys/t10k-images* --batch 7 --tune-seconds 0 "
    succeed(PREDICT "| cut -f1,2 >a && " ON(3) PREDICT
            "--parallel pipeline=3 | cut -f1,2 >b && cmp a b && wc -l <b");
    assert_string_equal(out, "10\n");
}

static void it_says_what_it_chose_and_what_it_cannot_do(void **state)
{
    need_mpi();
    succeed(ON(2) TRAIN("lenet5") "--steps 1 --parallel pipeline=2 --freeze '!fc'");
    ASSERT_CONTAINS(err, "2 stages begin at ");
    ASSERT_CONTAINS(err, "in 8 micro-batches");
    write_text("flat.txt", "pleat-model 1\ndense outputs=classes");
    assert_int_equal(shell(ON(2) TRAIN("flat.txt") "--parallel pipeline=2"), 2);
    ASSERT_CONTAINS(err, "1 stage at most, not 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lenet5_matches_one_process),
        cmocka_unit_test(resnet20_matches_one_process),
        cmocka_unit_test(a_unet_matches_one_process),
        cmocka_unit_test(a_pipeline_tiles_scans_of_any_size),
        cmocka_unit_test(ties_hold_across_stages),
        cmocka_unit_test(auto_changes_no_loss_unasked),
        cmocka_unit_test(a_plan_counts_the_sums_of_dice),
        cmocka_unit_test(a_checkpoint_resumes_under_any_split),
        cmocka_unit_test(a_kill_and_a_resume_give_the_same_bits),
        cmocka_unit_test(a_pipeline_evaluates_and_predicts),
        cmocka_unit_test(it_says_what_it_chose_and_what_it_cannot_do),
    };
    return cmocka_run_group_tests(tests, set_up, leave_shell_folder);
}
