/* Training, evaluation and prediction. */
#include <inttypes.h>

#include "api/api.h"
#include "base/memory.h"
#include "data/preprocess.h"
#include "infer/evaluate.h"
#include "infer/raw.h"
#include "model/builtin.h"
#include "train/train.h"

void pleat_train_options_init(pleat_train_options *options, size_t size, const pleat_model *model)
{
    pleat_train_options recipe = model ? model->recipe : general_recipe((tensor_shape){0});
    recipe.micro_batches = max64(recipe.micro_batches, 1);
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

/* Past 256x256 the batch shrinks, so that memory does not grow with it. */
int64_t pleat_predictor_usual_batch(const pleat_model *model)
{
    const int64_t pixels = shape_pixels(model->graph.nodes[0].shape);
    return pixels <= 4096 ? 256 : clamp64((1 << 20) / pixels, 1, 16);
}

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
    return predictor_create(context, model, batch_images, predictor, error);
}

void pleat_predictor_destroy(pleat_predictor *predictor)
{
    predictor_destroy(predictor);
}

typedef struct {
    float *logits;
    int64_t size; /* of one image's */
} logit_array;

static pleat_status keep_logits(void *user, range images, const float *outputs, pleat_error *error)
{
    const logit_array *all = user;
    floats_copy(all->logits + images.first * all->size, outputs, range_size(images) * all->size);
    return PLEAT_OK;
}

pleat_status pleat_predict(pleat_predictor *predictor, const pleat_dataset *images, float *logits,
                           pleat_error *error)
{
    REQUIRE(predictor);
    REQUIRE(images);
    REQUIRE(logits);
    TRY(comm_agree(&predictor->context->world, check_images_fit(predictor->model, images, error),
                   error));
    return predictor_run(predictor, images, keep_logits,
                         &(logit_array){logits, shape_values(predictor->output)}, error);
}

pleat_status pleat_predict_tensors(pleat_predictor *predictor, const pleat_tensor *inputs,
                                   float *const *outputs, pleat_error *error)
{
    REQUIRE(predictor);
    REQUIRE(inputs);
    REQUIRE(outputs);
    for (int64_t i = 0; i < predictor->model->info.input_count; i++)
        REQUIRE(inputs[i].values);
    return predictor_run_raw(predictor, inputs, outputs, error);
}

pleat_status pleat_predict_raw(pleat_predictor *predictor, const pleat_tensor *input, float *logits,
                               pleat_error *error)
{
    REQUIRE(predictor);
    REQUIRE(input);
    REQUIRE(input->values);
    REQUIRE(logits);
    if (predictor->model->info.input_count > 1)
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "the model has %" PRId64 " inputs; give them to pleat_predict_tensors",
                    predictor->model->info.input_count);
    return predictor_run_raw(predictor, input, (float *[MAX_OUTPUTS]){logits}, error);
}

const pleat_layer_time *pleat_predictor_layers(pleat_predictor *predictor)
{
    return profile_list(&predictor->engine.profile);
}
