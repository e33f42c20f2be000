/* BatchNormalization of a constant, which is folded. That is how PyTorch writes the standardised
 * weights of NFNets and BiT's ResNets. Of anything else, training mode is refused here. */
#pragma once

#include "ops/onnx/forms.h"

#define BATCH_NORM_ATTRIBUTES "epsilon:f momentum:f is_test:i spatial:i training_mode:i"

extern const onnx_operator standardizing_operators[];

/* How many of the node's inputs, from the first, can affect the network. A norm in training mode
 * ignores its running statistics, and folding them would take three more copies of the weights. */
size_t needed_inputs(const importer *im, const Onnx__Node *source);
