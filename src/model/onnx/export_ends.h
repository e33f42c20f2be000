/* A graph's inputs and outputs in ONNX, with the nodes that lead from the callers' shapes and order
 * to the layers', and back. */
#pragma once

#include "model/model.h"
#include "ops/onnx/layer_writer.h"

/* Returns the value that holds the input as NC[D]HW. */
const char *write_input(writer *w, const pleat_model *model, int index);

/* What a layer's result is called: as an output, if it is one as it stands. */
const char *name_of_result(const layer_writer *l, const pleat_model *model);

/* `result` has `rank` axes, and holds the output as NC[D]HW. */
void write_output(writer *w, const pleat_model *model, int index, const char *result, int rank);
