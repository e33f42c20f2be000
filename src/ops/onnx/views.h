/* Operators that keep their input's numbers, and only change how later ones see them. */
#pragma once

#include "ops/onnx/forms.h"

extern const onnx_operator view_operators[];

import_function import_identity, import_reshape;
