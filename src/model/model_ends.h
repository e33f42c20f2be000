/* A model's inputs and outputs, as the public API tells them. */
#pragma once

#include <pleat/model.h>

#include "graph/graph.h"

typedef struct {
    pleat_model_end inputs[MAX_INPUTS], outputs[MAX_OUTPUTS];
    char output_names[MAX_OUTPUTS][MAX_NAME];
} model_ends;

/* Fills `ends`, and what `info` says of shapes. Both point into the graph. */
void describe_ends(const graph *g, model_ends *ends, pleat_model_info *info);

/* As in "Nx3x32x32". */
sizes_text format_end(const pleat_model_end *end);

/* Whether one sample has these sizes. Axes of size 1 may be left out, or added. */
bool end_takes_sample(const pleat_model_end *end, const int64_t *sizes, int64_t rank);
