/* The recipe for trained weights, and the batch norms that a folded network gets back. */
#include <math.h>
#include <stdio.h>

#include "onnx_support.h"
#include "shell.h"

#define SMALL "pleat-model 1\navgpool kernel=7\ndense outputs=classes"
#define BLOCK(in, out)                                                              \
    "conv filters=8 kernel=3 pad=1\nrelu\nconv " out "c filters=8 kernel=3 pad=1\n" \
    "add from=" in "," out "c\nrelu " out "\n"
#define TRUNK                                                                         \
    "pleat-model 2\nconv conv1 filters=8 kernel=4 stride=4\nrelu a\n" BLOCK("a", "b") \
        BLOCK("b", "c") BLOCK("c", "d") BLOCK("d", "e")
#define FOLDED TRUNK "dense fc outputs=classes"

static pleat_context *context;
static pleat_dataset *toys;

static void save_as_trained(const char *description, const char *path)
{
    const pleat_model_options options = {sizeof options, .data = toys};
    pleat_model *model;
    ASSERT_OK(pleat_model_parse(context, description, &options, &model, &last_error));
    ASSERT_OK(pleat_model_export_onnx(context, model, path, NULL, &last_error));
    pleat_model_destroy(model);
}

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    write_toy_folder("toys", 64, 16);
    context = test_context(1, true);
    ASSERT_OK(pleat_dataset_open(context, "toys", NULL, &toys, &last_error));
    save_as_trained(SMALL, "small.onnx");
    save_as_trained(FOLDED, "folded.onnx");
    return 0;
}

static int tear_down(void **state)
{
    pleat_dataset_destroy(toys);
    pleat_context_destroy(context);
    return leave_shell_folder(state);
}

static pleat_model *opened(const char *source, const char *checkpoint, bool fine_tune)
{
    const pleat_model_options options = {sizeof options, .data = toys, .fine_tune = fine_tune,
                                         .checkpoint = checkpoint};
    pleat_model *model;
    ASSERT_OK(pleat_model_open(context, source, &options, &model, &last_error));
    return model;
}

/* Also destroys the model. */
static void check_recipe(pleat_model *model, pleat_optimizer optimizer, double rate, double decay)
{
    pleat_train_options recipe;
    pleat_train_options_init(&recipe, sizeof recipe, model);
    assert_int_equal(recipe.optimizer, optimizer);
    assert_true(recipe.learning_rate == rate && recipe.weight_decay == decay);
    pleat_model_destroy(model);
}

static void check_rates(const char *source, double sgd, double adamw)
{
    pleat_model *model = opened(source, NULL, true);
    assert_true(pleat_model_get_info(model)->learning_rates[PLEAT_ADAMW] == adamw);
    check_recipe(model, PLEAT_SGD, sgd, 5e-4);
}

/* So a program that sets only a rate for SGD gets SGD. */
static void the_library_leaves_adamw_to_its_caller(void **state)
{
    check_rates("lenet5", 0.06, 1e-3);
    check_rates("small.onnx", 0.01, 1e-3);
    check_rates("folded.onnx", 0.01, 3e-4);
    save_as_trained("pleat-model 1\ndense outputs=1300\nrelu\ndense outputs=4", "large.onnx");
    check_rates("large.onnx", 0.01, 1e-4);
}

static void a_flag_alone_gets_the_rest_of_a_recipe(void **state)
{
    const struct {
        const char *flags;
        pleat_optimizer optimizer;
        double rate, decay;
    } cases[] = {{"", PLEAT_ADAMW, 1e-3, 0.01},
                 {"--optimizer sgd", PLEAT_SGD, 0.01, 5e-4},
                 {"--lr 3e-4", PLEAT_ADAMW, 3e-4, 0.01},
                 {"--lr 0.02", PLEAT_SGD, 0.02, 5e-4},
                 {"--nesterov no", PLEAT_SGD, 0.01, 5e-4},
                 {"--lr 0.02 --optimizer adamw", PLEAT_ADAMW, 0.02, 0.01}};
    write_file("small.txt", SMALL, strlen(SMALL));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char line[256];
        snprintf(
            line, sizeof line,
            "rm -f run; $P train small.txt --init small.onnx --data toys --steps 1 --out run %s",
            cases[i].flags);
        succeed(line);
        check_recipe(opened("run", "run", true), cases[i].optimizer, cases[i].rate, cases[i].decay);
    }
    succeed("$P train lenet5 --data toys --steps 1 --beta2 0.5");
    ASSERT_CONTAINS(err, "have no effect on SGD");
    ASSERT_CONTAINS(out, "after 1 step in");
}

static double loss_of(const pleat_model *model)
{
    pleat_evaluation *score;
    ASSERT_OK(pleat_evaluate(context, model, toys, &score, &last_error));
    const double loss = score->loss;
    pleat_free(score);
    return loss;
}

static int note_loss(void *loss, const pleat_progress *progress)
{
    *(double *)loss = progress->step_loss;
    return 0;
}

/* The one batch is the images that the norms were measured on. */
static void restored_norms_start_by_changing_nothing(void **state)
{
    pleat_model *folded = opened("folded.onnx", NULL, false),
                *model = opened("folded.onnx", NULL, true);
    assert_int_equal(model->graph.count, folded->graph.count + 9);
    ASSERT_CONTAINS(layers_of(model), "batchnorm conv1.norm;relu a;");
    const double expected = loss_of(folded);
    ASSERT_NEAR(loss_of(model), expected, 1e-5);
    double in_training;
    const pleat_train_options recipe = {sizeof recipe, .steps = 1, .batch = 64,
                                        .progress = note_loss, .user = &in_training};
    ASSERT_OK(pleat_train(context, model, toys, &recipe, &last_error));
    ASSERT_NEAR(in_training, expected, 1e-5);
    pleat_model_destroy(folded);
    pleat_model_destroy(model);
}

static void gates_and_networks_with_other_norms_get_none(void **state)
{
    const struct {
        const char *description;
        int norms;
    } cases[] = {{TRUNK "global_avgpool\nconv gate filters=8 kernel=1\nmul from=e,gate\n"
                        "dense outputs=classes",
                  9},
                 {TRUNK "instancenorm\ndense outputs=classes", 0}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        save_as_trained(cases[i].description, "other.onnx");
        pleat_model *plain = opened("other.onnx", NULL, false),
                    *tuned = opened("other.onnx", NULL, true);
        assert_int_equal(tuned->graph.count, plain->graph.count + cases[i].norms);
        pleat_model_destroy(plain);
        pleat_model_destroy(tuned);
    }
}

static void a_folded_network_fine_tunes_and_resumes(void **state)
{
    succeed("$P train folded.onnx --data toys --steps 3 --batch 8 --out tuned --json");
    succeed("$P train folded.onnx --data toys --steps 400 --out tuned --resume --json");
    assert_true(number(result, "resumed_from_step") == 3);
    /* It misses one of the 16 new images at most, and none that it has seen. */
    assert_true(16 * number(result, "accuracy") >= 15);
    succeed("$P eval tuned --data toys --split train --json");
    assert_true(number(result, "accuracy") == 1);
}

static void every_split_gets_the_same_norms(void **state)
{
    need_mpi();
#define STEP " $P train folded.onnx --data toys --steps 1 --lr 0 --threads 1 --json"
    succeed(STEP);
    const double loss = number(result, "held_out_loss");
    succeed(MPIRUN " 2" STEP " --parallel filter=2");
    ASSERT_NEAR(number(result, "held_out_loss"), loss, 1e-5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_library_leaves_adamw_to_its_caller),
        cmocka_unit_test(a_flag_alone_gets_the_rest_of_a_recipe),
        cmocka_unit_test(restored_norms_start_by_changing_nothing),
        cmocka_unit_test(gates_and_networks_with_other_norms_get_none),
        cmocka_unit_test(a_folded_network_fine_tunes_and_resumes),
        cmocka_unit_test(every_split_gets_the_same_norms),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
