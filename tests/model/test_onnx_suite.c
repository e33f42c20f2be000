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

/* The models in fp32 that are out of scope for other reasons than an operator's name. */
static const char *const exceptions[] = {
    /* Training mode, which is random or moves statistics. */
    "test_batchnorm_*_training_mode", "test_training_dropout*",
    /* Results that are not fp32. */
    "test_cast*_FLOAT_to_*", "test_dropout_default_mask*", "test_maxpool_with_argmax_*",
    /* Empty tensors. */
    "test_reshape_allowzero_reordered", "test_slice_start_out_of_bounds",
    "test_split_zero_size_splits",
    /* Operators that pleat has only for shapes and constants. */
    "test_mod_*", "test_range_*"};

static pleat_context *context;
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

static pleat_tensor read_floats(const char *folder, const char *role, size_t index)
{
    Onnx__Tensor *tensor = read_tensor(folder, role, index);
    onnx_shape shape;
    assert_non_null(tensor);
    ASSERT_OK(tensor_check(tensor, "", &shape, &last_error));
    pleat_tensor read = {.rank = shape.rank, .values = floats_alloc(shape_count(&shape))};
    memcpy(read.shape, shape.dims, sizeof read.shape);
    ASSERT_OK(tensor_floats(tensor, "", false, read.values, &last_error));
    onnx__tensor__free_unpacked(tensor, NULL);
    return read;
}

static bool holds_floats(const Onnx__ValueInfo *info)
{
    return info->type && info->type->tensor_type &&
           info->type->tensor_type->elem_type == ONNX_FLOAT;
}

static bool is_in_scope(const char *name, const Onnx__Graph *g)
{
    bool is = g->n_input > 0 && holds_floats(g->input[0]);
    for (int i = 0; i < COUNT_OF(exceptions); i++)
        is = is && fnmatch(exceptions[i], name, 0) != 0;
    for (size_t i = 0; i < g->n_node; i++)
        is = is && is_supported(g->node[i]);
    return is;
}

/* A test's model, with some inputs turned into initializers. */
typedef struct {
    const char *folder;
    bool feeds_all; /* of its floats, rather than only its first input */
    bool is_in_scope, lacks_softmax;
    int float_inputs, fed_count;
    size_t fed[MAX_INPUTS]; /* the numbers of the inputs that are left */
} trial;

static void bind_inputs(trial *t, const char *copy)
{
    char path[PATH_MAX];
    size_t size;
    snprintf(path, sizeof path, "%s/model.onnx", t->folder);
    char *bytes = read_file(path, &size);
    Onnx__Model *file = onnx__model__unpack(NULL, size, (uint8_t *)bytes);
    assert_non_null(file);
    Onnx__Graph *g = file->graph;
    Onnx__Tensor *tensor;
    t->fed_count = t->float_inputs = 1;
    for (size_t i = 1; i < g->n_input && (tensor = read_tensor(t->folder, "input", i)); i++) {
        t->float_inputs += holds_floats(g->input[i]);
        if (t->feeds_all && holds_floats(g->input[i])) {
            t->fed[t->fed_count++] = i;
            onnx__tensor__free_unpacked(tensor, NULL);
            continue;
        }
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
    t->is_in_scope = is_in_scope(strrchr(t->folder, '/') + 1, g);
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

static bool lacks_sigmoid(const graph *g)
{
    bool lacks = false;
    for (int i = 0; i < g->count; i++)
        lacks |= g->nodes[i].is_left_off;
    return lacks;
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

static pleat_status check_output(const trial *t, const pleat_model *model, int64_t index, int64_t n,
                                 float *actual, pleat_error *error)
{
    pleat_model_end end = model->info.outputs[index];
    end.shape[0] = end.has_batch ? n : end.shape[0];
    const pleat_tensor expected = read_floats(t->folder, "output", (size_t)index);
    /* A single logit is Nx1, even if the graph squeezes it. */
    end.rank -= expected.rank == 1 && end.rank == 2 && end.values == 1;
    const sizes_text ours = format_sizes(end.shape, (int)end.rank),
                     theirs = format_sizes(expected.shape, (int)expected.rank);
    const int64_t count = n * end.values;
    pleat_status status = PLEAT_OK;
    if (strcmp(ours.chars, theirs.chars) != 0)
        status =
            FAIL(error, PLEAT_ERROR_DATA, "the output is %s, not %s", ours.chars, theirs.chars);
    for (int64_t i = 0; status == PLEAT_OK && t->lacks_softmax && i < count; i += end.values)
        undo_softmax(expected.values + i, actual + i, end.values);
    for (int64_t i = 0; index == 0 && lacks_sigmoid(&model->graph) && i < count; i++)
        actual[i] = 1 / (1 + expf(-actual[i]));
    if (status == PLEAT_OK)
        status = compare(actual, expected.values, count, error);
    free(expected.values);
    return status;
}

static pleat_status check_model(const trial *t, const pleat_model *model, pleat_error *error)
{
    const pleat_model_info *info = &model->info;
    pleat_tensor inputs[MAX_INPUTS] = {0};
    float *outputs[MAX_OUTPUTS] = {0};
    if (info->input_count != t->fed_count)
        return FAIL(error, PLEAT_ERROR_DATA, "it takes %d inputs", (int)info->input_count);
    for (int i = 0; i < t->fed_count; i++)
        inputs[i] = read_floats(t->folder, "input", t->fed[i]);
    const int64_t n = info->inputs->has_batch ? inputs->shape[0] : 1;
    for (int64_t i = 0; i < info->output_count; i++)
        outputs[i] = floats_alloc(n * info->outputs[i].values);
    pleat_predictor *predictor;
    pleat_status status = pleat_predictor_create(context, model, n, &predictor, error);
    if (status == PLEAT_OK)
        status = pleat_predict_tensors(predictor, inputs, outputs, error);
    pleat_predictor_destroy(predictor);
    for (int64_t i = 0; i < info->output_count; i++) {
        if (status == PLEAT_OK)
            status = check_output(t, model, i, n, outputs[i], error);
        free(outputs[i]);
    }
    for (int i = 0; i < t->fed_count; i++)
        free(inputs[i].values);
    return status;
}

/* As a saved model, which is then exported and opened once more. */
static pleat_status check_round_trip(const trial *t, const pleat_model *model, pleat_error *error)
{
    pleat_model *saved = NULL, *again = NULL;
    pleat_status status = pleat_model_save(context, model, "saved.safetensors", NULL, error);
    if (status == PLEAT_OK)
        status = pleat_model_open(context, "saved.safetensors", NULL, &saved, error);
    if (status == PLEAT_OK)
        status = pleat_model_export_onnx(context, saved, "again.onnx", NULL, error);
    if (status == PLEAT_OK)
        status = pleat_model_open(context, "again.onnx", NULL, &again, error);
    if (status == PLEAT_OK)
        status = check_model(t, again, error);
    pleat_model_destroy(saved);
    pleat_model_destroy(again);
    if (status != PLEAT_OK)
        error_prefix(error, "after saving and export");
    return status;
}

typedef enum { MATCHES, OUT_OF_SCOPE, REFUSED, WRONG, VERDICTS } verdict;

static verdict run_trial(trial *t, pleat_error *error)
{
    pleat_model *model;
    bind_inputs(t, "bound.onnx");
    notices[0] = '\0';
    const pleat_status status = pleat_model_open(context, "bound.onnx", NULL, &model, error);
    if (status != PLEAT_OK)
        return status != PLEAT_ERROR_UNSUPPORTED ? WRONG : t->is_in_scope ? REFUSED : OUT_OF_SCOPE;
    t->lacks_softmax = strstr(notices, "ends in a softmax");
    const bool matches =
        check_model(t, model, error) == PLEAT_OK && check_round_trip(t, model, error) == PLEAT_OK;
    pleat_model_destroy(model);
    return matches ? MATCHES : WRONG;
}

/* Weights and settings must be constants, so a model need not take all of its floats as inputs. */
static verdict try_model(const char *folder, pleat_error *error)
{
    trial t = {.folder = folder};
    const verdict bound = run_trial(&t, error);
    if (bound != MATCHES || t.float_inputs == 1 ||
        run_trial(&(trial){.folder = folder, .feeds_all = true}, error) != WRONG)
        return bound;
    error_prefix(error, "with all inputs fed");
    return WRONG;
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
    context = test_context(1, true);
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
    pleat_context_destroy(context);
    print_message("%d match, %d are out of scope, %d refused and %d wrong\n", counts[MATCHES],
                  counts[OUT_OF_SCOPE], counts[REFUSED], counts[WRONG]);
    assert_int_equal(counts[REFUSED] + counts[WRONG], 0);
    assert_true(chosen || counts[MATCHES] >= 500);
}

int main(int argc, char **argv)
{
    chosen = argc > 1 ? argv[1] : NULL;
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_model_matches_or_is_out_of_scope)};
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
