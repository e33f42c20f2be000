#include "nn/builtin.h"

#include <string.h>

/* LeCun et al., 1998, without the last hidden layer. Smaller images are padded to 32x32. */
static void describe_lenet(const data_outline *data, const char *squash, const char *pool,
                           text_buffer *text)
{
    const int64_t rows = max64(32 - data->input.h, 0), cols = max64(32 - data->input.w, 0);
    const int64_t pad[] = {rows / 2, cols / 2, rows - rows / 2, cols - cols / 2};
    text_append(text, "pleat-model 1\n");
    text_append(text, "conv conv1 filters=6 kernel=5 pad=%s\n", format_sizes(pad, 4).chars);
    text_append(text, "%s\n%s kernel=2\n", squash, pool);
    text_append(text, "conv conv2 filters=16 kernel=5\n%s\n%s kernel=2\n", squash, pool);
    text_append(text, "conv conv3 filters=120 kernel=5\n%s\n", squash);
    text_append(text, "dense fc outputs=classes\n");
}

static void describe_lenet5(const data_outline *data, text_buffer *text)
{
    describe_lenet(data, "relu", "maxpool", text);
}

static void describe_lenet5_tanh(const data_outline *data, text_buffer *text)
{
    describe_lenet(data, "tanh", "avgpool", text);
}

static const builtin_model builtins[] = {
    {"lenet5", {{1, 28, 28}, 10}, describe_lenet5, 0.06},
    {"lenet5-tanh", {{1, 28, 28}, 10}, describe_lenet5_tanh, 0.15},
};

const builtin_model *builtin_at(int64_t index)
{
    return index >= 0 && index < COUNT_OF(builtins) ? &builtins[index] : NULL;
}

const builtin_model *builtin_named(const char *name)
{
    for (int64_t i = 0; i < COUNT_OF(builtins); i++)
        if (strcmp(builtins[i].name, name) == 0)
            return &builtins[i];
    return NULL;
}

pleat_train_options general_recipe(void)
{
    return (pleat_train_options){
        .size = sizeof(pleat_train_options),
        .epochs = 10,
        .batch = 128,
        .learning_rate = 0.03,
        .momentum = 0.9,
        .weight_decay = 5e-4,
        .warmup = 0.2,
        .nesterov = 1,
    };
}

pleat_train_options builtin_recipe(const builtin_model *builtin)
{
    pleat_train_options recipe = general_recipe();
    recipe.batch = 300;
    recipe.learning_rate = builtin->learning_rate;
    return recipe;
}
