/* The ops that a description or an ONNX file can name. */
#pragma once

#include "graph/op.h"

/* Row `index` of the list, or NULL past its end. */
const op *op_at(int index);
const op *op_named(slice name);
