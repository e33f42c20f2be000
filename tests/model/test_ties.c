/* Constants and tied weights, through training, saving, resuming and export. */
#include <math.h>

#include "gpu_support.h"
#include "model/ties.h"
#include "onnx_support.h"
#include "shell.h"

#define SCALING "s = Sub x 0.25; n = Div s 0.5; "
#define STEM "p = AveragePool n kernel_shape=[14,14] strides=[14,14]; f = Flatten p; "
#define SQUARE ":4x4:.1,-.2,.3,.4,.5,.1,-.3,.2,-.4,.3,.2,.1,.2,.6,-.1,-.5"
#define SHIFTS ":4:.1,-.1,.2,.3"
#define FIRST SCALING STEM "a = Gemm f a.weight" SQUARE " a.bias" SHIFTS " transB=1; t = Tanh a; "
#define MASK "; y = Mul b mask:4:1,0,2,1"

static pleat_context *context;
static pleat_dataset *toys;

static int set_up(void **state)
{
    if (enter_scratch_folder(state))
        return -1;
    write_toy_folder("toys", 16, 8);
    context = test_context(1, true);
    return (int)pleat_dataset_open(context, "toys", NULL, &toys, &last_error);
}

static int tear_down(void **state)
{
    pleat_dataset_destroy(toys);
    pleat_context_destroy(context);
    return leave_shell_folder(state);
}

static pleat_model *opened(const char *path, const char *checkpoint)
{
    const pleat_model_options options = {sizeof options, .data = toys, .fine_tune = 1,
                                         .checkpoint = checkpoint};
    pleat_model *model;
    ASSERT_OK(pleat_model_open(context, path, &options, &model, &last_error));
    return model;
}

static pleat_model *sketched(const char *nodes)
{
    save_graph("net.onnx", "Nx1x28x28", nodes);
    return opened("net.onnx", NULL);
}

static const float *tensor_of(const pleat_model *model, int number, int role)
{
    return model->weights + model->graph.nodes[number].params[role].offset;
}

enum { LAYER_A = 3, LAYER_B = 5 };

static void step_plainly(pleat_context *where, pleat_model *model, double clip_norm)
{
    const pleat_train_options recipe = {sizeof recipe, .steps = 1, .batch = 16, .learning_rate = 1,
                                        .clip_norm = clip_norm};
    ASSERT_OK(pleat_train(where, model, toys, &recipe, &last_error));
}

/* The same network with a copy for each layer gives the two parts of the gradient. */
static void check_step(pleat_context *where, bool transposed)
{
    char nodes[1024];
    snprintf(nodes, sizeof nodes, FIRST "b = Gemm t a.weight a.bias transB=%d", !transposed);
    pleat_model *start = sketched(nodes), *tied = sketched(nodes), *clipped = sketched(nodes);
    snprintf(nodes, sizeof nodes, FIRST "b = Gemm t b.weight" SQUARE " b.bias" SHIFTS " transB=%d",
             !transposed);
    pleat_model *apart = sketched(nodes);
    assert_int_equal(tied->info.parameters, 20);
    step_plainly(where, tied, 0);
    step_plainly(where, clipped, 0.01);
    step_plainly(context, apart, 0);
    double squares = 0;
    for (int role = 0; role < LEARNT_ROLES; role++) {
        for (int i = 0; i < (role == WEIGHT ? 16 : 4); i++) {
            const int twin = transposed && role == WEIGHT ? i % 4 * 4 + i / 4 : i;
            const double before = tensor_of(start, LAYER_A, role)[i];
            const double first = tensor_of(apart, LAYER_A, role)[i] - before,
                         second = tensor_of(apart, LAYER_B, role)[twin] - before;
            assert_true(first != 0 && second != 0);
            ASSERT_NEAR(tensor_of(tied, LAYER_A, role)[i], before + first + second, 1e-6);
            assert_true(tensor_of(tied, LAYER_B, role)[twin] == tensor_of(tied, LAYER_A, role)[i]);
            squares += pow(tensor_of(clipped, LAYER_A, role)[i] - before, 2);
        }
    }
    ASSERT_NEAR(sqrt(squares), 0.01, 1e-6);
    pleat_model_destroy(start);
    pleat_model_destroy(tied);
    pleat_model_destroy(clipped);
    pleat_model_destroy(apart);
}

static void a_tied_tensor_takes_the_sum_of_its_gradients(void **state)
{
    check_step(context, false);
    check_step(context, true);
}

static void so_it_does_on_a_gpu(void **state)
{
    if (device_is_missing())
        skip();
    pleat_context *device = device_context();
    check_step(device, false);
    pleat_model *model = sketched(FIRST "b = MatMul t a.weight");
    ASSERT_FAILS(pleat_train(device, model, toys, NULL, &last_error), PLEAT_ERROR_UNSUPPORTED,
                 "transpose");
    pleat_model_destroy(model);
}

static int stop_after_two(void *user, const pleat_progress *progress)
{
    return progress->step == 2;
}

static void train_four_steps(pleat_model *model, bool stops)
{
    pleat_train_options recipe;
    pleat_train_options_init(&recipe, sizeof recipe, model);
    recipe.steps = 4;
    recipe.progress = stops ? stop_after_two : NULL;
    assert_int_equal(pleat_train(context, model, toys, &recipe, &last_error),
                     stops ? PLEAT_ERROR_STOPPED : PLEAT_OK);
}

/* Also destroys the model. */
static void check_constants_and_ties(pleat_model *model, const pleat_model *start)
{
    assert_true(*tensor_of(model, 1, WEIGHT) == 2 && *tensor_of(model, 1, BIAS) == -0.5F);
    assert_memory_equal(tensor_of(model, LAYER_B + 1, WEIGHT), ((float[]){1, 0, 2, 1}), 16);
    for (int i = BIAS; i < MAX_NODE_PARAMS; i++)
        assert_memory_equal(tensor_of(model, LAYER_B + 1, i), tensor_of(start, LAYER_B + 1, i), 16);
    assert_true(*tensor_of(model, LAYER_A, WEIGHT) != *tensor_of(start, LAYER_A, WEIGHT));
    assert_true(tensor_of(model, LAYER_A, WEIGHT)[1] == tensor_of(model, LAYER_B, WEIGHT)[4]);
    pleat_model_destroy(model);
}

static void both_last_through_saving_resuming_and_export(void **state)
{
    const char *nodes = FIRST "b = MatMul t a.weight" MASK;
    pleat_model *start = sketched(nodes), *whole = sketched(nodes), *model = sketched(nodes);
    train_four_steps(whole, false);
    train_four_steps(model, true);
    ASSERT_OK(pleat_model_save(context, model, "run.safetensors", NULL, &last_error));
    ASSERT_OK(pleat_model_export_onnx(context, model, "run.onnx", NULL, &last_error));
    check_constants_and_ties(model, start);

    model = opened("net.onnx", "run.safetensors");
    train_four_steps(model, false);
    assert_memory_equal(model->weights, whole->weights,
                        (size_t)float_bytes(whole->graph.arena_floats));
    check_constants_and_ties(model, start);
    char *layers = strdup(layers_of(start));
    for (int i = 0; i < 2; i++) {
        model = opened(i ? "run.onnx" : "run.safetensors", NULL);
        assert_string_equal(layers_of(model), layers);
        train_four_steps(model, false);
        check_constants_and_ties(model, start);
    }
    free(layers);
    pleat_model_destroy(whole);
    pleat_model_destroy(start);
}

/* Its layers are those that the first release made of the ONNX file. */
static void a_run_in_version_1_resumes_with_its_own_layers(void **state)
{
    const pleat_model_options fresh = {sizeof fresh, .data = toys};
    pleat_model *began;
    ASSERT_OK(pleat_model_parse(context,
                                "pleat-model 1\nconv filters=1 kernel=1\navgpool kernel=14\n"
                                "flatten\ndense a outputs=4\ntanh\ndense b outputs=4 bias=no",
                                &fresh, &began, &last_error));
    train_four_steps(began, true);
    ASSERT_OK(pleat_model_save(context, began, "old.safetensors", NULL, &last_error));
    train_four_steps(began, false);

    save_graph("net.onnx", "Nx1x28x28", FIRST "b = MatMul t a.weight" MASK);
    pleat_model *model = opened("net.onnx", "old.safetensors");
    train_four_steps(model, false);
    assert_memory_equal(model->weights, began->weights,
                        (size_t)float_bytes(began->graph.arena_floats));
    pleat_model_destroy(model);
    pleat_model_destroy(began);

    save_graph("net.onnx", "Nx1x28x28", FIRST "b = MatMul t a.weight; c = MatMul b a.weight");
    const pleat_model_options other = {sizeof other, .checkpoint = "old.safetensors"};
    ASSERT_FAILS(pleat_model_open(context, "net.onnx", &other, &model, &last_error),
                 PLEAT_ERROR_DATA, "a checkpoint of another network");
}

static void what_would_part_them_is_refused(void **state)
{
    pleat_model *model = sketched(FIRST "b = Gemm t b.weight" SQUARE);
    ASSERT_OK(pleat_model_save(context, model, "apart.safetensors", NULL, &last_error));
    pleat_model_destroy(model);
    const pleat_model_options options = {sizeof options, .weights = "apart.safetensors",
                                         .fine_tune = 1};
#define BODY "avgpool kernel=14\ndense a outputs=4\ntanh\ndense b outputs=4 bias=no"
    ASSERT_FAILS(pleat_model_parse(context, "pleat-model 1\n" BODY, &options, &model, &last_error),
                 PLEAT_ERROR_DATA, "lacks 'conv_1', a layer of constants");
    ASSERT_FAILS(pleat_model_parse(context,
                                   "pleat-model 2\nconv filters=1 kernel=1\n" BODY " weight_of=a",
                                   &options, &model, &last_error),
                 PLEAT_ERROR_DATA, "'a.weight' and 'b.weight' differ");

    const pleat_model_options fresh = {sizeof fresh, .data = toys};
    ASSERT_OK(pleat_model_parse(context, "pleat-model 2\n" BODY " weight_of=a", &fresh, &model,
                                &last_error));
    assert_memory_equal(tensor_of(model, 2, WEIGHT), tensor_of(model, 4, WEIGHT), 64);
    const pleat_train_options recipe = {sizeof recipe, .steps = 1, .batch = 1, .freeze = "b"};
    ASSERT_FAILS(pleat_train(context, model, toys, &recipe, &last_error), PLEAT_ERROR_ARGUMENT,
                 "a.weight and b.weight are one tensor");
    pleat_model_destroy(model);

    const char *const wrong[][2] = {
        {"pleat-model 2\n" BODY "\ndense outputs=5 weight_of=a",
         "is 5x4, so it cannot be a.weight"},
        {"pleat-model 2\n" BODY " bias_of=a", "do not both have a bias"},
        {"pleat-model 2\n" BODY " weight_of=input", "the input has no tensors"},
        {"pleat-model 2\n" BODY " transposed=yes", "goes with weight_of"}};
    for (int i = 0; i < COUNT_OF(wrong); i++)
        ASSERT_FAILS(pleat_model_parse(context, wrong[i][0], &fresh, &model, &last_error),
                     PLEAT_ERROR_ARGUMENT, wrong[i][1]);
}

static void a_new_head_is_neither_tied_nor_constant(void **state)
{
    pleat_model *model = sketched(SCALING STEM "a = MatMul f w:4x3; b = Gemm a w transB=1; "
                                               "c = MatMul b w; y = Div c 2.0");
    ASSERT_CONTAINS(layers_of(model), "dense b outputs=4 bias=no weight_of=a transposed=yes;"
                                      "dense c outputs=4 bias=no;");
    pleat_model_destroy(model);
}

static void ranks_keep_them_too(void **state)
{
    need_mpi();
    save_graph("net.onnx", "Nx1x28x28", FIRST "b = MatMul t a.weight" MASK);
#define ON_TWO MPIRUN " 2 $P train net.onnx --data toys --steps 2 --threads 1 "
    assert_int_not_equal(shell(ON_TWO "--parallel filter=2"), 0);
    ASSERT_CONTAINS(err, "only a data split");
    succeed(ON_TWO "--out ranks.safetensors");
    pleat_model *start = opened("net.onnx", NULL);
    check_constants_and_ties(opened("ranks.safetensors", NULL), start);
    pleat_model_destroy(start);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tied_tensor_takes_the_sum_of_its_gradients),
        cmocka_unit_test(so_it_does_on_a_gpu),
        cmocka_unit_test(both_last_through_saving_resuming_and_export),
        cmocka_unit_test(a_run_in_version_1_resumes_with_its_own_layers),
        cmocka_unit_test(what_would_part_them_is_refused),
        cmocka_unit_test(a_new_head_is_neither_tied_nor_constant),
        cmocka_unit_test(ranks_keep_them_too),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
