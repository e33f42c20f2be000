/* The arithmetic that exporters do on sizes. It is folded, and so takes only constants. */
#pragma once

#include "ops/onnx/forms.h"

extern const onnx_operator size_operators[];
