/* A graph with its weights, class names and preprocessing. */
#pragma once

#include <pleat/model.h>

#include "base/names.h"
#include "nn/description.h"

/* From pixels, as 0 to 1, to the network's input. */
typedef struct {
    pleat_standardize standardize;
    float *mean, *deviation; /* of each channel; 0 and 1 unless standardising by channel */
    int64_t resize; /* of the shorter side, before the centre is cropped; 0 just covers the input */
} preprocessing;

struct pleat_model {
    graph graph;
    float *weights;    /* the graph's arena */
    name_list classes; /* one for each output value */
    preprocessing preprocessing;
    pleat_train_options recipe;
    pleat_model_info info;
};

/* A model with zero weights, no classes, and statistics that change nothing. */
pleat_status model_create(slice description, const data_outline *data, pleat_model **model,
                          pleat_error *error);
void model_destroy(pleat_model *model);

void model_randomize(pleat_model *model, uint64_t seed);

/* Names the outputs. Any past the end of `names`, which may be empty, are named by their index. */
pleat_status model_set_classes(pleat_model *model, const name_list *names, pleat_error *error);
