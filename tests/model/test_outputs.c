/* What a network's last layer means: softmax, sigmoids, a single output, or an image. */
#include <math.h>

#include "data_files.h"
#include "onnx_support.h"
#include "shell.h"
#include "task/loss.h"

#define POOLED "p = GlobalAveragePool x; f = Flatten p; "
/* Whatever the image, these give -4; and -4, 1 and 2. */
#define ONE_LOGIT POOLED "l = Gemm f fc.weight:1x1:0 fc.bias:1:-4 transB=1"
#define THREE_LOGITS POOLED "l = Gemm f fc.weight:3x1:0,0,0 fc.bias:3:-4,1,2 transB=1"
#define SIGMOID "; y = Sigmoid l"
/* The sigmoids of 1 and 2, at every pixel. */
#define MAP "l = Conv x fc.weight:2x1x1x1:0,0 fc.bias:2:1,2; s = Sigmoid l"

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

/* Cats are dark and dogs are bright. The test split has two cats and one dog. */
static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    for (int i = 0; i < 11; i++) {
        char path[64];
        snprintf(path, sizeof path, "pets/%s/%s/%d.png", i < 8 ? "train" : "test",
                 i % 2 ? "dog" : "cat", i);
        write_flat_png(path, 4, 4, (uint8_t)(i % 2 ? 200 + i : 20 + i));
    }
    write_flat_png("photo.png", 4, 4, 100);
    return 0;
}

static const json_t *first_prediction(const char *command)
{
    succeed(command);
    return json_array_get(json_object_get(result, "predictions"), 0);
}

/* Of the best class, also once the model has been saved and exported. */
static void check_probability(const char *nodes, double expected)
{
    const char *const commands[] = {
        "rm -f s.safetensors e.onnx; $P predict m.onnx photo.png --json",
        "$P export m.onnx --out s.safetensors >&2 && $P predict s.safetensors photo.png --json",
        "$P export s.safetensors --out e.onnx >&2 && $P predict e.onnx photo.png --json"};
    save_graph("m.onnx", "Nx1x4x4", nodes);
    for (int i = 0; i < COUNT_OF(commands); i++)
        ASSERT_NEAR(number(first_prediction(commands[i]), "probability"), expected, 1e-6);
}

static void one_output_is_the_probability_of_its_class(void **state)
{
    const char *const graphs[] = {ONE_LOGIT SIGMOID, ONE_LOGIT,
                                  ONE_LOGIT "; s = Squeeze l [1]; y = Sigmoid s",
                                  ONE_LOGIT SIGMOID "; z = Reshape y [-1]",
                                  ONE_LOGIT SIGMOID "; d = Dropout y; z = Flatten d"};
    for (int i = 0; i < COUNT_OF(graphs); i++)
        check_probability(graphs[i], sigmoid(-4));
    succeed("printf 'cat\\ndog\\n' >two; $P predict m.onnx photo.png --classes two");
    assert_string_equal(out, "photo.png\tdog\t0.0180\n");
}

static void sigmoids_stand_alone_and_are_left_off_the_logits(void **state)
{
    save_graph("m.onnx", "Nx1x4x4", THREE_LOGITS SIGMOID);
    const json_t *top = json_object_get(
        first_prediction("$P predict m.onnx photo.png --top 3 --logits l.npy --json"), "top");
    const float expected[] = {-4, 1, 2};
    pleat_tensor logits;
    ASSERT_OK(pleat_tensor_load("l.npy", &logits, &last_error));
    assert_memory_equal(logits.values, expected, sizeof expected);
    pleat_free(logits.values);
    for (size_t i = 0; i < 3; i++)
        ASSERT_NEAR(number(json_array_get(top, i), "probability"), sigmoid(expected[2 - i]), 1e-6);

    /* Other runtimes get the sigmoid. */
    succeed("$P export m.onnx --out kept.onnx && grep -q Sigmoid kept.onnx && "
            "grep -q probabilities kept.onnx");
}

static void averaged_or_scaled_sigmoids_are_the_probabilities(void **state)
{
    check_probability(MAP "; y = GlobalAveragePool s", sigmoid(2));
    check_probability(MAP "; y = ReduceMean s axes=[2,3] keepdims=0", sigmoid(2));
    check_probability(MAP "; a = AveragePool s kernel_shape=[2,2]; y = GlobalMaxPool a",
                      sigmoid(2));
    check_probability(ONE_LOGIT SIGMOID "; z = Sub 1.0 y", sigmoid(4));
    check_probability(ONE_LOGIT SIGMOID "; t = Sigmoid f; z = Concat t y axis=1",
                      sigmoid(100 / 255.0));
    check_probability(ONE_LOGIT SIGMOID "; t = Sigmoid f; a = Add y t; z = Div a 2.0",
                      (sigmoid(-4) + sigmoid(100 / 255.0)) / 2);
    succeed("$P eval m.onnx --data pets --json");
    ASSERT_NEAR(number(result, "accuracy"), 2.0 / 3, 1e-6);

    save_graph("m.onnx", "Nx1x4x4", MAP "; y = GlobalAveragePool s");
    succeed("$P eval m.onnx --data pets --json");
    const double cat = -log(sigmoid(1) * sigmoid(-2)) / 2, dog = -log(sigmoid(-1) * sigmoid(2)) / 2;
    ASSERT_NEAR(number(result, "loss"), (2 * cat + dog) / 3, 1e-5);

    check_probability(ONE_LOGIT SIGMOID "; z = Mul y 10.0", 10 * sigmoid(-4));
    assert_int_equal(shell("$P eval m.onnx --data pets"), 1);
    ASSERT_CONTAINS(err, "from 0 to 10, which are no probabilities");
    assert_int_equal(shell("$P train m.onnx --data pets"), 1);
    ASSERT_CONTAINS(err, "which are no probabilities");
}

static void a_sigmoid_that_gives_no_probabilities_stays(void **state)
{
    const double total = exp(sigmoid(-4)) + exp(sigmoid(1)) + exp(sigmoid(2));
    check_probability(THREE_LOGITS SIGMOID "; z = Softmax y", exp(sigmoid(2)) / total);
    check_probability(MAP "; y = GlobalAveragePool s; z = Softmax y axis=1; r = Flatten z",
                      sigmoid(sigmoid(2) - sigmoid(1)));
    check_probability(THREE_LOGITS "; y = Softmax l; z = Reshape y [0,3,1,1]",
                      exp(2) / (exp(-4) + exp(1) + exp(2)));
    pleat_model *model;
    ASSERT_OK(import_sketch(17, "Nx1x1x2", "y = Sigmoid x", &model));
    float *mask = run_model(model, (float[]){0, -4}, 1);
    ASSERT_NEAR(mask[1], sigmoid(-4), 1e-6);
    free(mask);
    pleat_model_destroy(model);
}

static void one_output_is_scored_as_two_classes(void **state)
{
    save_graph("m.onnx", "Nx1x4x4", ONE_LOGIT SIGMOID);
    const char *const commands[] = {
        "$P eval m.onnx --data pets --json",
        "echo dog >one; $P eval m.onnx --data pets --classes one --json"};
    for (int i = 0; i < COUNT_OF(commands); i++) {
        succeed(commands[i]);
        ASSERT_NEAR(number(result, "accuracy"), 2.0 / 3, 1e-6);
        ASSERT_NEAR(number(result, "loss"), -(2 * log(sigmoid(4)) + log(sigmoid(-4))) / 3, 1e-5);
        const json_t *mistake = json_array_get(json_object_get(result, "mistakes"), 0);
        assert_string_equal(text(mistake, "class"), "dog");
        ASSERT_NEAR(number(mistake, "probability"), sigmoid(4), 1e-6);
    }
}

static pleat_model *after_one_plain_step(const char *nodes)
{
    pleat_context *context = test_context(1, true);
    pleat_dataset *data;
    pleat_model *model;
    save_graph("m.onnx", "Nx1x4x4", nodes);
    ASSERT_OK(open_split("pets", PLEAT_SPLIT_TRAIN, &data));
    const pleat_model_options opening = {sizeof opening, .data = data, .fine_tune = 1};
    ASSERT_OK(pleat_model_open(context, "m.onnx", &opening, &model, &last_error));
    const pleat_train_options recipe = {sizeof recipe, .steps = 1, .batch = 8, .learning_rate = 1};
    ASSERT_OK(pleat_train(context, model, data, &recipe, &last_error));
    pleat_dataset_destroy(data);
    pleat_context_destroy(context);
    return model;
}

static float head_bias(const pleat_model *model, int output)
{
    const graph *g = &model->graph;
    return model->weights[g->nodes[graph_find(g, "fc")].params[BIAS].offset + output];
}

/* Half of the images are of each class, so each target has a mean of 0.5. */
static void sigmoids_learn_by_binary_cross_entropy(void **state)
{
    pleat_model *model = after_one_plain_step(ONE_LOGIT SIGMOID);
    ASSERT_NEAR(head_bias(model, 0), -4 - (sigmoid(-4) - 0.5), 1e-6);
    pleat_model_destroy(model);
    model =
        after_one_plain_step(POOLED "l = Gemm f fc.weight:2x1:0,0 fc.bias:2:1,2 transB=1" SIGMOID);
    ASSERT_NEAR(head_bias(model, 1), 2 - (sigmoid(2) - 0.5) / 2, 1e-6);
    pleat_model_destroy(model);
    model = after_one_plain_step(MAP "; y = GlobalAveragePool s");
    ASSERT_NEAR(head_bias(model, 1), 2 - (sigmoid(2) - 0.5) / 2, 1e-6);
    pleat_model_destroy(model);

    float logits[] = {-1000, 1000}, gradient[2];
    ASSERT_NEAR(classification_loss(PLEAT_OUTPUT_SIGMOID, logits, 2, 0, 0.2, 2, gradient), 900,
                1e-9);
    ASSERT_NEAR(gradient[0], -0.9, 1e-6);
    ASSERT_NEAR(gradient[1], 0.9, 1e-6);
}

static void a_trained_single_output_keeps_both_names(void **state)
{
    write_text("net.txt", "pleat-model 1\nglobal_avgpool\ndense outputs=1\n");
    succeed("$P train net.txt --data pets --lr 1 --epochs 20 --out pets.safetensors --json");
    assert_true(number(result, "accuracy") == 1);
    const json_t *cat = first_prediction("$P export pets.safetensors --out pets.onnx >&2 && "
                                         "$P predict pets.onnx pets/test/cat --json");
    assert_string_equal(text(cat, "class"), "dog");
    assert_true(number(cat, "probability") < 0.1);
    succeed("$P eval pets.onnx --data pets --json");
    assert_true(number(result, "accuracy") == 1);
    assert_string_equal(json_string_value(json_array_get(json_object_get(result, "classes"), 0)),
                        "cat");
}

static void an_image_to_image_network_keeps_each_size(void **state)
{
    uint8_t pixels[5 * 7];
    for (int i = 0; i < COUNT_OF(pixels); i++)
        pixels[i] = (uint8_t)(i * i % 251);
    write_png("wide.png", 5, 7, 0, 8, false, pixels);
    save_graph("m.onnx", "Nx1xHxW", "y = Conv x w:1x1x1x1:2");
    succeed("$P predict m.onnx wide.png wide.png --logits wide.npy");
    assert_null(strstr(err, "224"));
    pleat_tensor doubled;
    ASSERT_OK(pleat_tensor_load("wide.npy", &doubled, &last_error));
    assert_memory_equal(doubled.shape, ((int64_t[]){2, 1, 5, 7}), 4 * sizeof(int64_t));
    for (int i = 0; i < COUNT_OF(pixels); i++)
        ASSERT_NEAR(doubled.values[i], 2 * pixels[i] / 255.0, 1e-6);
    pleat_free(doubled.values);

    succeed("mkdir mixed && cp wide.png photo.png mixed");
    assert_int_equal(shell("$P predict m.onnx mixed --logits mixed.npy"), 1);
    ASSERT_CONTAINS(err, "differ in size");
    assert_int_equal(shell("$P predict m.onnx wide.png photo.png --logits mixed.npy"), 1);
    ASSERT_CONTAINS(err, "photo.png: the images differ in size");
    succeed("$P predict m.onnx mixed --size 6 --logits mixed.npy");
    ASSERT_CONTAINS(out, "saved mixed.npy: the network's output, 2x");

    /* A classifier was trained at some usual size, whatever the photo's. */
    save_graph("m.onnx", "Nx1xHxW", THREE_LOGITS);
    succeed("$P predict m.onnx mixed");
    ASSERT_CONTAINS(err, "using 1x224x224");
}

/* A fast algorithm would spread the NaN over its tile. Small nets run in another layout. */
static void a_wild_pixel_spoils_only_its_own_windows(void **state)
{
    enum { SIDE = 28, PLANE = SIDE * SIDE, IMAGES = 16, ROW = 9, COLUMN = 13 };
    for (int channels = 8; channels <= 32; channels *= 4) {
        char text[96];
        snprintf(text, sizeof text, "pleat-model 1\ninput %dx28x28\nconv filters=%d kernel=3 pad=1",
                 channels, channels);
        pleat_model *model;
        ASSERT_OK(pleat_model_parse(plain_context(), text, NULL, &model, &last_error));
        const int image = channels * PLANE;
        float *images = random_floats((int64_t)IMAGES * image, &(rng){1});
        images[ROW * SIDE + COLUMN] = NAN;
        float *results = run_model(model, images, IMAGES);
        for (int i = 0; i < IMAGES * image; i++)
            assert_int_equal(isnan(results[i]) != 0, i < image &&
                                                         abs(i % PLANE / SIDE - ROW) <= 1 &&
                                                         abs(i % SIDE - COLUMN) <= 1);
        free(images);
        free(results);
        pleat_model_destroy(model);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_output_is_the_probability_of_its_class),
        cmocka_unit_test(sigmoids_stand_alone_and_are_left_off_the_logits),
        cmocka_unit_test(averaged_or_scaled_sigmoids_are_the_probabilities),
        cmocka_unit_test(a_sigmoid_that_gives_no_probabilities_stays),
        cmocka_unit_test(one_output_is_scored_as_two_classes),
        cmocka_unit_test(sigmoids_learn_by_binary_cross_entropy),
        cmocka_unit_test(a_trained_single_output_keeps_both_names),
        cmocka_unit_test(an_image_to_image_network_keeps_each_size),
        cmocka_unit_test(a_wild_pixel_spoils_only_its_own_windows),
    };
    return cmocka_run_group_tests(tests, set_up, leave_shell_folder);
}
