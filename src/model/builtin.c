#include "model/builtin.h"

#include <string.h>

#define PHOTOS {{3, .size = {1, 224, 224}}, 1000}, true
#define CROP_AND_FLIP (PLEAT_AUGMENT_CROP | PLEAT_AUGMENT_FLIP)

static const builtin_model builtins[] = {
    {"lenet5", describe_lenet5, {{1, .size = {1, 28, 28}}, 10}, false, 300, 0.06, 5e-4, 0},
    {"lenet5-tanh",
     describe_lenet5_tanh,
     {{1, .size = {1, 28, 28}}, 10},
     false,
     300,
     0.15,
     5e-4,
     0},
    {"alexnet", describe_alexnet, PHOTOS, 64, 0.003, 5e-4, CROP_AND_FLIP},
    {"vgg16", describe_vgg16, PHOTOS, 16, 0.002, 5e-4, CROP_AND_FLIP},
    {"resnet18", describe_resnet18, PHOTOS, 32, 0.03, 1e-4, CROP_AND_FLIP},
    {"resnet20",
     describe_resnet20,
     {{3, .size = {1, 32, 32}}, 10},
     false,
     128,
     0.1,
     5e-4,
     PLEAT_AUGMENT_SHIFT | PLEAT_AUGMENT_FLIP},
    {"resnet50", describe_resnet50, PHOTOS, 32, 0.015, 1e-4, CROP_AND_FLIP},
    {"mobilenet_v2", describe_mobilenet_v2, PHOTOS, 32, 0.03, 4e-5, CROP_AND_FLIP},
    {"mobilenet_v3_large", describe_mobilenet_v3_large, PHOTOS, 32, 0.03, 4e-5, CROP_AND_FLIP},
    {"efficientnet_b0", describe_efficientnet_b0, PHOTOS, 32, 0.03, 4e-5, CROP_AND_FLIP},
    {"convnext_atto", describe_convnext_atto, PHOTOS, 32, 0.003, 1e-4, CROP_AND_FLIP},
    {.name = "unet"},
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

pleat_train_options general_recipe(tensor_shape input)
{
    return (pleat_train_options){
        .size = sizeof(pleat_train_options),
        .epochs = 10,
        .batch = shape_pixels(input) <= 16384 ? 128
                 : input.d > 1                ? 2
                                              : 32,
        .learning_rate = 0.03,
        .momentum = 0.9,
        .beta2 = 0.999,
        .epsilon = 1e-8,
        .weight_decay = 5e-4,
        .warmup = 0.2,
        .nesterov = 1,
    };
}

pleat_train_options builtin_recipe(const builtin_model *builtin)
{
    pleat_train_options recipe = general_recipe(builtin->usual.input);
    recipe.batch = builtin->batch;
    recipe.weight_decay = builtin->weight_decay;
    recipe.augment = builtin->augment;
    recipe.learning_rate = builtin->learning_rate;
    return recipe;
}
