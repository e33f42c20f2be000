/* Model descriptions and model files. */
#include <stdio.h>

#include "model/model.h"
#include "support.h"

static char *description_of(const pleat_model *model)
{
    text_buffer text = {0};
    description_format(&model->graph, &text);
    return text.chars;
}

static pleat_dataset *toy_images(void)
{
    static uint8_t pixels[8][TOY_PIXELS];
    static const char *const names[] = {"top left", "top \"right\"", "gauche, en bas", "右下"};
    uint8_t labels[8];
    draw_toy_images(8, 99, pixels[0], labels);
    const pleat_images images = {sizeof images,
                                 8,
                                 1,
                                 TOY_SIZE,
                                 TOY_SIZE,
                                 PLEAT_PIXEL_U8,
                                 pixels,
                                 (int32_t[]){0, 1, 2, 3, 0, 1, 2, 3},
                                 names,
                                 .classes = 4};
    pleat_dataset *data;
    ASSERT_OK(pleat_dataset_from_memory(&images, &data, &last_error));
    return data;
}

static pleat_model *open_for_toys(const char *source)
{
    pleat_dataset *data = toy_images();
    const pleat_model_options options = {.size = sizeof options, .data = data};
    pleat_model *model;
    ASSERT_OK(pleat_model_open(plain_context(), source, &options, &model, &last_error));
    pleat_dataset_destroy(data);
    return model;
}

static void lenet5_has_its_documented_size(void **state)
{
    const char *const names[] = {"lenet5", "lenet5-tanh"};
    for (int i = 0; i < 2; i++) {
        pleat_model *model;
        pleat_train_options recipe;
        ASSERT_OK(pleat_model_open(plain_context(), names[i], NULL, &model, &last_error));
        pleat_train_options_init(&recipe, sizeof recipe, model);
        assert_int_equal(pleat_model_get_info(model)->parameters, 51902);
        assert_int_equal(recipe.batch, 300);
        pleat_model_destroy(model);
    }
}

static void bad_descriptions_give_the_line_and_the_cause(void **state)
{
    static const char *const cases[][2] = {
        {"", "no layers"},
        {"conv filters=2", "line 3: conv needs kernel="},
        {"\r\nconvolution filters=2", "line 4: 'convolution' is not a kind of layer"},
        {"conv filters=2 kernel=3 size=1", "no setting 'size'"},
        {"conv filters=2 kernel=0", "kernel takes a whole number above 0"},
        {"conv filters=2 kernel=3 kernel=3", "given twice"},
        {"conv filters=2 kernel=9", "spans 9 rows"},
        {"conv filters=2 kernel=3 bias=1", "yes or no"},
        {"maxpool kernel=9", "spans 9 rows"},
        {"maxpool kernel=2 pad=2", "smaller than the window"},
        {"relu a\nrelu a", "'a' is already taken"},
        {"relu from=later", "no earlier layer"},
        {"relu a\ntanh from=input", "nothing uses the result of 'a'"},
        {"maxpool p kernel=2\nadd from=p,input", "cannot add 1x8x8 to 1x4x4"},
        {"dense outputs=classes", "needs labelled data"},
        {"conv filters=2000000000 kernel=1", "2^31 values"},
    };
    pleat_model *model;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char text[256];
        snprintf(text, sizeof text, "pleat-model 1\ninput 1x8x8\n%s", cases[i][0]);
        ASSERT_FAILS(pleat_model_parse(plain_context(), text, NULL, &model, &last_error),
                     PLEAT_ERROR_ARGUMENT, cases[i][1]);
    }
    ASSERT_FAILS(pleat_model_parse(plain_context(), "relu", NULL, &model, &last_error),
                 PLEAT_ERROR_ARGUMENT, "starts with 'pleat-model 1'");
    ASSERT_FAILS(pleat_model_parse(plain_context(), "pleat-model 3", NULL, &model, &last_error),
                 PLEAT_ERROR_UNSUPPORTED, "newer pleat");
    ASSERT_FAILS(pleat_model_open(plain_context(), "lenet", NULL, &model, &last_error),
                 PLEAT_ERROR_ARGUMENT, "lenet5, lenet5-tanh");
}

static void descriptions_as_editors_save_them(void **state)
{
    static const char plain[] =
        "pleat-model 1\ninput 1x28x28\nrelu a\nadd add_2 from=a,a\ndense dense_3 outputs=4\n";
    static const char typed[] = "\xef\xbb\xbfpleat-model\t1\r\n\r\n  relu a # caf\xc3\xa9\radd "
                                "from = a, a\r\ndense\xc2\xa0outputs = classes ";
    char wide[2 * sizeof plain] = "\xff\xfe";
    for (size_t i = 0; plain[i]; i++)
        wide[2 + 2 * i] = plain[i];
    for (int i = 0; i < 2; i++) {
        write_file("net.txt", i ? wide : typed, i ? sizeof wide : sizeof typed - 1);
        pleat_model *model = open_for_toys("net.txt");
        char *text = description_of(model);
        assert_string_equal(text, plain);
        free(text);
        pleat_model_destroy(model);
    }
}

static void a_saved_model_comes_back_whole(void **state)
{
    pleat_model *model = open_for_toys(FIXTURES "/description-v1.txt"), *loaded;
    ASSERT_OK(pleat_model_save(plain_context(), model, "model.safetensors", NULL, &last_error));
    ASSERT_OK(pleat_model_open(plain_context(), "model.safetensors", NULL, &loaded, &last_error));
    assert_int_equal(loaded->graph.count, model->graph.count);
    for (int i = 0; i < model->graph.count; i++) {
        assert_memory_equal(loaded->graph.nodes[i].settings, model->graph.nodes[i].settings,
                            sizeof model->graph.nodes[i].settings);
        assert_memory_equal(&loaded->graph.nodes[i].use, &model->graph.nodes[i].use,
                            sizeof(parameter_use));
    }
    assert_memory_equal(loaded->weights, model->weights,
                        (size_t)float_bytes(model->graph.arena_floats));
    assert_true(loaded->preprocessing.mean[0] == model->preprocessing.mean[0] &&
                loaded->preprocessing.mean[0] > 0);
    assert_true(loaded->preprocessing.deviation[0] == model->preprocessing.deviation[0]);
    for (int i = 0; i < TOY_CLASSES; i++)
        assert_string_equal(loaded->classes.items[i], model->classes.items[i]);
    pleat_model_destroy(model);
    pleat_model_destroy(loaded);
}

/* The expected logits were computed by PyTorch from the file's weights and metadata. */
static void a_model_of_format_1_still_predicts_the_same(void **state)
{
    pleat_model *model;
    pleat_dataset *images;
    pleat_tensor expected;
    pleat_predictor *predictor;
    pleat_context *context = test_context(2, false);
    float logits[2][TOY_CLASSES];
    ASSERT_OK(pleat_model_open(plain_context(), FIXTURES "/model-v1.safetensors", NULL, &model,
                               &last_error));
    pleat_context *opener = test_context(1, false);
    ASSERT_OK(pleat_dataset_open_images(opener, FIXTURES "/model-v1-images.npy", NULL, &images,
                                        &last_error));
    pleat_context_destroy(opener);
    ASSERT_OK(pleat_tensor_load(FIXTURES "/model-v1-logits.npy", &expected, &last_error));
    ASSERT_OK(pleat_predictor_create(context, model, 2, &predictor, &last_error));
    ASSERT_OK(pleat_predict(predictor, images, logits[0], &last_error));
    for (int i = 0; i < 2 * TOY_CLASSES; i++)
        ASSERT_NEAR(logits[i / TOY_CLASSES][i % TOY_CLASSES], expected.values[i], 1e-4);
    assert_string_equal(pleat_model_get_info(model)->class_names[3], "4");
    pleat_predictor_destroy(predictor);
    pleat_context_destroy(context);
    pleat_free(expected.values);
    pleat_dataset_destroy(images);
    pleat_model_destroy(model);
}

static void damaged_model_files_are_refused(void **state)
{
    static const char *const edits[][3] = {
        {"\"pleat.format\":\"1\"", "\"pleat.formaX\":\"1\"", "bare weights"},
        {"filters=4 kernel=5x3", "filters=4 kernel=3x3",
         "'stem.weight' is 4x1x5x3, but the network needs 4x1x3x3"},
        {"\"head.bias\"", "\"head.bian\"", "'head.bias' is missing"},
        {"relu a", "relx a", "pleat.graph: line 4"},
        {"\\\"std\\\"", "\\\"sdt\\\"", "pleat.preprocessing"},
        {"\"F32\"", "\"F16\"", "damaged entry"},
        {"{\"__meta", "{{__meta", "header is damaged"},
    };
    size_t size;
    char *bytes = read_file(FIXTURES "/model-v1.safetensors", &size);
    pleat_model *model;
    for (int i = 0; i < COUNT_OF(edits); i++) {
        char *at = strstr(bytes + 8, edits[i][0]);
        const size_t length = strlen(edits[i][0]);
        assert_non_null(at);
        memcpy(at, edits[i][1], length);
        write_file("edited", bytes, size);
        memcpy(at, edits[i][0], length);
        ASSERT_FAILS(pleat_model_open(plain_context(), "edited", NULL, &model, &last_error),
                     PLEAT_ERROR_DATA, edits[i][2]);
    }
    for (size_t cut = 9; cut < size; cut += 37) {
        write_file("cut", bytes, cut);
        ASSERT_FAILS(pleat_model_open(plain_context(), "cut", NULL, &model, &last_error),
                     PLEAT_ERROR_DATA, "cut: truncated");
    }
    strstr(bytes + 8, "\"pleat.format\":\"1\"")[16] = '9';
    write_file("newer", bytes, size);
    ASSERT_FAILS(pleat_model_open(plain_context(), "newer", NULL, &model, &last_error),
                 PLEAT_ERROR_UNSUPPORTED, "upgrade pleat");
    free(bytes);
}

static void weights_may_be_unaligned_and_in_half_precision(void **state)
{
    static const char header[] =
        "{\"__metadata__\":{\"pleat.format\":\"1\",\"pleat.graph\":\"pleat-model 1\\ninput "
        "1x1x1\\ndense d outputs=1\",\"pleat.classes\":\"[]\","
        "\"pleat.preprocessing\":\"{\\\"standardize\\\":\\\"none\\\",\\\"mean\\\":[0],\\\"std\\\":["
        "1]}\"},"
        "\"d.bias\":{\"dtype\":\"BF16\",\"shape\":[1],\"data_offsets\":[10,12]},\"steps\":{"
        "\"dtype\":\"I64\",\"shape\":[],\"data_offsets\":[2,10]},"
        "\"d.weight\":{\"dtype\":\"F16\",\"shape\":[1,1],\"data_offsets\":[0,2]}}";
    static const uint8_t values[12] = {0, 0xbe, 1, 0, 0, 0, 0, 0, 0, 0, 0x20, 0x40};
    const uint64_t length = (sizeof header - 1) | 1;
    char bytes[1024];
    memset(bytes, ' ', sizeof bytes);
    memcpy(bytes, &length, 8);
    memcpy(bytes + 8, header, sizeof header - 1);
    memcpy(bytes + 8 + length, values, sizeof values);
    write_file("half", bytes, 8 + length + sizeof values);
    pleat_model *model;
    ASSERT_OK(pleat_model_open(plain_context(), "half", NULL, &model, &last_error));
    assert_true(model->weights[0] == -1.5F &&
                model->weights[model->graph.nodes[1].params[1].offset] == 2.5F);
    pleat_model_destroy(model);
}

static pleat_status save_as(const pleat_model *model, int64_t dtype)
{
    pleat_save_options options;
    pleat_save_options_init(&options, sizeof options);
    options.dtype = dtype;
    return pleat_model_save(plain_context(), model, "narrow", &options, &last_error);
}

static void weights_are_saved_in_16_bits_to_nearest_even(void **state)
{
    /* A weight, then what comes back from bf16 and from fp16. */
    static const float cases[][3] = {
        {0x1.01p0F, 1, 0x1.01p0F},
        {0x1.03p0F, 0x1.04p0F, 0x1.03p0F},
        {0x1.010002p0F, 0x1.02p0F, 0x1.01p0F},
        {-0x1.002p0F, -1, -1},
        {0x1.006p0F, 1, 0x1.008p0F},
        {0x1.002002p0F, 1, 0x1.004p0F},
        {0x1.ffep0F, 2, 2},
        {65519.996F, 65536, 65504},
        {0x1p-25F, 0x1p-25F, 0},
        {-0x3p-25F, -0x3p-25F, -0x1p-23F},
        {0x1.ffcp-15F, 0x1p-14F, 0x1p-14F},
        {-0.0F, -0.0F, -0.0F},
    };
    pleat_model *model, *loaded;
    ASSERT_OK(pleat_model_parse(plain_context(), "pleat-model 1\ninput 1x99x99\ndense d outputs=4",
                                NULL, &model, &last_error));
    const int64_t count = model->graph.nodes[1].params[0].size;
    for (int64_t i = 0; i < count; i++)
        model->weights[i] = cases[i % COUNT_OF(cases)][0];
    for (int dtype = PLEAT_DTYPE_BF16; dtype <= PLEAT_DTYPE_FP16; dtype++) {
        ASSERT_OK(save_as(model, dtype));
        ASSERT_OK(pleat_model_open(plain_context(), "narrow", NULL, &loaded, &last_error));
        for (int64_t i = 0; i < count; i++)
            assert_memory_equal(&loaded->weights[i], &cases[i % COUNT_OF(cases)][dtype - 1], 4);
        pleat_model_destroy(loaded);
    }

    size_t size, size_after;
    char *saved = read_file("narrow", &size);
    assert_in_range(size, 2 * count, 2 * count + 1000);
    float *bias = model->weights + model->graph.nodes[1].params[1].offset;
    bias[3] = -65520;
    ASSERT_FAILS(save_as(model, PLEAT_DTYPE_FP16), PLEAT_ERROR_DATA,
                 "'d.bias' holds -65520, which is too large for fp16; use bf16");
    bias[3] = 0x1.ffp127F;
    ASSERT_FAILS(save_as(model, PLEAT_DTYPE_BF16), PLEAT_ERROR_DATA, "for bf16; use fp32");
    ASSERT_FAILS(save_as(model, 4), PLEAT_ERROR_ARGUMENT, "dtype");
    char *after = read_file("narrow", &size_after);
    assert_int_equal(size_after, size);
    assert_memory_equal(after, saved, size);
    free(saved);
    free(after);
    pleat_model_destroy(model);
}

static void a_file_in_16_bits_is_no_checkpoint(void **state)
{
    pleat_model *model = open_for_toys("lenet5");
    pleat_dataset *data = toy_images();
    pleat_train_options recipe;
    pleat_train_options_init(&recipe, sizeof recipe, model);
    recipe.steps = 1;
    ASSERT_OK(pleat_train(plain_context(), model, data, &recipe, &last_error));
    for (int dtype = PLEAT_DTYPE_DEFAULT; dtype <= PLEAT_DTYPE_FP16; dtype++) {
        ASSERT_OK(save_as(model, dtype));
        char *saved = read_file("narrow", NULL);
        assert_int_equal(!strstr(saved + 8, "pleat.training"), dtype > PLEAT_DTYPE_FP32);
        assert_int_equal(!strstr(saved + 8, "optimizer."), dtype > PLEAT_DTYPE_FP32);
        free(saved);
    }
    pleat_dataset_destroy(data);
    pleat_model_destroy(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lenet5_has_its_documented_size),
        cmocka_unit_test(bad_descriptions_give_the_line_and_the_cause),
        cmocka_unit_test(descriptions_as_editors_save_them),
        cmocka_unit_test(a_saved_model_comes_back_whole),
        cmocka_unit_test(a_model_of_format_1_still_predicts_the_same),
        cmocka_unit_test(damaged_model_files_are_refused),
        cmocka_unit_test(weights_may_be_unaligned_and_in_half_precision),
        cmocka_unit_test(weights_are_saved_in_16_bits_to_nearest_even),
        cmocka_unit_test(a_file_in_16_bits_is_no_checkpoint),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
