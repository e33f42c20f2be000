#include <inttypes.h>
#include <stdlib.h>

#include <pleat/windows.h>

#include "api/api.h"
#include "data/preprocess.h"
#include "formats/class_name.h"
#include "formats/text_file.h"
#include "model/builtin.h"
#include "model/input_steps.h"
#include "model/save.h"
#include "model/unet.h"
#include "open/open.h"
#include "task/list.h"

void pleat_model_options_init(pleat_model_options *options, size_t size)
{
    sized_struct_give(options, size, &(pleat_model_options){0}, sizeof *options);
}

static bool has_valid_shape(const pleat_tensor *t)
{
    bool valid = (uint64_t)t->rank <= PLEAT_MAX_RANK;
    for (int64_t axis = 0; valid && axis < t->rank; axis++)
        valid = (uint64_t)t->shape[axis] <= MAX_DIMENSION;
    return valid;
}

static pleat_status take_options(const pleat_model_options *options, pleat_model_options *taken,
                                 pleat_error *error)
{
    *taken = (pleat_model_options){0};
    TRY(sized_struct_take(options, taken, sizeof *taken, "pleat_model_options", error));
    if (taken->standardize < 0 || taken->standardize > PLEAT_STANDARDIZE_IMAGENET)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "unknown kind of standardisation");
    if ((uint64_t)taken->task > PLEAT_TASK_REGRESSION)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "unknown task");
    if ((uint64_t)taken->axis_order > PLEAT_AXES_XYZ)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "axis_order must be a pleat_axis_order");
    if ((uint64_t)taken->width > MOST_UNET_WIDTH)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the width must be from 1 to %d", MOST_UNET_WIDTH);
    if ((taken->patch[0] && !taken->patch[1]) || (taken->patch[1] && !taken->patch[2]))
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "a patch needs a height and a width");
    if ((uint64_t)taken->batch > MAX_DIMENSION)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "the batch must be from 0 to 2^31 - 1");
    if ((uint64_t)taken->gradient_dtype > PLEAT_DTYPE_BF16)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "gradients travel as fp32 or bf16");
    if ((uint64_t)taken->example_count > (taken->examples ? MAX_INPUTS : 0))
        return FAIL(error, PLEAT_ERROR_ARGUMENT,
                    "example_count must be from 0 to %d, and needs examples", MAX_INPUTS);
    for (int64_t i = 0; i < taken->example_count; i++)
        if (!has_valid_shape(&taken->examples[i]))
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "an input's rank must be at most %d, and its sizes from 0 to 2^31 - 1",
                        PLEAT_MAX_RANK);
    for (int i = 0; i < 3; i++)
        if ((uint64_t)taken->input[i] > MAX_DIMENSION ||
            (uint64_t)taken->input_depth > MAX_DIMENSION ||
            (uint64_t)taken->patch[i] > MAX_DIMENSION ||
            (uint64_t)taken->usual_input[i] > MAX_DIMENSION ||
            (uint64_t)taken->image_size[i] > MAX_DIMENSION)
            return FAIL(error, PLEAT_ERROR_ARGUMENT,
                        "the input's sizes must be from 0 to 2^31 - 1");
    return PLEAT_OK;
}

const char *pleat_model_builtin_name(int64_t index)
{
    return builtin_at(index) ? builtin_at(index)->name : NULL;
}

pleat_status pleat_model_open(pleat_context *context, const char *source,
                              const pleat_model_options *options, pleat_model **model,
                              pleat_error *error)
{
    REQUIRE(model);
    *model = NULL;
    REQUIRE(context);
    REQUIRE(source);
    pleat_model_options taken;
    TRY(take_options(options, &taken, error));
    return model_open(context, source, &taken, model, error);
}

pleat_status pleat_model_parse(pleat_context *context, const char *description,
                               const pleat_model_options *options, pleat_model **model,
                               pleat_error *error)
{
    REQUIRE(model);
    *model = NULL;
    REQUIRE(context);
    REQUIRE(description);
    pleat_model_options taken;
    TRY(take_options(options, &taken, error));
    return model_open_text(context, slice_of(description), &taken, model, error);
}

void pleat_save_options_init(pleat_save_options *options, size_t size)
{
    sized_struct_give(options, size, &(pleat_save_options){0}, sizeof *options);
}

static pleat_status take_save_options(const pleat_save_options *options, const char *path,
                                      pleat_save_options *taken, pleat_error *error)
{
    *taken = (pleat_save_options){0};
    TRY(sized_struct_take(options, taken, sizeof *taken, "pleat_save_options", error));
    if ((uint64_t)taken->dtype > PLEAT_DTYPE_FP16)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "%s: the dtype must be fp32, bf16 or fp16", path);
    return PLEAT_OK;
}

pleat_status pleat_model_save(pleat_context *context, const pleat_model *model, const char *path,
                              const pleat_save_options *options, pleat_error *error)
{
    REQUIRE(context);
    REQUIRE(model);
    REQUIRE(path);
    pleat_save_options taken;
    TRY(take_save_options(options, path, &taken, error));
    if (taken.preprocess)
        return FAIL(
            error, PLEAT_ERROR_ARGUMENT,
            "%s: only an ONNX graph can hold the scaling of pixels; a saved model has it in "
            "its metadata",
            path);
    return model_save(context, model, path, &taken, error);
}

pleat_status pleat_model_export_onnx(pleat_context *context, const pleat_model *model,
                                     const char *path, const pleat_save_options *options,
                                     pleat_error *error)
{
    REQUIRE(context);
    REQUIRE(model);
    REQUIRE(path);
    pleat_save_options taken;
    TRY(take_save_options(options, path, &taken, error));
    if (taken.dtype > PLEAT_DTYPE_FP32)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED,
                    "%s: ONNX is written in fp32; for 16 bits, save a .safetensors file", path);
    if (taken.keep_existing)
        return FAIL(error, PLEAT_ERROR_UNSUPPORTED, "%s: keep_existing is not for ONNX", path);
    return model_export(context, model, path, taken.preprocess != 0, error);
}

pleat_status pleat_model_describe_input(const pleat_model *model, const pleat_save_options *options,
                                        char **text, pleat_error *error)
{
    REQUIRE(text);
    *text = NULL;
    REQUIRE(model);
    pleat_save_options taken;
    TRY(take_save_options(options, "pleat_save_options", &taken, error));
    text_buffer steps = {0};
    describe_input_steps(model, taken.preprocess != 0, &steps);
    if (steps.failed) {
        free(steps.chars);
        return FAIL_MEMORY(error, KIB, "the steps");
    }
    *text = steps.chars;
    return PLEAT_OK;
}

void pleat_model_destroy(pleat_model *model)
{
    model_destroy(model);
}

const pleat_model_info *pleat_model_get_info(const pleat_model *model)
{
    return &model->info;
}

void pleat_model_probabilities(const pleat_model *model, const float *logits, double *probabilities)
{
    task_of(model, NULL)->decode(model, logits, probabilities);
}

static bool takes_names(const pleat_model *model, int64_t count)
{
    return count == model->info.classes || count == model->info.labels;
}

static pleat_status list_names(const char *const *names, int64_t count, name_list *list,
                               pleat_error *error)
{
    for (int64_t i = 0; i < count; i++) {
        if (!names[i] || !is_utf8(names[i]))
            return FAIL(error, PLEAT_ERROR_ARGUMENT, "class name %" PRId64 " is NULL or not UTF-8",
                        i);
        TRY(names_add_tidy(list, names[i], error));
    }
    return PLEAT_OK;
}

pleat_status pleat_model_name_classes(pleat_model *model, const char *const *names, int64_t count,
                                      pleat_error *error)
{
    REQUIRE(model);
    REQUIRE(names);
    if (!takes_names(model, count))
        return FAIL(error, PLEAT_ERROR_DATA, "there are %" PRId64 " names for %" PRId64 " classes",
                    count, model->classes.count);
    name_list list = {0};
    pleat_status status = list_names(names, count, &list, error);
    if (status == PLEAT_OK)
        status = model_set_classes(model, &list, error);
    names_free(&list);
    return status;
}

pleat_status pleat_model_load_class_names(pleat_model *model, const char *path, pleat_error *error)
{
    REQUIRE(model);
    REQUIRE(path);
    name_list list = {0};
    pleat_status status = read_class_list(path, &list, error);
    if (status == PLEAT_OK && !takes_names(model, list.count))
        status = FAIL(error, PLEAT_ERROR_DATA,
                      "%s: there are %" PRId64 " names for %" PRId64 " classes; give one to a line",
                      path, list.count, model->classes.count);
    if (status == PLEAT_OK)
        status = model_set_classes(model, &list, error);
    names_free(&list);
    return status;
}

pleat_status pleat_model_check_data(const pleat_model *model, const pleat_dataset *data,
                                    pleat_error *error)
{
    REQUIRE(model);
    REQUIRE(data);
    if (!dataset_has_answers(data))
        return check_images_fit(model, data, error);
    bound_task t;
    const pleat_status status = task_bind(model, data, &t, error);
    task_release(&t);
    return status;
}
