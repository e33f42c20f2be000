/* From the inputs and outputs that a file declares to the ends of the draft. */
#pragma once

#include "model/onnx/onnx.h"
#include "ops/onnx/importer.h"

typedef struct {
    const Onnx__ValueInfo *declared;
    value *image;
} graph_input;

/* Starts the draft, and settles the batch. `known` has the sizes for those that the file leaves
 * open, or zeros. */
pleat_status import_inputs(importer *im, const Onnx__Graph *g, const graph_input *inputs, int count,
                           known_sizes known, pleat_error *error);

/* Gives an output a layer that holds it in the order of *end. */
pleat_status settle_output(importer *im, value *output, graph_end *end, pleat_error *error);
