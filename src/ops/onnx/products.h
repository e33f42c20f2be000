/* Gemm and MatMul with a constant: a dense layer for one row of each sample, and else a 1x1
 * convolution whose pixels are the rows. */
#pragma once

#include "ops/onnx/forms.h"

extern const onnx_operator product_operators[];
