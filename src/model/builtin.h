/* The built-in models, and recipes that suit them. */
#pragma once

#include <pleat/train.h>

#include "model/architectures.h"

typedef struct {
    const char *name;
    describe_function *describe; /* NULL for unet, which is planned with its recipe; see unet.h */
    data_outline usual;          /* stands in where there are no data */
    bool imagenet; /* keeps its usual size whatever the data's, and ImageNet's preprocessing */
    int64_t batch;
    double learning_rate, weight_decay;
    int64_t augment;
} builtin_model;

/* NULL past the last one, or for an unknown name. */
const builtin_model *builtin_at(int64_t index);
const builtin_model *builtin_named(const char *name);

pleat_train_options general_recipe(tensor_shape input);
pleat_train_options builtin_recipe(const builtin_model *builtin);
