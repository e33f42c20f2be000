/* ONNX's own test models. Each must give its expected output or be refused. */
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "onnx_support.h"

#define SUITE "/usr/share/libonnx-testdata/data"

/* Those of the supported operators whose first input is a batch of images, or of features. */
static const char *const must_match[] = {
    "test_AvgPool2d*",
    "test_BatchNorm[12]d*",
    "test_Conv[12]d*",
    "test_Linear*",
    "test_MaxPool[12]d*",
    "test_ReLU",
    "test_Sigmoid",
    "test_Tanh",
    "test_averagepool_[12]d*",
    "test_basic_conv_*",
    "test_batchnorm_epsilon",
    "test_batchnorm_example",
    "test_conv_with_*",
    "test_dropout_default",
    "test_dropout_default_ratio",
    "test_dropout_random_old",
    "test_flatten_axis1",
    "test_flatten_default_axis",
    "test_flatten_negative_axis3",
    "test_gemm_alpha",
    "test_gemm_beta",
    "test_gemm_default_[nsvz]*",
    "test_gemm_transposeB",
    "test_global*pool*",
    "test_matmul_2d",
    "test_maxpool_1d*",
    "test_maxpool_2d_[cdps]*",
    "test_operator_conv",
    "test_operator_maxpool",
    "test_relu",
    "test_sigmoid",
    "test_single_relu_model",
    "test_tanh",
};

/* NULL if the file is missing, or holds something other than a tensor. */
static Onnx__Tensor *read_tensor(const char *folder, const char *role, size_t index)
{
    char path[PATH_MAX];
    size_t size;
    snprintf(path, sizeof path, "%s/test_data_set_0/%s_%zu.pb", folder, role, index);
    if (access(path, R_OK) != 0)
        return NULL;
    char *bytes = read_file(path, &size);
    Onnx__Tensor *tensor = onnx__tensor__unpack(NULL, size, (uint8_t *)bytes);
    free(bytes);
    return tensor;
}

static float *read_floats(const char *folder, const char *role, onnx_shape *shape)
{
    Onnx__Tensor *tensor = read_tensor(folder, role, 0);
    assert_non_null(tensor);
    ASSERT_OK(tensor_check(tensor, "", shape, &last_error));
    float *values = floats_alloc(shape_count(shape));
    ASSERT_OK(tensor_floats(tensor, "", false, values, &last_error));
    onnx__tensor__free_unpacked(tensor, NULL);
    return values;
}

/* Copies the model, with every input after the first turned into an initializer. */
static void bind_weights(const char *folder, const char *copy)
{
    char path[PATH_MAX];
    size_t size;
    snprintf(path, sizeof path, "%s/model.onnx", folder);
    char *bytes = read_file(path, &size);
    Onnx__Model *file = onnx__model__unpack(NULL, size, (uint8_t *)bytes);
    assert_non_null(file);
    Onnx__Graph *g = file->graph;
    Onnx__Tensor *tensor;
    for (size_t i = 1; i < g->n_input && (tensor = read_tensor(folder, "input", i)); i++) {
        if (tensor->name != onnx__tensor__name__default_value)
            free(tensor->name);
        tensor->name = strdup(g->input[i]->name);
        g->initializer = realloc(g->initializer, (g->n_initializer + 1) * sizeof(Onnx__Tensor *));
        g->initializer[g->n_initializer++] = tensor;
    }
    free(bytes);
    bytes = malloc(onnx__model__get_packed_size(file));
    write_file(copy, bytes, onnx__model__pack(file, (uint8_t *)bytes));
    free(bytes);
    onnx__model__free_unpacked(file, NULL);
}

/* Softmax and its logarithm keep the differences between logits, so those are compared. */
static void undo_softmax(float *expected, float *logits, int64_t classes)
{
    const bool logarithms = expected[0] < 0;
    for (int64_t c = 0; c < classes && !logarithms; c++)
        expected[c] = logf(expected[c]);
    for (int64_t c = classes - 1; c >= 0; c--) {
        expected[c] -= expected[0];
        logits[c] -= logits[0];
    }
}

static void check_output(const char *folder, const pleat_model *model)
{
    const bool softmax = strstr(notices, "ends in a softmax");
    const tensor_shape output = graph_output(&model->graph);
    onnx_shape in, out;
    float *images = read_floats(folder, "input", &in),
          *expected = read_floats(folder, "output", &out);
    assert_int_equal(shape_count(&in), in.dims[0] * shape_values(model->graph.nodes[0].shape));
    assert_int_equal(shape_count(&out), in.dims[0] * shape_values(output));
    assert_int_equal(out.dims[1], output.c);
    assert_int_equal(out.rank > 2 ? out.dims[out.rank - 1] : 1, output.w);
    float *actual = run_model(model, images, in.dims[0]);
    for (int64_t i = 0; softmax && i < shape_count(&out); i += output.c)
        undo_softmax(expected + i, actual + i, output.c);
    for (int64_t i = 0; i < shape_count(&out); i++)
        if (actual[i] != expected[i] &&
            !(fabsf(actual[i] - expected[i]) <= 1e-5F + 1e-4F * fabsf(expected[i])))
            fail_msg("%s: value %d is %g, not %g", folder, (int)i, actual[i], expected[i]);
    free(images);
    free(expected);
    free(actual);
}

static void every_model_matches_or_is_refused(void **state)
{
    glob_t folders;
    if (glob(SUITE "/[nps]*/test_*", 0, NULL, &folders) != 0) {
        print_message("skipped: install libonnx-testdata for ONNX's own test models\n");
        skip();
    }
    int matches = 0, uses[COUNT_OF(must_match)] = {0};
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        const char *folder = folders.gl_pathv[i];
        bool required = false;
        for (int j = 0; j < COUNT_OF(must_match); j++) {
            const bool listed = fnmatch(must_match[j], strrchr(folder, '/') + 1, 0) == 0;
            uses[j] += listed;
            required = required || listed;
        }
        pleat_model *model;
        bind_weights(folder, "bound.onnx");
        const pleat_status status = import_file("bound.onnx", (tensor_shape){0}, &model);
        if (status == PLEAT_OK)
            check_output(folder, model);
        else if (required || status != PLEAT_ERROR_UNSUPPORTED)
            fail_msg("%s: %s", folder, last_error.message);
        matches += status == PLEAT_OK;
        pleat_model_destroy(model);
    }
    for (int j = 0; j < COUNT_OF(must_match); j++)
        if (uses[j] == 0)
            fail_msg("there is no model named %s", must_match[j]);
    print_message("%d of %zu models match, and the rest are refused\n", matches, folders.gl_pathc);
    globfree(&folders);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_model_matches_or_is_refused)};
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
