/* One network in each form of each version of the formats. These files never change, and every
 * release must open them. ONNX Runtime computed the logits. */
#include "model/model.h"
#include "support.h"

#define STORED(ending) FIXTURES "/layers-v1" ending

enum { IMAGES = 2, CLASSES = 4 };

/* Also destroys the model. */
static void assert_outputs(pleat_model *model, const char *path, double tolerance)
{
    pleat_context *context = plain_context();
    pleat_dataset *images;
    pleat_predictor *predictor;
    pleat_tensor expected;
    float logits[IMAGES * CLASSES];
    ASSERT_OK(pleat_dataset_open_images(context, FIXTURES "/model-v1-images.npy", NULL, &images,
                                        &last_error));
    ASSERT_OK(pleat_predictor_create(context, model, IMAGES, &predictor, &last_error));
    ASSERT_OK(pleat_predict(predictor, images, logits, &last_error));
    ASSERT_OK(pleat_tensor_load(path, &expected, &last_error));
    for (int i = 0; i < IMAGES * model->info.classes; i++)
        ASSERT_NEAR(logits[i], expected.values[i], tolerance);
    pleat_free(expected.values);
    pleat_predictor_destroy(predictor);
    pleat_dataset_destroy(images);
    pleat_model_destroy(model);
}

static void assert_predicts(const char *source, const char *weights, double tolerance)
{
    pleat_context *context = plain_context();
    const pleat_model_options options = {sizeof options, .weights = weights};
    pleat_model *model;
    ASSERT_OK(pleat_model_open(context, source, &options, &model, &last_error));
    const pleat_model_info *info = pleat_model_get_info(model);
    assert_int_equal(info->classes, CLASSES);
    assert_string_equal(info->class_names[3], "éphémère");
    assert_outputs(model, STORED("-logits.npy"), tolerance);
}

static void a_model(void **state)
{
    assert_predicts(STORED(".safetensors"), NULL, 1e-5);
    assert_predicts(STORED("-fp16.safetensors"), NULL, 1e-3);
    assert_predicts(STORED("-bf16.safetensors"), NULL, 1e-2);
}

static void a_description(void **state)
{
    assert_predicts(STORED(".txt"), STORED(".safetensors"), 1e-5);
}

static void an_onnx_file(void **state)
{
    assert_predicts(STORED(".onnx"), NULL, 1e-5);
}

/* test_resume.c goes on from a checkpoint of AdamW. */
static void a_checkpoint_of_sgd(void **state)
{
    const pleat_model_options options = {sizeof options, .checkpoint = STORED(".safetensors")};
    pleat_model *model;
    ASSERT_OK(pleat_model_open(plain_context(), options.checkpoint, &options, &model, &last_error));
    assert_int_equal(pleat_model_get_info(model)->step, 3);
    pleat_train_options recipe;
    pleat_train_options_init(&recipe, sizeof recipe, model);
    assert_true(recipe.resume && recipe.optimizer == PLEAT_SGD && recipe.nesterov);
    assert_true(recipe.steps == 3 && recipe.batch == 8 && recipe.seed == 7);
    assert_true(recipe.learning_rate == 0.5 && recipe.schedule == PLEAT_SCHEDULE_COSINE);
    assert_true(recipe.gradient_dtype != PLEAT_DTYPE_BF16 && !recipe.local_batchnorm);
    assert_true(model->run.moments[0][0] != 0);
    pleat_model_destroy(model);
}

/* Two ranks stored this, with every setting away from its default. */
static void a_checkpoint_with_bf16_gradients(void **state)
{
    const pleat_model_options options = {sizeof options,
                                         .checkpoint = STORED("-ranks.safetensors")};
    pleat_model *model;
    ASSERT_OK(pleat_model_open(plain_context(), options.checkpoint, &options, &model, &last_error));
    pleat_train_options recipe;
    pleat_train_options_init(&recipe, sizeof recipe, model);
    assert_int_equal(recipe.gradient_dtype, PLEAT_DTYPE_BF16);
    assert_true(recipe.resume && recipe.local_batchnorm && !recipe.nesterov);
    assert_true(recipe.optimizer == PLEAT_ADAMW && recipe.schedule == PLEAT_SCHEDULE_CONSTANT);
    assert_true(recipe.steps == 2 && recipe.batch == 6 && recipe.seed == 11);
    assert_true(recipe.learning_rate == 0.02 && recipe.momentum == 0.8 && recipe.beta2 == 0.95);
    assert_true(recipe.epsilon == 1e-6 && recipe.weight_decay == 0.03 && recipe.warmup == 0.5);
    assert_true(recipe.label_smoothing == 0.1 && recipe.clip_norm == 4);
    assert_int_equal(recipe.augment, PLEAT_AUGMENT_SHIFT | PLEAT_AUGMENT_CROP);
    assert_string_equal(recipe.freeze, "*.bias");
    assert_true(model->run.step == 2 && model->run.moments[1][0] > 0);
    pleat_model_destroy(model);
}

static void assert_is_version_2(const char *source, const char *weights)
{
    const pleat_model_options options = {sizeof options, .weights = weights};
    pleat_model *model;
    ASSERT_OK(pleat_model_open(plain_context(), source, &options, &model, &last_error));
    const pleat_model_info *info = pleat_model_get_info(model);
    assert_true(info->classes == 1 && info->output_kind == PLEAT_OUTPUT_SIGMOID);
    assert_string_equal(info->label_names[0], "cat");
    assert_string_equal(info->class_names[0], "dog");
    assert_true(model->preprocessing.bicubic && model->preprocessing.resize == 29);
    /* Those of `edges`, the second norm, `down`, and `head`; the rest are constant or tied. */
    assert_int_equal(info->parameters, 2 + 4 + 27 + 9);
    assert_outputs(model, FIXTURES "/layers-v2-logits.npy", 1e-5);
}

/* Constants, ties, a single output and bicubic scaling. The ONNX file scales its pixels. */
static void version_2(void **state)
{
    assert_is_version_2(FIXTURES "/layers-v2.safetensors", NULL);
    assert_is_version_2(FIXTURES "/layers-v2.txt", FIXTURES "/layers-v2.safetensors");
    assert_is_version_2(FIXTURES "/layers-v2.onnx", NULL);
    const pleat_model_options options = {sizeof options,
                                         .checkpoint = FIXTURES "/layers-v2.safetensors"};
    pleat_model *model;
    ASSERT_OK(pleat_model_open(plain_context(), options.checkpoint, &options, &model, &last_error));
    assert_true(model->run.step == 3 && model->recipe.optimizer == PLEAT_ADAMW);
    pleat_model_destroy(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model),
        cmocka_unit_test(a_description),
        cmocka_unit_test(an_onnx_file),
        cmocka_unit_test(a_checkpoint_of_sgd),
        cmocka_unit_test(a_checkpoint_with_bf16_gradients),
        cmocka_unit_test(version_2),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
