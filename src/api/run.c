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

static pleat_status create_predictor(pleat_context *context, const pleat_model *model,
                                     int64_t batch_images, bool for_embeddings,
                                     pleat_predictor **predictor, pleat_error *error)
{
    REQUIRE(predictor);
    *predictor = NULL;
    REQUIRE(context);
    REQUIRE(model);
    if (batch_images < 1 || batch_images > MAX_DIMENSION)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the batch must have from 1 to 2^31 - 1 images");
    return predictor_create(context, model, batch_images, for_embeddings, predictor, error);
}

pleat_status pleat_predictor_create(pleat_context *context, const pleat_model *model,
                                    int64_t batch_images, pleat_predictor **predictor,
                                    pleat_error *error)
{
    return create_predictor(context, model, batch_images, false, predictor, error);
}

pleat_status pleat_predictor_create_for_embeddings(pleat_context *context, const pleat_model *model,
                                                   int64_t batch_images,
                                                   pleat_predictor **predictor, pleat_error *error)
{
    return create_predictor(context, model, batch_images, true, predictor, error);
}

int64_t pleat_model_embedding_size(const pleat_model *model)
{
    return find_embedding(&model->graph).size;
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
    if (all->logits)
        floats_copy(all->logits + images.first * all->size, outputs,
                    range_size(images) * all->size);
    return PLEAT_OK;
}

static pleat_status check_can_give(const pleat_predictor *predictor, const float *embeddings,
                                   pleat_error *error)
{
    return embeddings && !predictor->embedding.node
               ? FAIL(error, PLEAT_ERROR_ARGUMENT,
                      "this predictor gives no embeddings; make it with "
                      "pleat_predictor_create_for_embeddings")
               : PLEAT_OK;
}

pleat_status pleat_predict_embeddings(pleat_predictor *predictor, const pleat_dataset *images,
                                      float *logits, float *embeddings, pleat_error *error)
{
    REQUIRE(predictor);
    REQUIRE(images);
    TRY(check_can_give(predictor, embeddings, error));
    TRY(comm_agree(&predictor->context->world, check_images_fit(predictor->model, images, error),
                   error));
    return predictor_run(predictor, images, embeddings, keep_logits,
                         &(logit_array){logits, shape_values(predictor->output)}, error);
}

pleat_status pleat_predict(pleat_predictor *predictor, const pleat_dataset *images, float *logits,
                           pleat_error *error)
{
    REQUIRE(predictor);
    REQUIRE(images);
    REQUIRE(logits);
    return pleat_predict_embeddings(predictor, images, logits, NULL, error);
}

pleat_status pleat_predict_tensor_embeddings(pleat_predictor *predictor, const pleat_tensor *inputs,
                                             float *const *outputs, float *embeddings,
                                             pleat_error *error)
{
    REQUIRE(predictor);
    REQUIRE(inputs);
    REQUIRE(outputs);
    TRY(check_can_give(predictor, embeddings, error));
    for (int64_t i = 0; i < predictor->model->info.input_count; i++)
        REQUIRE(inputs[i].values);
    return predictor_run_raw(predictor, inputs, outputs, embeddings, error);
}

pleat_status pleat_predict_tensors(pleat_predictor *predictor, const pleat_tensor *inputs,
                                   float *const *outputs, pleat_error *error)
{
    return pleat_predict_tensor_embeddings(predictor, inputs, outputs, NULL, error);
}

void pleat_frame_init(pleat_frame *frame, size_t size)
{
    sized_struct_give(frame, size, &(pleat_frame){.size = sizeof *frame}, sizeof *frame);
}

pleat_status pleat_predict_frame(pleat_predictor *predictor, const pleat_frame *frame,
                                 float *logits, float *embedding, pleat_error *error)
{
    REQUIRE(predictor);
    REQUIRE(frame);
    pleat_frame taken = {0};
    TRY(sized_struct_take(frame, &taken, sizeof taken, "pleat_frame", error));
    TRY(check_can_give(predictor, embedding, error));
    return predictor_run_frame(predictor, &taken, logits, embedding, error);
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
    return predictor_run_raw(predictor, input, (float *[MAX_OUTPUTS]){logits}, NULL, error);
}

const pleat_layer_time *pleat_predictor_layers(pleat_predictor *predictor)
{
    return profile_list(&predictor->engine.profile);
}
