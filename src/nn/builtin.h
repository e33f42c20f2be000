/* The built-in models: descriptions written to fit the data, and recipes that suit them. */
#pragma once

#include <pleat/model.h>

#include "nn/architectures.h"

typedef struct {
    const char *name;
    data_outline usual; /* stands in where there are no data */
    describe_function *describe;
    double learning_rate;
} builtin_model;

/* NULL past the last one, or for an unknown name. */
const builtin_model *builtin_at(int64_t index);
const builtin_model *builtin_named(const char *name);

pleat_train_options general_recipe(void);
pleat_train_options builtin_recipe(const builtin_model *builtin);
