/* Training, evaluation and prediction. */
#include <stdlib.h>

#include "api/api.h"
#include "data/preprocess.h"
#include "nn/builtin.h"
#include "train/engine.h"
#include "train/evaluate.h"
#include "train/train.h"

void pleat_train_options_init(pleat_train_options *options, size_t size, const pleat_model *model)
{
    const pleat_train_options recipe = model ? model->recipe : general_recipe();
    sized_struct_give(options, size, &recipe, sizeof recipe);
}

pleat_status pleat_train(pleat_context *context, pleat_model *model, const pleat_dataset *data,
                         const pleat_train_options *options, pleat_error *error)
{
    REQUIRE(context);
    REQUIRE(model);
    REQUIRE(data);
    pleat_train_options taken = model->recipe;
    TRY(sized_struct_take(options, &taken, sizeof taken, "pleat_train_options", error));
    return train(context, model, data, &taken, error);
}

pleat_status pleat_model_check_data(const pleat_model *model, const pleat_dataset *data,
                                    pleat_error *error)
{
    REQUIRE(model);
    REQUIRE(data);
    TRY(check_images_fit(NULL, model, data, error));
    int32_t *class_map = NULL;
    const pleat_status status =
        data->labels ? match_classes(model, data, &class_map, error) : PLEAT_OK;
    free(class_map);
    return status;
}

pleat_status pleat_evaluate(pleat_context *context, const pleat_model *model,
                            const pleat_dataset *data, pleat_evaluation **evaluation,
                            pleat_error *error)
{
    REQUIRE(evaluation);
    *evaluation = NULL;
    REQUIRE(context);
    REQUIRE(model);
    REQUIRE(data);
    return evaluate(context, model, data, evaluation, error);
}

struct pleat_predictor {
    const pleat_context *context;
    const pleat_model *model;
    engine engine;
};

pleat_status pleat_predictor_create(pleat_context *context, const pleat_model *model,
                                    int64_t batch_images, pleat_predictor **predictor,
                                    pleat_error *error)
{
    REQUIRE(predictor);
    *predictor = NULL;
    REQUIRE(context);
    REQUIRE(model);
    if (batch_images < 1 || batch_images > MAX_DIMENSION)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the batch must have from 1 to 2^31 - 1 images");
    pleat_predictor *made = malloc(sizeof *made);
    if (!made)
        return FAIL_MEMORY(error, sizeof *made, "a predictor");
    made->context = context;
    made->model = model;
    const pleat_status status =
        engine_create(context, &model->graph, batch_images, model->weights, &made->engine, error);
    if (status == PLEAT_OK)
        *predictor = made;
    else
        pleat_predictor_destroy(made);
    return status;
}

void pleat_predictor_destroy(pleat_predictor *predictor)
{
    if (predictor)
        engine_free(&predictor->engine);
    free(predictor);
}

pleat_status pleat_predict(pleat_predictor *predictor, const pleat_dataset *images, float *logits,
                           pleat_error *error)
{
    REQUIRE(predictor);
    REQUIRE(images);
    REQUIRE(logits);
    const pleat_model *model = predictor->model;
    TRY(check_images_fit(predictor->context, model, images, error));
    const batch samples = {
        .data = images, .preprocessing = &model->preprocessing, .count = images->n};
    engine_forward(&predictor->engine, model->weights, &samples, logits);
    return PLEAT_OK;
}

pleat_status pleat_predict_raw(pleat_predictor *predictor, const pleat_tensor *input, float *logits,
                               pleat_error *error)
{
    REQUIRE(predictor);
    REQUIRE(input);
    REQUIRE(input->values);
    REQUIRE(logits);
    const image_shape shape = predictor->engine.input;
    if (input->rank != 4 || input->shape[0] < 1 ||
        !same_shape(shape, (image_shape){input->shape[1], input->shape[2], input->shape[3]}))
        return FAIL(error, PLEAT_ERROR_DATA, "the tensor is %s, but the model takes Nx%s",
                    format_sizes(input->shape, (int)clamp64(input->rank, 0, PLEAT_MAX_RANK)).chars,
                    format_shape(shape).chars);
    const pleat_dataset images = {
        .n = input->shape[0], .shape = shape, .type = PLEAT_PIXEL_F32, .pixels = input->values};
    engine_forward(&predictor->engine, predictor->model->weights,
                   &(batch){.data = &images, .count = images.n}, logits);
    return PLEAT_OK;
}
