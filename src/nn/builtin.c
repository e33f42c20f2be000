#include "nn/builtin.h"

#include <string.h>

static const builtin_model builtins[] = {
    {"lenet5", {{1, 28, 28}, 10}, describe_lenet5, 0.06},
    {"lenet5-tanh", {{1, 28, 28}, 10}, describe_lenet5_tanh, 0.15},
    {"alexnet", {{3, 224, 224}, 1000}, describe_alexnet, 0.01},
    {"vgg16", {{3, 224, 224}, 1000}, describe_vgg16, 0.01},
    {"resnet18", {{3, 224, 224}, 1000}, describe_resnet18, 0.05},
    {"resnet20", {{3, 32, 32}, 10}, describe_resnet20, 0.1},
    {"resnet50", {{3, 224, 224}, 1000}, describe_resnet50, 0.05},
    {"mobilenet_v2", {{3, 224, 224}, 1000}, describe_mobilenet_v2, 0.05},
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
