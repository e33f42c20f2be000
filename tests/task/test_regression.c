/* Fitting a network's first output to arrays. With "device", the gradient on a GPU. */
#include <math.h>

#include "gpu_support.h"
#include "model/model.h"
#include "onnx_support.h"
#include "shell.h"

enum { N = 5, PIXELS = 600, VALUES = 2 * PIXELS };

/* y = W (a + b), of which the target and b have their channels last. `aside` is not fitted. */
#define TWO_INPUTS                                                        \
    "pleat-model 2\ninput a 2x20x30\ninput b 2x20x30 channels_last=yes\n" \
    "add sum from=a,b\nconv y filters=2 kernel=1 bias=no\n"               \
    "conv aside filters=1 kernel=1 bias=no from=sum\n"                    \
    "output first from=y channels_last=yes\noutput second from=aside"

static pleat_context *(*context_of)(void) = plain_context;

static void the_loss_and_its_gradient_are_those_of_the_mean_square(void **state)
{
    pleat_model *model;
    const pleat_model_options plain = {sizeof plain, .standardize = PLEAT_STANDARDIZE_NONE};
    ASSERT_OK(pleat_model_parse(plain_context(), TWO_INPUTS, &plain, &model, &last_error));
    float *a = random_floats((int64_t)3 * N * VALUES, &(rng){1});
    const pleat_tensor b = {4, {N, 20, 30, 2}, a + (int64_t)N * VALUES},
                       targets = {4, {N, 20, 30, 2}, b.values + (int64_t)N * VALUES};
    double loss = 0, slopes[2][2] = {{0}};
    for (int i = 0; i < N * PIXELS; i++) {
        double x[2];
        for (int c = 0; c < 2; c++)
            x[c] = (double)a[i / PIXELS * VALUES + c * PIXELS + i % PIXELS] + b.values[2 * i + c];
        for (int64_t k = 0; k < 2; k++) {
            const double miss = model->weights[2 * k] * x[0] + model->weights[2 * k + 1] * x[1] -
                                targets.values[(int64_t)2 * i + k];
            loss += miss * miss / (N * VALUES);
            for (int c = 0; c < 2; c++)
                slopes[k][c] += 2 * miss * x[c] / (N * VALUES);
        }
    }
    pleat_images images = {sizeof images, N, 2, 20, 30, PLEAT_PIXEL_F32, a, .targets = &targets};
    pleat_dataset *data;
    ASSERT_OK(pleat_dataset_from_memory(&images, &data, &last_error));
    ASSERT_FAILS(pleat_model_check_data(model, data, &last_error), PLEAT_ERROR_DATA,
                 "has 2 inputs");
    pleat_dataset_destroy(data);
    images.other_inputs = &b;
    images.other_input_count = 1;
    ASSERT_OK(pleat_dataset_from_memory(&images, &data, &last_error));

    pleat_train_options o;
    pleat_train_options_init(&o, sizeof o, model);
    o.steps = 1;
    o.micro_batches = 2;
    o.learning_rate = o.weight_decay = 0;
    ASSERT_OK(pleat_train(context_of(), model, data, &o, &last_error));
    ASSERT_NEAR(model->info.loss, loss, 1e-5 * loss);
    for (int i = 0; i < 4; i++)
        ASSERT_NEAR(model->run.moments[0][i], slopes[i / 2][i % 2], 1e-5 * loss);
    const node *aside = &model->graph.nodes[graph_find(&model->graph, "aside")];
    ASSERT_NEAR(model->run.moments[0][aside->params[WEIGHT].offset], 0, 0);

    pleat_evaluation *score;
    ASSERT_OK(pleat_evaluate(context_of(), model, data, &score, &last_error));
    ASSERT_NEAR(score->loss, loss, 1e-5 * loss);
    assert_true(score->classes == 0 && isnan(score->accuracy));
    pleat_free(score);
    pleat_dataset_destroy(data);
    pleat_model_destroy(model);
    free(a);
}

#define TRAIN "$P train net.txt --data . --batch 4 --standardize none --threads 1 "

/* Twelve volumes, and as their targets twice the first channel. */
static int set_up(void **state)
{
    enum { VOLUMES = 12, VOXELS = 60 };
    if (enter_scratch_folder(state))
        return -1;
    float *x = random_floats((int64_t)VOLUMES * 2 * VOXELS, &(rng){2}), y[VOLUMES * VOXELS];
    for (int i = 0; i < VOLUMES * VOXELS; i++)
        y[i] = 2 * x[i / VOXELS * 2 * VOXELS + i % VOXELS];
    ASSERT_OK(
        pleat_tensor_save("x.npy", &(pleat_tensor){5, {VOLUMES, 2, 3, 4, 5}, x}, &last_error));
    ASSERT_OK(pleat_tensor_save("y.npy", &(pleat_tensor){4, {VOLUMES, 3, 4, 5}, y}, &last_error));
    free(x);
    return shell("printf 'pleat-model 2\\nconv filters=1 kernel=1' >net.txt");
}

static void the_commands_fit_volumes_to_arrays(void **state)
{
    succeed(TRAIN "--steps 60 --lr 0.3 --out fitted --log run.log --report run.html");
    ASSERT_CONTAINS(out, "mean squared error");
    succeed("$P eval fitted --data . --json");
    assert_true(number(result, "samples") == 2 && number(result, "loss") < 1e-4);
    assert_true(json_is_null(json_object_get(result, "accuracy")));
    succeed("$P bench fitted --seconds 0 --json");
    assert_true(number(result, "images_per_second") > 0);
    succeed("$P data .");
    ASSERT_CONTAINS(out, "of 2x3x4x5, with targets");

    assert_int_equal(shell(TRAIN "--augment flip"), 2);
    ASSERT_CONTAINS(err, "would not move the targets");
    assert_int_equal(shell("sed s/=1/=2/ net.txt >two.txt; $P train two.txt --data ."), 1);
    ASSERT_CONTAINS(err, "are Nx3x4x5, but the model's is Nx2x3x4x5");
}

static void advice_on_photos_is_kept_from_volumes(void **state)
{
    succeed(TRAIN "--steps 1 --out volumes && $P export volumes --out volumes.onnx");
    assert_null(strstr(out, "--preprocess"));
    succeed("printf 'pleat-model 1\\ninput 3x4x4\\nrelu' >photos.txt && $P export photos.txt --out "
            "photos.onnx");
    ASSERT_CONTAINS(out, "--preprocess");
    save_graph("foreign.onnx", "Nx2x3x4x5", "y = Conv x w:1x2x1x1x1");
    succeed("$P eval foreign.onnx --data .");
    ASSERT_CONTAINS(err, "not standardised\n");
    succeed("$P predict foreign.onnx x.npy --raw --logits raw.out");
    assert_string_equal(err, "");
    succeed("$P predict foreign.onnx x.npy --raw --logits raw.out --standardize image");
    ASSERT_CONTAINS(err, "--standardize has no effect");
}

static void two_ranks_match_one(void **state)
{
    need_mpi();
    succeed(TRAIN "--steps 4 --json");
    const double loss = number(result, "held_out_loss");
    succeed(MPIRUN " 2 " TRAIN "--steps 4 --json");
    ASSERT_NEAR(number(result, "held_out_loss"), loss, 1e-5 * loss);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest anywhere[] = {
        cmocka_unit_test(the_loss_and_its_gradient_are_those_of_the_mean_square)};
    const struct CMUnitTest commands[] = {cmocka_unit_test(the_commands_fit_volumes_to_arrays),
                                          cmocka_unit_test(advice_on_photos_is_kept_from_volumes),
                                          cmocka_unit_test(two_ranks_match_one)};
    if (argc > 1 && device_is_missing())
        return SKIPPED;
    context_of = argc > 1 ? device_context : plain_context;
    return cmocka_run_group_tests(anywhere, NULL, NULL) +
           (argc > 1 ? 0 : cmocka_run_group_tests(commands, set_up, leave_shell_folder));
}
