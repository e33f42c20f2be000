/* What the output of a network that gives classes means. */
#pragma once

#include "model/model.h"

/* The sigmoid whose results the graph gives as classes, perhaps picked or reshaped; else 0. */
int graph_last_sigmoid(const graph *g, int output);

/* Whether node `output` gives classes that sigmoids made, with nothing that learns after those. */
bool is_made_of_sigmoids(const graph *g, int output);

pleat_output_kind graph_output_kind(const graph *g);

/* Refuses a model whose constants take its sigmoids past 0 or 1, where no loss is defined. */
pleat_status check_has_loss(const pleat_model *model, pleat_error *error);
