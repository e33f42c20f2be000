/* Signals, volumes, and several inputs and outputs, from descriptions to the callers' arrays. */
#include <stdio.h>

#include "onnx_support.h"
#include "reference_net.h"

#define TWO_BY_TWO                                    \
    "pleat-model 2\n"                                 \
    "input scan 2x3x4x5 channels_last=yes\n"          \
    "input mask 1x3x4x5\n"                            \
    "conv first filters=3 kernel=3 pad=1 from=scan\n" \
    "concat both from=first,mask\n"                   \
    "conv_transpose up filters=2 kernel=2 stride=2\n" \
    "global_avgpool means from=both\n"                \
    "output map from=up channels_last=yes\n"          \
    "output scores from=means shape=2x2\n"

static pleat_model *parsed(const char *description)
{
    pleat_model *model;
    ASSERT_OK(pleat_model_parse(plain_context(), description, NULL, &model, &last_error));
    return model;
}

static pleat_model *opened(const char *path, const pleat_tensor *examples, int64_t count)
{
    pleat_model_options options;
    pleat_model_options_init(&options, sizeof options);
    options.examples = examples;
    options.example_count = count;
    pleat_model *model;
    ASSERT_OK(pleat_model_open(plain_context(), path, &options, &model, &last_error));
    return model;
}

/* As in "a:Nx3 b:Nx2x2". */
static void assert_ends(const pleat_model_end *ends, int64_t count, const char *expected)
{
    text_buffer text = {0};
    for (int64_t i = 0; i < count; i++)
        text_append(&text, "%s%s:%s", i ? " " : "", ends[i].name, format_end(&ends[i]).chars);
    assert_string_equal(text.chars, expected);
    free(text.chars);
}

/* Where callers hold value `i` of an array in NCDHW. */
static int64_t place_at_end(const pleat_model_end *end, tensor_shape shape, int64_t i)
{
    const int64_t pixels = shape_pixels(shape), own = i % end->values;
    return end->channels_last ? i - own + own % pixels * shape.c + own / pixels : i;
}

/* Runs `model` on n samples, and holds it to the fp64 definitions of the layers of `truth`. */
static void check_like(const pleat_model *model, const pleat_model *truth, int64_t n, int64_t batch)
{
    const graph *g = &truth->graph;
    const pleat_model_info *info = &truth->info;
    pleat_tensor inputs[2] = {0};
    float *planes[2] = {NULL}, *outputs[2] = {NULL};
    for (int i = 0; i < g->input_count; i++) {
        const pleat_model_end *end = &info->inputs[i];
        planes[i] = random_floats(n * end->values, &(rng){(uint64_t)i});
        inputs[i] = (pleat_tensor){.rank = end->rank, .values = floats_alloc(n * end->values)};
        memcpy(inputs[i].shape, end->shape, sizeof end->shape);
        inputs[i].shape[0] *= n;
        for (int64_t at = 0; at < n * end->values; at++)
            inputs[i].values[place_at_end(end, g->nodes[i].shape, at)] = planes[i][at];
    }
    /* One float off a cache line, as a caller's array may be. */
    for (int64_t i = 0; i < info->output_count; i++)
        outputs[i] = floats_alloc(n * info->outputs[i].values + 1) + 1;
    pleat_context *context = test_context(2, false);
    pleat_predictor *predictor;
    ASSERT_OK(pleat_predictor_create(context, model, batch, &predictor, &last_error));
    ASSERT_OK(pleat_predict_tensors(predictor, inputs, outputs, &last_error));
    pleat_predictor_destroy(predictor);
    pleat_context_destroy(context);

    double *weights = memory_zeroed(g->arena_floats, sizeof(double));
    for (int64_t i = 0; i < g->arena_floats; i++)
        weights[i] = truth->weights[i];
    reference_pass pass = reference_forward(
        &(reference_setup){g, n, (const float *const *)planes, .weights = weights});
    for (int i = 0; i < info->output_count; i++) {
        const fp64_tensor y = pass.results[graph_output_place(g, i)];
        for (int64_t at = 0; at < tensor_count(y); at++)
            ASSERT_NEAR(outputs[i][place_at_end(&info->outputs[i], y.shape, at)], y.values[at],
                        1e-5);
        free(outputs[i] - 1);
    }
    reference_free(&pass);
    free(weights);
    for (int i = 0; i < g->input_count; i++) {
        free(planes[i]);
        free(inputs[i].values);
    }
}

/* As it is, saved, and exported. */
static void check_every_form(const char *description, const char *inputs, const char *outputs,
                             int64_t n, int64_t batch)
{
    pleat_model *model = parsed(description);
    ASSERT_OK(pleat_model_save(plain_context(), model, "m.safetensors", NULL, &last_error));
    ASSERT_OK(pleat_model_export_onnx(plain_context(), model, "m.onnx", NULL, &last_error));
    pleat_model *forms[] = {opened("m.safetensors", NULL, 0), opened("m.onnx", NULL, 0), model};
    for (int i = 0; i < COUNT_OF(forms); i++) {
        assert_ends(forms[i]->info.inputs, forms[i]->info.input_count, inputs);
        assert_ends(forms[i]->info.outputs, forms[i]->info.output_count, outputs);
        check_like(forms[i], model, n, batch);
        pleat_model_destroy(forms[i]);
    }
}

static void ends_last_through_saving_and_export(void **state)
{
    check_every_form(TWO_BY_TWO, "scan:Nx3x4x5x2 mask:Nx1x3x4x5", "map:Nx6x8x10x2 scores:Nx2x2", 3,
                     2);
    check_every_form("pleat-model 2\ninput 2x9\nconv filters=3 kernel=3 pad=1\nmaxpool kernel=2",
                     "input:Nx2x9", "logits:Nx3x4", 2, 2);
    check_every_form(
        "pleat-model 2\ninput 2x3x4 batch=no\nresize scale=2\noutput batch=no shape=96",
        "input:2x3x4", "logits:96", 1, 1);
}

static void filters_are_exported_with_an_input_of_their_rank(void **state)
{
    check_every_form("pleat-model 2\n"
                     "input signal 2x6\n"
                     "input row 2x1x6\n"
                     "mul both from=signal,row\n"
                     "conv narrow filters=3 kernel=3\n"
                     "conv_transpose wide filters=3 kernel=3 from=both\n"
                     "output less from=narrow\n"
                     "output more from=wide\n",
                     "signal:Nx2x6 row:Nx2x1x6", "less:Nx3x4 more:Nx3x8", 3, 2);
}

static void a_network_in_lanes_takes_channels_last(void **state)
{
    check_every_form("pleat-model 2\ninput 3x5x4 channels_last=yes\nconv filters=2 kernel=3\n"
                     "output channels_last=yes",
                     "input:Nx5x4x3", "logits:Nx3x2x2", 19, 19);
}

/* The second is large enough to be streamed, and the third has rows of the constant alone. */
static void a_last_resampling_writes_the_callers_planes(void **state)
{
    static const char *const layers[] = {"3x2x3x5\nresize size=3x5x21 mode=linear",
                                         "140x2x6\nresize size=24x41 mode=linear",
                                         "21x2x1700\npad pad=1 value=2"};
    for (int i = 0; i < COUNT_OF(layers); i++) {
        char description[128];
        snprintf(description, sizeof description, "pleat-model 2\ninput %s", layers[i]);
        pleat_model *model = parsed(description);
        check_like(model, model, 2, 2);
        pleat_model_destroy(model);
    }
}

static void a_sigmoid_that_another_output_needs_stays(void **state)
{
    pleat_model *model = parsed("pleat-model 2\ninput 4\ndense outputs=3\nsigmoid gate\n"
                                "dense other outputs=2\noutput from=gate\noutput from=other");
    assert_ends(model->info.outputs, 2, "gate:Nx3 other:Nx2");
    assert_int_equal(model->info.output_kind, PLEAT_OUTPUT_PROBABILITIES);
    assert_false(model->graph.nodes[2].is_left_off);
    check_like(model, model, 2, 2);
    pleat_model_destroy(model);
}

static void examples_settle_free_sizes(void **state)
{
    save_graph("signal.onnx", "NxCxL", "y = Resize x - s:3:1,1,2");
    pleat_model *model = opened("signal.onnx", &(pleat_tensor){3, {7, 2, 5}, NULL}, 1);
    assert_ends(model->info.outputs, 1, "logits:Nx2x10");
    pleat_model_destroy(model);
    save_graph("keras.onnx", "NxDxHxWx2",
               "t = Transpose x perm=[0,4,1,2,3]; y = MaxPool t kernel_shape=[2,2,2]");
    model = opened("keras.onnx", &(pleat_tensor){5, {1, 3, 4, 5, 2}, NULL}, 1);
    assert_ends(model->info.inputs, 1, "input:Nx3x4x5x2");
    assert_ends(model->info.outputs, 1, "logits:Nx2x2x3x4");
    assert_int_equal(model->info.input_depth, 3);
    pleat_model_destroy(model);
}

static void a_pad_joins_a_window_only_where_that_is_the_same(void **state)
{
#define PADDED "p = Pad x [0,0,1,0,0,0,0,1]"
    static const char *const cases[][2] = {
        {PADDED "; y = Conv p w:1x1x2x2", "4x4;conv y filters=1 kernel=2 pad=1x0x0x1 bias=no;"},
        {PADDED " mode=edge; y = Conv p w:1x1x2x2", "pad=1x0x0x1 mode=edge;conv"},
        {PADDED "; y = MaxPool p kernel_shape=[2,2]", "pad=1x0x0x1;maxpool"},
        {PADDED "; y = AveragePool p kernel_shape=[1,1]", "pad=1x0x0x1;avgpool"},
        {PADDED "; c = Conv p w:1x1x1x1; y = Add c p", "pad=1x0x0x1 bias=no from=input;add"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        pleat_model *model;
        ASSERT_OK(import_sketch(17, "Nx1x4x4", cases[i][0], &model));
        ASSERT_CONTAINS(layers_of(model), cases[i][1]);
        pleat_model_destroy(model);
    }
}

static void a_network_is_built_with_its_ends(void **state)
{
    pleat_network *network;
    pleat_model *model;
    ASSERT_OK(pleat_network_create_3d(1, 2, 3, 4, &network, &last_error));
    ASSERT_OK(pleat_network_add(network, &last_error, "input other 1x2x3x4"));
    ASSERT_OK(pleat_network_add(network, &last_error, "add sum from=input,other"));
    ASSERT_OK(pleat_network_add(network, &last_error, "output total"));
    assert_string_equal(pleat_network_last(network, NULL), "sum");
    ASSERT_OK(pleat_model_from_network(plain_context(), network, NULL, &model, &last_error));
    assert_ends(model->info.inputs, 2, "input:Nx1x2x3x4 other:Nx1x2x3x4");
    assert_ends(model->info.outputs, 1, "total:Nx1x2x3x4");
    pleat_model_destroy(model);
    pleat_network_destroy(network);
}

static void mistakes_are_named(void **state)
{
    static const char *const lines[][2] = {
        {"input 1x2x3x4x5\nrelu", "each input comes once"},
        {"input a 3\ninput a 3\nrelu", "each input comes once"},
        {"input 3 layout=nhwc\nrelu", "'layout=nhwc' is not one of"},
        {"input 3\noutput\nrelu", "comes after its layer"},
        {"input 3\nrelu\noutput shape=2x2", "does not hold"},
        {"input 3\nrelu\noutput input", "is named 'input'"},
        {"input 3\nrelu a\nrelu b\noutput from=a", "nothing uses the result of 'b'"}};
    pleat_model *model;
    for (int i = 0; i < COUNT_OF(lines); i++) {
        char text[128];
        snprintf(text, sizeof text, "pleat-model 2\n%s", lines[i][0]);
        ASSERT_FAILS(pleat_model_parse(plain_context(), text, NULL, &model, &last_error),
                     PLEAT_ERROR_ARGUMENT, lines[i][1]);
    }
    model = parsed(TWO_BY_TWO);
    pleat_predictor *predictor;
    float values[240] = {0}, *outputs[] = {NULL, NULL};
    pleat_tensor inputs[] = {{5, {1, 3, 4, 5, 2}, values}, {4, {2, 3, 4, 5}, values}};
    ASSERT_OK(pleat_predictor_create(plain_context(), model, 1, &predictor, &last_error));
    ASSERT_FAILS(pleat_predict_raw(predictor, inputs, values, &last_error), PLEAT_ERROR_ARGUMENT,
                 "2 inputs");
    ASSERT_FAILS(pleat_predict_tensors(predictor, inputs, outputs, &last_error), PLEAT_ERROR_DATA,
                 "'mask' has a batch of 2");
    inputs[0] = (pleat_tensor){5, {2, 2, 3, 4, 5}, values};
    ASSERT_FAILS(pleat_predict_tensors(predictor, inputs, outputs, &last_error), PLEAT_ERROR_DATA,
                 "'scan' is 2x2x3x4x5, but the model takes Nx3x4x5x2");
    pleat_predictor_destroy(predictor);
    pleat_model_destroy(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ends_last_through_saving_and_export),
        cmocka_unit_test(filters_are_exported_with_an_input_of_their_rank),
        cmocka_unit_test(a_network_in_lanes_takes_channels_last),
        cmocka_unit_test(a_last_resampling_writes_the_callers_planes),
        cmocka_unit_test(a_sigmoid_that_another_output_needs_stays),
        cmocka_unit_test(examples_settle_free_sizes),
        cmocka_unit_test(a_pad_joins_a_window_only_where_that_is_the_same),
        cmocka_unit_test(a_network_is_built_with_its_ends),
        cmocka_unit_test(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
