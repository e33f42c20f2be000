/* Writing one layer as ONNX nodes. Its result is the value "LAYER#out", and whatever else it needs
 * is "LAYER#ROLE": no layer's name has a '#', so these never clash. */
#pragma once

#include "formats/onnx/writer.h"
#include "graph/op.h"

typedef struct {
    writer *w;
    const node *n;
    tensor_shape input; /* of its first input */
    int rank;           /* of its operands in ONNX: 2 for NxC, and 3 to 5 with spatial axes */
    const char *output;
    /* Of its main node: the layer's inputs, then its parameters. */
    const char *operands[MAX_INPUTS + MAX_NODE_PARAMS];
    int operand_count;
} layer_writer;

const char *part_name(const layer_writer *l, const char *role);

/* A node before the main one. Returns its output. */
const char *write_part(const layer_writer *l, const char *op_type, const char *role,
                       const char *const *inputs, int count);

/* The node that gives the layer's result from its operands. Attributes are written after it. */
void write_main(const layer_writer *l, const char *op_type);

void add_scalar_operand(layer_writer *l, const char *role, float number);
