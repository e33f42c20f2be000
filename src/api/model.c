#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "api/api.h"
#include "data/preprocess.h"
#include "io/model_file.h"
#include "io/safetensors.h"
#include "nn/builtin.h"

#define MAX_DESCRIPTION_BYTES MIB

void pleat_model_options_init(pleat_model_options *options, size_t size)
{
    sized_struct_give(options, size, &(pleat_model_options){0}, sizeof *options);
}

static pleat_status take_options(const pleat_model_options *options, pleat_model_options *taken,
                                 pleat_error *error)
{
    *taken = (pleat_model_options){0};
    TRY(sized_struct_take(options, taken, sizeof *taken, "pleat_model_options", error));
    if (taken->standardize < 0 || taken->standardize > PLEAT_STANDARDIZE_NONE)
        return FAIL(error, PLEAT_ERROR_ARGUMENT, "unknown kind of standardisation");
    return PLEAT_OK;
}

const char *pleat_builtin_model(int64_t index)
{
    return builtin_at(index) ? builtin_at(index)->name : NULL;
}

static data_outline outline_of(const pleat_dataset *data, data_outline otherwise)
{
    return data
               ? (data_outline){data->shape, data->labels ? data->classes.count : otherwise.classes}
               : otherwise;
}

static pleat_status fit_to_data(pleat_model *model, const pleat_model_options *options,
                                pleat_error *error)
{
    const pleat_dataset *data = options->data;
    model->preprocessing.standardize = (pleat_standardize)options->standardize;
    model_randomize(model, options->seed);
    if (!data)
        return model_set_classes(model, &(name_list){0}, error);
    TRY(check_images_fit(NULL, model, data, error));
    if (options->standardize == PLEAT_STANDARDIZE_CHANNEL)
        TRY(preprocessing_fit(NULL, data, model->graph.nodes[0].shape, &model->preprocessing,
                              error));
    return model_set_classes(model, &data->classes, error);
}

static pleat_status new_model(slice description, data_outline usual,
                              const pleat_model_options *options, pleat_model **model,
                              pleat_error *error)
{
    const data_outline outline = outline_of(options->data, usual);
    TRY(model_create(description, &outline, model, error));
    const pleat_status status = fit_to_data(*model, options, error);
    if (status != PLEAT_OK) {
        model_destroy(*model);
        *model = NULL;
    }
    return status;
}

static pleat_status open_builtin(const builtin_model *builtin, const pleat_model_options *options,
                                 pleat_model **model, pleat_error *error)
{
    const data_outline outline = outline_of(options->data, builtin->usual);
    text_buffer text = {0};
    builtin->describe(&outline, &text);
    const pleat_status status =
        text.failed ? FAIL_MEMORY(error, KIB, builtin->name)
                    : new_model(slice_of(text.chars), outline, options, model, error);
    free(text.chars);
    if (status == PLEAT_OK)
        (*model)->recipe = builtin_recipe(builtin);
    return status;
}

static pleat_status read_model(reader *in, const pleat_model_options *options, pleat_model **model,
                               pleat_error *error)
{
    if (is_safetensors(in))
        return model_file_read(in, model, error);
    const bool utf16 = in->head_size > 0 && in->head[0] >= 0xfe;
    if (reader_looks_like(in) || (!utf16 && memchr(in->head, 0, (size_t)in->head_size)))
        return reader_wrong_format(in, "a saved model or a model description", error);
    text_buffer text = {0};
    pleat_status status = reader_text(in, MAX_DESCRIPTION_BYTES, &text, error);
    if (status == PLEAT_OK) {
        status = new_model((slice){text.chars, (int64_t)text.length}, (data_outline){0}, options,
                           model, error);
        if (status != PLEAT_OK)
            error_prefix(error, "%s", in->path);
    }
    free(text.chars);
    return status == PLEAT_ERROR_ARGUMENT ? error_as(error, PLEAT_ERROR_DATA) : status;
}

static pleat_status unknown_model(const char *source, pleat_error *error)
{
    text_buffer names = {0};
    for (int64_t i = 0; builtin_at(i); i++)
        text_append(&names, "%s%s", i ? ", " : "", builtin_at(i)->name);
    error_set(error, PLEAT_ERROR_ARGUMENT, "'%s' is neither a file nor a built-in model (%s)",
              source, names.failed ? "" : names.chars);
    free(names.chars);
    return PLEAT_ERROR_ARGUMENT;
}

pleat_status pleat_model_open(const char *source, const pleat_model_options *options,
                              pleat_model **model, pleat_error *error)
{
    REQUIRE(model);
    *model = NULL;
    REQUIRE(source);
    pleat_model_options taken;
    TRY(take_options(options, &taken, error));
    if (builtin_named(source))
        return open_builtin(builtin_named(source), &taken, model, error);
    if (!strpbrk(source, "./") && access(source, F_OK) != 0 && errno == ENOENT)
        return unknown_model(source, error);
    reader in;
    pleat_status status = reader_open(source, &in, error);
    if (status == PLEAT_OK)
        status = read_model(&in, &taken, model, error);
    reader_close(&in);
    return status;
}

pleat_status pleat_model_parse(const char *description, const pleat_model_options *options,
                               pleat_model **model, pleat_error *error)
{
    REQUIRE(model);
    *model = NULL;
    REQUIRE(description);
    pleat_model_options taken;
    TRY(take_options(options, &taken, error));
    return new_model(slice_of(description), (data_outline){0}, &taken, model, error);
}

pleat_status pleat_model_save(const pleat_model *model, const char *path, pleat_error *error)
{
    REQUIRE(model);
    REQUIRE(path);
    return model_file_save(model, path, error);
}

void pleat_model_destroy(pleat_model *model)
{
    model_destroy(model);
}

const pleat_model_info *pleat_model_get_info(const pleat_model *model)
{
    return &model->info;
}
