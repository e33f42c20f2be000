/* ONNX's own test models. None may give a wrong answer, and those in fp32 whose operators pleat
 * reads must not be refused. `test_onnx_suite 'test_resize*'` tries some, and tells of each. */
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "onnx_support.h"
#include "ops/onnx/operators.h"

#define SUITE "/usr/share/libonnx-testdata/data"

static const char *chosen; /* a pattern of names, or NULL */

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

static bool holds_floats(const Onnx__ValueInfo *info)
{
    return info->type && info->type->tensor_type &&
           info->type->tensor_type->elem_type == ONNX_FLOAT;
}

static bool is_in_scope(const Onnx__Graph *g)
{
    bool is = g->n_input > 0 && holds_floats(g->input[0]);
    for (size_t i = 0; i < g->n_node; i++)
        is = is && is_supported(g->node[i]);
    return is;
}

/* Copies the model, with every input after the first turned into an initializer. Returns whether
 * pleat ought to take it. */
static bool bind_weights(const char *folder, const char *copy)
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
    const bool in_scope = is_in_scope(g);
    onnx__model__free_unpacked(file, NULL);
    return in_scope;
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

static pleat_status compare(const float *actual, const float *expected, int64_t count,
                            pleat_error *error)
{
    for (int64_t i = 0; i < count; i++)
        if (actual[i] != expected[i] && !(isnan(actual[i]) && isnan(expected[i])) &&
            !(fabsf(actual[i] - expected[i]) <= 1e-5F + 1e-4F * fabsf(expected[i])))
            return FAIL(error, PLEAT_ERROR_DATA, "value %d is %g, not %g", (int)i, actual[i],
                        expected[i]);
    return PLEAT_OK;
}

static pleat_status check_output(const char *folder, const pleat_model *model, pleat_error *error)
{
    const bool softmax = strstr(notices, "ends in a softmax");
    const tensor_shape output = graph_output(&model->graph);
    onnx_shape in, out;
    float *images = read_floats(folder, "input", &in),
          *expected = read_floats(folder, "output", &out), *actual = NULL;
    const int64_t n = shape_count(&in) / shape_values(model->graph.nodes[0].shape);
    pleat_status status = PLEAT_OK;
    if (shape_count(&out) != n * shape_values(output)) {
        status = FAIL(error, PLEAT_ERROR_DATA, "the output is %dx%s, not %s", (int)n,
                      format_shape(output).chars, format_sizes(out.dims, out.rank).chars);
    } else {
        actual = run_model(model, images, n);
        for (int64_t i = 0; softmax && i < shape_count(&out); i += output.c)
            undo_softmax(expected + i, actual + i, output.c);
        status = compare(actual, expected, shape_count(&out), error);
    }
    free(images);
    free(expected);
    free(actual);
    return status;
}

typedef enum { MATCHES, OUT_OF_SCOPE, REFUSED, WRONG, VERDICTS } verdict;

static verdict try_model(const char *folder, pleat_error *error)
{
    pleat_model *model;
    const bool in_scope = bind_weights(folder, "bound.onnx");
    const pleat_status status = import_file("bound.onnx", (tensor_shape){0}, &model);
    *error = last_error;
    if (status != PLEAT_OK)
        return status != PLEAT_ERROR_UNSUPPORTED ? WRONG : in_scope ? REFUSED : OUT_OF_SCOPE;
    const bool matches = check_output(folder, model, error) == PLEAT_OK;
    pleat_model_destroy(model);
    return matches ? MATCHES : WRONG;
}

static void every_model_matches_or_is_out_of_scope(void **state)
{
    static const char *const words[] = {"matches", "out of scope", "REFUSED", "WRONG"};
    glob_t folders;
    if (glob(SUITE "/[nps]*/test_*", 0, NULL, &folders) != 0) {
        print_message("skipped: install libonnx-testdata for ONNX's own test models\n");
        skip();
    }
    int counts[VERDICTS] = {0};
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        const char *name = strrchr(folders.gl_pathv[i], '/') + 1;
        if (chosen && fnmatch(chosen, name, 0) != 0)
            continue;
        pleat_error error;
        const verdict v = try_model(folders.gl_pathv[i], &error);
        counts[v]++;
        if (chosen || v >= REFUSED)
            print_message("%s: %s %s\n", name, words[v], v == MATCHES ? "" : error.message);
    }
    globfree(&folders);
    print_message("%d match, %d are out of scope, %d refused and %d wrong\n", counts[MATCHES],
                  counts[OUT_OF_SCOPE], counts[REFUSED], counts[WRONG]);
    assert_int_equal(counts[WRONG], 0);
    assert_true(chosen || counts[MATCHES] >= 100);
}

int main(int argc, char **argv)
{
    chosen = argc > 1 ? argv[1] : NULL;
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_model_matches_or_is_out_of_scope)};
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
